//! The rows that a method is given.

use arrow::array::ArrayRef;

/// A batch of usable rows: all values are finite, and weights are positive.
#[derive(Clone)]
pub struct Rows {
    pub predictions: Vec<f64>,
    /// The logged second part of a pair.
    pub risks: Option<Vec<f64>>,
    pub labels: Vec<f64>,
    pub weights: Option<Vec<f64>>,
    /// One array per feature, typed as [`levelset_model::Coder::encode`] asks.
    pub features: Vec<ArrayRef>,
    /// A hash of each row's split key, or else of its position; never of its values.
    pub units: Vec<u64>,
    pub held_out: Option<Vec<bool>>,
}
