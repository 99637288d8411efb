//! The held-out check: figures for each round, and which round to keep.

use levelset_model::{Part, Round, describe_group, patch_count};
use serde::{Deserialize, Serialize};

use crate::{
    aggregate::{
        group_sums::Sums,
        losses::LossSums,
        part::PartContext,
        tables::{Tables, lane, squared_gaps},
    },
    config::MethodName,
    embedding::Example,
    error::MethodError,
    fit::tuning::check::CLEARLY,
    profile::family::MIN_GROUP_ROWS,
};

const WATCHED_GROUPS: usize = 10;

/// The figures after some number of rounds. Round 0 is the input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoundCheck {
    pub round: usize,
    pub patches: usize,
    /// The part of a pair that the multicalibration errors are of.
    pub part: Part,
    /// The root mean square of the round's change to the predictions.
    pub update_size: Option<f64>,
    pub fit_loss: f64,
    pub fit_multicalibration_error: f64,
    /// On the half of the holdout that picks the round to keep.
    pub selection_loss: Option<f64>,
    pub holdout_loss: Option<f64>,
    pub holdout_multicalibration_error: Option<f64>,
    pub holdout_gain: Option<f64>,
    pub holdout_gain_standard_error: Option<f64>,
}

/// The published model's figures on rows that had no say in it: half of the holdout. Models that were fitted alike
/// stand for it on the folds of cross-validation and, with `--time`, on the periods of the forward check.
#[derive(Clone, Debug, Serialize)]
pub struct Holdout {
    pub rows: u64,
    pub loss_before: Option<f64>,
    pub loss_after: Option<f64>,
    pub gain: Option<f64>,
    pub gain_standard_error: Option<f64>,
    pub multicalibration_error_before: Option<f64>,
    pub multicalibration_error_after: Option<f64>,
}

/// How a fit was cross-validated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CrossValidationReport {
    /// How many of the five folds were scored.
    pub folds: usize,
    /// How many rows those hold.
    pub rows: u64,
    /// Whether the folds are of a sample. Their models then saw far fewer rows than the published one.
    pub is_sampled: bool,
    /// The loss there of each method that was tried.
    pub losses: Vec<MethodLoss>,
}

/// A method's loss on rows that it did not see.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MethodLoss {
    pub method: MethodName,
    pub loss: f64,
}

/// A group's gap, which is its mean of V, before and after the model, on fitting rows and on held-out ones.
#[derive(Clone, Debug, Serialize)]
pub struct GroupGaps {
    pub name: String,
    /// The class that the gaps are of. Without one, those of class probabilities are of the top label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// For a cell of an embedding, the rows nearest to its centre.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Example>,
    pub rows: u64,
    pub gap_before: Option<f64>,
    pub gap_after: Option<f64>,
    pub holdout_gap_before: Option<f64>,
    pub holdout_gap_after: Option<f64>,
}

/// Why the published model has the rounds that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The model has patches, and rows that it did not see bear them out.
    Improved,
    /// With `--time`: the model has patches, but the forward check showed no gain or could not be made.
    Unconfirmed,
    /// No group was off, so the model is empty.
    NothingToPatch,
    /// No round lowered the loss, so the model is empty.
    NoRoundHelped,
    /// The patches were clearly worse on rows that they did not see, so the model is empty.
    WorseOnHoldout,
}

impl Verdict {
    pub(crate) fn keeps_rounds(self) -> bool {
        matches!(self, Verdict::Improved | Verdict::Unconfirmed)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct History {
    pub checks: Vec<RoundCheck>,
    parts: [PartHistory; 2],
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct PartHistory {
    /// The grouping set, cell and rows of the groups that were worst in the input.
    watched: Vec<(usize, usize, u64)>,
    readings: Vec<Reading>,
}

/// One part's figures after some rounds, on fitting rows and on held-out ones.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Reading {
    round: usize,
    pub fit_error: f64,
    pub holdout_error: Option<f64>,
    /// For each watched group.
    gaps: Vec<[Option<f64>; 2]>,
}

impl History {
    /// Notes a pass over the rows as they stand after `rounds`, and returns its fitting sums by grouping set.
    pub fn record(&mut self, context: PartContext, rounds: &[Round], sums: Sums) -> Result<Tables, MethodError> {
        let (part, round) = (context.spec.part, rounds.len());
        let sets = [sums.fitting.into_sets(context.family)?, sums.reporting.into_sets(context.plain_family)?];
        let [fitting, selecting, reporting] = &sums.losses;
        let own = &mut self.parts[part as usize];
        if own.readings.is_empty() {
            own.watched = worst_groups(context, &sets[0]);
        }
        let gaps =
            own.watched.iter().map(|&(set, cell, _)| sets.each_ref().map(|tables| gap(tables, set, cell))).collect();
        let fit_error = multicalibration_error(context, &sets[0]);
        let holdout_error =
            (sets[1].total(0, 0, lane::WEIGHT) > 0.0).then(|| multicalibration_error(context, &sets[1]));
        own.readings.push(Reading { round, fit_error, holdout_error, gaps });

        if self.lacks_check(part, round) {
            self.checks.push(RoundCheck {
                round,
                patches: patch_count(rounds),
                part,
                update_size: None,
                fit_loss: fitting.loss().filter(|loss| loss.is_finite()).ok_or(MethodError::Overflow)?,
                fit_multicalibration_error: fit_error,
                selection_loss: selecting.loss(),
                holdout_loss: reporting.loss(),
                holdout_multicalibration_error: holdout_error,
                holdout_gain: reporting.gain(),
                holdout_gain_standard_error: reporting.standard_error(),
            });
        }
        let [fitting, _] = sets;
        Ok(fitting)
    }

    /// Gives a check the held-out figures that its own pass had no rows for.
    pub fn record_held_out(
        &mut self,
        context: PartContext,
        check: usize,
        gaps: Tables,
        losses: &LossSums,
    ) -> Result<(), MethodError> {
        let (tables, check) = (gaps.into_sets(context.plain_family)?, &mut self.checks[check]);
        let (own, error) = (&mut self.parts[context.spec.part as usize], multicalibration_error(context, &tables));
        for reading in own.readings.iter_mut().filter(|reading| reading.round == check.round) {
            reading.holdout_error = Some(error);
            for ([_, held_out], &(set, cell, _)) in reading.gaps.iter_mut().zip(&own.watched) {
                *held_out = gap(&tables, set, cell);
            }
        }
        if check.part == context.spec.part {
            check.holdout_multicalibration_error = Some(error);
        }
        (check.holdout_loss, check.holdout_gain) = (losses.loss(), losses.gain());
        check.holdout_gain_standard_error = losses.standard_error();
        Ok(())
    }

    /// Whether a pass for this part would be the one that gives the losses after so many rounds.
    pub fn lacks_check(&self, part: Part, round: usize) -> bool {
        self.checks.last().map_or(part.is_first(), |last| last.round < round)
    }

    pub fn reading(&self, part: Part, round: usize) -> Option<&Reading> {
        self.parts[part as usize].readings.iter().find(|reading| reading.round == round)
    }

    /// The check whose model is published. With nothing held out, `keep_last` overrides the fitting loss.
    pub fn choose(&self, keep_last: bool) -> (usize, Verdict) {
        let last = self.checks.len() - 1;
        let loss = |&index: &usize| self.checks[index].selection_loss.unwrap_or(self.checks[index].fit_loss);
        let best = match self.checks[0].selection_loss {
            None if keep_last => last,
            _ => (0..=last).min_by(|a, b| loss(a).total_cmp(&loss(b))).unwrap_or(0),
        };
        let check = &self.checks[best];
        match check.holdout_gain.zip(check.holdout_gain_standard_error) {
            _ if last == 0 => (0, Verdict::NothingToPatch),
            _ if best == 0 => (0, Verdict::NoRoundHelped),
            Some((gain, error)) if gain < -CLEARLY * error => (0, Verdict::WorseOnHoldout),
            _ => (best, Verdict::Improved),
        }
    }

    pub fn watched_gaps(&self, context: PartContext, before: &Reading, after: &Reading) -> Vec<GroupGaps> {
        let describe = |(index, &(set, cell, rows)): (usize, &(usize, usize, u64))| {
            let conditions = context.family.conditions(&context.family.group_at(set, cell), context.columns);
            let ([gap_before, holdout_gap_before], [gap_after, holdout_gap_after]) =
                (before.gaps[index], after.gaps[index]);
            let name = describe_group(&conditions, context.columns);
            GroupGaps {
                name,
                class: None,
                examples: Vec::new(),
                rows,
                gap_before,
                gap_after,
                holdout_gap_before,
                holdout_gap_after,
            }
        };
        self.parts[context.spec.part as usize].watched.iter().enumerate().map(describe).collect()
    }
}

fn gap(tables: &Tables, set: usize, cell: usize) -> Option<f64> {
    let weight = tables.total(set, cell, lane::WEIGHT);
    (weight > 0.0).then(|| tables.total(set, cell, lane::GAP) / weight)
}

/// The paper's error: the largest, over groups, of Σ over level sets of mass·V̄².
fn multicalibration_error(context: PartContext, tables: &Tables) -> f64 {
    let sets = 0..context.family.uncrossed;
    let groups =
        sets.flat_map(|set| context.family.named_cells(set, context.columns).into_iter().map(move |cell| (set, cell)));
    let worst = groups.map(|(set, cell)| squared_gaps(tables, set, cell).sum()).fold(0.0, f64::max);
    worst / tables.total(0, 0, lane::WEIGHT)
}

/// The groups of largest weight·gap², leaving out any that lies within a worse one.
fn worst_groups(context: PartContext, tables: &Tables) -> Vec<(usize, usize, u64)> {
    let family = context.family;
    let mut ranked = Vec::new();
    for set in 0..family.uncrossed {
        for cell in family.named_cells(set, context.columns) {
            let [gap, weight, rows] = [lane::GAP, lane::WEIGHT, lane::ROWS].map(|lane| tables.total(set, cell, lane));
            if set == 0 || (rows >= MIN_GROUP_ROWS && weight > 0.0) {
                ranked.push((gap * gap / weight, set, cell, rows.round() as u64));
            }
        }
    }
    let all_rows = ranked[0].3;
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut listed: Vec<(usize, usize, u64)> = Vec::new();
    for (_, set, cell, rows) in ranked {
        let codes = family.codes_of(&family.group_at(set, cell));
        let holds_it = |&(set, cell, _): &(usize, usize, u64)| {
            set > 0 && family.codes_of(&family.group_at(set, cell)).iter().all(|part| codes.contains(part))
        };
        if (set == 0 || rows < all_rows) && !listed.iter().any(holds_it) {
            listed.push((set, cell, rows));
        }
        if listed.len() == WATCHED_GROUPS {
            break;
        }
    }
    listed
}
