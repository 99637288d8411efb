//! The fixed-point unit in which a sum is kept as an integer.

use levelset_model::{float::nearest, simd::Wide};
use serde::{Deserialize, Serialize};

/// Beyond this, [`nearest`] fails.
const LARGEST_TERM: f64 = (1u64 << 51) as f64;

/// How many integer steps make 1 in a lane.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Unit(f64);

impl Unit {
    /// The finest power of two that leaves room for eight times `total`, and 128 times `term`.
    pub fn new(total: f64, term: f64) -> Self {
        let exponent = |bits: i32, bound: f64| bits - libm::frexp(bound.clamp(1e-250, 1e250)).1;
        Self(libm::scalbn(1.0, exponent(60, total).min(exponent(44, term))))
    }

    #[inline(always)]
    pub fn steps(self, value: f64) -> i64 {
        nearest(value * self.0)
    }

    pub fn value(self, steps: i64) -> f64 {
        steps as f64 / self.0
    }

    /// An upper bound on what these terms add to any sum, in steps; infinite when one is too large to round.
    pub fn reach(self, terms: &[f64]) -> f64 {
        let (runs, rest) = terms.as_chunks::<32>();
        let sums = runs.iter().fold_wide(
            [0.0; 32],
            #[inline(always)]
            |mut sums, run| {
                sums.iter_mut().zip(run).for_each(|(sum, term)| *sum += term.abs());
                sums
            },
        );
        let total = sums.iter().chain(rest).map(|term| term.abs()).sum::<f64>() * self.0;
        let fits = total < LARGEST_TERM || terms.iter().all(|term| (term * self.0).abs() < LARGEST_TERM);
        if fits { total } else { f64::INFINITY }
    }
}
