//! Scores the forward check's models, decides what the fit may claim, and records the figures of its summary.

use levelset_model::{Level, Round};

use super::{
    forward_sums::{ForwardSums, Scores},
    state::{BacktestStep, Checked, ForwardPart, TimeProgress},
    timeline::{Step, Timeline},
};
use crate::{
    aggregate::{
        encoded_sample::EncodedSample,
        encoder::Encoder,
        group_sums::{Banding, GroupSums},
        losses::LossSums,
        part::PartSpec,
        statistic::Aggregator,
        trial_rounds::TrialRounds,
    },
    error::MethodError,
    fit::tuning::time::{CLEAR_GAIN, CLEAR_LOSS, IMPROVED},
    fit::{check::Verdict, progress::Progress, support},
    profile::resolved::ResolvedConfig,
    rows::folds::{CLUSTERS, Fold},
    stats::student,
};

pub(super) fn check<A: Aggregator>(
    encoder: &Encoder,
    sample: &mut EncodedSample,
    timeline: &Timeline,
    progress: &mut Progress,
    aggregator: &mut A,
) -> Result<(), A::Error> {
    let (resolved, input) = (&encoder.resolved, sample.after(encoder, &[])?);
    let parts = input.tracks.iter().zip(&resolved.parts);
    let edges: Vec<Vec<Level>> = parts.map(|(track, part)| sample.band_edges(&track.levels(), &part.scale)).collect();
    let state = progress.time.get_or_insert_default();
    let scores = match timeline.steps.is_empty() {
        true => None,
        false => Some(aggregator.aggregate(&[], &request(encoder, timeline, state, edges.clone())?)?),
    };
    let totals = scores.as_ref().map(|scores| scores.each_ref().map(|scores| LossSums::total(&scores.losses)));
    // The chances of a gain this large, and of one this small, were the true gain zero.
    let tails = totals.as_ref().and_then(|[_, after]| {
        let (t, freedom) = (after.gain()? / after.standard_error()?, after.clusters() - 1.0);
        (!t.is_nan()).then(|| [t, -t].map(|t| student::tail(t.clamp(-1e6, 1e6), freedom.max(1.0))))
    });
    let verdict = match tails {
        _ if progress.rounds.is_empty() => Verdict::NothingToPatch,
        Some([_, of_loss]) if of_loss < CLEAR_LOSS => Verdict::WorseOnHoldout,
        Some([of_gain, _]) if of_gain < IMPROVED => Verdict::Improved,
        _ => Verdict::Unconfirmed,
    };
    state.checked = Some(Checked {
        verdict,
        gain_is_clear: verdict == Verdict::Improved && tails.is_some_and(|[of_gain, _]| of_gain < CLEAR_GAIN),
        backtest: scores.as_ref().map_or(Vec::new(), |scores| backtest(resolved, timeline, scores)),
    });

    // The forward check stands where the held-out rows of another fit do.
    let rounds = progress.rounds.clone();
    let models: &[&[Round]] = if verdict.keeps_rounds() { &[&[], &rounds] } else { &[&[]] };
    for (index, &rounds) in models.iter().enumerate() {
        let rows = sample.after(encoder, rounds)?;
        for &part in resolved.part_names() {
            let spec = PartSpec::of(part);
            let context = encoder.context(&spec);
            let has_support = index + 1 == models.len() && resolved.config.property.is_probability();
            let edges = sample.band_edges(&rows.tracks[part as usize].levels(), context.scale);
            // The support needs variances, and any window brings them.
            let banding =
                Banding { edges: edges.clone(), window: has_support.then_some(1.0), as_logged: rounds.is_empty() };
            let request = GroupSums { spec: spec.clone(), banding, with_losses: part.is_first() };
            let mut sums = aggregator.aggregate(rounds, &request)?;
            if let Some((scores, totals)) = scores.as_ref().zip(totals.as_ref()) {
                sums.reporting = scores[index].gaps[part as usize].clone();
                sums.losses[Fold::Report as usize] = totals[index].clone();
            }
            let clusters = sums.clusters.take();
            let fitting = progress.history.record(context, rounds, sums)?;
            if has_support {
                let clusters = clusters.map(|clusters| clusters.into_sets(context.family)).transpose()?;
                progress.supports[index] = Some(support::measure(context, &edges, &fitting, clusters.as_ref()));
            }
        }
    }
    Ok(())
}

/// Whether the first of two ways to fit the first part has the lower loss on the scored periods.
pub(super) fn is_better<A: Aggregator>(
    encoder: &Encoder,
    timeline: &Timeline,
    parts: [&ForwardPart; 2],
    aggregator: &mut A,
) -> Result<bool, A::Error> {
    let mut loss = |part: &ForwardPart| -> Result<_, A::Error> {
        let (state, edges) =
            (TimeProgress { parts: vec![part.clone()], checked: None }, vec![Vec::new(); encoder.resolved.parts.len()]);
        let [_, after] = aggregator.aggregate(&[], &request(encoder, timeline, &state, edges)?)?;
        Ok(LossSums::total(&after.losses).loss())
    };
    Ok(loss(parts[0])? < loss(parts[1])?)
}

fn request(
    encoder: &Encoder,
    timeline: &Timeline,
    state: &TimeProgress,
    edges: Vec<Vec<Level>>,
) -> Result<ForwardSums, MethodError> {
    let model = |(index, step): (usize, &Step)| {
        let [first, last] = [step.scored.start, step.scored.end - 1].map(|position| timeline.periods[position]);
        Ok((TrialRounds::new(encoder, state.rounds(index))?, first, last))
    };
    let scored: Vec<_> = timeline.steps.iter().flat_map(|step| &timeline.periods[step.scored.clone()]).collect();
    Ok(ForwardSums {
        models: timeline.steps.iter().enumerate().map(model).collect::<Result<_, MethodError>>()?,
        cluster_edges: scored.chunks(scored.len().div_ceil(CLUSTERS)).skip(1).map(|periods| *periods[0]).collect(),
        edges,
    })
}

fn backtest(resolved: &ResolvedConfig, timeline: &Timeline, scores: &[Scores; 2]) -> Vec<BacktestStep> {
    let unit = resolved.config.time.as_ref().map(|time| time.period).unwrap_or_default();
    let listed = |(index, step): (usize, &Step)| {
        let periods = &resolved.periods[step.scored.clone()];
        let [loss_before, loss_after] = scores.each_ref().map(|scores| scores.losses[index].loss().unwrap_or(0.0));
        BacktestStep {
            from: unit.name(periods[0].0),
            to: unit.name(periods[periods.len() - 1].0),
            rows: periods.iter().map(|(_, rows)| rows).sum(),
            loss_before,
            loss_after,
        }
    };
    timeline.steps.iter().enumerate().map(listed).collect()
}
