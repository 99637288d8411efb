//! A fit as a series of steps, between which its whole state can be saved.

use std::sync::Arc;

use levelset_model::Part;

use super::{
    boost,
    cell::Cell,
    check::Verdict,
    progress::{Progress, Stepped},
    span::{self, Manner},
    time::{self, timeline::Timeline},
};
use crate::{
    aggregate::{
        encoded_sample::EncodedSample,
        encoder::Encoder,
        group_sums::{Banding, GroupSums},
        part::PartSpec,
        statistic::Aggregator,
    },
    config::Method,
    profile::{first_pass::Profile, resolved::ResolvedConfig},
};

/// `span` stops alternating between the parts of a pair after this many stages.
const MOST_JOINT_STAGES: usize = 10;

/// The first of them ends after this many rounds: the other part's turn would unsettle it anyway.
const FIRST_TURN_ROUNDS: usize = 2;

/// Fits a model in steps. After any step its [`Progress`] can be saved, and a new fitter goes on from there to the same
/// bytes.
///
/// ```
/// use levelset_methods::{FitReport, Fitter, MethodConfig, MethodError, Progress, Rows, memory};
///
/// fn fit(config: &MethodConfig, batches: &[Rows]) -> Result<FitReport, MethodError> {
///     let (resolved, profile, mut aggregator) = memory::prepare(config, batches)?;
///     let mut fitter = Fitter::new(resolved, &profile, Progress::default());
///     while !fitter.progress().is_over() {
///         fitter.step(&mut aggregator)?;
///     }
///     Ok(fitter.finish()?.1)
/// }
/// ```
pub struct Fitter {
    pub(crate) encoder: Encoder,
    pub(crate) sample: EncodedSample,
    pub(crate) fold_rows: [u64; 3],
    /// For `cell`, one per part.
    pub(crate) cells: Vec<Cell>,
    pub(crate) progress: Progress,
    /// How `span` works within groups alone.
    pub(crate) manner: Manner,
    /// With `--time`.
    pub(crate) timeline: Option<Timeline>,
}

#[derive(Clone, Copy)]
enum Stage {
    Trees(Part),
    /// `span` within groups alone.
    Span(Part),
    /// The method within groups and, for a pair, levels of the other part. These alternate until both parts settle.
    Joint(Part),
}

impl Fitter {
    /// Begins a fit, or resumes one from its `progress`. The profile must be the one that `resolved` came from.
    pub fn new(resolved: Arc<ResolvedConfig>, profile: &Profile, progress: Progress) -> Self {
        let encoder = Encoder::new(resolved);
        let mut sample = EncodedSample::new(&encoder, profile);
        let mut cells = Vec::new();
        if let Method::Cell { alpha, .. } = encoder.resolved.config.method {
            let rows = sample.after(&encoder, &[]).expect("there is no round to compile");
            let cell =
                |&part: &Part| Cell::new(&encoder, part, alpha, &encoder.part_rows(&PartSpec::of(part), rows.clone()));
            cells = encoder.resolved.part_names().iter().map(cell).collect();
        }
        Self {
            timeline: Timeline::of(&encoder.resolved).filter(|_| cells.is_empty()),
            encoder,
            sample,
            fold_rows: profile.folds.each_ref().map(|fold| fold.rows),
            cells,
            progress,
            manner: Manner::Plain,
        }
    }

    /// All that a checkpoint needs to hold.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Goes on to the next held-out check. Call it until the progress is over.
    pub fn step<A: Aggregator>(&mut self, aggregator: &mut A) -> Result<(), A::Error> {
        if let Some(timeline) = &self.timeline {
            return time::step(&self.encoder, &mut self.sample, timeline, &mut self.progress, aggregator);
        }
        let parts = self.encoder.resolved.part_names();
        if parts.len() > 1 {
            self.read(Part::Risk, 0, aggregator)?;
        }
        let Some(stage) = self.stage() else {
            let kept = self.progress.history.checks[self.choose().0].round;
            parts.iter().try_for_each(|&part| self.read(part, kept, aggregator))?;
            self.progress.is_over = true;
            return Ok(());
        };
        let opening = self.opening().len();
        let Self { encoder, sample, cells, progress, manner, .. } = self;
        let (part, stepped) = match stage {
            Stage::Trees(part) => (part, boost::step(encoder, sample, part, progress, aggregator)?),
            Stage::Span(part) => (part, span::step(encoder, sample, (part, *manner), progress, aggregator)?),
            Stage::Joint(part) if cells.is_empty() => {
                (part, span::step(encoder, sample, (part, Manner::Joint), progress, aggregator)?)
            }
            Stage::Joint(part) => (part, cells[part as usize].step(encoder, sample, progress, aggregator)?),
        };
        let is_first_turn = cells.is_empty() && matches!(stage, Stage::Joint(_)) && progress.stage.number == opening;
        let is_settled = !matches!(stepped, Stepped::Going);
        let is_cut_short = is_first_turn && progress.stage_rounds() >= FIRST_TURN_ROUNDS;
        if !is_settled && !is_cut_short {
            return Ok(());
        }
        progress.parts[part as usize].shortfall = if let Stepped::FellShort(why) = stepped { Some(why) } else { None };
        if let Stage::Joint(_) = stage {
            let before = if progress.stage_rounds() == 0 { progress.settled_stages } else { 0 };
            progress.settled_stages = before + usize::from(is_settled);
        }
        progress.begin_next_stage();
        Ok(())
    }

    /// The stages before the joint ones.
    fn opening(&self) -> Vec<Stage> {
        let parts = self.encoder.resolved.part_names();
        match self.encoder.resolved.config.method {
            Method::Cell { .. } => Vec::new(),
            Method::Boost { .. } => parts
                .iter()
                .flat_map(|&part| match self.encoder.context(&PartSpec::of(part)).property.has_label_units() {
                    true => [Stage::Trees(part), Stage::Span(part)],
                    // A tree's step rests on a noisy density here, where `span` searches for its own.
                    false => [Stage::Span(part), Stage::Trees(part)],
                })
                .collect(),
            // A risk depends most on the first part's level, so it is mended within that from the start.
            _ => vec![Stage::Span(Part::First)],
        }
    }

    fn stage(&mut self) -> Option<Stage> {
        let (parts, opening) = (self.encoder.resolved.part_names(), self.opening());
        let Some(joint) = self.progress.stage.number.checked_sub(opening.len()) else {
            return Some(opening[self.progress.stage.number]);
        };
        if self.progress.settled_stages >= parts.len() || (self.cells.is_empty() && parts.len() == 1) {
            return None;
        }
        if self.cells.is_empty() && joint == MOST_JOINT_STAGES {
            let why = "Some significant gaps may remain: mending either part kept disturbing the other.";
            self.progress.parts[0].shortfall.get_or_insert(why.to_owned());
            return None;
        }
        Some(Stage::Joint(parts[self.progress.stage.number % parts.len()]))
    }

    pub(crate) fn choose(&self) -> (usize, Verdict) {
        match self.progress.time.as_ref().and_then(|time| time.checked.as_ref()) {
            Some(checked) => (usize::from(checked.verdict.keeps_rounds()), checked.verdict),
            None => self.progress.history.choose(!self.cells.is_empty()),
        }
    }

    /// Gets a part's figures after some rounds, unless a stage's own pass did.
    fn read<A: Aggregator>(&mut self, part: Part, round: usize, aggregator: &mut A) -> Result<(), A::Error> {
        if self.progress.history.reading(part, round).is_some() {
            return Ok(());
        }
        let (spec, rounds) = (PartSpec::of(part), &self.progress.rounds[..round]);
        let context = self.encoder.context(&spec);
        let banding = match self.cells.get(part as usize) {
            Some(cell) => cell.banding(round == 0),
            None => {
                let levels = self.sample.after(&self.encoder, rounds)?.tracks[part as usize].levels();
                Banding { edges: self.sample.band_edges(&levels, context.scale), window: None, as_logged: false }
            }
        };
        let with_losses = self.progress.history.lacks_check(part, round);
        let sums = aggregator.aggregate(rounds, &GroupSums { spec: spec.clone(), banding, with_losses })?;
        self.progress.history.record(context, rounds, &sums)?;
        Ok(())
    }
}
