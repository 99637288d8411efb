//! The share of unlabelled rows that are events: the mean of their calibrated probabilities, with an interval.

mod interval;
mod sums;

use levelset_model::Support;
use serde::Serialize;

use self::sums::ValueSums;
pub use self::{
    interval::Estimate,
    sums::{Counter, PrevalenceSums, Weighting},
};

/// The estimate for the rows that have one value of `--per`.
#[derive(Clone, Debug, Serialize)]
pub struct ValueEstimate {
    pub value: Option<String>,
    pub rows: u64,
    #[serde(flatten)]
    pub figures: Estimate,
}

impl PrevalenceSums {
    /// The estimate for all rows together. There must be at least one.
    pub fn overall(&self, support: Option<&Support>, weighting: Weighting) -> Estimate {
        let mut all = ValueSums::default();
        self.by_key.values().for_each(|sums| all.merge(sums));
        interval::estimate(&all, support, weighting)
    }

    /// An estimate for each value of `--per`: numbers in their order, then text, then null.
    pub fn by_value(&self, support: Option<&Support>, weighting: Weighting) -> Vec<ValueEstimate> {
        let one = |(value, sums): (&Option<String>, &ValueSums)| ValueEstimate {
            value: value.clone(),
            rows: sums.rows,
            figures: interval::estimate(sums, support, weighting),
        };
        let mut estimates: Vec<ValueEstimate> = self.by_key.iter().map(one).collect();
        let rank = |one: &ValueEstimate| match &one.value {
            Some(text) => text.parse().ok().filter(|number: &f64| number.is_finite()).unwrap_or(f64::MAX),
            None => f64::INFINITY,
        };
        estimates.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
        estimates
    }
}
