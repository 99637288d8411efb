//! A group's slope: a move that grows with a row's distance from the group's middle level.

use std::{collections::BTreeMap, ops::Range};

use levelset_model::{Level, Patch, SLOPE_STEPS};

use super::sums::BandSums;
use crate::profile::family::{Family, Group};

/// Measures levels from a group's mean, in its standard deviations. A slope is then searched for as a shift is: a row
/// moves by its arm times the step.
#[derive(Clone, Copy)]
pub(super) struct Lever {
    /// Beyond these levels the arm grows no further, which makes the slope a ramp.
    ends: (f64, f64),
    pivot: f64,
    spread: f64,
}

impl Lever {
    /// One that grows from the centre of the first band of `ramp` to that of its last, and goes on beyond the outermost
    /// bands. `centres` has each band's mean level. None if the group's rows would all move alike.
    pub fn new(bands: &[BandSums], centres: &[f64], ramp: &Range<usize>) -> Option<Self> {
        let low = if ramp.start == 0 { f64::MIN } else { centres[ramp.start] };
        let high = if ramp.end == centres.len() { f64::MAX } else { centres[ramp.end - 1] };
        let sum = |term: &dyn Fn(f64) -> f64| -> f64 {
            bands.iter().zip(centres).map(|(sums, &centre)| sums.slope.max(0.0) * term(centre.max(low).min(high))).sum()
        };
        let total = sum(&|_| 1.0);
        let mean = sum(&|centre| centre) / total;
        let spread = (sum(&|centre| (centre - mean) * (centre - mean)) / total).sqrt();
        (spread >= 1.0).then_some(Self { ends: (low, high), pivot: mean.round(), spread })
    }

    pub fn arm(&self, level: f64) -> f64 {
        (level.max(self.ends.0).min(self.ends.1) - self.pivot) / self.spread
    }

    /// The group's sums, with each row's V multiplied by its band's arm.
    pub fn sums(&self, bands: &[BandSums], centres: &[f64]) -> BandSums {
        let add = |total: BandSums, (&sums, &centre): (&BandSums, &f64)| {
            let arm = self.arm(centre);
            total
                + BandSums {
                    gap: arm * sums.gap,
                    slope: arm * arm * sums.slope,
                    variance: arm * arm * sums.variance,
                    ..sums
                }
        };
        bands.iter().zip(centres).fold(BandSums::default(), add)
    }

    /// The patch's slope for a step.
    pub fn slope(&self, step: Level) -> f64 {
        (f64::from(step) / self.spread * SLOPE_STEPS).round() / SLOPE_STEPS
    }

    /// Gives a group's patch over all levels this slope. A ramp also needs a shift for the levels beyond each end.
    ///
    /// A round rounds the sum of a row's slopes, which can cost a level where one ends. The shifts allow for that.
    pub fn patches(&self, whole: Patch, slope: f64) -> Vec<Patch> {
        let (lowest, highest) = whole.levels;
        let (low, high) = ((self.ends.0 as Level).max(lowest), (self.ends.1 as Level).min(highest + 1));
        let sloped = Patch { levels: (low, high - 1), slope, pivot: self.pivot as Level, ..whole.clone() };
        let under = Patch { levels: (lowest, low - 1), shift: sloped.shift_at(low) - 1, ..whole.clone() };
        let over = Patch { levels: (high, highest), shift: sloped.shift_at(high).saturating_add(1), ..whole };
        [under, sloped, over].into_iter().filter(|patch| patch.levels.0 <= patch.levels.1).collect()
    }
}

/// The slopes that a round has given so far. A row's levels keep their order while its slopes add up to −1 or more.
pub(super) struct SlopeTotals {
    /// For each stretch between two bands' centres: by grouping set, the total of each cell that has one. A row is in
    /// one cell of each set.
    stretches: Vec<Vec<BTreeMap<usize, f64>>>,
    least: f64,
}

/// Beyond this, in either direction, a slope is left to the next round.
const STEEPEST: f64 = 4.0;

impl SlopeTotals {
    pub fn new(family: &Family, bands: usize, is_monotone: bool) -> Self {
        let stretches = vec![vec![BTreeMap::new(); family.grouping_sets.len()]; bands - 1];
        Self { stretches, least: if is_monotone { -1.0 } else { f64::MIN } }
    }

    /// Adds to a group's slope over a ramp, unless some row's total could then be too steep.
    pub fn try_add(&mut self, family: &Family, group: &Group, ramp: &Range<usize>, slope: f64) -> bool {
        let (cells, stretches) = (family.cells_of(group), &mut self.stretches[ramp.start..ramp.end - 1]);
        let add = |stretches: &mut [Vec<BTreeMap<usize, f64>>], slope: f64| {
            for sets in stretches {
                cells.iter().for_each(|&cell| *sets[group.set].entry(cell).or_default() += slope);
            }
        };
        add(stretches, slope);
        let is_allowed = stretches.iter().all(|sets| {
            let least: f64 = sets.iter().map(|cells| cells.values().copied().fold(0.0, f64::min)).sum();
            least >= self.least && sets[group.set].values().all(|slope| slope.abs() <= STEEPEST)
        });
        if !is_allowed {
            add(stretches, -slope);
        }
        is_allowed
    }
}
