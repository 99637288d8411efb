//! A comparison of models in words, for `compare` and `fit --against`.

use indicatif::HumanCount;
use levelset::{ComparisonReport, ErrorUnit, Outcome};

use crate::text::{cell, counted, printable, rounded, signed, table};

const GROUPS_SHOWN_EACH_WAY: usize = 4;

/// The tables of losses and of groups. There are none if no row was compared.
pub fn tables(report: &ComparisonReport) -> Vec<String> {
    let Some(logged) = report.models[0].loss else { return Vec::new() };
    let losses = report.models.iter().map(|model| {
        let loss = model.loss.unwrap_or(f64::NAN);
        let change =
            if logged > 0.0 { format!("{:+.2}%", 100.0 * (loss / logged - 1.0)) } else { signed(Some(loss - logged)) };
        vec![cell(&model.name), rounded(loss, 5), change]
    });
    let periods =
        (!report.periods.is_empty()).then(|| format!(" of {}", counted(report.periods.len(), "period", "periods")));
    let seen = (report.seen_rows > 0)
        .then(|| format!(", leaving out {} of periods that a model saw", HumanCount(report.seen_rows)));
    let mut parts = vec![format!(
        "Compared on {}{}{}:\n{}",
        counted(report.compared_rows as usize, "row", "rows"),
        periods.unwrap_or_default(),
        seen.unwrap_or_default(),
        table(&["model", report.loss, "change"], losses)
    )];
    let side = |is_better: bool| {
        report.groups.iter().filter(move |group| (group.gain > 0.0) == is_better).take(GROUPS_SHOWN_EACH_WAY)
    };
    let groups = side(false).chain(side(true)).map(|group| {
        let evidence = match (group.significant, group.gain > 0.0) {
            (false, _) => "within chance",
            (true, false) => "worse",
            (true, true) => "better",
        };
        let losses = [group.loss_before, group.loss_after].map(|loss| rounded(loss, 4));
        [cell(&group.name), HumanCount(group.rows).to_string()]
            .into_iter()
            .chain(losses)
            .chain([evidence.into()])
            .collect()
    });
    if !report.groups.is_empty() {
        let (before, last) = last_two(report);
        let groups = table(&["group", "rows", "before", "after", ""], groups);
        parts.push(format!("Groups whose loss differs most, from {before} to {last}:\n{groups}"));
    }
    parts
}

/// The notes, and then the outcome in a sentence.
pub fn conclusion(report: &ComparisonReport) -> Vec<String> {
    let (before, last) = last_two(report);
    let relation = match report.outcome {
        Outcome::Better => "is better than",
        Outcome::Worse => "is worse than",
        Outcome::NoClearDifference => "does not clearly differ from",
        Outcome::NothingToJudge => "could not be judged against",
    };
    let figures = report.difference.map(|difference| {
        let unit = match difference.error_by {
            ErrorUnit::Row => "",
            ErrorUnit::Key => ", by key",
            ErrorUnit::Period => ", by period",
        };
        let error = rounded(difference.gain_standard_error, 2);
        format!(
            ": its gain in {} is {} ± {error} (one standard error{unit})",
            report.loss,
            signed(Some(difference.gain))
        )
    });
    let outcome = format!("Outcome: {last} {relation} {before}{}.", figures.unwrap_or_default());
    report.notes.iter().map(|note| printable(note)).chain([outcome]).collect()
}

fn last_two(report: &ComparisonReport) -> (String, String) {
    let name =
        |at: usize| if at == 0 { "the logged prediction".to_owned() } else { printable(&report.models[at].name) };
    (name(report.models.len() - 2), name(report.models.len() - 1))
}
