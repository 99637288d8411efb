//! The checks between rounds of trees on large input, where a full one costs as much as the round.
//!
//! The rows that select are read after every round. A round gets all its figures only if it may be the one to keep.

use serde::{Deserialize, Serialize};

use crate::{
    aggregate::{
        encoder::Encoder,
        losses::LossSums,
        statistic::{Aggregator, Statistic},
    },
    fit::{progress::Progress, tuning::boost::PATIENCE},
    rows::{block::EncodedRows, folds::Fold},
};

/// Asks for the loss of the rows that select.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SelectionLoss;

impl Statistic for SelectionLoss {
    const NAME: &'static str = "SelectionLoss";
    type Partial = LossSums;

    fn uses(&self, fold: Fold) -> bool {
        fold == Fold::Select
    }

    fn empty(&self, _: &Encoder) -> LossSums {
        LossSums::default()
    }

    fn update(&self, partial: &mut LossSums, encoder: &Encoder, rows: EncodedRows) {
        partial.add(&encoder.resolved, &rows, &encoder.outputs(&rows, false), false);
    }

    fn merge(partial: &mut LossSums, other: LossSums) {
        partial.merge(&other);
    }
}

/// What the last round did to that loss.
pub(super) enum Trend {
    Hopeful,
    /// The round before it was the best so far, and has no check yet.
    PastItsBest,
    /// Several rounds have not beaten the best.
    Stalled,
}

/// A round must have been checked, with rows that select.
pub(super) fn trend<A: Aggregator>(progress: &mut Progress, aggregator: &mut A) -> Result<Trend, A::Error> {
    let loss = aggregator.aggregate(&progress.rounds, &SelectionLoss)?.loss().unwrap_or(f64::MAX);
    let best = &progress.history.checks[progress.history.choose(false).0];
    let least = best.selection_loss.unwrap_or(f64::MAX);
    let waited = progress.rounds.len() - best.round.max(progress.stage.first_round);
    Ok(match progress.stage.trees.selection_loss.replace(loss) {
        Some(before) if before < least && before <= loss => Trend::PastItsBest,
        _ if loss >= least && waited >= PATIENCE => Trend::Stalled,
        _ => Trend::Hopeful,
    })
}
