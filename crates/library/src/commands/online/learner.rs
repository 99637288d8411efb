//! What the driver needs of a learner, and what a state keeps of one.

use levelset_engine::online::Row;
use levelset_online::{Code, Conditions, StoredBelief, Tally};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

use super::figures::Figures;

pub(super) trait Learner {
    /// Fills in one answer for each new column, and only then looks at the label.
    fn step(&mut self, row: &Row, answers: &mut [f64]) -> Result<()>;

    /// Fills in the answers of a row whose label is not known yet. `number` is how many rows were answered before it.
    fn answer(&mut self, row: &Row, number: u64, answers: &mut [f64]) -> Answered;

    /// Learns from the label of a row that was answered some time ago.
    fn learn(&mut self, row: &Answered, label: f64) -> Result<()>;

    /// How many labels it has learned from in this run.
    fn labelled(&self) -> u64;

    fn finish(&self, conditions: &Conditions) -> (Learned, Figures);
}

/// What a learner needs of a row, to learn from its label later. A state may hold millions, so the names are short.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Answered {
    #[serde(rename = "c")]
    pub codes: Vec<Code>,
    #[serde(rename = "p")]
    pub prediction: Option<f64>,
    /// The level of the grid that it got, or its threshold for each coverage.
    #[serde(rename = "a")]
    pub played: Vec<f64>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Learned {
    Groups(Vec<StoredGroup>),
    Keys(Vec<StoredKey>),
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct StoredGroup {
    pub conditions: Vec<(usize, String)>,
    pub tally: Tally,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct StoredKey {
    pub conditions: Vec<(usize, String)>,
    pub belief: StoredBelief,
}

pub(super) fn unfit() -> Error {
    Error::invalid("--state: what it has learned does not fit its own flags, so it is damaged; restore it from a copy")
}
