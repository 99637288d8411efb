//! The check of a fit that holds no rows out: the same fit is made without each fold in turn, and scored on that fold.

use std::sync::Arc;

use levelset_model::{Part, Round};

use super::{
    check::{CrossValidationReport, MethodLoss, Verdict},
    progress::Progress,
    stages::Stages,
};
use crate::{
    aggregate::{
        encoded_sample::EncodedSample,
        encoder::Encoder,
        group_sums::{Banding, GroupSums},
        losses::LossSums,
        part::PartSpec,
        statistic::Statistic,
        tables::Tables,
    },
    config::Learner,
    error::MethodError,
    fit::tuning::check::{AMPLE_ROWS, CLEAR_DIFFERENCE, CLEAR_GAIN, CLEARLY, FOLDS},
    rows::{
        block::EncodedRows,
        folds::{Fold, binomial},
    },
    stats::hash::mix,
};

/// Of a larger table, only this many sampled rows take part.
const MOST_ROWS: usize = 1 << 17;

/// The folds so far, each under a model that did not see it.
#[derive(Default)]
struct Scores {
    /// A fold's rows and its model. Sums by group may be far larger, so they are made only at the end.
    folds: Vec<(EncodedSample, Vec<Round>)>,
    losses: LossSums,
}

pub(super) struct CrossValidation {
    next_fold: usize,
    report: CrossValidationReport,
    input: Scores,
    learners: Vec<(Learner, Scores)>,
    /// Of two methods, the second's gain over the first.
    difference: LossSums,
}

impl CrossValidation {
    pub fn new(learners: &[Learner]) -> Self {
        Self {
            next_fold: 0,
            report: CrossValidationReport { folds: 0, rows: 0, is_sampled: false, losses: Vec::new() },
            input: Scores::default(),
            difference: LossSums::default(),
            learners: learners.iter().map(|&learner| (learner, Scores::default())).collect(),
        }
    }

    /// Only the input is scored from now on.
    pub fn forget_learners(&mut self) {
        self.learners.clear();
    }

    pub fn is_over(&self) -> bool {
        let z = |sums: &LossSums| sums.gain().zip(sums.standard_error()).map_or(0.0, |(gain, error)| gain / error);
        let is_beyond_doubt = self.best_scored().is_some_and(|(_, best)| z(&best.losses) > CLEAR_GAIN)
            && (self.learners.len() == 1 || z(&self.difference).abs() > CLEAR_DIFFERENCE);
        self.next_fold == FOLDS || self.report.rows as f64 >= AMPLE_ROWS || is_beyond_doubt
    }

    /// Fits without the next fold, and scores on it.
    pub fn step(&mut self, encoder: &Arc<Encoder>, sample: &EncodedSample) -> Result<(), MethodError> {
        let counts = counts_taking_part(encoder, sample);
        self.report.is_sampled = sample.inflation.is_some() || counts != sample.counts;
        let held = counts_in_fold(encoder, sample, &counts, self.next_fold);
        let kept: Vec<f64> = counts.iter().zip(&held).map(|(all, held)| all - held).collect();
        self.next_fold += 1;
        // A few split keys may leave a fold empty.
        if [&held, &kept].iter().any(|counts| counts.iter().all(|&count| count == 0.0)) {
            return Ok(());
        }
        let held = sample.subset(&held);
        self.report.folds += 1;
        self.report.rows += held.counts.iter().sum::<f64>() as u64;
        self.input.add(encoder, held.clone(), Vec::new())?;
        let mut outputs = Vec::new();
        for (learner, scores) in &mut self.learners {
            let rounds = Stages::fit_in_memory(encoder, sample.subset(&kept), *learner)?;
            outputs.push(encoder.outputs(&held.clone().after(encoder, &rounds)?, rounds.is_empty()));
            scores.add(encoder, held.clone(), rounds)?;
        }
        if let [first, second] = &outputs[..] {
            let mut rows = held.clone().after(encoder, &[])?;
            rows.tracks.iter_mut().zip(first).for_each(|(track, outputs)| track.inputs.clone_from(outputs));
            self.difference.add(&encoder.resolved, &rows, second, true);
        }
        Ok(())
    }

    /// The method of lowest loss. Among equals it is the first.
    pub fn best(&self) -> Option<Learner> {
        self.best_scored().map(|(learner, _)| *learner)
    }

    fn best_scored(&self) -> Option<&(Learner, Scores)> {
        let loss = |(_, scores): &(Learner, Scores)| scores.losses.loss().unwrap_or(0.0);
        self.learners.iter().min_by(|a, b| loss(a).total_cmp(&loss(b)))
    }

    /// Puts its figures where those of held-out rows would stand, for the model of the round that the fit kept.
    pub fn conclude(&self, encoder: &Encoder, progress: &mut Progress) -> Result<(), MethodError> {
        let (kept, verdict) = progress.history.choose(false);
        let scores = self.best_scored().map_or(&self.input, |(_, scores)| scores);
        let verdict = match scores.losses.gain().filter(|_| verdict == Verdict::Improved) {
            Some(gain) if scores.losses.standard_error().is_some_and(|error| gain < -CLEARLY * error) => {
                Verdict::WorseOnHoldout
            }
            Some(gain) if gain > 0.0 => Verdict::Improved,
            // The sample may be too small to show what all rows do.
            Some(_) if self.report.is_sampled => Verdict::Unconfirmed,
            Some(_) => Verdict::NoRoundHelped,
            None => verdict,
        };
        let published = (kept > 0 && verdict.keeps_rounds()).then_some((kept, scores));
        for (check, scores) in std::iter::once((0, &self.input)).chain(published) {
            for &part in encoder.resolved.part_names() {
                let Some(gaps) = scores.gaps(encoder, part)? else { continue };
                progress.history.record_held_out(encoder.context(&PartSpec::of(part)), check, gaps, &scores.losses)?;
            }
        }
        let loss = |(method, scores): &(Learner, Scores)| {
            Some(MethodLoss { method: (*method).into(), loss: scores.losses.loss()? })
        };
        let losses = self.learners.iter().filter_map(loss).collect();
        progress.cross_validated = Some((verdict, CrossValidationReport { losses, ..self.report.clone() }));
        Ok(())
    }
}

impl Scores {
    fn add(&mut self, encoder: &Encoder, held: EncodedSample, rounds: Vec<Round>) -> Result<(), MethodError> {
        for rows in held_out_rows(encoder, &held, &rounds)? {
            self.losses.add(&encoder.resolved, &rows, &encoder.outputs(&rows, rounds.is_empty()), true);
        }
        self.folds.push((held, rounds));
        Ok(())
    }

    /// A part's sums by group and band. The first fold fixes the bands.
    fn gaps(&self, encoder: &Encoder, part: Part) -> Result<Option<Tables>, MethodError> {
        let Some((first, rounds)) = self.folds.first() else { return Ok(None) };
        let levels = first.clone().after(encoder, rounds)?.tracks[part as usize].levels();
        let edges = first.band_edges(&levels, &encoder.predictor.part(part).scale);
        let banding = Banding { edges, window: None, as_logged: false };
        let mut request = GroupSums { spec: PartSpec::of(part), banding, with_losses: false };
        let mut sums = request.empty(encoder);
        for (held, rounds) in &self.folds {
            request.banding.as_logged = rounds.is_empty();
            held_out_rows(encoder, held, rounds)?.for_each(|rows| request.update(&mut sums, encoder, rows));
        }
        Ok(Some(sums.reporting))
    }
}

/// A fold's rows under its model, as a pass would give them.
fn held_out_rows(
    encoder: &Encoder,
    held: &EncodedSample,
    rounds: &[Round],
) -> Result<impl Iterator<Item = EncodedRows> + use<>, MethodError> {
    let compiled = rounds.iter().map(|round| encoder.compile(round)).collect::<Result<Vec<_>, _>>()?;
    Ok(held.blocks(encoder, Fold::Report).into_iter().map(move |mut block| block.after(&compiled)))
}

/// The counts of the sample's first rows. Copies of a row cost time, unless they are a count weight.
fn counts_taking_part(encoder: &Encoder, sample: &EncodedSample) -> Vec<f64> {
    let (has_counts, mut room) = (encoder.resolved.config.has_counts(), MOST_ROWS as f64);
    let take = |&count: &f64| {
        let cost = room.min(if has_counts { 1.0 } else { count });
        room -= cost;
        if has_counts { count * cost } else { cost }
    };
    sample.counts.iter().map(take).collect()
}

/// How many of each row's copies are in a fold. A key's rows share one, and a count weight is divided at random.
fn counts_in_fold(encoder: &Encoder, sample: &EncodedSample, counts: &[f64], fold: usize) -> Vec<f64> {
    let (clusters, has_counts) = (sample.clusters(), encoder.resolved.config.has_counts());
    let in_fold = |(row, &count): (usize, &f64)| match clusters.get(row) {
        None if has_counts => {
            let draw =
                |left: f64, fold: usize| binomial(left, ((FOLDS - fold) as f64).recip(), mix(row as u64, fold as u64));
            draw((0..fold).fold(count, |left, earlier| left - draw(left, earlier)), fold)
        }
        // The sample is in order of hash, so a row's place in it is random.
        cluster => count * f64::from(cluster.map_or(row, |&cluster| usize::from(cluster)) % FOLDS == fold),
    };
    counts.iter().enumerate().map(in_fold).collect()
}
