//! A fitted Gaussian process: the posterior mean and variance of a function, in any context.

use serde::{Deserialize, Serialize};

use super::{columns::Context, kernel::Kernel};
use crate::points::dot;

/// A normal belief about one number.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Normal {
    pub mean: f64,
    pub variance: f64,
}

/// With k the covariances of a point and the inducing points, its mean is `level` + k·`weights`, and its variance is
/// the kernel's less kᵀ·`explained`·k. The shifts of its categories are added to both.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Process {
    pub kernel: Kernel,
    pub level: f64,
    /// How unsure the level is. It matters where the context has no effect, and the kernel has shrunk to nothing.
    #[serde(default)]
    pub level_variance: f64,
    pub weights: Vec<f64>,
    /// The lower triangle of a symmetric matrix, by rows.
    pub explained: Vec<Vec<f64>>,
    /// For each column that is not in the kernel, a shift for each code. The last is the prior, for unseen categories.
    pub shifts: Vec<Vec<Normal>>,
}

impl Process {
    pub fn predict(&self, inducing: &[Vec<f64>], context: &Context) -> Normal {
        let covariances: Vec<f64> = inducing.iter().map(|own| self.kernel.covariance(own, &context.point)).collect();
        let of_row = |(at, row): (usize, &Vec<f64>)| {
            covariances[at] * (2.0 * dot(row, &covariances) - row[at] * covariances[at])
        };
        let explained: f64 = self.explained.iter().enumerate().map(of_row).sum();
        let shift = self.shift(context);
        Normal {
            mean: self.level + dot(&self.weights, &covariances) + shift.mean,
            variance: (self.kernel.variance - explained).max(0.0) + self.level_variance + shift.variance,
        }
    }

    /// The sum of the shifts of a context's categories.
    pub fn shift(&self, context: &Context) -> Normal {
        let own = self.shifts.iter().zip(&context.codes).map(|(shifts, &code)| shifts[code]);
        own.fold(Normal::default(), |sum, own| Normal {
            mean: sum.mean + own.mean,
            variance: sum.variance + own.variance,
        })
    }

    /// `categories` has how many each column outside the kernel lists.
    pub fn is_sound(&self, inducing: &[Vec<f64>], categories: &[usize]) -> bool {
        self.kernel.variance > 0.0
            && self.level_variance >= 0.0
            && self.kernel.relevance.iter().all(|&relevance| relevance >= 0.0)
            && inducing.iter().all(|point| point.len() == self.kernel.relevance.len())
            && self.weights.len() == inducing.len()
            && self.explained.iter().map(Vec::len).eq(1..=inducing.len())
            && self.shifts.iter().map(Vec::len).eq(categories.iter().map(|count| count + 1))
            && self.shifts.iter().flatten().all(|shift| shift.variance >= 0.0)
    }
}
