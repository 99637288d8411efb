//! What a fit found.

use serde::Serialize;

/// What `match` found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MatchReport {
    /// How many instances were sampled, the held-out ones included.
    pub instances: usize,
    /// False if the model leaves the predictions as they are.
    pub corrected: bool,
    /// How many steps on the edges of a matching the model keeps.
    pub steps: usize,
    /// None if fewer than two instances were held out for it.
    pub holdout: Option<MatchHoldout>,
    /// Sentences for people.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// The mean realised weight of an instance's matching, on instances that took no part in the fit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MatchHoldout {
    pub instances: usize,
    /// Of the best matching under the model's weights.
    pub calibrated: f64,
    /// Of the best matching under the logged predictions.
    pub plain: RuleWeight,
    pub rules: Vec<RuleWeight>,
}

/// How another way to match does, beside the model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RuleWeight {
    pub name: String,
    pub realised: f64,
    /// The model's realised weight, less this one.
    pub gain: f64,
    /// Of the gain, with instances as the units.
    pub standard_error: f64,
}
