//! The closing text for people.

use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanCount;
use levelset_engine::{ApplyOptions, ApplySummary, FitOptions, FitSummary, RowCounts};
use levelset_methods::{FitReport, Holdout};

const GROUPS_SHOWN: usize = 8;

/// A gain within this many standard errors of zero could be chance.
const CLEAR_GAIN: f64 = 1.96;

pub fn fit(summary: &FitSummary, options: &FitOptions) -> String {
    let report = &summary.report;
    let mut parts = vec![
        format!("{}.", rows_read(&summary.rows, summary.files)),
        format!("Worst groups in the input (gap: {}):\n{}", report.gap, groups(report)),
        losses(report).to_string(),
    ];
    let mut lines = Vec::from_iter(holdout_verdict(report));
    if let Some(cell) = report.cell.as_ref().filter(|_| report.improved) {
        let bound = cell.patch_bound.map_or("none, as alpha is under 4L²/m".to_owned(), |bound| bound.to_string());
        lines.push(format!(
            "Error {:.2e} for alpha {:.2e} after {} patches (bound: {bound}).",
            cell.error, cell.alpha, report.patches
        ));
    }
    lines.extend(report.notes.iter().map(|note| printable(note)));
    lines.push(match summary.model_written {
        true => format!(
            "Wrote {}: {} in {}.",
            options.model,
            counted(report.patches, "patch", "patches"),
            counted(report.rounds_kept, "round", "rounds")
        ),
        false => "The fit did not improve, so --gate kept it from being written.".to_owned(),
    });
    parts.push(lines.join("\n"));
    parts.join("\n\n") + "\n"
}

pub fn apply(summary: &ApplySummary, options: &ApplyOptions) -> String {
    let rows = &summary.rows;
    let mut lines = vec![format!(
        "Wrote {} with `{}` to {}.",
        counted(rows.read as usize, "row", "rows"),
        summary.column,
        options.output
    )];
    let remarks = [
        (rows.missing, "Rows left null for lack of a prediction".to_owned()),
        (rows.invalid, "Rows left null for an invalid value".to_owned()),
        (summary.clamped, "Predictions clamped before they moved".to_owned()),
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

fn rows_read(rows: &RowCounts, files: usize) -> String {
    let reasons = [
        (rows.missing, "with a missing value"),
        (rows.zero_weight, "of zero weight"),
        (rows.invalid, "with an invalid value"),
    ];
    let skipped = reasons
        .iter()
        .filter(|(rows, _)| *rows > 0)
        .map(|(rows, why)| format!("; skipped {} {why}", HumanCount(*rows)));
    format!(
        "Read {} from {}{}",
        counted(rows.read as usize, "row", "rows"),
        counted(files, "file", "files"),
        skipped.collect::<String>()
    )
}

fn groups(report: &FitReport) -> Table {
    let columns = if report.holdout.rows > 0 { 6 } else { 4 };
    let signed = |gap: Option<f64>| {
        gap.map_or("-".to_owned(), |gap| format!("{}{}", if gap > 0.0 { "+" } else { "" }, rounded(gap, 3)))
    };
    let rows = report.worst_groups.iter().take(GROUPS_SHOWN).map(|group| {
        let gaps = [group.gap_before, group.gap_after, group.holdout_gap_before, group.holdout_gap_after].map(signed);
        [format!("{:.60}", printable(&group.name)), HumanCount(group.rows).to_string()]
            .into_iter()
            .chain(gaps)
            .take(columns)
            .collect()
    });
    table(&["group", "rows", "gap before", "after", "held out: before", "after"][..columns], rows)
}

fn losses(report: &FitReport) -> Table {
    let row = |name: &str, rows: u64, before: f64, after: f64| {
        let change = if before > 0.0 { format!("{:+.2}%", 100.0 * (after / before - 1.0)) } else { "-".to_owned() };
        vec![name.to_owned(), HumanCount(rows).to_string(), rounded(before, 5), rounded(after, 5), change]
    };
    let Holdout { rows, loss_before, loss_after, .. } = report.holdout;
    let held_out = loss_before.zip(loss_after).map(|(before, after)| row("held-out rows", rows, before, after));
    let fitting = row("fitting rows", report.fit.rows, report.fit.loss_before, report.fit.loss_after);
    table(&[report.loss, "rows", "before", "after", "change"], std::iter::once(fitting).chain(held_out))
}

fn holdout_verdict(report: &FitReport) -> Option<String> {
    let (gain, error) = report.holdout.gain.zip(report.holdout.gain_standard_error).filter(|_| report.improved)?;
    let verdict = if gain > CLEAR_GAIN * error { "a clear gain" } else { "within chance" };
    Some(format!(
        "Held-out gain in {}: {} ± {} (one standard error), {verdict}.",
        report.loss,
        rounded(gain, 3),
        rounded(error, 2)
    ))
}

fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{} {}", HumanCount(count as u64), if count == 1 { one } else { many })
}

fn rounded(value: f64, digits: usize) -> String {
    match value.abs().log10().floor() {
        _ if value == 0.0 => "0".to_owned(),
        magnitude @ -5.0..7.0 => format!("{value:.*}", (digits as f64 - 1.0 - magnitude).max(0.0) as usize),
        _ => format!("{value:.*e}", digits - 1),
    }
}

/// Users' text must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars().flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] }).collect()
}
