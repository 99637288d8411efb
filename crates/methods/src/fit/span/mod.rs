//! The default method: shift or tilt the group with the strongest evidence, until only noise is left.

mod evidence;
mod faint;
mod search;
mod simulation;
mod slope;
mod step;
mod sums;

use levelset_model::{Level, Link, Part, Round, Scale};

use self::{
    evidence::Judge,
    search::{Chosen, Outcome, Rules, Search},
    simulation::Simulation,
};
use super::{
    pass::sum_and_check,
    progress::{Progress, Stepped},
};
use crate::{
    aggregate::{
        encoded_sample::EncodedSample,
        encoder::Encoder,
        group_sums::Banding,
        part::{PartContext, PartRows, PartSpec},
        statistic::Aggregator,
        tables::Tables,
    },
    error::MethodError,
    fit::tuning::span::{CLEAR_SLOPE, FALSE_START_RATE, FALSE_START_RATE_AFTER_MAP, PATIENCE, ROUNDS_OF_NEW_BANDS},
    profile::family::OTHER_BANDS,
};

const MAX_ROUNDS: usize = 40;

/// After this many, the limit on a row's shift is wider than the clamp.
const MOST_LOOSENINGS: u32 = 6;

pub(crate) fn max_shift(scale: &Scale, loosenings: u32) -> Option<Level> {
    (scale.link == Link::Log).then(|| (f64::from(1 << loosenings) / scale.step) as Level)
}

/// The limit counts from the input, so it must leave room beyond these shifts of an earlier round.
pub(crate) fn loosenings_for(scale: &Scale, shifts: &[Level]) -> u32 {
    let farthest = f64::from(shifts.iter().map(|shift| shift.abs()).max().unwrap_or(0)) * scale.step;
    (0..MOST_LOOSENINGS).find(|loosenings| f64::from(1 << loosenings) >= farthest + 0.5).unwrap_or(MOST_LOOSENINGS)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Manner {
    Plain,
    /// No slopes, which the models of `conformal` cannot hold.
    Shifts,
    /// Only the clear slopes of single columns, which the trees of a monotone fit cannot make.
    Slopes,
    /// Crosses the groups with the levels of a pair's other part.
    Joint,
}

/// One pass over the rows, and one round of patches chosen from it.
pub(crate) fn step<A: Aggregator>(
    encoder: &Encoder,
    sample: &mut EncodedSample,
    (part, manner): (Part, Manner),
    progress: &mut Progress,
    aggregator: &mut A,
) -> Result<Stepped, A::Error> {
    let (done, is_joint) = (progress.stage_rounds(), manner == Manner::Joint);
    let rows = sample.after(encoder, &progress.rounds)?;
    if done < ROUNDS_OF_NEW_BANDS {
        progress.stage.edges =
            sample.band_edges(&rows.tracks[part as usize].levels(), &encoder.predictor.part(part).scale);
    }
    if done == 0 && is_joint {
        progress.stage.other_edges = Some(other_edges(sample, &rows.tracks[part.other() as usize].levels()));
    }
    let spec = PartSpec { part, other_edges: progress.stage.other_edges.clone() };
    let (context, edges) = (encoder.context(&spec), &progress.stage.edges.clone());
    let rows = encoder.part_rows(&spec, rows);
    let window = sample.window(&rows, context.scale);
    let (exact, clusters) = sum_and_check(context, Banding::full(edges, window), progress, aggregator)?;
    let pass = Pass { context, rows, exact, clusters, edges, window };
    let Some((chosen, max_shift)) = choose(&pass, sample, manner, progress)? else { return Ok(Stepped::Reached) };
    let own = &mut progress.parts[part as usize];
    own.loosenings += u32::from(chosen.was_held_back() && own.loosenings < MOST_LOOSENINGS);

    let checks = progress.history.checks.iter().filter(|check| check.round >= progress.stage.first_round);
    let best = checks.min_by(|a, b| a.fit_loss.total_cmp(&b.fit_loss)).map_or(0, |check| check.round);
    let why = match () {
        _ if chosen.patches.is_empty() && !chosen.was_held_back() && !chosen.was_stuck => return Ok(Stepped::Reached),
        _ if chosen.patches.is_empty() && !chosen.was_held_back() => {
            "no shift closes them, as happens when labels are tied"
        }
        _ if progress.rounds.len() >= best + PATIENCE + own.loosenings as usize => {
            "further rounds did not lower the loss"
        }
        _ if done == MAX_ROUNDS => "the fit reached its limit of rounds",
        _ => {
            progress.rounds.push(Round { part, max_shift, patches: chosen.patches });
            return Ok(Stepped::Going);
        }
    };
    Ok(Stepped::FellShort(format!("Some significant gaps remain: {why}.")))
}

/// What a round is chosen from: the sample's rows, and the sums of all.
struct Pass<'a> {
    context: PartContext<'a>,
    rows: PartRows,
    exact: Tables,
    clusters: Option<Tables>,
    edges: &'a [Level],
    window: f64,
}

/// A round's patches, and the limit on a row's shift that they need. None if nothing is off.
fn choose(
    pass: &Pass,
    sample: &EncodedSample,
    manner: Manner,
    progress: &mut Progress,
) -> Result<Option<(Chosen, Option<Level>)>, MethodError> {
    let &Pass { context, ref rows, ref exact, ref clusters, edges, window } = pass;
    let (part, done, is_joint) = (context.spec.part, progress.stage_rounds(), manner == Manner::Joint);
    // On large input a pass is dear, and a round that mends only what may be noise is not worth one.
    let is_large = sample.is_slight();
    let false_start_rate = match () {
        _ if is_large => Some(FALSE_START_RATE / (progress.rounds.len() + 1) as f64),
        _ if done > 0 => None,
        _ if progress.stage.number == 0 && !progress.rounds.is_empty() => Some(FALSE_START_RATE_AFTER_MAP),
        _ => Some(FALSE_START_RATE),
    };
    loop {
        let loosenings = progress.parts[part as usize].loosenings;
        let max_shift = max_shift(context.scale, loosenings);
        let simulation = Simulation::new(context, rows, exact, edges, window, max_shift, sample.inflation)?;
        let mut judge = Judge::new(context, exact, clusters.as_ref(), simulation.kurtosis());
        if manner != Manner::Shifts {
            judge.centres = simulation.band_centres();
        }
        // Trees leave a gap along the levels in the rows that shaped them, which is only the noise that they half
        // fitted. Its z² is at most about their number of leaves.
        if !is_joint {
            judge.overfit = progress.patches_before_stage(part) as f64 / sample.inflation.unwrap_or(1.0);
        }
        if manner == Manner::Slopes {
            (judge.wants_steps, judge.overfit) = (false, CLEAR_SLOPE);
        }
        progress.independent_units = Some(judge.independent_units);
        let rules = Rules {
            false_start_rate,
            is_thorough: is_large,
            may_loosen: is_large && loosenings < MOST_LOOSENINGS,
            mends_faint: !is_large && matches!(manner, Manner::Plain | Manner::Shifts),
            // A risk that is too low shows in a few large scores, which prove less than the many small ones of a risk
            // that is too high. Patches alone would therefore leave risks low on the whole.
            closes_overall_gap: !part.is_first() && !progress.rounds.is_empty(),
        };
        match Search::new(context, simulation, judge).run(edges, &rules) {
            Outcome::Calibrated => return Ok(None),
            Outcome::Cramped => progress.parts[part as usize].loosenings += 1,
            Outcome::Chosen(chosen) => return Ok(Some((chosen, max_shift))),
        }
    }
}

/// Always as many edges, so that each coarse band holds about its share. Where levels are tied, edges repeat.
fn other_edges(sample: &EncodedSample, levels: &[Level]) -> Vec<Level> {
    let edges = sample.even_edges(levels, OTHER_BANDS.0);
    let edge = |band: usize| edges.get(band * edges.len() / OTHER_BANDS.0).copied().unwrap_or(Level::MAX);
    (1..OTHER_BANDS.0).map(edge).collect()
}
