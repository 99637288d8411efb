//! Finding the groups with shallow trees over the columns and the current prediction. Their leaves are patches.

mod bins;
mod chain;
mod exact;
pub(crate) mod influence;
mod refit;
mod split;
mod stopping;
mod tree;

use levelset_model::{Level, Part, Round, patch_count};
use serde::{Deserialize, Serialize};

pub(crate) use self::exact::Forest;
use self::{
    bins::levels_from,
    chain::{Chain, Settings},
    exact::ForestSums,
    tree::Tree,
};
use crate::{
    Encoder, ExactSum, Oracle, Progress, Question,
    fitter::sum_and_check,
    guide::Guide,
    pass::{Answered, Asked, Lens, Terms},
    progress::Stepped,
    span,
    target::{Aim, Aimed, Target},
};

const TREES_PER_ROUND: usize = 25;

/// The share of a Newton step that a planned tree takes.
const RATE: f64 = 0.06;

/// A part gets no more rounds of trees once they have this many leaves.
pub(crate) const MAX_PATCHES: usize = 10_000;
const MAX_ROUNDS: usize = 40;

/// Beyond the plan, a round is followed by another if this many of its trees were confirmed.
const CONFIRMED_TO_GO_ON: usize = 4;

/// Under a log link, trees may move a row by a factor of e⁴, or as far as `span` has found the need to.
const LOOSENINGS: u32 = 2;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TreeProgress {
    /// How many trees the sample's folds called for.
    planned: Option<usize>,
    /// The tree that grows a level with each pass, from the histograms of all rows.
    deep: Tree,
    is_spent: bool,
}

/// One pass to check the last round, and one round of trees.
pub(crate) fn step<O: Oracle>(
    encoder: &Encoder,
    guide: &mut Guide,
    part: Part,
    progress: &mut Progress,
    oracle: &mut O,
) -> Result<Stepped, O::Error> {
    let (aim, encoded) = (Aim::at(part), guide.after(encoder, &progress.rounds)?);
    let target = encoder.target(&aim);
    let other_levels = levels_from(target, &encoded.tracks).into_iter().nth(1);
    let rows = encoder.aim(&aim, encoded);
    let (window, done) = (guide.window(&rows, target.scale), progress.stage_rounds());
    sum_and_check(target, Lens::full(&guide.band_edges(&rows.levels(), target.scale), window), progress, oracle)?;

    let loosenings = progress.parts[part as usize].loosenings.max(LOOSENINGS);
    let max_shift = span::max_shift(target.scale, loosenings);
    let Some(units) = typical_terms(target, &rows, &guide.counts, window) else { return Ok(Stepped::Reached) };
    let settings = Settings { target, window, max_shift: max_shift.unwrap_or(1 << 29), units };
    let leaves = patch_count(&progress.rounds[progress.stage.first_round..]);
    let state = &mut progress.stage.trees;
    let planned = *state
        .planned
        .get_or_insert_with(|| stopping::tree_count(settings, &rows, &guide.counts, other_levels.as_deref()));
    let (first, teaching) = (done * TREES_PER_ROUND, rows.labels.len());
    let owed = planned.saturating_sub(first).min(TREES_PER_ROUND);
    if (owed == 0 && (guide.inflation.is_none() || state.is_spent)) || leaves >= MAX_PATCHES || done == MAX_ROUNDS {
        return Ok(Stepped::Reached);
    }

    let first_shifts = rows.shifts.clone();
    let mut chain = Chain::new(settings, rows, guide.counts.clone(), other_levels, teaching);
    chain.begin_round();
    let count = if guide.inflation.is_none() { owed } else { TREES_PER_ROUND };
    let trees: Vec<(Tree, Vec<Level>)> =
        (first..first + count).map(|number| chain.grow(number, number >= planned && guide.is_slight())).collect();
    let patches: Vec<_> = if guide.inflation.is_none() {
        trees.iter().flat_map(|(tree, shifts)| chain.binning.patches(target, tree, shifts)).collect()
    } else {
        let trees = std::iter::once(state.deep.clone()).chain(trees.into_iter().map(|(tree, _)| tree)).collect();
        let forest = Forest { binning: chain.binning.clone(), trees, window };
        let question = Question { aim: aim.clone(), asked: Asked::Forest(forest.clone()) };
        let Answered::Tables(tables) = oracle.ask(&progress.rounds, &question)?.0 else {
            unreachable!("an answer belongs to its question")
        };
        chain.rows.shifts = first_shifts;
        let refitted = refit::refit(settings, chain, &forest, &ForestSums::new(&forest, tables, units)?, owed);
        state.is_spent = refitted.confirmed < CONFIRMED_TO_GO_ON && refitted.deep.leaf_count() == 1;
        state.deep = refitted.deep;
        refitted.patches
    };
    if patches.is_empty() {
        return Ok(Stepped::Reached);
    }
    progress.parts[part as usize].loosenings = loosenings;
    progress.rounds.push(Round { part, max_shift, patches });
    Ok(Stepped::Going)
}

/// A row's root mean square of wV, and its mean slope. None when there is nothing to learn from.
fn typical_terms(target: Target, rows: &Aimed, counts: &[f64], window: f64) -> Option<(f64, f64)> {
    let identified = target.property.identify_all(&rows.outputs, &rows.labels);
    let squares = ExactSum::of(identified.iter().zip(&rows.weights).map(|(value, weight)| weight * value * value));
    let terms = Terms::new(target, &rows.outputs, &rows.labels, &rows.weights, identified, window);
    let total: f64 = counts.iter().sum();
    Some(((squares / total).sqrt(), ExactSum::of(terms.slopes) / total))
        .filter(|&(gap, slope)| gap > 0.0 && slope > 0.0)
}
