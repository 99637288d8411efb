//! What a prediction claims to be. Source: Noarov and Roth, "The Statistical Scope of Multicalibration", 2023.

mod custom;
mod expectile;
mod huber;
mod mean;
mod name;
mod probability;
mod quantile;
mod risk;
pub mod scope;

pub use custom::{Custom, Failure, Formula};
pub use mean::Mean;
pub use name::PropertyName;
pub use risk::Risk;

use crate::simd::Wide;

/// An elicitable property of the label's distribution.
///
/// The methods on slices are provided so that a call through `dyn` costs one dispatch per block of rows.
pub trait Property: Send + Sync {
    /// V: rises with the prediction, and averages to zero exactly at the property's true value.
    fn identify(&self, prediction: f64, label: f64) -> f64;

    /// S, whose derivative in the prediction is V.
    fn score(&self, prediction: f64, label: f64) -> f64;

    /// The loss that users know this property by.
    fn loss(&self, prediction: f64, label: f64) -> f64 {
        self.score(prediction, label)
    }

    fn loss_name(&self) -> &'static str;

    /// What a group's mean of V says, for people.
    fn gap_meaning(&self) -> &'static str;

    /// How fast V rises, over a window that reaches `width` to each side.
    fn slope(&self, prediction: f64, label: f64, width: f64) -> f64 {
        (self.identify(prediction + width, label) - self.identify(prediction - width, label)) / (2.0 * width)
    }

    /// V with any jump spread over that window.
    fn smoothed(&self, prediction: f64, label: f64, _width: f64) -> f64 {
        self.identify(prediction, label)
    }

    /// The variance of V when the prediction is true, if the prediction alone gives it. V is then within ±1.
    fn variance(&self, _prediction: f64) -> Option<f64> {
        None
    }

    /// Whether labels and predictions must lie in [0, 1].
    fn is_probability(&self) -> bool {
        false
    }

    /// Whether V is in the label's units, and not a share of rows.
    fn has_label_units(&self) -> bool {
        true
    }

    /// What a tolerance in percent is a percentage of, unless only the typical size of V can say.
    fn tolerance_base(&self, mean_label: f64) -> Option<f64> {
        Some(mean_label.abs())
    }

    /// A Lipschitz constant of the mean of V in the prediction, unless it depends on the labels' density.
    fn lipschitz(&self) -> Option<f64> {
        Some(1.0)
    }

    fn identify_all(&self, predictions: &[f64], labels: &[f64]) -> Vec<f64> {
        predictions.iter().zip(labels).map(|(&p, &y)| self.identify(p, y)).collect_wide()
    }

    fn score_all(&self, predictions: &[f64], labels: &[f64]) -> Vec<f64> {
        predictions.iter().zip(labels).map(|(&p, &y)| self.score(p, y)).collect_wide()
    }

    fn loss_all(&self, predictions: &[f64], labels: &[f64]) -> Vec<f64> {
        predictions.iter().zip(labels).map(|(&p, &y)| self.loss(p, y)).collect_wide()
    }

    fn smoothed_all(&self, predictions: &[f64], labels: &[f64], widths: &[f64]) -> Vec<f64> {
        predictions.iter().zip(labels).zip(widths).map(|((&p, &y), &width)| self.smoothed(p, y, width)).collect_wide()
    }

    fn slope_all(&self, predictions: &[f64], labels: &[f64], widths: &[f64]) -> Vec<f64> {
        predictions.iter().zip(labels).zip(widths).map(|((&p, &y), &width)| self.slope(p, y, width)).collect_wide()
    }

    /// The variance of each V where it is known, and else its square.
    fn variance_all(&self, predictions: &[f64], identified: &[f64]) -> Vec<f64> {
        predictions.iter().zip(identified).map(|(&p, &v)| self.variance(p).unwrap_or(v * v)).collect_wide()
    }
}
