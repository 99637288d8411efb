//! The two processes, and the score that they give a row.

use serde::{Deserialize, Serialize};

use super::{
    columns::{CategoryColumn, Contexts, Encoder},
    interval::highest_density,
    process::{Normal, Process},
};
use crate::points::Feature;

/// What `anomaly context` writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ContextModel {
    pub value: Feature,
    pub numbers: Vec<Feature>,
    pub categories: Vec<CategoryColumn>,
    pub(super) inducing: Vec<Vec<f64>>,
    pub(super) mean: Process,
    pub(super) ln_deviation: Process,
}

/// How many standard deviations a value lies above its context's mean, with a 95% interval.
#[derive(Clone, Copy)]
pub struct Normalcy {
    pub expected: f64,
    pub lower: f64,
    pub upper: f64,
}

/// A model that is ready for rows.
pub struct Scorer<'a> {
    model: &'a ContextModel,
    encoder: Encoder<'a>,
    /// For each column of categories, how many of the rows so far had one that the model does not list.
    pub unseen: Vec<u64>,
}

impl ContextModel {
    pub fn scorer(&self) -> Scorer<'_> {
        let encoder = Encoder::new(&self.numbers, &self.categories);
        Scorer { model: self, encoder, unseen: vec![0; self.categories.len()] }
    }

    /// Whether a model that was read from a file can be used.
    pub fn is_sound(&self) -> bool {
        let outside = self.categories.iter().filter(|column| !column.is_in_kernel());
        let outside: Vec<usize> = outside.map(|column| column.values.len()).collect();
        let width = self.numbers.len() + self.categories.len() - outside.len();
        let is_sound = |process: &Process| {
            process.is_sound(&self.inducing, &outside)
                && (process.kernel.numbers, process.kernel.relevance.len()) == (self.numbers.len(), width)
        };
        self.numbers.iter().chain([&self.value]).all(Feature::is_sound)
            && is_sound(&self.mean)
            && is_sound(&self.ln_deviation)
    }
}

impl<'a> Scorer<'a> {
    pub fn score(&mut self, value: f64, contexts: Contexts<'a>, row: usize) -> Normalcy {
        let (model, context) = (self.model, self.encoder.encode(contexts, row, &mut self.unseen));
        let [mean, ln_deviation] = [&model.mean, &model.ln_deviation].map(|own| own.predict(&model.inducing, &context));
        let residual = Normal { mean: model.value.scaled(value) - mean.mean, ..mean };
        let expected = residual.mean * libm::exp(0.5 * ln_deviation.variance - ln_deviation.mean);
        let (lower, upper) = highest_density(residual, ln_deviation);
        // The mean of a very skewed score can lie outside its densest 95%.
        Normalcy { expected, lower: lower.min(expected), upper: upper.max(expected) }
    }
}
