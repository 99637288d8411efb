//! Applying weights to rows.

use levelset_model::simd::Wide;

/// Each value times its weight.
pub(crate) fn weighted(mut values: Vec<f64>, weights: &[f64]) -> Vec<f64> {
    values.iter_mut().zip(weights).for_each_wide(|(value, weight)| *value *= weight);
    values
}
