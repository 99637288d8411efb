//! `levelset apply`.

use clap::Args;
use indicatif::HumanCount;
use levelset_engine::{ApplyOptions, ApplySummary, Result};

use super::Run;
use crate::{
    ending::Outcome,
    flags::{InputFlags, JobFlags, OutputFlags, ProcessFlags},
    process::Process,
    text::{counted, printable},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset apply --input new/ --model model.json --output calibrated/
  levelset apply --input today.csv --model model.json --output today.calibrated.csv --overwrite";

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    pub input: InputFlags,
    /// The model that fit or conformal wrote
    #[arg(long, value_name = "URL")]
    pub model: String,
    /// The prediction to calibrate: a column, or a SQL expression [default: the fit's]
    #[arg(long, value_name = "X")]
    pub prediction: Option<String>,
    /// The logged second part of a pair [default: the fit's]
    #[arg(long, value_name = "X")]
    pub risk_prediction: Option<String>,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub job: JobFlags,
}

impl Run for Flags {
    fn run(&self, process: &Process) -> Result<Outcome> {
        let options = ApplyOptions {
            source: self.input.source(),
            model: self.model.parse()?,
            prediction: self.prediction.clone(),
            risk_prediction: self.risk_prediction.clone(),
            output: self.output.resolve()?,
        };
        let job = process.job(&self.job)?;
        let summary = levelset_engine::apply(&options, &job.runner)?;
        Ok(job.outcome(&summary, closing(&summary, &options), false))
    }

    fn process(&self) -> Option<&ProcessFlags> {
        Some(&self.job.process)
    }

    fn summary(&self) -> Option<&String> {
        self.job.summary.as_ref()
    }

    fn urls(&self) -> Vec<&String> {
        self.input.input.iter().chain([&self.model, &self.output.output]).collect()
    }
}

fn closing(summary: &ApplySummary, options: &ApplyOptions) -> String {
    let rows = &summary.rows;
    let mut lines = vec![format!(
        "Wrote {} with `{}` to {}.",
        counted(rows.read as usize, "row", "rows"),
        printable(&summary.columns.join("`, `")),
        options.output.target
    )];
    let remarks = [
        (rows.missing, "Rows left null for lack of a prediction".to_owned()),
        (rows.invalid, "Rows left null for an invalid value".to_owned()),
        (summary.clamped, "Predictions clamped before they moved, or with an impossible risk".to_owned()),
    ];
    let unseen = summary
        .unseen
        .iter()
        .map(|(column, &rows)| (rows, format!("Rows with a `{}` that the model does not list", printable(column))));
    lines.extend(
        remarks
            .into_iter()
            .chain(unseen)
            .filter(|(rows, _)| *rows > 0)
            .map(|(rows, what)| format!("{what}: {}.", HumanCount(rows))),
    );
    lines.join("\n") + "\n"
}
