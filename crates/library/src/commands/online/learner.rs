//! What the driver needs of a learner, and what a state keeps of one.

use levelset_engine::online::Row;
use levelset_online::{Conditions, StoredBelief, Tally};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

use super::figures::Figures;

pub(super) trait Learner {
    /// Fills in one answer for each new column, and only then looks at the label.
    fn step(&mut self, row: &Row, answers: &mut [f64]) -> Result<()>;

    fn finish(&self, conditions: &Conditions) -> (Learned, Figures);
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
