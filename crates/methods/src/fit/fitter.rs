//! A fit as a series of steps, between which its whole state can be saved.

use std::sync::Arc;

use super::{
    check::Verdict,
    cross_validation::CrossValidation,
    progress::Progress,
    stages::Stages,
    time::{self, timeline::Timeline},
};
use crate::{
    aggregate::{blocks::Blocks, encoded_sample::EncodedSample, encoder::Encoder, statistic::Aggregator},
    config::{Learner, Method},
    profile::{first_pass::Profile, resolved::ResolvedConfig},
    rows::folds::Fold,
};

/// Fits a model in steps. After any step its [`Progress`] can be saved, and a new fitter goes on from there to the same
/// bytes.
///
/// ```
/// use levelset_methods::{FitReport, Fitter, MethodConfig, MethodError, Progress, Rows, memory};
///
/// fn fit(config: &MethodConfig, batches: &[Rows]) -> Result<FitReport, MethodError> {
///     let (resolved, profile, mut aggregator) = memory::prepare(config, batches)?;
///     let mut fitter = Fitter::new(resolved, &profile, Progress::default());
///     while !fitter.is_over() {
///         fitter.step(&mut aggregator)?;
///     }
///     Ok(fitter.finish()?.1)
/// }
/// ```
pub struct Fitter {
    pub(crate) stages: Stages,
    pub(crate) fold_rows: [u64; 3],
    /// With `--time`.
    pub(crate) timeline: Option<Timeline>,
    /// All rows of a small table, which the profile brought along. They stand in for the caller's aggregator.
    small_table: Option<Blocks>,
    /// A checkpoint holds only its conclusion, so a resumed fit makes it again.
    cross_validation: Option<CrossValidation>,
}

impl Fitter {
    /// Begins a fit, or resumes one from its `progress`. The profile must be the one that `resolved` came from.
    pub fn new(resolved: Arc<ResolvedConfig>, profile: &Profile, progress: Progress) -> Self {
        let (encoder, is_small, profile) =
            (Arc::new(Encoder::new(resolved)), profile.whole.is_some(), profile.fitted());
        let (sample, method) = (EncodedSample::new(&encoder, profile), &encoder.resolved.config.method);
        let timeline = Timeline::of(&encoder.resolved).filter(|_| method.shifts().is_some());
        let is_cross_validated = timeline.is_none() && (is_small || matches!(method, Method::Auto(_)));
        Self {
            small_table: is_small.then(|| Blocks::new(encoder.clone(), sample.blocks(&encoder, Fold::Fit))),
            cross_validation: is_cross_validated.then(|| CrossValidation::new(method.learners())),
            fold_rows: profile.folds.each_ref().map(|fold| fold.rows),
            timeline,
            stages: Stages::new(encoder, sample, progress),
        }
    }

    /// All that a checkpoint needs to hold.
    pub fn progress(&self) -> &Progress {
        &self.stages.progress
    }

    /// Whether the fit needs no more steps, and can be finished.
    pub fn is_over(&self) -> bool {
        self.progress().is_over && !self.awaits_check()
    }

    /// `auto` may be given a holdout, and then cross-validates only to choose.
    fn awaits_check(&self) -> bool {
        self.cross_validation.is_some() && self.fold_rows[1..] == [0, 0] && self.progress().cross_validated.is_none()
    }

    /// Goes on to where the progress can next be saved.
    pub fn step<A: Aggregator>(&mut self, aggregator: &mut A) -> Result<(), A::Error> {
        let Stages { encoder, sample, progress, .. } = &mut self.stages;
        if let Some(timeline) = &self.timeline {
            return time::step(encoder, sample, timeline, progress, aggregator);
        }
        let is_undecided = progress.chosen.is_none() && encoder.resolved.config.method.learners().len() > 1;
        if let Some(validation) = self.cross_validation.as_mut().filter(|_| is_undecided || progress.is_over) {
            // A model without patches is the input, on any fold.
            if progress.is_over && progress.chosen.is_none() && progress.history.choose(false).0 == 0 {
                validation.forget_learners();
            }
            match () {
                _ if !validation.is_over() => validation.step(encoder, sample)?,
                _ if is_undecided => progress.chosen = validation.best(),
                _ => validation.conclude(encoder, progress)?,
            }
            return Ok(());
        }
        match &mut self.small_table {
            Some(rows) => Ok(self.stages.step(rows)?),
            None => self.stages.step(aggregator),
        }
    }

    /// The check whose model is published, and why.
    pub(crate) fn choose(&self) -> (usize, Verdict) {
        let progress = self.progress();
        if let Some(checked) = progress.time.as_ref().and_then(|time| time.checked.as_ref()) {
            return (usize::from(checked.verdict.keeps_rounds()), checked.verdict);
        }
        let (kept, verdict) = self.stages.choose();
        let verdict = progress.cross_validated.as_ref().map_or(verdict, |(verdict, _)| *verdict);
        (if verdict.keeps_rounds() { kept } else { 0 }, verdict)
    }

    /// What makes the patches: the method, or the one that `auto` chose. None for `cell`.
    pub(crate) fn learner(&self) -> Option<Learner> {
        self.progress().learner(&self.stages.encoder.resolved.config.method)
    }
}
