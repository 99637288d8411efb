//! The share of unlabelled rows that are events: the mean of their calibrated probabilities, with an interval.

mod interval;
mod tally;

use levelset_model::Support;
use serde::{Deserialize, Serialize};

use self::tally::Tally;
pub use self::tally::{Counter, Tallies};

/// How weights were meant, and what they were divided by before they were summed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Weighting {
    pub is_sampling: bool,
    pub unit: f64,
}

impl Default for Weighting {
    fn default() -> Self {
        Self { is_sampling: false, unit: 1.0 }
    }
}

/// Figures that need the model's support are null without it.
#[derive(Clone, Debug, Serialize)]
pub struct Estimate {
    pub estimate: f64,
    /// The ends of the 95% interval.
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    /// The mean prediction before calibration.
    pub raw_mean: f64,
    /// From the labels that these rows happen to have.
    pub chance_standard_error: f64,
    /// From the labels that the fitting rows happened to have.
    pub model_standard_error: Option<f64>,
    /// The share of rows in a group that had no fitting row.
    pub unseen_share: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ValueEstimate {
    pub value: Option<String>,
    pub rows: u64,
    #[serde(flatten)]
    pub figures: Estimate,
}

impl Tallies {
    /// For all rows, of which there must be one.
    pub fn overall(&self, support: Option<&Support>, weighting: Weighting) -> Estimate {
        let mut all = Tally::default();
        self.by_key.values().for_each(|tally| all.merge(tally));
        interval::estimate(&all, support, weighting)
    }

    /// Numbers in their order, then text, then null.
    pub fn by_value(&self, support: Option<&Support>, weighting: Weighting) -> Vec<ValueEstimate> {
        let one = |(value, tally): (&Option<String>, &Tally)| ValueEstimate {
            value: value.clone(),
            rows: tally.rows,
            figures: interval::estimate(tally, support, weighting),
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
