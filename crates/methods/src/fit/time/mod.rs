//! Fitting with `--time`: a model for the periods to come. `docs/time.md` describes the method.
//!
//! Rows of a period share its luck, so each group's shift is shrunk by how much it varies between periods. The same
//! fit is first made at several earlier cuts, and those models are scored on what came next.

mod backfit;
mod curve;
mod factors;
mod forward_check;
pub(crate) mod forward_sums;
mod overlap;
mod panel;
pub(crate) mod period_sums;
pub(crate) mod report;
mod shrunk_round;
pub(crate) mod state;
pub(crate) mod timeline;
mod trees;

use std::sync::Arc;

use levelset_model::{Part, Round};

use self::{shrunk_round::Start, state::ForwardPart, timeline::Timeline};
use super::{
    progress::{Progress, Stepped},
    span,
};
use crate::{
    aggregate::{encoded_sample::EncodedSample, encoder::Encoder, statistic::Aggregator},
    config::{Learner, Method},
    profile::{first_pass::Profile, resolved::ResolvedConfig},
};

#[derive(Clone, Copy)]
enum Stage {
    /// One part of each model of the forward check.
    Forward(Part),
    /// The published model's smooth map, if it needs one, and its shrunk round.
    Shrunk(Part),
    /// Its trees, a round at each step, and a second shrunk round if there were any.
    Trees(Part),
}

fn stages(resolved: &ResolvedConfig, timeline: &Timeline, progress: &Progress) -> Vec<Stage> {
    let (parts, mut stages) = (resolved.part_names(), Vec::new());
    if !timeline.steps.is_empty() {
        stages.extend(parts.iter().map(|&part| Stage::Forward(part)));
    }
    // One period cannot show how periods differ.
    for &part in parts.iter().filter(|_| timeline.blocks() > 1) {
        stages.push(Stage::Shrunk(part));
        stages.extend(has_trees(resolved, progress).then_some(Stage::Trees(part)));
    }
    stages
}

fn has_trees(resolved: &ResolvedConfig, progress: &Progress) -> bool {
    progress.learner(&resolved.config.method) == Some(Learner::Boost)
}

/// Goes on to where the progress can next be saved.
pub(crate) fn step<A: Aggregator>(
    encoder: &Encoder,
    sample: &mut EncodedSample,
    timeline: &Timeline,
    progress: &mut Progress,
    aggregator: &mut A,
) -> Result<(), A::Error> {
    let is_auto = matches!(encoder.resolved.config.method, Method::Auto(_));
    // Without a forward check, nothing speaks for trees.
    progress.chosen = progress.chosen.or((is_auto && timeline.steps.is_empty()).then_some(Learner::Span));
    match stages(&encoder.resolved, timeline, progress).get(progress.stage.number) {
        Some(&Stage::Forward(part)) => {
            let mut state = progress.time.take().unwrap_or_default();
            let start = (part, has_trees(&encoder.resolved, progress));
            let (plain, mut with_trees) = forward_part(encoder, sample, timeline, start, state.rounds(0), aggregator)?;
            if is_auto && progress.chosen.is_none() {
                if let Some(trees) = &with_trees
                    && !forward_check::is_better(encoder, timeline, [trees, &plain], aggregator)?
                {
                    with_trees = None;
                }
                progress.chosen = Some(if with_trees.is_some() { Learner::Boost } else { Learner::Span });
            }
            state.parts.push(with_trees.unwrap_or(plain));
            progress.time = Some(state);
        }
        Some(&Stage::Shrunk(part)) => {
            if let Some(round) = curve::of_first_blocks(encoder, sample, timeline, part, timeline.blocks())? {
                progress.rounds.push(round);
                let (scale, rows) = (&encoder.predictor.part(part).scale, sample.after(encoder, &progress.rounds)?);
                progress.parts[0].loosenings = span::loosenings_for(scale, &rows.tracks[0].shifts);
            }
            add_shrunk_round(encoder, sample, timeline, part, progress, aggregator)?
        }
        Some(&Stage::Trees(part)) => match trees::step(encoder, sample, timeline, part, progress, aggregator)? {
            Stepped::Going => return Ok(()),
            _ if progress.stage_rounds() == 0 => {}
            // Trees weigh all periods alike, so they may have undone what the first round saw of a recent change.
            _ => add_shrunk_round(encoder, sample, timeline, part, progress, aggregator)?,
        },
        None => {
            forward_check::check(encoder, sample, timeline, progress, aggregator)?;
            progress.is_over = true;
        }
    }
    progress.begin_next_stage();
    Ok(())
}

fn add_shrunk_round<A: Aggregator>(
    encoder: &Encoder,
    sample: &mut EncodedSample,
    timeline: &Timeline,
    part: Part,
    progress: &mut Progress,
    aggregator: &mut A,
) -> Result<(), A::Error> {
    let start = Start { part, rounds: &progress.rounds, earlier: Vec::new() };
    let rounds = shrunk_round::fit(encoder, sample, timeline, start, &[timeline.blocks()], aggregator)?;
    progress.rounds.extend(rounds.into_iter().filter(|round| !round.patches.is_empty()));
    Ok(())
}

/// One part of each model of the forward check, after the `earlier` rounds of its first: without trees, and with them
/// if they are wanted and there are any.
fn forward_part<A: Aggregator>(
    encoder: &Encoder,
    sample: &mut EncodedSample,
    timeline: &Timeline,
    (part, wants_trees): (Part, bool),
    earlier: Vec<Round>,
    aggregator: &mut A,
) -> Result<(ForwardPart, Option<ForwardPart>), A::Error> {
    let blocks: Vec<usize> = timeline.steps.iter().map(|step| step.blocks).collect();
    let after = |shared: &[Round]| Start { part, rounds: &[], earlier: [&earlier, shared].concat() };
    let shared = Vec::from_iter(curve::of_first_blocks(encoder, sample, timeline, part, blocks[0])?);
    let plain = ForwardPart {
        shrunk: shrunk_round::fit(encoder, sample, timeline, after(&shared), &blocks, aggregator)?,
        shared,
    };
    if wants_trees {
        let mut shared = plain.rounds(0);
        let start = (part, after(&shared).earlier);
        let trees = trees::of_first_blocks(encoder, sample, timeline, start, blocks[0], aggregator)?;
        if !trees.is_empty() {
            shared.extend(trees);
            let shrunk = shrunk_round::fit(encoder, sample, timeline, after(&shared), &blocks, aggregator)?;
            return Ok((plain, Some(ForwardPart { shared, shrunk })));
        }
    }
    Ok((plain, None))
}

/// The shrunk shifts of a single property on some first blocks of periods, with no forward check.
pub(crate) fn fit_first_blocks<A: Aggregator>(
    resolved: &Arc<ResolvedConfig>,
    profile: &Profile,
    timeline: &Timeline,
    blocks: usize,
    aggregator: &mut A,
) -> Result<Vec<Round>, A::Error> {
    let encoder = Encoder::new(resolved.clone());
    let mut sample = EncodedSample::new(&encoder, profile);
    let start = Start { part: Part::First, rounds: &[], earlier: Vec::new() };
    let rounds = shrunk_round::fit(&encoder, &mut sample, timeline, start, &[blocks], aggregator)?;
    Ok(rounds.into_iter().filter(|round| !round.patches.is_empty()).collect())
}
