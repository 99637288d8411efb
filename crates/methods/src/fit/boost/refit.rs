//! Leaf values from all rows, for trees whose shapes came from the sample.

use levelset_model::{Level, Patch};

use super::{
    chain::{Chain, Settings},
    exact::{Forest, ForestSums},
    split::{Bin, GAP, ROWS, SLOPE, VARIANCE, best_split, minus, plus},
    tree::{Split, Tree},
};
use crate::fit::tuning::boost::{CLEAR_CHI_SQUARED, CONFIRMED_RATE, EXACT_Z_SQUARED};

const MOST_DEEP_LEAVES: usize = 32;

pub(super) struct Refitted {
    pub patches: Vec<Patch>,
    /// How many trees beyond the plan were kept.
    pub confirmed: usize,
    /// The first tree with any new splits, or else a bare root.
    pub deep: Tree,
}

/// The first `planned` of the sample's trees need no confirming. `chain` stands where the round began.
pub(super) fn refit(
    settings: Settings,
    mut chain: Chain,
    forest: &Forest,
    sums: &ForestSums,
    planned: usize,
) -> Refitted {
    // Rows of one key or period would confirm each other.
    let is_testable = !settings.context.config.is_clustered() && settings.context.config.time.is_none();
    let mut refitted = Refitted { patches: Vec::new(), confirmed: 0, deep: Tree::default() };
    let first_terms = chain.terms(0..chain.teaching);
    let (deep, deep_leaves) = deepen(settings, forest, sums);
    if is_testable && deep.leaf_count() > forest.trees[0].leaf_count() {
        let shifts: Vec<Level> =
            deep_leaves.iter().map(|&leaf| settings.shift(steadied(leaf, &deep_leaves), CONFIRMED_RATE)).collect();
        chain.shift_rows(&deep.leaves(&chain.bins), &shifts);
        refitted.patches = forest.binning.patches(settings.context, &deep, &shifts);
        refitted.deep = deep;
    }
    for (number, tree) in forest.trees.iter().enumerate().skip(1) {
        let places = tree.leaves(&chain.bins);
        let by_leaf = |terms: &[Bin]| {
            let mut totals = vec![Bin::default(); tree.leaf_count()];
            places
                .iter()
                .zip(terms)
                .for_each(|(&leaf, &term)| totals[usize::from(leaf)] = plus(totals[usize::from(leaf)], term));
            totals
        };
        let (then, now, exact) = (by_leaf(&first_terms), by_leaf(&chain.terms(0..chain.teaching)), sums.leaves(number));
        // The sample shows how much of each leaf's gap the round's earlier trees have closed.
        let up_to_date = |leaf: usize| {
            let leverage = exact[leaf][ROWS] / then[leaf][ROWS].max(1.0);
            let mut sums = exact[leaf];
            sums[GAP] += leverage * (now[leaf][GAP] - then[leaf][GAP]);
            sums
        };
        let leaves: Vec<Bin> = (0..exact.len()).map(up_to_date).collect();
        let share = match number <= planned {
            true => settings.rate,
            false if is_testable && leaves.iter().any(|&leaf| matters(settings, leaf)) => {
                confirmed_share(&leaves, &now)
            }
            false => 0.0,
        };
        refitted.confirmed += usize::from(number > planned && share > 0.0);
        let shifts: Vec<Level> = leaves.iter().map(|&leaf| settings.shift(steadied(leaf, &leaves), share)).collect();
        chain.shift_rows(&places, &shifts);
        refitted.patches.extend(forest.binning.patches(settings.context, tree, &shifts));
    }
    refitted
}

/// A few rows' slope can be zero, as a density's is.
fn steadied(mut leaf: Bin, leaves: &[Bin]) -> Bin {
    let all = leaves.iter().copied().fold(Bin::default(), plus);
    leaf[SLOPE] = leaf[SLOPE].max(0.25 * all[SLOPE] * leaf[VARIANCE] / all[VARIANCE]);
    leaf
}

fn matters(settings: Settings, leaf: Bin) -> bool {
    let (context, (gap, slope)) = (settings.context, settings.units);
    !context.tolerates(f64::from(leaf[GAP]) * gap, f64::from(leaf[ROWS]), f64::from(leaf[SLOPE]) * slope)
}

/// The sample chose the leaves, so only the other rows can speak for them. James and Stein's factor shrinks the step.
fn confirmed_share(leaves: &[Bin], sampled: &[Bin]) -> f64 {
    let outside =
        leaves.iter().zip(sampled).map(|(&all, &sampled)| minus(all, sampled)).filter(|leaf| leaf[VARIANCE] > 1.0);
    let squares: Vec<f64> = outside.map(|leaf| f64::from(leaf[GAP] * leaf[GAP] / leaf[VARIANCE])).collect();
    let (freedom, chi_squared) = (squares.len() as f64, squares.iter().sum::<f64>());
    if chi_squared > freedom + CLEAR_CHI_SQUARED * (2.0 * freedom).sqrt() {
        CONFIRMED_RATE * (1.0 - freedom / chi_squared)
    } else {
        0.0
    }
}

/// The first tree, a level deeper where the histograms of all rows call for it, with the sums of its leaves.
/// It finds what is too faint for the sample to show.
fn deepen(settings: Settings, forest: &Forest, sums: &ForestSums) -> (Tree, Vec<Bin>) {
    let (mut tree, mut leaves) = (forest.trees[0].clone(), sums.leaves(0));
    for leaf in 0..leaves.len() {
        let histograms: Vec<_> =
            (0..settings.context.columns.len()).map(|column| sums.histogram(leaf, column)).collect();
        let found =
            best_split(histograms.iter().enumerate(), &forest.binning.features, leaves[leaf], EXACT_Z_SQUARED, 1.0);
        let Some(found) = found.filter(|_| leaves.len() < MOST_DEEP_LEAVES) else { continue };
        let stayers = minus(leaves[leaf], found.leavers);
        if matters(settings, stayers) || matters(settings, found.leavers) {
            tree.push(Split { leaf: leaf as u8, feature: found.feature, leaving: found.leaving });
            leaves[leaf] = stayers;
            leaves.push(found.leavers);
        }
    }
    (tree, leaves)
}
