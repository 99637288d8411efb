//! 32 rows on their way through a model's steps.

use crate::{
    Code,
    float::{exp, ln},
    lanes::{LANES, Lanes, by_lane, lanes_of},
    simd::widely,
};

/// A logged probability counts as at least this, so that a class which was ruled out can come back.
pub const LEAST_PROBABILITY: f64 = 1e-12;

/// No step takes a log-probability under this, which is about ln 1e-30.
pub const LEAST_LOG: f64 = -69.0;

/// All that steps read and change of 32 rows.
#[derive(Clone)]
pub struct Tile {
    /// Each class's log-probability.
    pub logs: Vec<Lanes>,
    /// For each of the model's columns.
    pub codes: Vec<Lanes<Code>>,
    /// Of the embedding. They are NaN for a row that has none.
    pub components: Vec<Lanes>,
}

impl Tile {
    /// The rows from `start` on, of columns of probabilities, codes and components.
    pub fn new(probabilities: &[Vec<f64>], codes: &[Vec<Code>], components: &[Vec<f64>], start: usize) -> Self {
        let mut logs: Vec<Lanes> = probabilities.iter().map(|column| lanes_of(column, start)).collect();
        widely(
            #[inline(always)]
            || {
                let mut sums = [0.0; LANES];
                for own in &mut logs {
                    *own = by_lane(|lane| if own[lane] > LEAST_PROBABILITY { own[lane] } else { LEAST_PROBABILITY });
                    sums = by_lane(|lane| sums[lane] + own[lane]);
                }
                for own in &mut logs {
                    for (log, sum) in own.iter_mut().zip(sums) {
                        *log = ln(*log / sum);
                    }
                }
            },
        );
        Self {
            logs,
            codes: codes.iter().map(|column| lanes_of(column, start)).collect(),
            components: components.iter().map(|column| lanes_of(column, start)).collect(),
        }
    }

    /// Each class's probability.
    pub fn probabilities(&self) -> Vec<Lanes> {
        let mut probabilities = self.logs.clone();
        widely(
            #[inline(always)]
            || {
                for value in probabilities.as_flattened_mut() {
                    *value = exp(*value);
                }
            },
        );
        probabilities
    }

    /// Makes logits into log-probabilities.
    pub fn normalise(logits: &mut [Lanes]) {
        widely(
            #[inline(always)]
            || {
                let (mut most, mut sums) = ([f64::MIN; LANES], [0.0; LANES]);
                for own in &*logits {
                    most = by_lane(|lane| if own[lane] > most[lane] { own[lane] } else { most[lane] });
                }
                for own in &*logits {
                    for lane in 0..LANES {
                        sums[lane] += exp(own[lane] - most[lane]);
                    }
                }
                for sum in &mut sums {
                    *sum = ln(*sum);
                }
                for own in logits {
                    let logs = by_lane(|lane| own[lane] - most[lane] - sums[lane]);
                    *own = by_lane(|lane| if logs[lane] > LEAST_LOG { logs[lane] } else { LEAST_LOG });
                }
            },
        );
    }
}
