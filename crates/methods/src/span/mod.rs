//! The default method: shift the group and run of bands with the strongest evidence, until only noise is left.

mod evidence;
mod search;
mod simulation;
mod step;

use levelset_model::{Level, Link, Part, Round, Scale};

use self::{evidence::Judge, search::Search, simulation::Simulation};
use crate::{
    Encoder, Oracle, Progress,
    fitter::ask_sums,
    guide::Guide,
    pass::Lens,
    progress::Stepped,
    tables::Tables,
    target::{Aim, Target},
};

pub(crate) const USUAL_BANDS: usize = 10;

/// How many bands a pair's other part has: alone, and crossed with a group.
pub(crate) const OTHER_BANDS: (usize, usize) = (12, 3);

/// Bands follow the predictions for this many rounds. Then they stand still, so that the fit can end.
const ROUNDS_OF_NEW_BANDS: usize = 2;
const MAX_ROUNDS: usize = 40;

/// The fit gives up after this many rounds without a new best loss.
const PATIENCE: usize = 3;

/// After this many, the limit on a row's shift is wider than the clamp.
const MOST_LOOSENINGS: u32 = 6;

pub(crate) fn max_shift(scale: &Scale, loosenings: u32) -> Option<Level> {
    (scale.link == Link::Log).then(|| (f64::from(1 << loosenings) / scale.step) as Level)
}

/// One pass over the rows, and one round of patches chosen from it. A joint round crosses groups with the other part.
pub(crate) fn step<O: Oracle>(
    encoder: &Encoder,
    guide: &mut Guide,
    (part, is_joint): (Part, bool),
    progress: &mut Progress,
    oracle: &mut O,
) -> Result<Stepped, O::Error> {
    let done = progress.stage_rounds();
    let rows = guide.after(encoder, &progress.rounds)?;
    if done < ROUNDS_OF_NEW_BANDS {
        progress.stage.edges =
            guide.band_edges(&rows.tracks[part as usize].levels(), &encoder.predictor.part(part).scale);
    }
    if done == 0 && is_joint {
        progress.stage.other_edges = Some(other_edges(guide, &rows.tracks[part.other() as usize].levels()));
    }
    let aim = Aim { part, other_edges: progress.stage.other_edges.clone() };
    let (target, rows, edges) = (encoder.target(&aim), encoder.aim(&aim, rows), &progress.stage.edges.clone());
    let window = guide.window(&rows, target.scale);
    let (exact, clusters) = sum_and_check(target, edges, window, progress, oracle)?;
    let max_shift = max_shift(target.scale, progress.parts[part as usize].loosenings);
    let simulation = Simulation::new(target, rows, &exact, edges, window, max_shift, guide.inflation)?;
    let mut judge = Judge::new(target, &exact, clusters.as_ref(), simulation.kurtosis());
    // The first round decides whether anything is off at all.
    judge.is_eager = progress.is_eager && done > 0;
    // Trees leave a gap along the levels in the rows that shaped them, which is only the noise that they half fitted.
    // Its z² is at most about their number of leaves.
    if !is_joint {
        judge.run_penalty += progress.patches_before_stage(part) as f64 / guide.inflation.unwrap_or(1.0);
    }
    progress.independent_units = Some(judge.independent_units);
    let Some(chosen) = Search::new(target, simulation, judge).run(edges, done == 0) else {
        return Ok(Stepped::Reached);
    };
    let own = &mut progress.parts[part as usize];
    own.loosenings += u32::from(chosen.was_held_back && own.loosenings < MOST_LOOSENINGS);

    let checks = progress.history.checks.iter().filter(|check| check.round >= progress.stage.first_round);
    let best = checks.min_by(|a, b| a.fit_loss.total_cmp(&b.fit_loss)).map_or(0, |check| check.round);
    let why = match () {
        _ if chosen.patches.is_empty() && !chosen.was_held_back && !chosen.was_stuck => return Ok(Stepped::Reached),
        _ if chosen.patches.is_empty() && !chosen.was_held_back => {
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

/// A full pass, noted in the history. It gives the fitting sums by band and, under a split key, by cluster.
pub(crate) fn sum_and_check<O: Oracle>(
    target: Target,
    edges: &[Level],
    window: f64,
    progress: &mut Progress,
    oracle: &mut O,
) -> Result<(Tables, Option<Tables>), O::Error> {
    let lens = Lens { edges: edges.to_vec(), window: Some(window), as_logged: false };
    let sums = ask_sums(oracle, &progress.rounds, target.aim, lens)?;
    let exact = progress.history.record(target, &progress.rounds, &sums)?;
    let clusters = sums.clusters.as_ref().map(|clusters| clusters.by_face(target.family)).transpose()?;
    drop(sums);
    progress.note_support(target, edges, &exact, clusters.as_ref());
    Ok((exact, clusters))
}

/// Always as many edges, so that each coarse band holds about its share. Where levels are tied, edges repeat.
fn other_edges(guide: &Guide, levels: &[Level]) -> Vec<Level> {
    let edges = guide.even_edges(levels, OTHER_BANDS.0);
    let edge = |band: usize| edges.get(band * edges.len() / OTHER_BANDS.0).copied().unwrap_or(Level::MAX);
    (1..OTHER_BANDS.0).map(edge).collect()
}
