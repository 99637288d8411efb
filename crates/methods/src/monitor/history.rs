//! How surprising each period of a series is, given the others. Earlier periods are scored as the recent ones are,
//! each left out of its own baseline and spread, so their scores show what is usual.

use super::{
    series::{Deviation, Series},
    timeline::Slots,
};

/// A series is judged once it has a level in this many periods of its history.
pub(super) const LEAST_HISTORY: usize = 7;

/// The usual level is the median of this many periods before, or of this many at the same point of a season.
const NEIGHBOURS: usize = 14;
const SEASONAL_NEIGHBOURS: usize = 4;

/// A past deviation counts for at most this many robust standard deviations, so an old fault does not hide a new one.
const MOST_DEVIATIONS: f64 = 4.0;

/// A normal variance over the median of its squares.
const VARIANCE_PER_MEDIAN: f64 = 2.2;

#[derive(Clone, Copy)]
pub(super) struct Score {
    pub deviation: Deviation,
    /// The deviation, in standard deviations of chance and of periods' shocks together.
    pub z: f64,
}

/// The ways to find a usual level, which all series over the same slots share.
pub(super) struct Baselines {
    slots: Slots,
    /// For each way and slot, the slots of the history whose median it is.
    neighbours: Vec<Vec<Vec<usize>>>,
}

impl Baselines {
    pub fn new(window: &[i64], slots: &Slots, seasons: &[i64]) -> Self {
        let way = |step: i64, most: usize| {
            let neighbours = |slot: usize| {
                // Only the history's first periods, with too few before them, look ahead.
                let (earlier, later) = (slots.history.start..slot.min(slots.history.end), slot + 1..slots.history.end);
                let is_alike = |&other: &usize| window[other].abs_diff(window[slot]).is_multiple_of(step as u64);
                earlier.rev().chain(later).filter(is_alike).take(most).collect()
            };
            (0..slots.judged.end).map(neighbours).collect::<Vec<Vec<usize>>>()
        };
        let is_seen_twice = |way: &Vec<Vec<usize>>| {
            let covered = way[slots.history.clone()].iter().filter(|others| !others.is_empty()).count();
            4 * covered >= 3 * slots.history.len()
        };
        let seasonal = seasons.iter().map(|&season| way(season, SEASONAL_NEIGHBOURS)).filter(is_seen_twice);
        Self { slots: slots.clone(), neighbours: std::iter::once(way(1, NEIGHBOURS)).chain(seasonal).collect() }
    }

    /// A score for each slot up to the last that is judged. None where the slot, or the history, has too few rows.
    pub fn scores(&self, series: &Series) -> Vec<Option<Score>> {
        let Slots { history, judged } = &self.slots;
        let levels: Vec<Option<f64>> =
            (0..judged.end).map(|slot| series.level(slot).filter(|_| slot >= history.start)).collect();
        if levels[history.clone()].iter().flatten().count() < LEAST_HISTORY {
            return vec![None; judged.end];
        }
        let deviations = |way: &Vec<Vec<usize>>| -> Vec<Option<Deviation>> {
            let of_slot = |slot: usize| {
                let among = |others: &[usize]| median(others.iter().filter_map(|&other| levels[other]));
                let (level, usual) = (levels[slot]?, among(&way[slot]).or_else(|| among(&self.neighbours[0][slot]))?);
                Some(series.deviation(slot, level, usual))
            };
            (0..judged.end).map(of_slot).collect()
        };
        let mean_error = |deviations: &[Option<Deviation>]| {
            let past = || deviations[history.clone()].iter().flatten();
            past().map(|deviation| deviation.size.abs()).sum::<f64>() / past().count() as f64
        };
        let ways = self.neighbours.iter().map(deviations).map(|deviations| (mean_error(&deviations), deviations));
        let best = ways.reduce(|best, way| if way.0 < best.0 { way } else { best });
        let deviations = best.map(|(_, deviations)| deviations).unwrap_or_default();

        // The variance of shocks is what the past deviations have beyond chance.
        let past = || deviations[history.clone()].iter().flatten();
        let robust = VARIANCE_PER_MEDIAN * median(past().map(|past| past.size.powi(2))).unwrap_or(0.0);
        let beyond_chance = |past: &Deviation| {
            let allowed = past.sampling + past.least;
            past.size.powi(2).min(MOST_DEVIATIONS.powi(2) * robust.max(allowed)) - allowed
        };
        let (total, count) = (past().map(beyond_chance).sum::<f64>(), past().count() as f64);
        let score = |(slot, deviation): (usize, &Option<Deviation>)| {
            let deviation = deviation.filter(|_| count >= 2.0)?;
            let shocks =
                if slot < history.end { (total - beyond_chance(&deviation)) / (count - 1.0) } else { total / count };
            let z = deviation.size / (deviation.sampling + deviation.least + shocks.max(0.0)).sqrt();
            z.is_finite().then_some(Score { deviation, z })
        };
        deviations.iter().enumerate().map(score).collect()
    }
}

pub(super) fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    quantiles(values, [0.5]).map(|[median]| median)
}

/// Between the two nearest values. None if there are none.
pub(super) fn quantiles<const N: usize>(values: impl Iterator<Item = f64>, shares: [f64; N]) -> Option<[f64; N]> {
    let mut sorted: Vec<f64> = values.collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let last = sorted.len().checked_sub(1)? as f64;
    Some(shares.map(|share| {
        let (low, high) = (sorted[(share * last) as usize], sorted[(share * last).ceil() as usize]);
        low + (share * last).fract() * (high - low)
    }))
}
