//! The best split of a leaf, from its histograms.

use super::{bins::Feature, tree::Leaving};
use crate::fit::tuning::boost::{MIN_LEAF_ROWS, PENALTY, RIDGE};

/// Σ wV, Σ w·slope, rows and Σ w²·Var V, in units that make a typical row's about 1. One vector addition adds a row.
pub(super) type Bin = [f32; 4];
pub(super) const GAP: usize = 0;
pub(super) const SLOPE: usize = 1;
pub(super) const ROWS: usize = 2;
pub(super) const VARIANCE: usize = 3;

pub(super) type Histogram = [Bin; 256];

pub(super) fn plus(a: Bin, b: Bin) -> Bin {
    std::array::from_fn(|lane| a[lane] + b[lane])
}

pub(super) fn minus(a: Bin, b: Bin) -> Bin {
    std::array::from_fn(|lane| a[lane] - b[lane])
}

pub(super) struct Found {
    pub feature: usize,
    pub leaving: Leaving,
    /// The sums of the rows that leave.
    pub leavers: Bin,
    /// The fall in loss beyond what searching the feature would find in noise.
    pub merit: f32,
}

/// Twice the fall in loss from a Newton step on these rows.
fn worth(sums: Bin) -> f32 {
    sums[GAP] * sums[GAP] / (sums[SLOPE] + RIDGE)
}

/// A split must beat its penalty by `least_z_squared`. `caution` scales both.
pub(super) fn best_split<'a>(
    histograms: impl Iterator<Item = (usize, &'a Histogram)>,
    features: &[Feature],
    total: Bin,
    least_z_squared: f32,
    caution: f32,
) -> Option<Found> {
    if total[ROWS] < 2.0 * MIN_LEAF_ROWS {
        return None;
    }
    let dispersion = caution * total[VARIANCE] / total[SLOPE];
    let worth_of_split = |leavers: Bin| {
        let stayers = minus(total, leavers);
        if leavers[ROWS].min(stayers[ROWS]) < MIN_LEAF_ROWS { 0.0 } else { worth(leavers) + worth(stayers) }
    };
    let mut best: Option<Found> = None;
    for (feature, histogram) in histograms {
        let histogram = &histogram[..features[feature].bins];
        let (leaving, leavers, penalty) = match features[feature].is_ordered {
            true => best_threshold(histogram, worth_of_split),
            false => best_subset(histogram, total, worth_of_split),
        };
        let merit = worth_of_split(leavers) - worth(total) - penalty * dispersion;
        if merit > best.as_ref().map_or(least_z_squared * dispersion, |best| best.merit) {
            best = Some(Found { feature, leaving, leavers, merit });
        }
    }
    best
}

fn best_threshold(histogram: &[Bin], worth_of_split: impl Fn(Bin) -> f32) -> (Leaving, Bin, f32) {
    let has_null = histogram[0][ROWS] > 0.5;
    let (mut best, mut above, mut occupied) = ((0.0f32, 0, false, Bin::default()), Bin::default(), 0.0f32);
    for bin in (1..histogram.len()).rev().filter(|&bin| histogram[bin][ROWS] > 0.5) {
        (above, occupied) = (plus(above, histogram[bin]), occupied + 1.0);
        let mut consider = |with_null: bool, leavers: Bin| {
            let worth = worth_of_split(leavers);
            if worth > best.0 {
                best = (worth, bin - 1, with_null, leavers);
            }
        };
        consider(false, above);
        if has_null {
            consider(true, plus(above, histogram[0]));
        }
    }
    let (_, under, with_null, leavers) = best;
    let bin = under as u8;
    // Nulls that were never seen go with most rows.
    let with_null = with_null || (!has_null && 2.0 * leavers[ROWS] > above[ROWS]);
    (Leaving::Above { bin, with_null }, leavers, PENALTY * libm::logf(occupied.max(1.0)))
}

/// The best subset is a run at either end of the categories in order of their step (Fisher, 1958).
fn best_subset(histogram: &[Bin], total: Bin, worth_of_split: impl Fn(Bin) -> f32) -> (Leaving, Bin, f32) {
    let overall = total[GAP] / total[SLOPE];
    let step = |bin: usize| (histogram[bin][GAP] - overall * histogram[bin][SLOPE]) / (histogram[bin][SLOPE] + RIDGE);
    let usable = (0..histogram.len()).filter(|&bin| histogram[bin][ROWS] > 0.5);
    let mut order: Vec<(f32, u8)> = usable.map(|bin| (step(bin), bin as u8)).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let mut best = (0.0, 0..0, Bin::default());
    for is_from_top in [false, true] {
        let mut leavers = Bin::default();
        for len in 1..=order.len() {
            let run = if is_from_top { order.len() - len..order.len() } else { 0..len };
            leavers = plus(leavers, histogram[usize::from(order[if is_from_top { run.start } else { len - 1 }].1)]);
            // Unseen values stay, so they go with most rows.
            if leavers[ROWS] > 0.55 * total[ROWS] {
                break;
            }
            if worth_of_split(leavers) > best.0 {
                best = (worth_of_split(leavers), run, leavers);
            }
        }
    }
    let penalty = PENALTY * (order.len() as f32 - 2.0).max(0.0);
    (Leaving::Among(order[best.1].iter().map(|&(_, bin)| bin).collect()), best.2, penalty)
}
