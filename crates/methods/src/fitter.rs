//! A fit as a series of steps, between which its whole state can be saved.

use std::sync::Arc;

use levelset_model::{Model, Round};
use serde::{Deserialize, Serialize};

use crate::{
    Answer, CellReport, Encoder, GroupGaps, Holdout, Method, MethodError, Pooled, Profile, Question, RoundCheck, Setup,
    Verdict,
    cell::{Cell, CellProgress},
    check::History,
    pass::{Answered, Asked, Lens, Sums},
    span::{Span, SpanProgress},
};

/// Whoever holds the rows.
pub trait Oracle {
    type Error: From<MethodError>;

    /// Answers for all rows as they stand after `rounds`. Within a fit, `rounds` only ever grows.
    fn ask(&mut self, rounds: &[Round], question: &Question) -> Result<Answer, Self::Error>;
}

pub(crate) fn ask_sums<O: Oracle>(oracle: &mut O, rounds: &[Round], lens: Lens) -> Result<Box<Sums>, O::Error> {
    match oracle.ask(rounds, &Question(Asked::Sums(lens)))?.0 {
        Answered::Sums(sums) => Ok(sums),
        _ => unreachable!("an answer belongs to its question"),
    }
}

/// All that a fit needs, beside its profile, to go on from where it was.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub(crate) rounds: Vec<Round>,
    pub(crate) history: History,
    /// Set when the fit is over: whether it reached its target.
    pub(crate) converged: Option<bool>,
    pub(crate) span: SpanProgress,
    pub(crate) cell: CellProgress,
}

impl Progress {
    pub fn round_count(&self) -> usize {
        self.rounds.len()
    }

    pub fn patch_count(&self) -> usize {
        self.rounds.iter().map(|round| round.patches.len()).sum()
    }

    pub fn is_over(&self) -> bool {
        self.converged.is_some()
    }
}

pub struct Fitter {
    setup: Arc<Setup>,
    fold_rows: [u64; 3],
    method: Running,
    progress: Progress,
}

enum Running {
    Span(Box<Span>),
    Cell(Box<Cell>),
}

#[derive(Debug, Serialize)]
pub struct FitReport {
    pub improved: bool,
    pub outcome: Verdict,
    pub converged: bool,
    pub patches: usize,
    pub rounds_kept: usize,
    pub loss: &'static str,
    pub gap: &'static str,
    /// The gap that `span` ignores, in V's units.
    pub tolerance: Option<f64>,
    pub fit: FitFigures,
    pub holdout: Holdout,
    pub worst_groups: Vec<GroupGaps>,
    pub rounds: Vec<RoundCheck>,
    pub pooled: Vec<Pooled>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cell: Option<CellReport>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct FitFigures {
    pub rows: u64,
    pub loss_before: f64,
    pub loss_after: f64,
    pub multicalibration_error_before: f64,
    pub multicalibration_error_after: f64,
}

impl Fitter {
    pub fn new(setup: Arc<Setup>, profile: &Profile, progress: Progress) -> Self {
        let method = match setup.design.method {
            Method::Span { tolerance, .. } => {
                Running::Span(Box::new(Span::new(Encoder::new(setup.clone()), profile, tolerance)))
            }
            Method::Cell { alpha, .. } => Running::Cell(Box::new(Cell::new(setup.clone(), profile, alpha))),
        };
        Self { setup, fold_rows: profile.folds.each_ref().map(|fold| fold.rows), method, progress }
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Goes on to the next held-out check. Call it until the progress is over.
    pub fn step<O: Oracle>(&mut self, oracle: &mut O) -> Result<(), O::Error> {
        match &mut self.method {
            Running::Span(span) => span.step(&mut self.progress, oracle),
            Running::Cell(cell) => cell.step(&mut self.progress, oracle),
        }
    }

    pub fn finish(self) -> (Model, FitReport) {
        let Fitter { setup, fold_rows, method, progress } = self;
        let history = &progress.history;
        let (kept, outcome) = history.choose(matches!(method, Running::Cell(_)));
        let (before, after) = (&history.checks[0], &history.checks[kept]);
        let model = setup.model(&progress.rounds[..after.round]);
        let mut notes = notes(&setup, fold_rows, outcome);
        let (tolerance, cell) = match method {
            Running::Span(span) => {
                notes.extend(progress.span.note.clone());
                (Some(span.tolerance), None)
            }
            Running::Cell(cell) => (None, Some(cell.report(&progress, kept, fold_rows, &mut notes))),
        };
        let report = FitReport {
            improved: outcome == Verdict::Improved,
            outcome,
            converged: progress.converged == Some(true),
            patches: model.patch_count(),
            rounds_kept: after.round,
            loss: setup.design.property.loss_name(),
            gap: setup.design.property.gap_meaning(),
            tolerance,
            fit: FitFigures {
                rows: fold_rows[0],
                loss_before: before.fit_loss,
                loss_after: after.fit_loss,
                multicalibration_error_before: before.fit_multicalibration_error,
                multicalibration_error_after: after.fit_multicalibration_error,
            },
            holdout: history.holdout(kept, fold_rows[2]),
            worst_groups: history.watched_gaps(&setup, kept),
            rounds: history.checks.clone(),
            pooled: setup.pooled.clone(),
            cell,
            notes,
        };
        (model, report)
    }
}

fn notes(setup: &Setup, fold_rows: [u64; 3], outcome: Verdict) -> Vec<String> {
    let pooled = setup.pooled.iter().map(|Pooled { column, values_kept, share_of_rows }| {
        let percent = 100.0 * share_of_rows;
        format!("`{column}` has too many values: the {values_kept} most frequent are kept, and {percent:.1}% of rows are pooled.")
    });
    let verdict = match outcome {
        Verdict::NoRoundHelped => Some("No round lowered the loss, so the model changes nothing."),
        Verdict::WorseOnHoldout => {
            Some("The best round was clearly worse on held-out rows, so the model changes nothing.")
        }
        Verdict::Improved if setup.design.holdout == 0.0 && fold_rows[1] + fold_rows[2] == 0 => {
            Some("Nothing was held out, so the gain is unchecked.")
        }
        Verdict::Improved if fold_rows[1].min(fold_rows[2]) == 0 => {
            Some("Too few rows were held out to check the gain.")
        }
        _ => None,
    };
    pooled.chain(verdict.map(str::to_owned)).collect()
}
