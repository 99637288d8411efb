//! The sums of a group in one band of levels.

use derive_more::{Add, Sub};

use crate::aggregate::tables::{Tables, lane};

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

impl BandSums {
    pub fn at(tables: &Tables, set: usize, cell: usize, band: usize) -> Self {
        let get = |lane: usize| tables.get(set, cell, band, lane);
        Self {
            gap: get(lane::GAP),
            weight: get(lane::WEIGHT),
            slope: get(lane::SLOPE),
            variance: get(lane::VARIANCE),
            weight_squared: get(lane::WEIGHT_SQUARED),
            rows: get(lane::ROWS),
        }
    }

    pub fn sum(band_sums: &[BandSums]) -> Self {
        band_sums.iter().fold(Self::default(), |sum, &totals| sum + totals)
    }
}
