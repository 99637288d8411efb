//! How a fit went: its losses, rounds, columns and patches.

use askama::Template;
use levelset_methods::{FitReport, GroupGaps, RoundCheck};
use levelset_model::Fitted;

use crate::{
    chart::{Chart, Mark, Series, Tone},
    part::Tile,
    patches::{self, Told},
    words::{self, counted, rounded},
};

const MOST_ROUNDS: usize = 200;
const MOST_COLUMNS: usize = 15;

#[derive(Template)]
#[template(path = "fit.html")]
pub(crate) struct FitView {
    tiles: Vec<Tile>,
    losses: Chart,
    is_over_time: bool,
    updates: Option<(Chart, bool)>,
    /// Columns, with their share in percent.
    importance: Vec<(String, f64)>,
    patches: Vec<Told>,
    /// The worst groups, each with its rows and four gaps.
    groups: Vec<(String, Vec<String>)>,
    gap: String,
}

/// What the fit achieved, in a sentence.
pub(crate) fn finding(fit: &FitReport) -> String {
    if fit.patches == 0 {
        return "The model changes nothing.".to_owned();
    }
    if fit.time.is_some() && fit.holdout.rows == 0 {
        return format!(
            "The model has {}, but the periods are too few to check them.",
            counted(fit.patches, "patch", "patches")
        );
    }
    let held_out = fit.holdout.loss_before.zip(fit.holdout.loss_after);
    let (before, after) = held_out.unwrap_or((fit.fit.loss_before, fit.fit.loss_after));
    let error =
        fit.holdout.gain_standard_error.map(|error| format!(" (standard error of the change: {})", rounded(error, 2)));
    format!(
        "With {}, the {} on {} rows went from {} to {}{}.",
        counted(fit.patches, "patch", "patches"),
        fit.loss,
        if held_out.is_some() { unseen(fit) } else { "the fitting" },
        rounded(before, 5),
        rounded(after, 5),
        error.unwrap_or_default()
    )
}

/// What to call the rows that checked the fit.
fn unseen(fit: &FitReport) -> &'static str {
    if fit.time.is_some() { "later" } else { "held-out" }
}

impl FitView {
    /// It `lists_groups` on a page that has no audit to do so.
    pub fn new(fit: &FitReport, model: &Fitted, lists_groups: bool) -> Self {
        let tile = |title: String, value: String, before: Option<f64>| Tile {
            title,
            value,
            before: before.map(|loss| rounded(loss, 5)),
        };
        let mut tiles = vec![
            tile(
                format!("patches, in {}", counted(fit.rounds_kept, "round", "rounds")),
                words::count(fit.patches as u64),
                None,
            ),
            tile(
                format!("{}, {} fitting rows", fit.loss, words::count(fit.fit.rows)),
                rounded(fit.fit.loss_after, 5),
                Some(fit.fit.loss_before),
            ),
        ];
        let held_out = format!("{}, {} {} rows", fit.loss, words::count(fit.holdout.rows), unseen(fit));
        tiles.extend(fit.holdout.loss_after.map(|loss| tile(held_out, rounded(loss, 5), fit.holdout.loss_before)));
        tiles.extend(fit.risk.iter().map(|risk| {
            tile(format!("of the patches move the {}", risk.name), words::count(risk.patches as u64), None)
        }));

        let stride = fit.rounds.len().div_ceil(MOST_ROUNDS).max(1);
        let line = |name, tone, value: &dyn Fn(&RoundCheck) -> Option<f64>| {
            let mark = |check: &RoundCheck| {
                let y = value(check)?;
                Some(Mark {
                    x: check.round as f64,
                    y,
                    band: None,
                    tip: Some(format!("round {}: {}", check.round, rounded(y, 3))),
                })
            };
            Some(Series { name, tone, marks: fit.rounds.iter().step_by(stride).filter_map(mark).collect() })
                .filter(|line| !line.marks.is_empty())
        };
        // The folds' own losses differ by more than most rounds gain, so each is drawn from its start.
        let first = fit.rounds.first();
        let losses = [
            line("fitting rows", Tone::Before, &|check| Some(check.fit_loss - first?.fit_loss)),
            line("held-out rows", Tone::Main, &|check| Some(check.holdout_loss? - first?.holdout_loss?)),
        ];
        let updates = line("update size", Tone::Main, &|check| check.update_size).zip(fit.updates_are_falling);
        let importance = fit.column_importance.iter().flatten().take(MOST_COLUMNS);
        let group = |group: &GroupGaps| {
            let gaps = [group.gap_before, group.gap_after, group.holdout_gap_before, group.holdout_gap_after];
            let gaps = gaps.map(|gap| gap.map(words::signed).unwrap_or_default());
            (
                words::name(&words::group(&group.name, &group.class)),
                [words::count(group.rows)].into_iter().chain(gaps).collect(),
            )
        };
        Self {
            groups: fit.worst_groups.iter().filter(|_| lists_groups).map(group).collect(),
            gap: fit.gap.to_string(),
            tiles,
            is_over_time: fit.time.is_some(),
            losses: Chart::by_round(
                losses.into_iter().flatten().collect(),
                &format!("change in {}", fit.loss),
                fit.rounds_kept,
            ),
            updates: updates.map(|(line, are_falling)| {
                (Chart::by_round(vec![line], "root mean square change", fit.rounds_kept), are_falling)
            }),
            importance: importance.map(|column| (words::name(&column.column), 100.0 * column.share)).collect(),
            patches: match model {
                Fitted::Values(model) => patches::largest(model),
                Fitted::Classes(model) => patches::of_classes(model),
            },
        }
    }
}
