//! 32 rows on their way through a model's steps.

use crate::{
    Code,
    float::{exp, exp_all, ln, ln_all},
    lanes::{LANES, Lanes, by_lane, lanes_of_each},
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
        let mut logs = widely(
            #[inline(always)]
            || {
                let (mut logs, mut sums) = (lanes_of_each(probabilities, start), [0.0; LANES]);
                for own in &mut logs {
                    *own = by_lane(|lane| at_least(own[lane], LEAST_PROBABILITY));
                    sums = by_lane(|lane| sums[lane] + own[lane]);
                }
                let shares = by_lane(|lane| sums[lane].recip());
                for own in &mut logs {
                    *own = by_lane(|lane| own[lane] * shares[lane]);
                }
                logs
            },
        );
        ln_all(logs.as_flattened_mut());
        Self { logs, codes: lanes_of_each(codes, start), components: lanes_of_each(components, start) }
    }

    /// Each class's probability.
    pub fn probabilities(&self) -> Vec<Lanes> {
        let mut probabilities = self.logs.clone();
        exp_all(probabilities.as_flattened_mut());
        probabilities
    }

    /// Makes logits into log-probabilities.
    pub fn normalise(logits: &mut [Lanes]) -> Odds {
        let (mut powers, mut sums) = (Vec::with_capacity(logits.len()), [0.0; LANES]);
        widely(
            #[inline(always)]
            || {
                let mut most = [f64::MIN; LANES];
                for own in &*logits {
                    most = by_lane(|lane| at_least(own[lane], most[lane]));
                }
                for own in &*logits {
                    powers.push(by_lane(|lane| own[lane] - most[lane]));
                }
                exp_all(powers.as_flattened_mut());
                let mut logs = [0.0; LANES];
                for own in &powers {
                    logs = by_lane(|lane| logs[lane] + own[lane]);
                }
                sums = logs;
                for log in &mut logs {
                    *log = ln(*log);
                }
                for own in logits {
                    *own = by_lane(|lane| at_least(own[lane] - most[lane] - logs[lane], LEAST_LOG));
                }
            },
        );
        Odds { powers, sums }
    }
}

/// What normalising leaves over: the probabilities, each times a factor of its row.
pub struct Odds {
    pub(super) powers: Vec<Lanes>,
    pub(super) sums: Lanes,
}

impl Odds {
    /// Each class's probability.
    pub fn probabilities(mut self) -> Vec<Lanes> {
        widely(
            #[inline(always)]
            || {
                let (shares, least) = (by_lane(|lane| self.sums[lane].recip()), exp(LEAST_LOG));
                for own in &mut self.powers {
                    *own = by_lane(|lane| at_least(own[lane] * shares[lane], least));
                }
            },
        );
        self.powers
    }
}

/// Unlike `f64::max`, it is one instruction. NaN gives `least`.
#[inline(always)]
fn at_least(value: f64, least: f64) -> f64 {
    if value > least { value } else { least }
}
