//! The first round of a fit: one smooth map of the prediction, for all rows.
//!
//! It is a shift, a straight line on the link scale, or a broken line of up to 16 pieces. Each is fitted to the sample,
//! and replaces the simpler one only if its likelihood ratio pays for its parameters.

mod groups;
mod newton;
mod polyline;

use levelset_model::{Level, Link, Round};

use self::{
    newton::{Evaluated, Problem},
    polyline::Polyline,
};
use crate::{
    aggregate::part::{PartContext, PartRows},
    fit::tuning::curve::{LEAST_ROWS, PARAMETER_PENALTY, PIECES, START_PENALTY},
    stats::buckets,
};

/// None if the predictions are as good as any map of them. `rows` have had no round, and each stands for its count.
pub(crate) fn fit(context: PartContext, rows: &PartRows, counts: &[f64], window: f64) -> Option<Round> {
    let distinct = buckets::distinct(rows.input_levels.iter().map(|&level| f64::from(level)), counts);
    let total: f64 = counts.iter().sum();
    if total < LEAST_ROWS {
        return None;
    }
    let (middle, (lowest, highest)) = (buckets::quantile(&distinct, 0.5) as Level, context.scale.level_range());
    let shapes = PIECES.map(|pieces| Knots::new(&distinct, pieces, (lowest, highest)));
    let shapes = std::iter::once(Knots { levels: vec![middle], piles: [false; 2] }).chain(shapes);

    let problem = Problem::new(context, rows, counts, window);
    let input = problem.evaluate(Polyline::identity(middle));
    let mut best: Option<Evaluated> = None;
    for Knots { levels, piles } in shapes {
        let added = levels.len().saturating_sub(best.as_ref().map_or(0, |best| best.map.knots.len()));
        let bar = PARAMETER_PENALTY * added as f64 + if best.is_none() { START_PENALTY } else { 0.0 };
        let better = (added > 0).then(|| problem.improve(best.as_ref().unwrap_or(&input), levels, piles, bar));
        best = better.flatten().or(best);
    }
    let best = best?;
    if problem.spread(&best.shifts) < window
        && groups::one_gains_more(context, rows, &input.terms, problem.falls(&input, &best).iter().sum::<f64>() / 4.0)
    {
        return None;
    }
    // An amount can lie far beyond all that were seen, where the slope of a bent map's last piece would be a wild
    // guess.
    let is_held_flat = best.map.knots.len() > 2 && context.scale.link != Link::Logit;
    let map = if is_held_flat { best.map.flat_beyond((lowest, highest)) } else { best.map };
    let patches = map.patches(middle, (lowest, highest));
    (!patches.is_empty()).then_some(Round { part: context.spec.part, max_shift: None, patches })
}

/// The mean and the standard deviation of a map's shifts of these rows.
pub(crate) fn moves(map: &Round, rows: &PartRows) -> (f64, f64) {
    let shift = |&level: &Level| {
        let patch = map.patches.iter().find(|patch| (patch.levels.0..=patch.levels.1).contains(&level));
        patch.map_or(0.0, |patch| f64::from(patch.shift_at(level)))
    };
    let mean_of =
        |term: &dyn Fn(&Level) -> f64| rows.input_levels.iter().map(term).sum::<f64>() / rows.labels.len() as f64;
    let mean = mean_of(&shift);
    (mean, mean_of(&|level| (shift(level) - mean).powi(2)).sqrt())
}

/// The levels at which a map may bend, with its two ends.
struct Knots {
    levels: Vec<Level>,
    /// Whether the first and the last is a pile at the clamp, as of predictions of 0 or 1. Its level says nothing of
    /// how far it lies from its neighbours, so it gets a value of its own.
    piles: [bool; 2],
}

impl Knots {
    /// `distinct` has each level, rising, with its rows.
    fn new(distinct: &[(f64, f64)], pieces: usize, (lowest, highest): (Level, Level)) -> Self {
        let last = distinct.len() - 1;
        let piles = [0, last].map(|end| last > 1 && [lowest, highest].contains(&(distinct[end].0 as Level)));
        let inner = usize::from(piles[0])..=last - usize::from(piles[1]);
        let counts: Vec<f64> = distinct[inner.clone()].iter().map(|(_, count)| *count).collect();
        let cuts = if pieces > 1 { buckets::cuts(&counts, pieces) } else { Vec::new() };
        let places = [0, *inner.start()].into_iter().chain(cuts.into_iter().map(|cut| inner.start() + cut));
        let mut levels: Vec<Level> = places.chain([*inner.end(), last]).map(|at| distinct[at].0 as Level).collect();
        levels.dedup();
        Self { levels, piles }
    }
}
