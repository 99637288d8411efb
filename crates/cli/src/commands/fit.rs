//! `levelset fit`.

use comfy_table::Table;
use indicatif::HumanCount;
use levelset::{Error, FitConfig, FitMethod, FitSummary, InputConfig, Job};
use levelset_methods::{CellReport, FitReport, GroupGaps, Holdout};
use levelset_report::words;

use crate::{
    comparison,
    ending::Outcome,
    job::JobCommand,
    text::{cell, counted, examples, place, printable, rounded, rows_read, signed, table},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset fit --input logs/ --label late --prediction p_late --by carrier,origin,hour --model model.json
  levelset fit --input logs/ --label late --prediction p_late --by carrier,origin,hour \\
      --time day --horizon 7 --model next-week.json
  levelset fit --input loans.csv --label default --prediction p_default --by region,product,income \\
      --method auto --monotone --model ranked.json
  levelset fit --input 'logs/*.csv.gz' --property quantile:0.9 --label delay --prediction delay_q90 \\
      --by carrier,month --group 'red-eye=hour < 6' --split-by day --model q90.json
  levelset fit --input pnl.parquet --property quantile-cvar:0.975 --label loss --prediction var \\
      --risk-prediction es --by desk,regime --model risk.json
  levelset fit --input intents.parquet --label intent --class-probabilities probabilities --by language \\
      --embedding sentence --method auto --model intents.json
  levelset fit --input s3://logs/clicks --workers levelset-workers:7400 --state s3://jobs/state \\
      --label 'clicks > 0' --prediction p_click --by country,device --model s3://jobs/model.json";

const GROUPS_SHOWN: usize = 8;
const COLUMNS_SHOWN: usize = 5;

/// A gain within this many standard errors of zero could be chance.
const CLEAR_GAIN: f64 = 1.96;

impl JobCommand for FitConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        let others = [&self.archive, &self.against, &self.report, &self.state];
        [&self.model].into_iter().chain(others.into_iter().flatten()).collect()
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.fit(self)?;
        let outcome = Outcome::new(&summary, text(&summary, self), !summary.model_written);
        Ok(Outcome { fit: Some(Box::new(summary)), ..outcome })
    }
}

fn text(summary: &FitSummary, config: &FitConfig) -> String {
    let report = &summary.report;
    let mut parts = vec![
        format!("{}.", rows_read(&summary.rows, summary.files)),
        format!("Worst groups in the input (gap: {}):\n{}", report.gap, groups(&report.worst_groups)),
    ];
    parts.extend(report.risk.as_ref().map(|risk| {
        format!("The same for the {} (gap: predicted minus observed):\n{}", risk.name, groups(&risk.worst_groups))
    }));
    parts.extend(examples(
        report.worst_groups.iter().take(GROUPS_SHOWN).map(|group| (&group.name, &group.examples[..])),
    ));
    parts.push(losses(report).to_string());
    parts.extend(summary.against.iter().flat_map(comparison::tables));
    let mut lines = Vec::from_iter(choice(report).filter(|_| config.method == FitMethod::Auto));
    lines.extend(holdout_verdict(report));
    let cells = report.cell.iter().chain(report.risk.iter().flat_map(|risk| &risk.cell));
    lines.extend(cells.filter(|_| report.improved).map(cell_bounds));
    lines.extend(report.column_importance.as_ref().filter(|columns| !columns.is_empty()).map(|columns| {
        let named = columns
            .iter()
            .take(COLUMNS_SHOWN)
            .map(|one| format!("{} {:.0}%", printable(&one.column), 100.0 * one.share));
        format!("Columns that mattered most: {}.", named.collect::<Vec<_>>().join(", "))
    }));
    lines.extend(report.notes.iter().map(|note| printable(note)));
    lines.extend(summary.against.iter().flat_map(comparison::conclusion));
    lines.push(match summary.model_written {
        true => format!(
            "Wrote {}: {} in {}.",
            place(&config.model),
            counted(report.patches, "patch", "patches"),
            counted(report.rounds_kept, "round", "rounds")
        ),
        false if summary.against.as_ref().is_some_and(|against| against.outcome == levelset::Outcome::Worse) => {
            "The new model is worse than the serving one, so --gate kept it from being written.".to_owned()
        }
        false if report.passes_gate() => {
            "Too many rows are missing, so --gate kept the model from being written.".to_owned()
        }
        false => "The fit did not improve, so --gate kept it from being written.".to_owned(),
    });
    parts.push(lines.join("\n"));
    parts.join("\n\n") + "\n"
}

/// What `auto` chose, and on what grounds.
fn choice(report: &FitReport) -> Option<String> {
    let losses = report.cross_validation.iter().flat_map(|folds| &folds.losses);
    let losses: Vec<String> = losses.map(|one| format!("{} {}", one.method, rounded(one.loss, 5))).collect();
    let grounds = if losses.is_empty() {
        String::new()
    } else {
        format!(" (cross-validated {}: {})", report.loss, losses.join(", "))
    };
    (report.patches > 0).then(|| format!("auto chose {}{grounds}.", report.method))
}

fn cell_bounds(cell: &CellReport) -> String {
    let bound = cell.patch_bound.map_or("none, as alpha is under 4L²/m".to_owned(), |bound| bound.to_string());
    format!(
        "Error {:.2e} for alpha {:.2e} after {} patches (bound: {bound}).",
        cell.error, cell.alpha, cell.patches_made
    )
}

fn groups(worst: &[GroupGaps]) -> Table {
    let columns = if worst.iter().any(|group| group.holdout_gap_before.is_some()) { 6 } else { 4 };
    let rows = worst.iter().take(GROUPS_SHOWN).map(|group| {
        let gaps = [group.gap_before, group.gap_after, group.holdout_gap_before, group.holdout_gap_after].map(signed);
        [cell(&words::group(&group.name, &group.class)), HumanCount(group.rows).to_string()]
            .into_iter()
            .chain(gaps)
            .take(columns)
            .collect()
    });
    table(&["group", "rows", "gap before", "after", "held out: before", "after"][..columns], rows)
}

fn losses(report: &FitReport) -> Table {
    let row = |name: &str, rows: u64, before: f64, after: f64| {
        let change = if before > 0.0 && report.risk.is_none() {
            format!("{:+.2}%", 100.0 * (after / before - 1.0))
        } else {
            signed(Some(after - before))
        };
        vec![name.to_owned(), HumanCount(rows).to_string(), rounded(before, 5), rounded(after, 5), change]
    };
    let Holdout { rows, loss_before, loss_after, .. } = report.holdout;
    let name = match () {
        _ if report.time.is_some() => "forward check",
        _ if report.cross_validation.is_some() => "cross-validation",
        _ => "held-out rows",
    };
    let held_out = loss_before.zip(loss_after).map(|(before, after)| row(name, rows, before, after));
    let fitting = row("fitting rows", report.fit.rows, report.fit.loss_before, report.fit.loss_after);
    let steps = report.backtest.iter().flatten().filter(|_| report.patches > 0).map(|step| {
        let name =
            if step.from == step.to { format!("  {}", step.from) } else { format!("  {} to {}", step.from, step.to) };
        row(&name, step.rows, step.loss_before, step.loss_after)
    });
    table(&[report.loss, "rows", "before", "after", "change"], std::iter::once(fitting).chain(held_out).chain(steps))
}

fn holdout_verdict(report: &FitReport) -> Option<String> {
    let (gain, error) = report.holdout.gain.zip(report.holdout.gain_standard_error).filter(|_| report.patches > 0)?;
    let (what, how, is_clear) = match &report.time {
        Some(time) => ("Forward", format!(", over {} periods", time.periods_scored), time.gain_is_clear),
        None if report.cross_validation.is_some() => ("Cross-validated", String::new(), gain > CLEAR_GAIN * error),
        None => ("Held-out", String::new(), gain > CLEAR_GAIN * error),
    };
    let verdict = if is_clear { "a clear gain" } else { "within chance" };
    Some(format!(
        "{what} gain in {}: {} ± {} (one standard error{how}), {verdict}.",
        report.loss,
        rounded(gain, 3),
        rounded(error, 2)
    ))
}
