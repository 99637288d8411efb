//! The sums of one group in some bands, as numbers.

use std::iter::Sum;

use derive_more::{Add, Sub};

use super::sums::PartSums;
use crate::{rows::folds::CLUSTERS, stats::scatter::Scatter};

/// A count weight stands for copies, so it is not squared.
#[derive(Clone, Copy, Default, Add, Sub)]
pub(super) struct GapSums {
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

impl GapSums {
    pub fn at(sums: &PartSums, set: usize, cell: usize, band: usize) -> Self {
        let [gap, weight, predictions, variance] = std::array::from_fn(|lane| sums.plain.get(set, cell, band, lane));
        let [weight_squared, rows, cross, squares] = match &sums.weighted {
            Some(tables) => std::array::from_fn(|lane| tables.get(set, cell, band, lane)),
            None => [weight, weight, gap, variance],
        };
        let ties = sums.ties.as_ref().map_or(0.0, |tables| tables.get(set, cell, band, 0));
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

impl Sum for GapSums {
    fn sum<I: Iterator<Item = Self>>(by_band: I) -> Self {
        by_band.fold(Self::default(), |sum, totals| sum + totals)
    }
}

/// Σ wV and Σ w for each cluster.
#[derive(Clone)]
pub(super) struct Clusters(pub [[f64; 2]; CLUSTERS]);

impl Clusters {
    pub const EMPTY: Self = Self([[0.0; 2]; CLUSTERS]);

    pub fn add(&mut self, other: &Clusters) {
        self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened()).for_each(|(sum, other)| *sum += other);
    }

    pub fn scatter(&self) -> Scatter {
        Scatter::of(self.0.iter().copied())
    }
}
