//! The sums of a group in one band of levels.

use derive_more::{Add, Sub};

use crate::aggregate::tables::Tables;

/// The lanes of a table entry, as numbers.
#[derive(Clone, Copy, Default, Add, Sub)]
pub(super) struct BandSums {
    pub gap: f64,
    pub weight: f64,
    pub slope: f64,
    pub variance: f64,
    pub weight_squared: f64,
    pub rows: f64,
}

impl From<[f64; 6]> for BandSums {
    fn from([gap, weight, slope, variance, weight_squared, rows]: [f64; 6]) -> Self {
        Self { gap, weight, slope, variance, weight_squared, rows }
    }
}

impl BandSums {
    pub fn at(tables: &Tables, set: usize, cell: usize, band: usize) -> Self {
        std::array::from_fn(|lane| tables.get(set, cell, band, lane)).into()
    }

    pub fn sum(band_sums: &[BandSums]) -> Self {
        band_sums.iter().fold(Self::default(), |sum, &totals| sum + totals)
    }
}
