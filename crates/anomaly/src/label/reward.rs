//! How much a batch of labels changed the detector.

use libm::{exp2, log2};
use serde::{Deserialize, Serialize};

use super::{detector::confidence, state::Arm};
use crate::points::mean;

/// How the change that a batch of labels made is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reward {
    /// The mean change in the entropy of each row's probability.
    #[default]
    Entropy,
    /// The cosine distance between the old flags and the new.
    Cosine,
}

impl Reward {
    /// `before` and `after` are the training rows' probabilities, with the confidence under which the detector abstains.
    pub(super) fn of(self, arm: Arm, before: (&[f64], f64), after: (&[f64], f64)) -> f64 {
        // The chance of a flag, or of an abstention.
        let chance = |probability: f64, min_confidence: f64| match arm {
            Arm::Active => probability,
            Arm::Reject => {
                let ratio = confidence(probability) / min_confidence.max(f64::MIN_POSITIVE);
                exp2(-ratio * ratio)
            }
        };
        let pairs = before.0.iter().zip(after.0).map(|(&old, &new)| (chance(old, before.1), chance(new, after.1)));
        match self {
            Reward::Entropy => {
                let entropy = |chance: f64| if chance > 0.0 { -chance * log2(chance) } else { 0.0 };
                mean(pairs.map(|(old, new)| (entropy(old) - entropy(new)).abs()))
            }
            Reward::Cosine => {
                let flags = pairs.map(|(old, new)| (f64::from(old > 0.5), f64::from(new > 0.5)));
                match flags.fold((0.0, 0.0, 0.0), |sum, (old, new)| (sum.0 + old, sum.1 + new, sum.2 + old * new)) {
                    (0.0, 0.0, _) => 0.0,
                    (old, new, both) => 1.0 - both / f64::max(old * new, 1.0).sqrt(),
                }
            }
        }
    }
}
