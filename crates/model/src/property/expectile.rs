use super::Property;

/// The value that balances errors when those above it weigh τ and the others 1 − τ: V = |1[y ≤ γ] − τ|·(γ − y).
pub struct Expectile {
    pub tau: f64,
}

impl Property for Expectile {
    fn identify(&self, prediction: f64, label: f64) -> f64 {
        (f64::from(label <= prediction) - self.tau).abs() * (prediction - label)
    }

    fn score(&self, prediction: f64, label: f64) -> f64 {
        self.loss(prediction, label) / 2.0
    }

    fn loss(&self, prediction: f64, label: f64) -> f64 {
        self.identify(prediction, label) * (prediction - label)
    }

    /// On its lighter side, V is this share of the error.
    fn tolerance_base(&self, mean_label: f64) -> Option<f64> {
        Some(mean_label.abs() * self.tau.min(1.0 - self.tau))
    }

    fn loss_name(&self) -> &'static str {
        "asymmetric squared error"
    }

    fn gap_meaning(&self) -> &'static str {
        "predicted minus observed, weighted by side"
    }

    fn lipschitz(&self) -> Option<f64> {
        Some(self.tau.max(1.0 - self.tau))
    }
}
