//! The rational quadratic kernel, σ²·(1 + r²/4)⁻², with a length scale for each column.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Kernel {
    pub variance: f64,
    /// For each coordinate, one over the square of its length scale.
    pub relevance: Vec<f64>,
    /// The first coordinates are numbers. The rest are categories, and two that differ are 1 apart.
    pub numbers: usize,
}

impl Kernel {
    /// What each coordinate adds to r².
    fn gaps<'a>(&'a self, a: &'a [f64], b: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
        let gap = |axis: usize, a: f64, b: f64| if axis < self.numbers { (a - b) * (a - b) } else { f64::from(a != b) };
        let axes = self.relevance.iter().zip(a.iter().zip(b)).enumerate();
        axes.map(move |(axis, (relevance, (&a, &b)))| relevance * gap(axis, a, b))
    }

    pub fn squared_distance(&self, a: &[f64], b: &[f64]) -> f64 {
        self.gaps(a, b).sum()
    }

    pub fn covariance(&self, a: &[f64], b: &[f64]) -> f64 {
        let base = 1.0 + 0.25 * self.squared_distance(a, b);
        self.variance / (base * base)
    }

    /// A row for each inducing point, and a column for each of `points`.
    pub fn matrix(&self, inducing: &[Vec<f64>], points: &[&[f64]]) -> DMatrix<f64> {
        DMatrix::from_fn(inducing.len(), points.len(), |row, column| self.covariance(&inducing[row], points[column]))
    }

    /// Adds the slope of the covariance of `a` and `b`, times `factor`, in the logarithm of the variance and then in
    /// that of each relevance.
    pub fn add_gradient(&self, a: &[f64], b: &[f64], covariance: f64, factor: f64, gradient: &mut [f64]) {
        gradient[0] += factor * covariance;
        let slope = -0.5 * factor * covariance * (covariance / self.variance).sqrt();
        gradient[1..].iter_mut().zip(self.gaps(a, b)).for_each(|(sum, gap)| *sum += slope * gap);
    }
}
