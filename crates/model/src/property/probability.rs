use super::Property;
use crate::{
    float::{ln, ln_all},
    simd::Wide,
};

/// The chance of an event: V = γ − y, with both in [0, 1].
pub struct Probability;

/// Keeps the log loss of a certain, wrong prediction finite.
const LEAST_LIKELIHOOD: f64 = 1e-15;

#[inline(always)]
fn floored(likelihood: f64) -> f64 {
    if likelihood > LEAST_LIKELIHOOD { likelihood } else { LEAST_LIKELIHOOD }
}

#[inline(always)]
fn surprise(likelihood: f64) -> f64 {
    -ln(floored(likelihood))
}

impl Property for Probability {
    fn identify(&self, prediction: f64, label: f64) -> f64 {
        prediction - label
    }

    fn score(&self, prediction: f64, label: f64) -> f64 {
        (prediction - label) * (prediction - label) / 2.0
    }

    #[inline(always)]
    fn loss(&self, prediction: f64, label: f64) -> f64 {
        label * surprise(prediction) + (1.0 - label) * surprise(1.0 - prediction)
    }

    /// Labels of 0 and 1 need one logarithm, and not two.
    fn loss_all(&self, predictions: &[f64], labels: &[f64]) -> Vec<f64> {
        let rows = predictions.iter().zip(labels);
        if labels.iter().any_wide(|label| label * (1.0 - label) != 0.0) {
            return rows
                .map(
                    #[inline(always)]
                    |(&p, &y)| self.loss(p, y),
                )
                .collect_wide();
        }
        let mut losses = rows.map(|(&p, &y)| floored(if y == 1.0 { p } else { 1.0 - p })).collect_wide();
        ln_all(&mut losses);
        losses.iter_mut().for_each_wide(|log| *log = -*log);
        losses
    }

    fn loss_name(&self) -> &'static str {
        "log loss"
    }

    fn gap_meaning(&self) -> &'static str {
        "predicted minus observed rate"
    }

    fn slope(&self, _prediction: f64, _label: f64, _width: f64) -> f64 {
        1.0
    }

    fn variance(&self, prediction: f64) -> Option<f64> {
        Some(prediction * (1.0 - prediction))
    }

    fn is_probability(&self) -> bool {
        true
    }

    fn tolerance_base(&self, mean_label: f64) -> Option<f64> {
        Some(mean_label.min(1.0 - mean_label))
    }
}
