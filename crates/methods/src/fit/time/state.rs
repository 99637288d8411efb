//! What a fit over time keeps between its steps.

use levelset_model::Round;
use serde::{Deserialize, Serialize};

use crate::fit::check::Verdict;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TimeProgress {
    /// The models of the forward check, part by part.
    pub parts: Vec<ForwardPart>,
    /// Once the check is made.
    pub checked: Option<Checked>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ForwardPart {
    /// What all models begin with: what was fitted before the first cut, which is the smooth map, and any trees with
    /// the round before them.
    pub shared: Vec<Round>,
    /// One for each step.
    pub shrunk: Vec<Round>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Checked {
    pub verdict: Verdict,
    pub gain_is_clear: bool,
    pub backtest: Vec<BacktestStep>,
}

/// One step of the forward check: a model fitted on earlier periods, and scored on these.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BacktestStep {
    /// The name of the first period that was scored.
    pub from: String,
    /// The name of the last.
    pub to: String,
    /// How many rows those periods have.
    pub rows: u64,
    /// The mean loss of the input there.
    pub loss_before: f64,
    /// The mean loss of that step's model.
    pub loss_after: f64,
}

impl ForwardPart {
    /// Its rounds in one step's model.
    pub fn rounds(&self, step: usize) -> Vec<Round> {
        self.shared.iter().chain([&self.shrunk[step]]).filter(|round| !round.patches.is_empty()).cloned().collect()
    }
}

impl TimeProgress {
    /// The rounds of one step's model, as far as its parts have been fitted.
    pub fn rounds(&self, step: usize) -> Vec<Round> {
        self.parts.iter().flat_map(|part| part.rounds(step)).collect()
    }
}
