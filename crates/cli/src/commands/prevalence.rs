//! `levelset prevalence`.

use clap::Args;
use indicatif::HumanCount;
use levelset_engine::{
    Result,
    prevalence::{PrevalenceOptions, PrevalenceSummary, prevalence},
};
use levelset_methods::prevalence::{Estimate, ValueEstimate};
use levelset_model::WeightKind;

use super::Run;
use crate::{
    ending::Outcome,
    flags::{InputFlags, JobFlags, ProcessFlags, WeightsAre, check_weights},
    process::Process,
    text::{cell, rounded, rows_read, table},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset prevalence --input today/ --model model.json
  levelset prevalence --input today/ --model model.json --per country --summary prevalence.json";

const VALUES_SHOWN: usize = 50;

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    input: InputFlags,
    /// A model of probabilities that fit wrote
    #[arg(long, value_name = "URL")]
    model: String,
    /// Also estimate for each value of this column or SQL expression
    #[arg(long, value_name = "X")]
    per: Option<String>,
    /// The prediction to calibrate: a column, or a SQL expression [default: the fit's]
    #[arg(long, value_name = "X")]
    prediction: Option<String>,
    /// Each row's weight: a column, or a SQL expression. The fit's is not used
    #[arg(long, value_name = "X")]
    weight: Option<String>,
    /// Whether rescaling the weights changes nothing, or a weight of 3 stands for three rows [default: sampling]
    #[arg(long, value_name = "KIND")]
    weights_are: Option<WeightsAre>,
    #[command(flatten)]
    job: JobFlags,
}

impl Run for Flags {
    fn run(&self, process: &Process) -> Result<Outcome> {
        let weights_are = check_weights(self.weights_are.map(WeightKind::from).unwrap_or_default(), &self.weight)?;
        let options = PrevalenceOptions {
            source: self.input.source(),
            model: self.model.parse()?,
            prediction: self.prediction.clone(),
            weight: self.weight.clone(),
            weights_are,
            per: self.per.clone(),
        };
        let job = process.job(&self.job)?;
        let summary = prevalence(&options, &job.runner)?;
        Ok(job.outcome(&summary, closing(&summary, self.per.as_deref()), false))
    }

    fn process(&self) -> Option<&ProcessFlags> {
        Some(&self.job.process)
    }

    fn summary(&self) -> Option<&String> {
        self.job.summary.as_ref()
    }

    fn urls(&self) -> Vec<&String> {
        self.input.input.iter().chain([&self.model]).collect()
    }
}

fn closing(summary: &PrevalenceSummary, per: Option<&str>) -> String {
    let mut parts = vec![format!("{}.", rows_read(&summary.rows, summary.files))];
    parts.extend(per.map(|column| values(column, &summary.per)));
    let [estimate, interval, raw, _] = cells(&summary.overall);
    let mut lines = summary.notes.clone();
    let unseen = summary.overall.unseen_share.filter(|&share| share > 0.0);
    lines.splice(..0, unseen.map(|share| format!("Rows in groups that the fit never saw: {}.", percent(share))));
    let interval = summary.overall.lower.map_or(String::new(), |_| format!(" (95% interval {interval})"));
    lines.push(format!("Prevalence: {estimate}{interval}. The raw mean is {raw}."));
    parts.push(lines.join("\n"));
    parts.join("\n\n") + "\n"
}

fn values(column: &str, estimates: &[ValueEstimate]) -> String {
    let row = |one: &ValueEstimate| {
        let value = one.value.as_deref().map_or("(null)".to_owned(), cell);
        [value, HumanCount(one.rows).to_string()].into_iter().chain(cells(&one.figures)).collect()
    };
    let column = cell(column);
    let header = [column.as_str(), "rows", "estimate", "95% interval", "raw mean", "unseen"];
    let shown = table(&header, estimates.iter().take(VALUES_SHOWN).map(row));
    match estimates.len().saturating_sub(VALUES_SHOWN) {
        0 => shown.to_string(),
        more => format!("{shown}\n{} more values are in --summary.", HumanCount(more as u64)),
    }
}

fn cells(figures: &Estimate) -> [String; 4] {
    let interval =
        figures.lower.zip(figures.upper).map(|(lower, upper)| format!("{} to {}", percent(lower), percent(upper)));
    let shown =
        [Some(percent(figures.estimate)), interval, Some(percent(figures.raw_mean)), figures.unseen_share.map(percent)];
    shown.map(|cell| cell.unwrap_or("-".to_owned()))
}

fn percent(share: f64) -> String {
    format!("{}%", rounded(100.0 * share, 3))
}
