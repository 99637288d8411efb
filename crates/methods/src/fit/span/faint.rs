//! Gaps that are too faint to prove one by one. Where a set of columns has more of them than chance would give, each
//! is mended by the share of it that is likely to be real (empirical Bayes).

use levelset_model::Level;
use rayon::prelude::*;

use super::{evidence::Judge, simulation::Simulation, sums::BandSums};
use crate::{
    aggregate::part::PartContext,
    fit::tuning::span::{FALSE_DISCOVERY_RATE, MOST_TREND, SHARE_OF_GAIN},
    profile::family::{Group, MIN_GROUP_ROWS},
};

/// One cell of a grouping set, over all bands.
#[derive(Clone, Copy)]
struct Gap {
    cell: usize,
    run: BandSums,
    noise: f64,
}

impl Gap {
    /// One over the variance of the shift that would close it.
    fn precision(&self) -> f64 {
        self.run.slope * self.run.slope / self.noise
    }

    fn z_squared(&self) -> f64 {
        self.run.gap * self.run.gap / self.noise
    }

    /// The mean of its true shift, when true shifts have the variance `spread`.
    fn likely_shift(&self, spread: f64) -> f64 {
        -self.run.gap * self.run.slope * spread / (self.run.slope * self.run.slope * spread + self.noise)
    }
}

/// In the fitting rows, a group that is raised part of the way is still too low, so gaps seem to follow the level.
/// Where the levels differ little otherwise, the next round would see that, and fit the noise after all.
struct Trend {
    /// Σ precision · shift · what is left to shift
    sum: f64,
    variance: f64,
}

impl Trend {
    fn after(&self, mends: &[(Gap, f64)]) -> Self {
        let add = |trend: Self, (gap, shift): &(Gap, f64)| Self {
            sum: trend.sum - gap.precision() * shift * (gap.run.gap / gap.run.slope + shift),
            variance: trend.variance + gap.precision() * shift * shift,
        };
        mends.iter().fold(Self { ..*self }, add)
    }

    fn is_unseen(&self) -> bool {
        self.sum * self.sum < MOST_TREND * self.variance
    }
}

/// Grouping sets are taken in turn, simplest first, and each sees what the earlier ones have mended.
pub(super) fn shifts(context: PartContext, simulation: &Simulation, judge: &Judge) -> Vec<(Group, Level)> {
    let (family, sets) = (context.family, 1..context.family.grouping_sets.len());
    let gaps = |set: usize, moved: &[f64]| gaps_of(context, simulation, judge, set, moved);
    let first_p_value = |set: usize| chi2_p_value(&gaps(set, &vec![0.0; family.grouping_sets[set].cells()]));
    let p_values: Vec<f64> = sets.clone().into_par_iter().map(first_p_value).collect();
    let bar = discovery_bar(p_values.clone());
    let all = BandSums::sum(&simulation.group_sums(&family.group_at(0, 0)));
    let mut trend = Trend { sum: 0.0, variance: simulation.level_variance() * all.slope * all.slope / all.variance };
    let mut row_shifts = vec![0; simulation.row_count()];
    let mut found = Vec::new();
    for (set, _) in sets.zip(p_values).filter(|&(_, p_value)| p_value <= bar) {
        let cells = simulation.cells(set);
        let mends = worthwhile_shifts(context, gaps(set, &simulation.mean_shifts(set, &cells, &row_shifts)));
        let Some(steeper) = Some(trend.after(&mends)).filter(Trend::is_unseen) else { continue };
        trend = steeper;
        let mut of_cell = vec![0; family.grouping_sets[set].cells()];
        for (Gap { cell, .. }, shift) in mends {
            of_cell[cell] = shift.round() as Level;
            found.push((family.group_at(set, cell), of_cell[cell]));
        }
        row_shifts.iter_mut().zip(&cells).for_each(|(shift, &cell)| *shift += of_cell[cell as usize]);
    }
    found
}

/// As they stand once each cell's rows have `moved` by so many levels on average.
fn gaps_of(context: PartContext, simulation: &Simulation, judge: &Judge, set: usize, moved: &[f64]) -> Vec<Gap> {
    let gap = |cell: usize| {
        let group = context.family.group_at(set, cell);
        let bands = simulation.group_sums(&group);
        let mut run = Some(BandSums::sum(&bands)).filter(|run| run.rows > MIN_GROUP_ROWS - 0.5)?;
        run.gap += run.slope * moved[cell];
        let gap = Gap { cell, run, noise: judge.noise_of(&group, &bands, &run) };
        gap.precision().is_normal().then_some(gap)
    };
    context.family.named_cells(set, context.columns).into_iter().filter_map(gap).collect()
}

/// How often noise alone gives gaps as large as these: the tail of χ², by Wilson and Hilferty's cube root.
fn chi2_p_value(gaps: &[Gap]) -> f64 {
    let count = gaps.len() as f64;
    let (mean, variance) = (gaps.iter().map(Gap::z_squared).sum::<f64>() / count, 2.0 / (9.0 * count));
    let z = (libm::cbrt(mean) - 1.0 + variance) / variance.sqrt();
    if mean > 1.0 { 0.5 * libm::erfc(z / std::f64::consts::SQRT_2) } else { 1.0 }
}

/// The largest p-value that Benjamini and Hochberg's rule accepts.
fn discovery_bar(mut p_values: Vec<f64>) -> f64 {
    p_values.sort_by(f64::total_cmp);
    let share = FALSE_DISCOVERY_RATE / p_values.len() as f64;
    let bars = (1..p_values.len() + 1).map(|rank| rank as f64 * share);
    bars.zip(p_values).rev().find(|(bar, p_value)| p_value <= bar).map_or(0.0, |(bar, _)| bar)
}

/// The few cells that bring most of the gain.
fn worthwhile_shifts(context: PartContext, mut gaps: Vec<Gap>) -> Vec<(Gap, f64)> {
    let excess: f64 = gaps.iter().map(|gap| gap.z_squared() - 1.0).sum();
    let spread = (excess / gaps.iter().map(Gap::precision).sum::<f64>()).max(0.0);
    let gain = |gap: &Gap| gap.likely_shift(spread).powi(2) * gap.precision();
    gaps.retain(|Gap { run, .. }| !context.tolerates(run.gap, run.weight, run.slope));
    gaps.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
    let mut wanted = SHARE_OF_GAIN * gaps.iter().map(gain).sum::<f64>();
    let is_wanted = |gap: &Gap| {
        wanted -= gain(gap);
        wanted + gain(gap) > 0.0
    };
    gaps.into_iter().take_while(is_wanted).map(|gap| (gap, gap.likely_shift(spread))).collect()
}
