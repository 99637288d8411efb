use super::Property;

/// A mean that no label can pull by more than δ: V = clamp(γ − y, −δ, δ).
pub struct Huber {
    pub delta: f64,
}

impl Property for Huber {
    fn identify(&self, prediction: f64, label: f64) -> f64 {
        (prediction - label).clamp(-self.delta, self.delta)
    }

    fn score(&self, prediction: f64, label: f64) -> f64 {
        let clipped = self.identify(prediction, label);
        clipped * (prediction - label - clipped / 2.0)
    }

    /// V never exceeds δ, however large the labels.
    fn tolerance_base(&self, mean_label: f64) -> Option<f64> {
        Some(mean_label.abs().min(self.delta))
    }

    fn loss_name(&self) -> &'static str {
        "Huber loss"
    }

    fn gap_meaning(&self) -> &'static str {
        "predicted minus observed, clipped at the width"
    }
}
