//! A fit as a series of steps, between which its whole state can be saved.

use std::sync::Arc;

use levelset_model::{Part, Round};

use crate::{
    Answer, Encoder, Method, MethodError, Profile, Progress, Question, Setup, boost,
    cell::Cell,
    guide::Guide,
    pass::{Answered, Asked, Lens, Sums},
    progress::{StageProgress, Stepped},
    span::{self, Manner},
    tables::Tables,
    target::{Aim, Target},
};

/// `span` stops alternating between the parts of a pair after this many stages.
const MOST_JOINT_STAGES: usize = 10;

/// The first of them ends after this many rounds: the other part's turn would unsettle it anyway.
const FIRST_TURN_ROUNDS: usize = 2;

/// Whoever holds the rows.
pub trait Oracle {
    type Error: From<MethodError>;

    /// Answers for all rows as they stand after `rounds`. Any two calls' rounds agree as far as both go.
    fn ask(&mut self, rounds: &[Round], question: &Question) -> Result<Answer, Self::Error>;
}

pub(crate) fn ask_sums<O: Oracle>(
    oracle: &mut O,
    rounds: &[Round],
    aim: &Aim,
    lens: Lens,
    with_losses: bool,
) -> Result<Box<Sums>, O::Error> {
    match oracle.ask(rounds, &Question { aim: aim.clone(), asked: Asked::Sums { lens, with_losses } })?.0 {
        Answered::Sums(sums) => Ok(sums),
        _ => unreachable!("an answer belongs to its question"),
    }
}

/// A full pass, noted in the history. It gives the fitting sums by band and, under a split key, by cluster.
pub(crate) fn sum_and_check<O: Oracle>(
    target: Target,
    lens: Lens,
    progress: &mut Progress,
    oracle: &mut O,
) -> Result<(Tables, Option<Tables>), O::Error> {
    let edges = lens.edges.clone();
    let with_losses = progress.history.lacks_check(target.aim.part, progress.rounds.len());
    let sums = ask_sums(oracle, &progress.rounds, target.aim, lens, with_losses)?;
    let exact = progress.history.record(target, &progress.rounds, &sums)?;
    let clusters = sums.clusters.as_ref().map(|clusters| clusters.by_face(target.family)).transpose()?;
    drop(sums);
    progress.note_support(target, &edges, &exact, clusters.as_ref());
    Ok((exact, clusters))
}

pub struct Fitter {
    pub(crate) encoder: Encoder,
    pub(crate) guide: Guide,
    pub(crate) fold_rows: [u64; 3],
    /// For `cell`, one per part.
    pub(crate) cells: Vec<Cell>,
    pub(crate) progress: Progress,
    /// How `span` works within groups alone.
    pub(crate) manner: Manner,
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
    pub fn new(setup: Arc<Setup>, profile: &Profile, progress: Progress) -> Self {
        let encoder = Encoder::new(setup);
        let mut guide = Guide::new(&encoder, profile);
        let mut cells = Vec::new();
        if let Method::Cell { alpha, .. } = encoder.setup.design.method {
            let sample = guide.after(&encoder, &[]).expect("there is no round to compile");
            let cell = |&part: &Part| Cell::new(&encoder, part, alpha, &encoder.aim(&Aim::at(part), sample.clone()));
            cells = encoder.setup.part_names().iter().map(cell).collect();
        }
        Self {
            encoder,
            guide,
            fold_rows: profile.folds.each_ref().map(|fold| fold.rows),
            cells,
            progress,
            manner: Manner::Plain,
        }
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Goes on to the next held-out check. Call it until the progress is over.
    pub fn step<O: Oracle>(&mut self, oracle: &mut O) -> Result<(), O::Error> {
        let parts = self.encoder.setup.part_names();
        if parts.len() > 1 {
            self.read(Part::Risk, 0, oracle)?;
        }
        let Some(stage) = self.stage() else {
            let kept = self.progress.history.checks[self.choose().0].round;
            parts.iter().try_for_each(|&part| self.read(part, kept, oracle))?;
            self.progress.is_over = true;
            return Ok(());
        };
        let opening = self.opening().len();
        let Self { encoder, guide, cells, progress, manner, .. } = self;
        let (part, stepped) = match stage {
            Stage::Trees(part) => (part, boost::step(encoder, guide, part, progress, oracle)?),
            Stage::Span(part) => (part, span::step(encoder, guide, (part, *manner), progress, oracle)?),
            Stage::Joint(part) if cells.is_empty() => {
                (part, span::step(encoder, guide, (part, Manner::Joint), progress, oracle)?)
            }
            Stage::Joint(part) => (part, cells[part as usize].step(encoder, guide, progress, oracle)?),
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
        progress.stage = StageProgress {
            number: progress.stage.number + 1,
            first_round: progress.rounds.len(),
            ..Default::default()
        };
        Ok(())
    }

    /// The stages before the joint ones.
    fn opening(&self) -> Vec<Stage> {
        let parts = self.encoder.setup.part_names();
        match self.encoder.setup.design.method {
            Method::Cell { .. } => Vec::new(),
            Method::Boost { .. } => parts
                .iter()
                .flat_map(|&part| match self.encoder.target(&Aim::at(part)).property.has_label_units() {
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
        let (parts, opening) = (self.encoder.setup.part_names(), self.opening());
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

    pub(crate) fn choose(&self) -> (usize, crate::Verdict) {
        self.progress.history.choose(!self.cells.is_empty())
    }

    /// Gets a part's figures after some rounds, unless a stage's own pass did.
    fn read<O: Oracle>(&mut self, part: Part, round: usize, oracle: &mut O) -> Result<(), O::Error> {
        if self.progress.history.reading(part, round).is_some() {
            return Ok(());
        }
        let (aim, rounds) = (Aim::at(part), &self.progress.rounds[..round]);
        let target = self.encoder.target(&aim);
        let lens = match self.cells.get(part as usize) {
            Some(cell) => cell.lens(round == 0),
            None => {
                let levels = self.guide.after(&self.encoder, rounds)?.tracks[part as usize].levels();
                Lens { edges: self.guide.band_edges(&levels, target.scale), window: None, as_logged: false }
            }
        };
        let sums = ask_sums(oracle, rounds, &aim, lens, self.progress.history.lacks_check(part, round))?;
        self.progress.history.record(target, rounds, &sums)?;
        Ok(())
    }
}
