//! `levelset conformal`.

use indicatif::HumanCount;
use levelset::{ConformalConfig, ConformalOutcome, ConformalReport, ConformalSummary, Error, InputConfig, Job, Plan};

use crate::{
    ending::Outcome,
    job::JobCommand,
    text::{cell, counted, place, printable, rounded, rows_read, table},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset conformal --input logs/ --label delay --prediction delay_mean --by carrier,month,hour --model bounds.json
  levelset conformal --input cases.parquet --label outcome --class-probability low=p_low \\
      --class-probability high=p_high --method adaptive --by region,age --model sets.json
  levelset conformal --method replicable --plan --input pilot.parquet --score s
  levelset conformal --method replicable --input site.parquet --score s --seed 7 --grid-width 0.01 --model cut.json";

const GROUPS_SHOWN: usize = 8;

impl JobCommand for ConformalConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        self.model.iter().chain(&self.report).collect()
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.conformal(self)?;
        let text = match &summary.outcome {
            ConformalOutcome::Planned(planned) => plan(planned),
            ConformalOutcome::Calibrated(report) => {
                if report.replication.is_some() {
                    report.notes.iter().for_each(|note| tracing::warn!("{note}"));
                }
                text(&summary, report, self)
            }
        };
        let outcome = Outcome::new(&summary, text, false);
        Ok(Outcome { model_text: summary.model.map(|model| model.to_json()), ..outcome })
    }
}

fn text(summary: &ConformalSummary, report: &ConformalReport, config: &ConformalConfig) -> String {
    let target = place(config.model.as_deref().unwrap_or_default());
    let mut parts = Vec::from_iter(summary.rows.zip(summary.files).map(|(rows, files)| rows_read(&rows, files) + "."));
    if !report.worst_groups.is_empty() {
        let columns = if report.method == "multivalid" { 4 } else { 3 };
        let rows = report.worst_groups.iter().take(GROUPS_SHOWN).map(|group| {
            let shares = [Some(group.marginal_coverage), group.coverage]
                .into_iter()
                .flatten()
                .map(|share| format!("{share:.3}"));
            let name = cell(&group.name);
            [name, HumanCount(group.rows).to_string()].into_iter().chain(shares).take(columns).collect()
        });
        let groups = table(&["group", "rows", "one threshold", "this model"][..columns], rows);
        parts.push(format!("Coverage of the worst groups, among the calibration rows:\n{groups}"));
    }
    let meaning = if config.roles.prediction.is_some() { "half-width" } else { "threshold" };
    let threshold = report.threshold.map(|value| format!("; the marginal {meaning} is {}", rounded(value, 5)));
    let mut lines = vec![format!(
        "Coverage {} rests on {}{}.",
        report.coverage,
        counted(report.calibration_rows as usize, "row", "rows"),
        threshold.unwrap_or_default()
    )];
    match &report.replication {
        Some(replication) => lines.push(format!(
            "Fingerprint {}: point {} of a grid of width {}.",
            replication.fingerprint, replication.grid_point, replication.grid_width
        )),
        None => lines.extend(report.notes.iter().map(|note| printable(note))),
    }
    let patches = (report.method == "multivalid").then(|| format!(", {}", counted(report.patches, "patch", "patches")));
    lines.push(format!("Wrote {target}: {}{}.", report.method, patches.unwrap_or_default()));
    parts.push(lines.join("\n"));
    parts.join("\n\n") + "\n"
}

fn plan(plan: &Plan) -> String {
    let grid = match plan.density.zip(plan.grid_width) {
        Some((density, width)) => {
            format!(
                "The pilot's density at the threshold is {}, so give every site --grid-width {width}.",
                rounded(density, 3)
            )
        }
        None => "For the grid width too, give a pilot as --input.".to_owned(),
    };
    format!("Each site needs {} rows.\n{grid}\n", HumanCount(plan.rows_needed))
}
