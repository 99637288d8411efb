//! The stages of a fit without `--time`: the smooth map, trees, `span`, and the turns of a pair's parts.

use std::sync::Arc;

use levelset_model::{Part, Round};

use super::{
    boost,
    cell::Cell,
    check::Verdict,
    curve,
    pass::sum_and_check,
    progress::{Progress, Stepped},
    span::{self, Manner},
    tuning::curve::{AMPLE_ROWS, SCREENING_ROWS},
};
use crate::{
    aggregate::{
        blocks::Blocks,
        encoded_sample::EncodedSample,
        encoder::Encoder,
        group_sums::{Banding, GroupSums},
        part::{PartRows, PartSpec},
        statistic::Aggregator,
    },
    config::{Learner, Method},
    error::MethodError,
    rows::folds::Fold,
};

/// `span` stops alternating between the parts of a pair after this many stages.
const MOST_JOINT_STAGES: usize = 10;

/// The first of them ends after this many rounds: the other part's turn would unsettle it anyway.
const FIRST_TURN_ROUNDS: usize = 2;

pub(crate) struct Stages {
    pub encoder: Arc<Encoder>,
    pub sample: EncodedSample,
    /// For `cell`, one per part.
    pub cells: Vec<Cell>,
    pub progress: Progress,
    /// How `span` works within groups alone.
    pub manner: Manner,
}

#[derive(Clone, Copy)]
enum Stage {
    /// The slopes that come before a monotone fit's trees.
    Slopes,
    Trees(Part),
    /// `span` within groups alone.
    Span(Part),
    /// The method within groups and, for a pair, levels of the other part. These alternate until both parts settle.
    Joint(Part),
}

impl Stages {
    pub fn new(encoder: Arc<Encoder>, mut sample: EncodedSample, progress: Progress) -> Self {
        let mut cells = Vec::new();
        if let Method::Cell { alpha, .. } = encoder.resolved.config.method {
            let rows = sample.after(&encoder, &[]).expect("there is no round to compile");
            let cell =
                |&part: &Part| Cell::new(&encoder, part, alpha, &encoder.part_rows(&PartSpec::of(part), rows.clone()));
            cells = encoder.resolved.part_names().iter().map(cell).collect();
        }
        Self { encoder, sample, cells, progress, manner: Manner::Plain }
    }

    /// The rounds that a whole fit on these rows alone would keep.
    pub fn fit_in_memory(
        encoder: &Arc<Encoder>,
        rows: EncodedSample,
        learner: Learner,
    ) -> Result<Vec<Round>, MethodError> {
        let mut blocks = Blocks::new(encoder.clone(), rows.blocks(encoder, Fold::Fit));
        let mut stages = Self::new(encoder.clone(), rows, Progress { chosen: Some(learner), ..Progress::default() });
        while !stages.progress.is_over {
            stages.step(&mut blocks)?;
        }
        let kept = stages.progress.history.checks[stages.choose().0].round;
        stages.progress.rounds.truncate(kept);
        Ok(stages.progress.rounds)
    }

    /// Goes on to the next held-out check. Call it until the progress is over.
    pub fn step<A: Aggregator>(&mut self, aggregator: &mut A) -> Result<(), A::Error> {
        let parts = self.encoder.resolved.part_names();
        if parts.len() > 1 {
            self.read(Part::Risk, 0, aggregator)?;
        }
        if self.progress.history.checks.is_empty() && self.add_curve(aggregator)? {
            return Ok(());
        }
        let Some(stage) = self.stage() else {
            // On large input, trees leave their last round unchecked.
            if self.progress.history.lacks_check(Part::First, self.progress.rounds.len()) {
                self.read(Part::First, self.progress.rounds.len(), aggregator)?;
            }
            let kept = self.progress.history.checks[self.choose().0].round;
            parts.iter().try_for_each(|&part| self.read(part, kept, aggregator))?;
            self.progress.is_over = true;
            return Ok(());
        };
        let opening = self.opening().len();
        let Self { encoder, sample, cells, progress, manner } = self;
        let (part, stepped) = match stage {
            Stage::Slopes => {
                (Part::First, span::step(encoder, sample, (Part::First, Manner::Slopes), progress, aggregator)?)
            }
            Stage::Trees(part) => (part, boost::step(encoder, sample, part, progress, aggregator)?),
            Stage::Span(part) => (part, span::step(encoder, sample, (part, *manner), progress, aggregator)?),
            Stage::Joint(part) if cells.is_empty() => {
                // The risk's level depends on the prediction, so a monotone first part cannot go by it.
                let is_crossed = !(part.is_first() && encoder.resolved.config.is_monotone());
                let manner = if is_crossed { Manner::Joint } else { *manner };
                (part, span::step(encoder, sample, (part, manner), progress, aggregator)?)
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

    /// Makes the first round a smooth map, if the predictions need one.
    fn add_curve<A: Aggregator>(&mut self, aggregator: &mut A) -> Result<bool, A::Error> {
        let Self { encoder, sample, progress, .. } = self;
        if !self.cells.is_empty() || self.manner == Manner::Shifts {
            return Ok(false);
        }
        let spec = PartSpec::of(Part::First);
        let context = encoder.context(&spec);
        let fit_first = |rows: usize| -> Result<_, MethodError> {
            let mut first = sample.first(rows);
            let rows = encoder.part_rows(&spec, first.after(encoder, &[])?);
            let window = first.window(&rows, context.scale);
            Ok(curve::fit(context, &rows, &first.counts, window).map(|round| (round, rows, window)))
        };
        // A map costs a pass, and with many rows `span` mends a mild fault as well without one.
        let is_gross = |(map, rows, window): (Round, PartRows, f64)| {
            let (mean, deviation) = curve::moves(&map, &rows);
            mean * mean + deviation * deviation > window * window
        };
        let is_in_haste = matches!(context.config.method, Method::Span(_)) && sample.counts.len() > AMPLE_ROWS;
        if is_in_haste && !fit_first(SCREENING_ROWS)?.is_some_and(is_gross) {
            return Ok(false);
        }
        let Some((round, rows, window)) = fit_first(sample.enough())? else { return Ok(false) };
        let edges = sample.band_edges(&rows.input_levels, context.scale);
        sum_and_check(context, Banding::full(&edges, window), progress, aggregator)?;
        progress.rounds.push(round);
        progress.stage.first_round = 1;
        let shifts = &sample.after(encoder, &progress.rounds)?.tracks[0].shifts;
        progress.parts[0].loosenings = span::loosenings_for(context.scale, shifts);
        Ok(true)
    }

    /// The stages before the joint ones.
    fn opening(&self) -> Vec<Stage> {
        let parts = self.encoder.resolved.part_names();
        match self.progress.learner(&self.encoder.resolved.config.method) {
            None => Vec::new(),
            Some(Learner::Boost) => parts.iter().flat_map(|&part| self.boost_stages(part)).collect(),
            // A risk depends most on the first part's level, so it is mended within that from the start.
            Some(Learner::Span) => vec![Stage::Span(Part::First)],
        }
    }

    fn boost_stages(&self, part: Part) -> Vec<Stage> {
        let spec = PartSpec::of(part);
        let context = self.encoder.context(&spec);
        match context.property.has_label_units() {
            // A tree's step rests on a noisy density here, where `span` searches for its own.
            false => vec![Stage::Span(part), Stage::Trees(part)],
            true if context.is_monotone() => vec![Stage::Slopes, Stage::Trees(part), Stage::Span(part)],
            true => vec![Stage::Trees(part), Stage::Span(part)],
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

    pub fn choose(&self) -> (usize, Verdict) {
        self.progress.history.choose(!self.cells.is_empty())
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
                Banding { edges: self.sample.band_edges(&levels, context.scale), window: None, as_logged: round == 0 }
            }
        };
        let with_losses = self.progress.history.lacks_check(part, round);
        let sums = aggregator.aggregate(rounds, &GroupSums { spec: spec.clone(), banding, with_losses })?;
        self.progress.history.record(context, rounds, sums)?;
        Ok(())
    }
}
