//! Bayesian online conformal prediction: a mixture of a uniform prior and the scores so far
//! (arXiv 2410.02561). Every threshold is a quantile of that one distribution, so thresholds never cross.

use serde::{Deserialize, Serialize};

use crate::scores::Scores;

/// It serialises as the flags that choose it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "method")]
pub enum Form {
    #[serde(rename = "bayes")]
    Exact,
    /// Each score moves to the centre of its bin.
    #[serde(rename = "bayes-quantized")]
    Quantized {
        #[serde(rename = "levels")]
        bins: usize,
    },
    /// Quantized, and each new score multiplies the weight of the older ones by `discount`.
    #[serde(rename = "bayes-discounted")]
    Discounted {
        #[serde(rename = "levels")]
        bins: usize,
        discount: f64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoredBelief {
    /// Each score, with how often it came.
    Counts(Vec<(f64, u64)>),
    /// One for each bin.
    Weights(Vec<f64>),
}

/// What is believed of the next score, which lies from 0 to `most`.
pub struct Belief {
    form: Form,
    most: f64,
    /// The discounted form has only weights, and the others only scores.
    scores: Scores,
    weights: Vec<f64>,
}

impl Belief {
    pub fn new(form: Form, most: f64) -> Self {
        let weights = match form {
            Form::Discounted { bins, .. } => vec![1.0 / bins as f64; bins],
            _ => Vec::new(),
        };
        Self { form, most, scores: Scores::default(), weights }
    }

    /// None if it does not fit the form.
    pub fn restore(form: Form, most: f64, stored: StoredBelief) -> Option<Self> {
        let mut belief = Self::new(form, most);
        match stored {
            StoredBelief::Weights(weights) if weights.len() == belief.weights.len() => belief.weights = weights,
            StoredBelief::Counts(counts) if belief.weights.is_empty() => {
                counts.iter().try_fold(0u64, |total, &(score, count)| {
                    total.checked_add(count).filter(|_| (0.0..=most).contains(&score))
                })?;
                counts.into_iter().for_each(|(score, count)| belief.scores.add(score, count));
            }
            _ => return None,
        }
        Some(belief)
    }

    pub fn store(&self) -> StoredBelief {
        match self.form {
            Form::Discounted { .. } => StoredBelief::Weights(self.weights.clone()),
            _ => StoredBelief::Counts(self.scores.iter().collect()),
        }
    }

    /// The distinct scores or the bins that it holds.
    pub fn size(&self) -> usize {
        self.scores.distinct() + self.weights.len()
    }

    /// For each of the rising `coverages`, the least threshold that the belief gives at least that probability.
    pub fn thresholds(&mut self, coverages: &[f64], thresholds: &mut [f64]) {
        let (most, total) = (self.most, self.scores.total() as f64);
        let prior = match self.form {
            Form::Discounted { discount, .. } => (1.0 - discount).sqrt() / (discount + (1.0 - discount).sqrt()),
            _ => 1.0 / (total + 1.0).sqrt(),
        };
        let believed = |score: f64, share: f64| prior * score / most + (1.0 - prior) * share;
        let (mut bin, mut weight_below, mut previous) = (0, 0.0, 0.0);
        for (search, (&coverage, threshold)) in coverages.iter().zip(thresholds).enumerate() {
            let (enough, share_below) = if let Form::Discounted { bins, .. } = self.form {
                while bin < bins && believed(centre(bin, bins, most), weight_below + self.weights[bin]) < coverage {
                    (bin, weight_below) = (bin + 1, weight_below + self.weights[bin]);
                }
                ((bin < bins).then(|| centre(bin, bins, most)), weight_below)
            } else {
                let share = |count: u64| count as f64 / total.max(1.0);
                let (enough, below) =
                    self.scores.least(search, |score, count| believed(score, share(count)) >= coverage);
                (enough, share(below))
            };
            // Between two scores only the prior rises, and it may get there first.
            let by_prior = most * (coverage - (1.0 - prior) * share_below) / prior;
            // Rounding must not cross two thresholds either.
            *threshold = by_prior.min(enough.unwrap_or(most)).max(previous);
            previous = *threshold;
        }
    }

    pub fn learn(&mut self, score: f64) {
        let bin = |bins: usize| ((score * bins as f64 / self.most) as usize).min(bins - 1);
        match self.form {
            Form::Exact => self.scores.add(score, 1),
            Form::Quantized { bins } => self.scores.add(centre(bin(bins), bins, self.most), 1),
            Form::Discounted { bins, discount } => {
                // An unused bin would decay into subnormal numbers, which are many times slower.
                self.weights
                    .iter_mut()
                    .for_each(|weight| *weight = if *weight < 1e-200 { 0.0 } else { *weight * discount });
                self.weights[bin(bins)] += 1.0 - discount;
            }
        }
    }
}

fn centre(bin: usize, bins: usize, most: f64) -> f64 {
    most * (bin as f64 + 0.5) / bins as f64
}
