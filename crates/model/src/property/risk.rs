//! The second part of a Bayes pair: the least expected score of the first part.

use std::sync::Arc;

use super::Custom;
use crate::simd::Wide;

/// Given the first part γ, each is the mean of a score S(γ, y).
///
/// Methods work on its *excess*: how far CVaR lies beyond its quantile, and for the others the risk itself. An excess
/// that is never negative keeps the pair in order whatever moves either part.
#[derive(Clone)]
pub enum Risk {
    /// S = (y − γ)²
    Variance,
    /// S = γ + max(y − γ, 0)/(1 − τ), or for the lower tail γ − max(γ − y, 0)/τ
    Cvar {
        tau: f64,
        is_lower: bool,
    },
    /// S = |y − γ|
    Mad,
    /// S = |1[y ≤ γ] − τ|·(y − γ)²
    Variantile {
        tau: f64,
    },
    Custom(Arc<Custom>),
}

impl Risk {
    /// What summaries call it, such as "variance".
    pub fn name(&self) -> &'static str {
        match self {
            Risk::Variance => "variance",
            Risk::Cvar { is_lower: false, .. } => "CVaR",
            Risk::Cvar { is_lower: true, .. } => "lower-tail CVaR",
            Risk::Mad => "mean absolute deviation",
            Risk::Variantile { .. } => "variantile",
            Risk::Custom(_) => "risk",
        }
    }

    /// Each row's score, less the prediction for CVaR. Its mean is the true excess.
    pub fn observed(&self, predictions: &[f64], labels: &[f64]) -> Vec<f64> {
        let errors = labels.iter().zip(predictions).map(|(label, prediction)| label - prediction);
        match *self {
            Risk::Variance => errors.map(|error| error * error).collect_wide(),
            Risk::Cvar { tau, is_lower: false } => errors.map(|error| error.max(0.0) / (1.0 - tau)).collect_wide(),
            Risk::Cvar { tau, is_lower: true } => errors.map(|error| (-error).max(0.0) / tau).collect_wide(),
            Risk::Mad => errors.map(f64::abs).collect_wide(),
            Risk::Variantile { tau } => {
                errors.map(|error| (f64::from(error <= 0.0) - tau).abs() * error * error).collect_wide()
            }
            Risk::Custom(ref custom) => custom.risk_scores(predictions, labels),
        }
    }

    /// 1 or −1 for the side of its quantile that CVaR lies on; 0 for a risk that stands alone.
    pub fn side(&self) -> f64 {
        match self {
            Risk::Cvar { is_lower, .. } => 1.0 - 2.0 * f64::from(*is_lower),
            _ => 0.0,
        }
    }

    /// How far a risk lies beyond its prediction, for CVaR. Any other risk is its own excess.
    pub fn excess(&self, prediction: f64, risk: f64) -> f64 {
        if self.side() == 0.0 { risk } else { self.side() * (risk - prediction) }
    }

    /// The risk that has this [`excess`](Self::excess).
    pub fn with_excess(&self, prediction: f64, excess: f64) -> f64 {
        if self.side() == 0.0 { excess } else { prediction + self.side() * excess }
    }

    /// Whether no labels could have this excess, as none have a negative variance. A user's own score may have any
    /// sign.
    pub fn is_impossible(&self, excess: f64) -> bool {
        excess < 0.0 && !matches!(self, Risk::Custom(_))
    }

    /// Each row's logged excess, or `start` where it has none that is possible.
    pub fn starting_excesses(&self, predictions: &[f64], risks: Option<&[f64]>, start: f64) -> Vec<f64> {
        let Some(risks) = risks else { return vec![start; predictions.len()] };
        let excesses = predictions.iter().zip(risks).map(|(&prediction, &risk)| self.excess(prediction, risk));
        excesses.map(|excess| if excess.is_nan() || self.is_impossible(excess) { start } else { excess }).collect_wide()
    }

    /// The largest true excess of labels that span this width, where that is known.
    pub fn largest(&self, width: f64) -> Option<f64> {
        match self {
            Risk::Variance | Risk::Variantile { .. } => Some(width * width / 4.0),
            Risk::Cvar { .. } => Some(width),
            Risk::Mad => Some(width / 2.0),
            Risk::Custom(_) => None,
        }
    }
}
