//! The audit.

use serde::{Deserialize, Serialize};

use crate::{Encoder, block::Encoded};

/// How many sums a group has, which sizes the family's tables.
pub(crate) const SLOTS: usize = 10;
pub(crate) const NUMERIC_BUCKETS: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AuditQuestion {}

#[derive(Serialize, Deserialize)]
pub(crate) struct AuditSums {}

impl AuditSums {
    pub fn new(_asked: &AuditQuestion, _encoder: &Encoder) -> Self {
        Self {}
    }

    pub fn add(&mut self, _asked: &AuditQuestion, _encoder: &Encoder, _rows: Encoded) {}

    pub fn merge(&mut self, _other: &Self) {}
}
