//! The closing text of `conformal`.

use indicatif::HumanCount;
use levelset_engine::{
    Location,
    conformal::{ConformalOptions, Summary},
};
use levelset_methods::conformal::{ConformalReport, Plan};
use levelset_model::conformal::Score;

use crate::text::{cell, counted, printable, rounded, rows_read, table};

const GROUPS_SHOWN: usize = 8;

pub fn text(summary: &Summary<ConformalReport>, options: &ConformalOptions, target: &Location) -> String {
    let report = &summary.report;
    let mut parts = vec![format!("{}.", rows_read(&summary.rows, summary.files))];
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
    let meaning = if matches!(options.design.score, Score::Distance { .. }) { "half-width" } else { "threshold" };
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

pub fn plan(plan: &Plan) -> String {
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
