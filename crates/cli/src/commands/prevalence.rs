//! `levelset prevalence`.

use indicatif::HumanCount;
use levelset::{Error, Estimate, InputConfig, Job, PrevalenceConfig, PrevalenceSummary, ValueEstimate};

use crate::{
    ending::Outcome,
    job::JobCommand,
    text::{cell, percent, rows_read, table},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset prevalence --input today/ --model model.json
  levelset prevalence --input today/ --model model.json --per country --summary prevalence.json";

const VALUES_SHOWN: usize = 50;

impl JobCommand for PrevalenceConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        vec![&self.model]
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.prevalence(self)?;
        Ok(Outcome::new(&summary, text(&summary, self.per.as_deref()), false))
    }
}

fn text(summary: &PrevalenceSummary, per: Option<&str>) -> String {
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
