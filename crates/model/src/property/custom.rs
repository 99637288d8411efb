//! A user's own property. This crate only stores its SQL; whoever fits it supplies the evaluation.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::Property;

/// An expression in the prediction and the label, for many rows at once. It gives NaN where it has no value.
pub type Formula = Box<dyn Fn(&[f64], &[f64]) -> Vec<f64> + Send + Sync>;

/// A property, or a pair, that the user wrote in SQL.
pub struct Custom {
    pub identification: String,
    pub risk_score: Option<String>,
    formulas: OnceLock<(Formula, Option<Formula>)>,
    failure: Failure,
}

/// Where a [`Formula`] leaves the error for which it gave NaN. Clones share it.
#[derive(Clone, Default)]
pub struct Failure(Arc<Mutex<Option<String>>>);

impl Failure {
    /// Keeps the message, unless an earlier one is still there.
    pub fn record(&self, message: String) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(message);
    }

    /// The first message since the last [`clear`](Self::clear).
    pub fn message(&self) -> Option<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Forgets an error that does not matter, as at a trial value far outside the data.
    pub fn clear(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// The five-point Gauss–Legendre rule on [0, 1], as (node, weight). It avoids the ends, where V may jump.
const QUADRATURE: [(f64, f64); 5] = [
    (0.046_910_077_030_668, 0.118_463_442_528_094_5),
    (0.230_765_344_947_158_5, 0.239_314_335_249_683_2),
    (0.5, 0.284_444_444_444_444_4),
    (0.769_234_655_052_841_5, 0.239_314_335_249_683_2),
    (0.953_089_922_969_332, 0.118_463_442_528_094_5),
];

impl Custom {
    pub(super) fn new(identification: String, risk_score: Option<String>) -> Self {
        Self { identification, risk_score, formulas: OnceLock::new(), failure: Failure::default() }
    }

    /// The place for errors of the formulas that this property is bound to.
    pub fn failure(&self) -> &Failure {
        &self.failure
    }

    /// `compile` is given a flag's name and its SQL. This must precede any evaluation.
    pub fn bind<E>(&self, compile: impl Fn(&str, &str) -> Result<Formula, E>) -> Result<(), E> {
        let identification = compile("--identification", &self.identification)?;
        let risk_score = self.risk_score.as_ref().map(|sql| compile("--risk-score", sql)).transpose()?;
        _ = self.formulas.set((identification, risk_score));
        Ok(())
    }

    fn formulas(&self) -> &(Formula, Option<Formula>) {
        self.formulas.get().expect("a property's SQL is bound before it is evaluated")
    }

    pub(super) fn risk_scores(&self, predictions: &[f64], labels: &[f64]) -> Vec<f64> {
        self.formulas().1.as_ref().expect("only a pair has a risk")(predictions, labels)
    }

    /// Σ factor·V(prediction + offset·width) over the (offset, factor) given.
    fn combined(&self, terms: &[(f64, f64)], predictions: &[f64], labels: &[f64], widths: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; labels.len()];
        for (offset, factor) in terms {
            let moved: Vec<f64> = predictions.iter().zip(widths).map(|(start, width)| start + offset * width).collect();
            sums.iter_mut().zip(self.identify_all(&moved, labels)).for_each(|(sum, value)| *sum += factor * value);
        }
        sums
    }
}

impl Property for Custom {
    fn identify(&self, prediction: f64, label: f64) -> f64 {
        self.identify_all(&[prediction], &[label])[0]
    }

    fn score(&self, prediction: f64, label: f64) -> f64 {
        self.score_all(&[prediction], &[label])[0]
    }

    fn loss_name(&self) -> &'static str {
        "integral of V"
    }

    fn gap_meaning(&self) -> &'static str {
        "mean of V"
    }

    fn has_label_units(&self) -> bool {
        false
    }

    fn tolerance_base(&self, _mean_label: f64) -> Option<f64> {
        None
    }

    fn lipschitz(&self) -> Option<f64> {
        None
    }

    fn identify_all(&self, predictions: &[f64], labels: &[f64]) -> Vec<f64> {
        self.formulas().0(predictions, labels)
    }

    /// The integral of V from the label to the prediction.
    fn score_all(&self, predictions: &[f64], labels: &[f64]) -> Vec<f64> {
        let widths: Vec<f64> = predictions.iter().zip(labels).map(|(prediction, label)| prediction - label).collect();
        let means = self.combined(&QUADRATURE, labels, labels, &widths);
        // At a label of 0, say, V need not have a value.
        means.iter().zip(widths).map(|(mean, width)| if width == 0.0 { 0.0 } else { mean * width }).collect()
    }

    fn loss_all(&self, predictions: &[f64], labels: &[f64]) -> Vec<f64> {
        self.score_all(predictions, labels)
    }

    fn smoothed_all(&self, predictions: &[f64], labels: &[f64], widths: &[f64]) -> Vec<f64> {
        self.combined(&[(-0.75, 0.25), (-0.25, 0.25), (0.25, 0.25), (0.75, 0.25)], predictions, labels, widths)
    }

    fn slope_all(&self, predictions: &[f64], labels: &[f64], widths: &[f64]) -> Vec<f64> {
        let rises = self.combined(&[(1.0, 0.5), (-1.0, -0.5)], predictions, labels, widths);
        rises.iter().zip(widths).map(|(rise, width)| rise / width).collect()
    }
}
