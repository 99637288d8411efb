//! What is kept from one round to the next. A row is known by the hash of its id.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a batch of labels is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arm {
    /// Active learning: the rows that the detector is least sure of, to improve it.
    Active,
    /// Learning to reject: random rows, to find where it should abstain.
    Reject,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    /// One for each round so far.
    pub(super) batches: Vec<Batch>,
    /// Whether each labelled row is an anomaly. None if it was listed without a label.
    pub(super) labels: BTreeMap<u64, Option<bool>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Batch {
    pub arm: Arm,
    pub rows: Vec<u64>,
    /// None until its labels have come.
    pub reward: Option<f64>,
}

impl State {
    /// The rows that were asked for or labelled. A round needs their features, whether or not they are in its sample.
    pub fn known_rows(&self) -> impl Iterator<Item = u64> {
        self.batches.iter().flat_map(|batch| &batch.rows).chain(self.labels.keys()).copied()
    }

    /// The rows of the latest round.
    pub fn asked(&self) -> &[u64] {
        self.batches.last().map_or(&[], |batch| &batch.rows)
    }

    pub(super) fn last_reward(&self, arm: Arm) -> Option<f64> {
        self.batches.iter().rev().filter(|batch| batch.arm == arm).find_map(|batch| batch.reward)
    }
}
