use super::Property;

/// The value that a share τ of labels lie at or under: V = 1[y ≤ γ] − τ.
pub struct Quantile {
    pub tau: f64,
}

impl Property for Quantile {
    fn identify(&self, prediction: f64, label: f64) -> f64 {
        f64::from(label <= prediction) - self.tau
    }

    fn score(&self, prediction: f64, label: f64) -> f64 {
        self.identify(prediction, label) * (prediction - label)
    }

    fn loss_name(&self) -> &'static str {
        "pinball loss"
    }

    fn gap_meaning(&self) -> &'static str {
        "share of labels at or under the prediction, minus the target"
    }

    fn smoothed(&self, prediction: f64, label: f64, width: f64) -> f64 {
        ((prediction - label) / (2.0 * width) + 0.5).clamp(0.0, 1.0) - self.tau
    }

    fn variance(&self, _prediction: f64) -> Option<f64> {
        Some(self.tau * (1.0 - self.tau))
    }

    fn has_label_units(&self) -> bool {
        false
    }

    fn tolerance_base(&self, _mean_label: f64) -> Option<f64> {
        Some(self.tau.min(1.0 - self.tau))
    }

    fn lipschitz(&self) -> Option<f64> {
        None
    }
}
