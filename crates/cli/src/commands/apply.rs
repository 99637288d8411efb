//! `levelset apply`.

use indicatif::HumanCount;
use levelset::{ApplyConfig, ApplySummary, Error, InputConfig, Job, OutputConfig};

use crate::{
    ending::Outcome,
    job::JobCommand,
    text::{counted, place, printable},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset apply --input new/ --model model.json --output calibrated/
  levelset apply --input logs/ --where \"day = '2025-03-01'\" --model model.json --output calibrated/ --partition-by day --replace-partitions
  levelset apply --input today.csv --model model.json --output today.calibrated.csv --overwrite";

impl JobCommand for ApplyConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn output(&mut self) -> Option<&mut OutputConfig> {
        Some(&mut self.output)
    }

    fn urls(&self) -> Vec<&String> {
        vec![&self.model, &self.output.output]
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.apply(self)?;
        Ok(Outcome::new(&summary, text(&summary, self), false))
    }
}

fn text(summary: &ApplySummary, config: &ApplyConfig) -> String {
    let rows = &summary.rows;
    let mut lines = vec![format!(
        "Wrote {} with `{}` to {}.",
        counted(rows.read as usize, "row", "rows"),
        printable(&summary.columns.join("`, `")),
        place(&config.output.output)
    )];
    lines.extend(summary.partitions.map(|counts| {
        format!("Partitions: {} added, {} replaced, {} kept.", counts.added, counts.replaced, counts.kept)
    }));
    let remarks = [
        (rows.missing, "Rows left null for lack of a prediction or another input".to_owned()),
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
