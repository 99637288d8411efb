//! A threshold, and a confidence for every score.

use serde::{Deserialize, Serialize};

/// What `anomaly threshold` writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ThresholdModel {
    /// A column's name, or SQL.
    pub score: String,
    pub(super) contamination: f64,
    pub(super) threshold: f64,
    pub(super) min_confidence: f64,
    /// The rising scores at which the confidence changes.
    pub(super) steps: Vec<f64>,
    /// The confidence under the first step, and then from each step on.
    pub(super) confidence: Vec<f64>,
}

/// What the model says of one score.
#[derive(Clone, Copy)]
pub struct Flag {
    pub anomaly: bool,
    pub confidence: f64,
    pub abstain: bool,
}

impl ThresholdModel {
    pub fn flag(&self, score: f64) -> Flag {
        // Most rows lie under the first step.
        let is_under_all = self.steps.first().is_none_or(|&first| score < first);
        let step = if is_under_all { 0 } else { self.steps.partition_point(|&step| step <= score) };
        let confidence = self.confidence[step];
        Flag { anomaly: score > self.threshold, confidence, abstain: confidence <= self.min_confidence }
    }

    /// Whether a model that was read from a file can be used.
    pub fn is_sound(&self) -> bool {
        self.steps.is_sorted_by(|a, b| a < b)
            && self.confidence.len() == self.steps.len() + 1
            && self.confidence.iter().all(|confidence| (0.0..=1.0).contains(confidence))
    }
}
