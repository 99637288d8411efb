use super::Property;

/// The mean of the label: V = γ − y.
pub struct Mean;

impl Property for Mean {
    fn identify(&self, prediction: f64, label: f64) -> f64 {
        prediction - label
    }

    fn score(&self, prediction: f64, label: f64) -> f64 {
        self.loss(prediction, label) / 2.0
    }

    fn loss(&self, prediction: f64, label: f64) -> f64 {
        (prediction - label) * (prediction - label)
    }

    fn loss_name(&self) -> &'static str {
        "squared error"
    }

    fn gap_meaning(&self) -> &'static str {
        "predicted minus observed mean"
    }

    fn slope(&self, _prediction: f64, _label: f64, _width: f64) -> f64 {
        1.0
    }
}
