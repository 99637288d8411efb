//! The sums of one group in some bands, as numbers.

use std::iter::Sum;

use derive_more::{Add, Sub};

use super::sums::PartSums;
use crate::folds::CLUSTERS;

/// A count weight stands for copies, so it is not squared.
#[derive(Clone, Copy, Default, Add, Sub)]
pub(super) struct Tally {
    pub rows: f64,
    /// Σ w, and Σ w²
    pub weight: f64,
    pub weight_squared: f64,
    /// Σ wV, Σ w²V and Σ w²V²; the last is only known where the tails are not.
    pub gap: f64,
    pub cross: f64,
    pub squares: f64,
    /// Σ w²·Var V
    pub variance: f64,
    /// Σ w·prediction
    pub predictions: f64,
    pub ties: f64,
    /// The part of `gap` that other groups account for, and the variance of that estimate.
    pub explained: f64,
    pub doubt: f64,
}

impl Tally {
    pub fn at(sums: &PartSums, face: usize, cell: usize, band: usize) -> Self {
        let [gap, weight, predictions, variance] = std::array::from_fn(|lane| sums.plain.get(face, cell, band, lane));
        let [weight_squared, rows, cross, squares] = match &sums.weighted {
            Some(tables) => std::array::from_fn(|lane| tables.get(face, cell, band, lane)),
            None => [weight, weight, gap, variance],
        };
        let ties = sums.ties.as_ref().map_or(0.0, |tables| tables.get(face, cell, band, 0));
        Self { rows, weight, weight_squared, gap, cross, squares, variance, predictions, ties, ..Self::default() }
    }

    pub fn count(&self) -> u64 {
        self.rows.round() as u64
    }

    pub fn mean_gap(&self) -> f64 {
        self.gap / self.weight
    }

    /// Σ w²(V − mean)²
    pub fn squares_about(&self, mean: f64) -> f64 {
        (self.squares - mean * (2.0 * self.cross - mean * self.weight_squared)).max(0.0)
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |sum, tally| sum + tally)
    }
}

/// Σ wV and Σ w for each cluster.
#[derive(Clone)]
pub(super) struct Clusters(pub [[f64; 2]; CLUSTERS]);

/// How a sum varies between clusters.
#[derive(Clone, Copy)]
pub(super) struct Scatter {
    /// The squared deviations of the clusters' sums from their share of the total.
    pub squares: f64,
    /// One over the effective number of clusters.
    pub concentration: f64,
}

impl Clusters {
    pub const EMPTY: Self = Self([[0.0; 2]; CLUSTERS]);

    pub fn add(&mut self, other: &Clusters) {
        self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened()).for_each(|(sum, other)| *sum += other);
    }

    pub fn scatter(&self) -> Scatter {
        let [gap, weight] = [0, 1].map(|lane| self.0.iter().map(|sums| sums[lane]).sum::<f64>());
        let (mean, per_weight) = (gap / weight, weight.recip());
        Scatter {
            squares: self.0.iter().map(|[gap, weight]| (gap - mean * weight).powi(2)).sum(),
            concentration: self.0.iter().map(|[_, weight]| (weight * per_weight).powi(2)).sum(),
        }
    }
}
