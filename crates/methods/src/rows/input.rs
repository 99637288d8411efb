//! The rows that a method is given.

use arrow::{
    array::{ArrayRef, UInt32Array},
    compute::take,
};
use levelset_model::{period::Period, selection::gather};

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
    /// A hash of each row's split key, or else of its id or its position; never of its values.
    pub units: Vec<u64>,
    pub held_out: Option<Vec<bool>>,
    /// It must be given if the config has a `time`.
    pub periods: Option<RowPeriods>,
}

/// When the rows of a batch happened.
#[derive(Clone)]
pub struct RowPeriods {
    /// Each row's period.
    pub values: Vec<Period>,
    /// The latest period of any row that was read for the batch, even of one that was skipped for lacking a label.
    pub latest: Option<Period>,
}

impl From<Vec<Period>> for RowPeriods {
    fn from(values: Vec<Period>) -> Self {
        Self { latest: values.iter().copied().max(), values }
    }
}

impl Rows {
    /// The rows at these positions, with all that gives their codes and folds, but no labels or predictions.
    pub(crate) fn without_outcomes(&self, rows: &[u32]) -> Self {
        let positions = UInt32Array::from(rows.to_vec());
        let taken = |array: &ArrayRef| take(array, &positions, None).expect("the rows are within the batch");
        Self {
            predictions: Vec::new(),
            risks: None,
            labels: Vec::new(),
            weights: self.weights.as_ref().map(|weights| gather(weights, rows)),
            features: self.features.iter().map(taken).collect(),
            units: gather(&self.units, rows),
            held_out: self.held_out.as_ref().map(|held_out| gather(held_out, rows)),
            periods: self.periods.as_ref().map(|periods| gather(&periods.values, rows).into()),
        }
    }
}
