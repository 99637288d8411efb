//! How many rows a pass read, and why it skipped some.

use serde::{Deserialize, Serialize};

/// The rows of a job, by what became of them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct RowCounts {
    /// Those that `--where` kept: used or skipped.
    pub read: u64,
    pub used: u64,
    pub skipped: u64,
    pub missing: u64,
    pub zero_weight: u64,
    pub invalid: u64,
    /// Those of the skipped rows whose labels are still coming, by `--label-delay`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub pending: u64,
}

fn is_zero(rows: &u64) -> bool {
    *rows == 0
}

impl RowCounts {
    /// The share of rows that were skipped, among those whose labels should have come.
    pub fn skipped_share(&self) -> f64 {
        (self.skipped - self.pending) as f64 / (self.read - self.pending).max(1) as f64
    }

    pub(crate) fn merge(&mut self, other: &RowCounts) {
        self.add(other.read, other.missing, other.zero_weight, other.invalid);
        self.pending += other.pending;
    }

    pub(crate) fn add(&mut self, read: u64, missing: u64, zero_weight: u64, invalid: u64) {
        self.read += read;
        self.missing += missing;
        self.zero_weight += zero_weight;
        self.invalid += invalid;
        self.skipped = self.missing + self.zero_weight + self.invalid;
        self.used = self.read - self.skipped;
    }
}
