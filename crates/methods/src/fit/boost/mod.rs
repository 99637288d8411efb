//! Finding the groups with shallow trees over the columns and the current prediction. Their leaves are patches.

mod bins;
mod chain;
pub(crate) mod exact;
pub(crate) mod influence;
mod leaves;
pub(crate) mod probe;
mod refit;
mod split;
pub(crate) mod stopping;
pub(crate) mod tree;
pub(crate) mod watch;

use levelset_model::{Level, Part, Round, patch_count};

use self::{
    bins::levels_from,
    chain::{Chain, Settings, TREES_PER_ROUND},
    exact::{Forest, ForestSums},
    stopping::MAX_PATCHES,
    tree::Tree,
    watch::Trend,
};
use super::{
    pass::sum_and_check_round,
    progress::{Progress, Stepped},
    span,
};
use crate::{
    aggregate::{
        encoded_sample::EncodedSample,
        encoder::Encoder,
        group_sums::Banding,
        part::{PartContext, PartRows, PartSpec},
        statistic::Aggregator,
        terms::Terms,
    },
    fit::tuning::boost::{CONFIRMED_TO_GO_ON, LARGE_INPUT, RATE},
    rows::block::EncodedRows,
    stats::exact_sum::ExactSum,
};

const MAX_ROUNDS: usize = 40;

/// Under a log link, trees may move a row by a factor of e⁴, or as far as `span` has found the need to.
const LOOSENINGS: u32 = 2;

/// The rows that a round of trees takes its shapes from.
pub(crate) struct Teaching {
    pub rows: PartRows,
    /// How many rows of the input each stands for.
    pub counts: Vec<f64>,
    /// Their levels in a pair's other part.
    pub other_levels: Option<Vec<Level>>,
    pub window: f64,
    /// If not, a pass over all rows gives the leaves their values.
    pub is_all_rows: bool,
    /// Whether far more rows will confirm the trees.
    pub is_slight: bool,
}

impl Teaching {
    /// `rows` are the sample's, after the rounds so far.
    pub fn new(encoder: &Encoder, sample: &EncodedSample, spec: &PartSpec, rows: EncodedRows) -> Self {
        let context = encoder.context(spec);
        let other_levels = levels_from(context, &rows.tracks).into_iter().nth(1);
        let rows = encoder.part_rows(spec, rows);
        Self {
            window: sample.window(&rows, context.scale),
            rows,
            counts: sample.counts.clone(),
            other_levels,
            is_all_rows: sample.inflation.is_none(),
            is_slight: sample.is_slight(),
        }
    }
}

/// One pass to check the last round, and one round of trees.
pub(crate) fn step<A: Aggregator>(
    encoder: &Encoder,
    sample: &mut EncodedSample,
    part: Part,
    progress: &mut Progress,
    aggregator: &mut A,
) -> Result<Stepped, A::Error> {
    let (spec, now) = (PartSpec::of(part), progress.rounds.len());
    let context = encoder.context(&spec);
    let selects = progress.history.checks.first().is_some_and(|check| check.selection_loss.is_some());
    let mut checked = Some(now);
    if sample.is_slight() && selects && progress.stage_rounds() > 0 {
        checked = match watch::trend(progress, aggregator)? {
            Trend::Hopeful => None,
            Trend::PastItsBest => Some(now - 1),
            Trend::Stalled => return Ok(Stepped::Reached),
        };
    }
    if let Some(round) = checked {
        let rows = encoder.part_rows(&spec, sample.after(encoder, &progress.rounds[..round])?);
        let banding =
            Banding::full(&sample.band_edges(&rows.levels(), context.scale), sample.window(&rows, context.scale));
        sum_and_check_round(context, banding, round, progress, aggregator)?;
    }
    let rows = sample.after(encoder, &progress.rounds)?;
    grow(context, Teaching::new(encoder, sample, &spec, rows), progress, aggregator)
}

/// Adds a round of trees to the progress, unless the stage has had enough.
pub(crate) fn grow<A: Aggregator>(
    context: PartContext,
    Teaching { rows, counts, other_levels, window, is_all_rows, is_slight }: Teaching,
    progress: &mut Progress,
    aggregator: &mut A,
) -> Result<Stepped, A::Error> {
    let (part, done) = (context.spec.part, progress.stage_rounds());
    if context.is_monotone() && context.columns.is_empty() {
        return Ok(Stepped::Reached);
    }
    let loosenings = progress.parts[part as usize].loosenings.max(LOOSENINGS);
    let max_shift = span::max_shift(context.scale, loosenings);
    let Some(units) = typical_terms(context, &rows, &counts, window) else { return Ok(Stepped::Reached) };
    let (rate, least_confirmed) =
        if is_slight && context.config.time.is_none() { LARGE_INPUT } else { (RATE, CONFIRMED_TO_GO_ON) };
    let settings = Settings { context, window, max_shift: max_shift.unwrap_or(1 << 29), units, rate };
    let leaves = patch_count(&progress.rounds[progress.stage.first_round..]);
    let state = &mut progress.stage.trees;
    let planned =
        *state.planned.get_or_insert_with(|| stopping::tree_count(settings, &rows, &counts, other_levels.as_deref()));
    let (first, teaching) = (done * TREES_PER_ROUND, rows.labels.len());
    let owed = planned.saturating_sub(first).min(TREES_PER_ROUND);
    if (owed == 0 && (is_all_rows || state.is_spent)) || leaves >= MAX_PATCHES || done == MAX_ROUNDS {
        return Ok(Stepped::Reached);
    }

    let first_shifts = rows.shifts.clone();
    let mut chain = Chain::new(settings, rows, counts, other_levels, teaching);
    chain.begin_round();
    let count = if is_all_rows { owed } else { TREES_PER_ROUND };
    let trees: Vec<(Tree, Vec<Level>)> =
        (first..first + count).map(|number| chain.grow(number, number >= planned && is_slight)).collect();
    let patches: Vec<_> = if is_all_rows {
        trees.iter().flat_map(|(tree, shifts)| chain.binning.patches(context, tree, shifts)).collect()
    } else {
        let trees = std::iter::once(state.deep.clone()).chain(trees.into_iter().map(|(tree, _)| tree)).collect();
        let forest = Forest::new(context, chain.binning.clone(), trees, window);
        let tables = aggregator.aggregate(&progress.rounds, &forest)?;
        chain.rows.shifts = first_shifts;
        let refitted = refit::refit(settings, chain, &forest, &ForestSums::new(&forest, tables, units)?, owed);
        state.is_spent = refitted.confirmed < least_confirmed && refitted.deep.leaf_count() == 1;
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
fn typical_terms(context: PartContext, rows: &PartRows, counts: &[f64], window: f64) -> Option<(f64, f64)> {
    let identified = context.property.identify_all(&rows.outputs, &rows.labels);
    let squares = ExactSum::of(identified.iter().zip(&rows.weights).map(|(value, weight)| weight * value * value));
    let terms = Terms::new(context, &rows.outputs, &rows.labels, &rows.weights, identified, window);
    let total: f64 = counts.iter().sum();
    Some(((squares / total).sqrt(), ExactSum::of(terms.slopes) / total))
        .filter(|&(gap, slope)| gap > 0.0 && slope > 0.0)
}
