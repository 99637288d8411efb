//! What a finished fit of class probabilities says of itself.

use levelset_model::{
    Condition, Fitted, Part,
    classes::{ClassModel, Step},
    describe_group,
};

use super::{
    check::{Design, Score, Trial},
    fit::Plan,
    pass::{Change, Measured, Watched},
    search::Search,
    sums::{Detail, Layout},
    table::{Setting, Table},
};
use crate::{
    aggregate::vectors::Record,
    config::MethodName,
    fit::{
        check::{CrossValidationReport, GroupGaps, Holdout, RoundCheck, Verdict},
        report::{FitFigures, FitReport},
        time::{
            report::{ForwardModel, TimeReport},
            state::BacktestStep,
        },
    },
    rows::folds::Fold,
    stats::student,
};

/// The multicalibration errors are measured on this many rows.
const ROWS_FOR_ERRORS: usize = 1 << 15;

const CLASSES_NAMED: usize = 5;

/// What a gap is, in a fit's summary and in an audit's.
pub(super) const GAP: &str = "predicted minus observed rate of the class, or else of the top label";

pub(super) struct Finished<'a> {
    pub setting: &'a Setting,
    pub model: &'a ClassModel,
    pub design: Design,
    pub trials: &'a [Trial<'a>],
    pub plan: Plan,
    pub outcome: Verdict,
    pub measured: Measured,
    pub is_sampled: bool,
    pub converged: bool,
}

/// A sentence on the grouping sets whose classes would not fit in the tables.
pub(super) fn note_on_detail(layout: &Layout) -> Option<String> {
    let coarse = layout.sets().filter(|(_, detail)| *detail == Detail::NoClasses).count();
    (coarse > 0).then(|| format!("Sets of columns with too many groups to test each class in: {coarse}."))
}

impl Finished<'_> {
    /// `fitting` are the sample's fitting rows.
    pub fn report(&self, fitting: &[&Record], watched: &[Watched]) -> FitReport {
        let Self { setting, model, design, trials, plan, measured, .. } = self;
        let layout = Layout::new(setting);
        let errors = [&[][..], &model.steps].map(|steps| {
            let table = Table::new(setting, &fitting[..fitting.len().min(ROWS_FOR_ERRORS)], steps);
            Search::new(setting, &layout, &layout.sum(setting, &table)).multicalibration_error()
        });
        let (fitted, holdout) = (measured.losses[Fold::Fit as usize], self.holdout());
        let fit_losses = fitted.means().map(Option::unwrap_or_default);
        let patches = model.steps.iter().map(Step::patch_count).sum();
        let check = |at: usize| RoundCheck {
            round: at * model.steps.len(),
            patches: at * patches,
            part: Part::First,
            update_size: None,
            fit_loss: fit_losses[at],
            fit_multicalibration_error: errors[at],
            selection_loss: measured.losses[Fold::Select as usize].means()[at],
            holdout_loss: [holdout.loss_before, holdout.loss_after][at],
            holdout_multicalibration_error: None,
            holdout_gain: holdout.gain.filter(|_| at == 1),
            holdout_gain_standard_error: holdout.gain_standard_error.filter(|_| at == 1),
        };
        let has_time = setting.config().time.is_some();
        FitReport {
            method: plan.learner.map_or(MethodName::Span, |(learner, _)| learner.name()),
            improved: self.outcome == Verdict::Improved,
            outcome: self.outcome,
            converged: self.converged,
            patches,
            rounds_kept: model.steps.len(),
            loss: "log loss",
            gap: GAP,
            tolerance: None,
            fit: FitFigures {
                rows: fitted.rows.round() as u64,
                loss_before: fit_losses[0],
                loss_after: fit_losses[1],
                multicalibration_error_before: errors[0],
                multicalibration_error_after: errors[1],
            },
            rounds: (0..=usize::from(patches > 0)).map(check).collect(),
            cross_validation: (*design == Design::Folds && holdout.rows > 0).then(|| CrossValidationReport {
                folds: trials.len(),
                rows: holdout.rows,
                is_sampled: self.is_sampled,
                losses: plan.losses.clone(),
            }),
            holdout,
            time: self.time(),
            backtest: has_time.then(|| trials.iter().filter_map(|trial| self.backtest(trial)).collect()),
            forward_models: trials.iter().filter_map(|trial| self.forward_model(trial)).collect(),
            worst_groups: watched.iter().zip(&measured.gaps).map(|(group, gaps)| self.gaps(group, gaps)).collect(),
            pooled: setting.coding.resolved.pooled.clone(),
            cell: None,
            risk: None,
            updates_are_falling: None,
            column_importance: None,
            notes: self
                .notes(fitting)
                .into_iter()
                .chain(note_on_detail(&layout))
                .chain(setting.coding.resolved.fences.notes())
                .collect(),
        }
    }

    /// The trials' score, unless they are folds of a log with a time, which say nothing of later periods.
    fn score(&self) -> Option<Score> {
        let counts = self.design == Design::Forward || self.setting.config().time.is_none();
        Score::so_far(self.setting, self.trials).filter(|_| counts)
    }

    fn holdout(&self) -> Holdout {
        let (reported, score) = (self.measured.losses[Fold::Report as usize], self.score());
        let (rows, [loss_before, loss_after], gain_standard_error) = match self.design {
            Design::Holdout => {
                (reported.rows.round() as u64, reported.means(), self.measured.standard_error(self.setting))
            }
            _ => score.map_or((0, [None; 2], None), |own| (own.rows, own.losses.map(Some), Some(own.standard_error))),
        };
        Holdout {
            rows,
            loss_before,
            loss_after,
            gain: loss_before.zip(loss_after).map(|(before, after)| before - after),
            gain_standard_error,
            multicalibration_error_before: None,
            multicalibration_error_after: None,
        }
    }

    fn time(&self) -> Option<TimeReport> {
        let (seen, periods) = (self.model.periods.clone()?, &self.setting.coding.resolved.periods);
        let served = || self.trials.iter().filter_map(|trial| Some(&trial.periods.as_ref()?.1));
        let is_clear = |score: Score| score.gain > student::upper_point(score.freedom) * score.standard_error;
        Some(TimeReport {
            period: seen.period,
            first: seen.first,
            last: seen.last,
            periods: periods.len(),
            horizon: self.setting.config().time.as_ref()?.horizon,
            periods_scored: periods.iter().filter(|(period, _)| served().any(|own| own.contains(period))).count(),
            gain_is_clear: self.score().is_some_and(is_clear),
        })
    }

    fn backtest(&self, trial: &Trial) -> Option<BacktestStep> {
        let ((_, served), unit) = (trial.periods.as_ref()?, self.model.periods.as_ref()?.period);
        let Score { rows, losses: [loss_before, loss_after], .. } =
            Score::so_far(self.setting, std::slice::from_ref(trial))?;
        Some(BacktestStep {
            from: unit.name(*served.start()),
            to: unit.name(*served.end()),
            rows,
            loss_before,
            loss_after,
        })
    }

    fn forward_model(&self, trial: &Trial) -> Option<ForwardModel> {
        let (seen, served) = trial.periods.as_ref()?;
        let periods = self.setting.coding.resolved.seen(*seen);
        let model = Fitted::Classes(Box::new(ClassModel { periods, steps: trial.steps.clone(), ..self.model.clone() }));
        Some(ForwardModel { model, from: *served.start(), to: *served.end() })
    }

    fn gaps(&self, Watched { codes, class }: &Watched, by_fold: &[Change]) -> GroupGaps {
        let columns = self.setting.columns();
        let condition = |&(column, first, last): &(usize, _, _)| Condition::for_codes(&columns[column], first..=last);
        let (fitted, [holdout_gap_before, holdout_gap_after]) = (by_fold[0], by_fold[Fold::Report as usize].means());
        GroupGaps {
            name: describe_group(&Vec::from_iter(codes.iter().map(condition)), columns),
            class: class.map(|class| self.model.classes.names[class].clone()),
            examples: Vec::new(),
            rows: fitted.rows.round() as u64,
            gap_before: fitted.means()[0],
            gap_after: fitted.means()[1],
            holdout_gap_before,
            holdout_gap_after,
        }
    }

    fn notes(&self, fitting: &[&Record]) -> Vec<String> {
        let mut is_seen = vec![false; self.setting.classes];
        fitting.iter().for_each(|record| is_seen[record.number(0) as usize] = true);
        let unseen = self.model.classes.names.iter().zip(is_seen).filter(|(_, is_seen)| !is_seen);
        let unseen: Vec<&str> = unseen.map(|(name, _)| name.as_str()).collect();
        let rows = if self.is_sampled { "sampled" } else { "fitting" };
        let more = if unseen.len() > CLASSES_NAMED {
            format!(" and {} more", unseen.len() - CLASSES_NAMED)
        } else {
            String::new()
        };
        let named = unseen[..unseen.len().min(CLASSES_NAMED)].join(", ");
        let lacks_periods = self.setting.config().time.is_some() && self.design != Design::Forward;
        let notes = [
            (!unseen.is_empty(), format!("Classes that no {rows} row has as its label: {named}{more}.")),
            (
                self.is_sampled && !self.model.steps.is_empty(),
                format!(
                    "Patches were fitted on all fitting rows, and all else on a sample of {} of them.",
                    fitting.len()
                ),
            ),
            (lacks_periods, "There are too few periods for a forward check, so no gain is claimed.".to_owned()),
            (
                self.plan.losses.len() > 1 && self.plan.learner.is_none() && self.outcome.keeps_rounds(),
                "Held-out rows showed no gain beyond the map and the patches, so the model has only those.".to_owned(),
            ),
        ];
        let outcome = match self.outcome {
            Verdict::NothingToPatch => Some("No map or patch was borne out, so the model changes nothing."),
            Verdict::NoRoundHelped | Verdict::WorseOnHoldout => {
                Some("Rows that the fit did not see showed no gain, so the model changes nothing.")
            }
            Verdict::Unconfirmed if !lacks_periods => Some("The check did not confirm a gain, so none is claimed."),
            _ => None,
        };
        notes
            .into_iter()
            .filter_map(|(applies, note)| applies.then_some(note))
            .chain(outcome.map(str::to_owned))
            .collect()
    }
}
