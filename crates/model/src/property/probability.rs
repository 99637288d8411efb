use super::Property;

/// V = γ − y, with both in [0, 1].
pub struct Probability;

/// Keeps the log loss of a certain, wrong prediction finite.
const LEAST_LIKELIHOOD: f64 = 1e-15;

impl Property for Probability {
    fn identify(&self, prediction: f64, label: f64) -> f64 {
        prediction - label
    }

    fn score(&self, prediction: f64, label: f64) -> f64 {
        (prediction - label) * (prediction - label) / 2.0
    }

    fn loss(&self, prediction: f64, label: f64) -> f64 {
        let surprise = |likelihood: f64| -libm::log(likelihood.max(LEAST_LIKELIHOOD));
        if label * (1.0 - label) == 0.0 {
            surprise(label * prediction + (1.0 - label) * (1.0 - prediction))
        } else {
            label * surprise(prediction) + (1.0 - label) * surprise(1.0 - prediction)
        }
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
