//! How many trees to grow: as many as lower the loss on folds of the sample that they did not see.

use levelset_model::{Level, selection::gather};
use rayon::prelude::*;

use super::chain::{Chain, Settings, TREES_PER_ROUND};
use crate::{aggregate::part::PartRows, fit::tuning::boost::CLEAR_GAIN, rows::folds::CLUSTERS, stats::hash::mix};

/// A part gets no more rounds of trees once they have this many leaves.
pub(crate) const MAX_PATCHES: usize = 10_000;

/// A row's fold is its cluster, modulo this.
pub(crate) const TREE_FOLDS: usize = 4;
const MOST_COPIES: f64 = (1 << 18) as f64;

/// With this many rows, half of the folds say enough.
const AMPLE_ROWS: usize = 50_000;
const TREES_PER_CHECK: usize = 5;

/// A fold's chain, and its loss before any tree.
struct Trial<'a> {
    chain: Chain<'a>,
    start: Vec<f64>,
    clusters: Vec<u16>,
    leaves: usize,
}

pub(super) fn tree_count(settings: Settings, rows: &PartRows, counts: &[f64], other_levels: Option<&[Level]>) -> usize {
    let config = settings.context.config;
    if !config.has_counts() || config.is_clustered() {
        return count_by_folds(settings, rows, counts, other_levels);
    }
    // Folds must part a row's copies, or a group's events would teach while its other rows judge.
    let copies = copies(counts);
    let ones = vec![1.0; copies.len()];
    let rows = PartRows { weights: ones.clone(), ..rows.gather(&copies) };
    count_by_folds(settings, &rows, &ones, other_levels.map(|levels| gather(levels, &copies)).as_deref())
}

/// The row of each copy, or of evenly spaced ones where they are too many, in no particular order.
fn copies(counts: &[f64]) -> Vec<u32> {
    let spacing = (counts.iter().sum::<f64>() / MOST_COPIES).max(1.0);
    let (mut copies, mut passed) = (Vec::new(), 0.0);
    for (row, count) in counts.iter().enumerate() {
        passed += count;
        copies.resize((passed / spacing).round() as usize, row as u32);
    }
    let mut order: Vec<u32> = (0..copies.len() as u32).collect();
    order.sort_by_cached_key(|&copy| mix(0, u64::from(copy)));
    gather(&copies, &order)
}

fn count_by_folds(settings: Settings, rows: &PartRows, counts: &[f64], other_levels: Option<&[Level]>) -> usize {
    let len = rows.labels.len();
    // Rows of one key share a fold, and else each row's cluster is its place in the sample.
    let cluster_of = |row: usize| rows.clusters.get(row).copied().unwrap_or((row % CLUSTERS) as u16);
    let trial = |fold: usize| {
        let (mut order, held): (Vec<u32>, Vec<u32>) =
            (0..len as u32).partition(|&row| usize::from(cluster_of(row as usize)) % TREE_FOLDS != fold);
        let (teaching, clusters) = (order.len(), held.iter().map(|&row| cluster_of(row as usize)).collect());
        order.extend(held);
        let chain = Chain::new(
            settings,
            rows.gather(&order),
            gather(counts, &order),
            other_levels.map(|levels| gather(levels, &order)),
            teaching,
        );
        (teaching > 0).then(|| Trial { start: chain.validation_losses(), chain, clusters, leaves: 0 })
    };
    let mut trials: Vec<Trial> =
        (0..if len < AMPLE_ROWS { TREE_FOLDS } else { TREE_FOLDS / 2 }).into_par_iter().filter_map(trial).collect();

    let (mut best, mut best_gain, mut is_clear, mut grown) = (0, 0.0, false, 0);
    while grown < best + TREES_PER_ROUND.max(best / 4) && trials.first().is_some_and(|trial| trial.leaves < MAX_PATCHES)
    {
        let curves: Vec<_> = trials.par_iter_mut().map(|trial| trial.round(grown)).collect();
        for check in 0..TREES_PER_ROUND / TREES_PER_CHECK {
            grown += TREES_PER_CHECK;
            let gains: Vec<f64> = (0..CLUSTERS)
                .map(|cluster| curves.iter().map(|curve| curve[check][cluster]).sum())
                .filter(|&gain| gain != 0.0)
                .collect();
            let gain: f64 = gains.iter().sum();
            let spread: f64 = gains.iter().map(|own| (own - gain / gains.len() as f64).powi(2)).sum();
            is_clear |= gains.len() > TREE_FOLDS && gain > CLEAR_GAIN * spread.sqrt();
            if gain > best_gain {
                (best, best_gain) = (grown, gain);
            }
        }
    }
    if is_clear { best } else { 0 }
}

impl Trial<'_> {
    /// The gain of each cluster, at each check of a round.
    fn round(&mut self, grown: usize) -> Vec<[f64; CLUSTERS]> {
        self.chain.begin_round();
        let check = |first: usize| {
            (first..first + TREES_PER_CHECK).for_each(|number| self.leaves += self.chain.grow(number, false).1.len());
            let mut gains = [0.0; CLUSTERS];
            for ((before, after), &cluster) in self.start.iter().zip(self.chain.validation_losses()).zip(&self.clusters)
            {
                gains[usize::from(cluster)] += before - after;
            }
            gains
        };
        (grown..grown + TREES_PER_ROUND).step_by(TREES_PER_CHECK).map(check).collect()
    }
}
