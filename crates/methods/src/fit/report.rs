//! What a finished fit says of itself.

use levelset_model::{Kind, Model, Part};
use serde::Serialize;

use super::{
    boost::{
        influence::{self, ColumnImportance},
        probe::{is_patchwork, trees_would_help},
        stopping::MAX_PATCHES,
    },
    cell::report::CellReport,
    check::{CrossValidationReport, GroupGaps, Holdout, RoundCheck, Verdict},
    fitter::Fitter,
    notes,
    stages::Stages,
    time::{
        report::{ForwardModel, TimeReport, forward_models},
        state::BacktestStep,
    },
};
use crate::{
    aggregate::part::PartSpec,
    config::{Learner, Method, MethodName},
    error::MethodError,
    profile::columns::Pooled,
};

const ROWS_FOR_INFLUENCE: usize = 1 << 12;

const NOT_FALLING: &str = "The rounds' updates are not falling as 1/√T, so they do not show that the multicalibration error is \
    small: the later rounds were still finding gaps, or mostly noise. Audit the model on fresh rows.";

const TRY_AUTO: &str = "These faults seem to suit trees, so --method auto is likely to do much better.";

/// What a fit found and how well its model does. `docs/commands.md` describes each field.
#[derive(Debug, Serialize)]
pub struct FitReport {
    /// The method that made the model. For `auto`, it is the one chosen.
    pub method: MethodName,
    pub improved: bool,
    pub outcome: Verdict,
    pub converged: bool,
    pub patches: usize,
    pub rounds_kept: usize,
    pub loss: &'static str,
    pub gap: &'static str,
    /// The gap that is ignored, in V's units.
    pub tolerance: Option<f64>,
    pub fit: FitFigures,
    pub holdout: Holdout,
    /// Where that took the place of a holdout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cross_validation: Option<CrossValidationReport>,
    /// With `--time`: the periods, and what the forward check showed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<TimeReport>,
    /// With `--time`: each step of the forward check, earliest first. It is empty if the periods are too few.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backtest: Option<Vec<BacktestStep>>,
    /// The model of each of those steps.
    #[serde(skip)]
    pub forward_models: Vec<ForwardModel>,
    pub worst_groups: Vec<GroupGaps>,
    pub rounds: Vec<RoundCheck>,
    pub pooled: Vec<Pooled>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cell: Option<CellReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk: Option<RiskReport>,
    /// For `boost`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updates_are_falling: Option<bool>,
    /// For `boost`, most important first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column_importance: Option<Vec<ColumnImportance>>,
    pub notes: Vec<String>,
}

/// The loss and the multicalibration error on the rows that were fitted on. They flatter the model.
#[derive(Debug, Serialize)]
pub struct FitFigures {
    pub rows: u64,
    pub loss_before: f64,
    pub loss_after: f64,
    pub multicalibration_error_before: f64,
    pub multicalibration_error_after: f64,
}

/// The second part of a pair. Its gaps are predicted minus observed risk, given the first part.
#[derive(Debug, Serialize)]
pub struct RiskReport {
    pub name: &'static str,
    pub patches: usize,
    /// Where the joint score measures risks from.
    pub score_origin: f64,
    pub multicalibration_error_before: f64,
    pub multicalibration_error_after: f64,
    pub worst_groups: Vec<GroupGaps>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cell: Option<CellReport>,
}

impl FitReport {
    /// Whether `--gate` lets the model through: it improved, or it has patches and too few periods to check them.
    pub fn passes_gate(&self) -> bool {
        self.improved || (self.outcome == Verdict::Unconfirmed && self.backtest.as_ref().is_some_and(Vec::is_empty))
    }
}

impl Fitter {
    /// Gives the model of the rounds that the check kept, and its report. The progress must be over.
    pub fn finish(mut self) -> Result<(Model, FitReport), MethodError> {
        let (kept, outcome) = self.choose();
        let (mut notes, learner) = (notes::on_fit(&self, outcome), self.learner());
        let Fitter { stages: Stages { encoder, sample, cells, progress, .. }, fold_rows, timeline, .. } = &mut self;
        let (encoder, cells, progress, timeline) = (&**encoder, &*cells, &*progress, &*timeline);
        let kept_rounds = &progress.rounds[..progress.history.checks[kept].round];
        if encoder.resolved.joint.is_some() {
            notes.extend(notes::on_risk(encoder, sample.after(encoder, kept_rounds)?));
        }
        if encoder.resolved.config.property.custom().is_some() {
            let samples = [sample.after(encoder, &[])?, sample.after(encoder, kept_rounds)?];
            notes.extend(notes::on_custom(encoder, samples));
        }
        if matches!(encoder.resolved.config.method, Method::Span(_)) && timeline.is_none() {
            // Rounds of a damaged checkpoint fail here. Publishing refuses them, and says what to do.
            let is_advised = is_patchwork(kept_rounds, &encoder.resolved.parts[0].scale, fold_rows[0])
                || trees_would_help(encoder, sample, kept_rounds).unwrap_or(false);
            notes.extend(is_advised.then(|| TRY_AUTO.to_owned()));
        }
        let (mut checks, mut updates_are_falling, mut column_importance) =
            (progress.history.checks.clone(), None, None);
        if learner == Some(Learner::Boost) {
            let rounds = &progress.rounds;
            sample.after(encoder, rounds)?;
            let (rows, compiled) = sample.first_rows(ROWS_FOR_INFLUENCE);
            column_importance = Some(influence::column_importance(encoder, &rows, &compiled[..kept_rounds.len()]));
            let sizes = influence::update_sizes(encoder, rows, rounds, compiled);
            // With `--time` the rounds are not checked one by one, and the last is not of trees.
            if timeline.is_none() {
                checks.iter_mut().skip(1).for_each(|check| check.update_size = Some(sizes[check.round - 1]));
                updates_are_falling = Some(influence::are_falling(&sizes, rounds));
            }
            notes.extend((updates_are_falling == Some(false)).then(|| NOT_FALLING.to_owned()));
            let is_full = [Part::First, Part::Risk].iter().any(|part| part.patches_in(kept_rounds) >= MAX_PATCHES);
            notes.extend(
                is_full.then(|| "The trees stopped at their limit of leaves; more might have helped.".to_owned()),
            );
        }
        let (resolved, history) = (&encoder.resolved, &progress.history);
        let (before, after) = (&history.checks[0], &history.checks[kept]);
        let kind =
            learner.map_or(Kind::Cell, |learner| if learner == Learner::Boost { Kind::Boost } else { Kind::Span });
        let model =
            Model { kind, support: progress.supports[usize::from(kept > 0)].clone(), ..resolved.model(kept_rounds) };
        let cross_validation = progress.cross_validated.as_ref().map(|(_, report)| report.clone());
        let mut figures = |part: Part| {
            let [before, after] =
                [0, after.round].map(|round| history.reading(part, round).expect("the last step read it"));
            let worst_groups = history.watched_gaps(encoder.context(&PartSpec::of(part)), before, after);
            let cell = cells
                .get(part as usize)
                .map(|cell| cell.report(encoder, progress, kept_rounds.len(), *fold_rows, &mut notes));
            (before, after, worst_groups, cell)
        };
        let risk = resolved.config.property.risk().zip(resolved.joint.as_ref()).map(|(risk, joint)| {
            let (before, after, worst_groups, cell) = figures(Part::Risk);
            RiskReport {
                name: risk.name(),
                patches: Part::Risk.patches_in(kept_rounds),
                score_origin: joint.score.origin,
                multicalibration_error_before: before.fit_error,
                multicalibration_error_after: after.fit_error,
                worst_groups,
                cell,
            }
        });
        let (read_before, read_after, worst_groups, cell) = figures(Part::First);
        let over_time = timeline.as_ref().zip(progress.time.as_ref());
        let checked = over_time.and_then(|(timeline, state)| Some((timeline, state.checked.as_ref()?)));
        let backtest = checked.map(|(_, checked)| checked.backtest.clone());
        let report = FitReport {
            method: learner.map_or(MethodName::Cell, MethodName::from),
            improved: outcome == Verdict::Improved,
            outcome,
            converged: progress.parts.iter().all(|part| part.shortfall.is_none()),
            patches: model.patch_count(),
            rounds_kept: after.round,
            loss: resolved.loss_name(),
            gap: resolved.config.property.gap_meaning(),
            tolerance: cells.is_empty().then_some(resolved.parts[0].tolerated.gap),
            fit: FitFigures {
                rows: fold_rows[0],
                loss_before: before.fit_loss,
                loss_after: after.fit_loss,
                multicalibration_error_before: read_before.fit_error,
                multicalibration_error_after: read_after.fit_error,
            },
            holdout: Holdout {
                rows: backtest
                    .as_ref()
                    .map_or(cross_validation.as_ref().map_or(fold_rows[2], |folds| folds.rows), |steps| {
                        steps.iter().map(|step| step.rows).sum()
                    }),
                loss_before: before.holdout_loss,
                loss_after: after.holdout_loss,
                gain: after.holdout_gain,
                gain_standard_error: after.holdout_gain_standard_error,
                multicalibration_error_before: read_before.holdout_error,
                multicalibration_error_after: read_after.holdout_error,
            },
            cross_validation,
            time: checked.and_then(|(timeline, checked)| TimeReport::new(resolved, timeline, checked)),
            backtest,
            forward_models: over_time.map_or(Vec::new(), |(timeline, state)| forward_models(resolved, timeline, state)),
            worst_groups,
            rounds: checks,
            pooled: resolved.pooled.clone(),
            cell,
            risk,
            updates_are_falling,
            column_importance,
            notes,
        };
        Ok((model, report))
    }
}
