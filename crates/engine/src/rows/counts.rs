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
}

impl RowCounts {
    pub(crate) fn merge(&mut self, other: &RowCounts) {
        self.add(other.read, other.missing, other.zero_weight, other.invalid);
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
