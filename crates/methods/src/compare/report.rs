//! The two passes of a comparison, and what it says.

use serde::Serialize;

use super::{
    groups::{GroupDifference, most_different},
    request::Comparison,
    sums::{ComparisonSums, GAIN, LANES, PairSums, ROWS, Totals, Units, WEIGHT},
    uncertainty::{ErrorUnit, Uncertainty},
};
use crate::{
    error::MethodError,
    stats::{exact_sum::ExactSum, student, unit::Unit},
};

const LOGGED: &str = "logged prediction";

/// How models fared on the same rows.
#[derive(Debug, Serialize)]
pub struct ComparisonReport {
    /// How the last model stands to the one before it.
    pub outcome: Outcome,
    /// The name of the loss.
    pub loss: &'static str,
    /// How many rows were compared. Counts count as rows here.
    pub compared_rows: u64,
    /// How many rows were left out because a model was fitted on their period.
    pub seen_rows: u64,
    /// How many rows were left out because some model has no output for them.
    pub unanswered_rows: u64,
    /// The logged prediction, and then each model.
    pub models: Vec<ModelLoss>,
    /// The last model's gain over the one before it. It is `None` if there was nothing to judge on.
    pub difference: Option<Difference>,
    /// The same gain in each period that was compared.
    pub periods: Vec<PeriodGain>,
    /// The groups in which those two models differ most, the worsened ones first.
    pub groups: Vec<GroupDifference>,
    /// Sentences for people.
    pub notes: Vec<String>,
}

/// How the last model stands to the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The 95% interval of its gain lies above zero.
    Better,
    /// The interval includes zero.
    NoClearDifference,
    /// The interval lies below zero.
    Worse,
    /// There were no rows that neither was fitted on, or too few for a standard error.
    NothingToJudge,
}

/// One model's loss on the compared rows.
#[derive(Debug, Serialize)]
pub struct ModelLoss {
    /// The model's URL, or what else it is.
    pub name: String,
    /// Its mean loss.
    pub loss: Option<f64>,
    /// Its gain over the logged prediction.
    #[serde(flatten)]
    pub over_logged: Option<Difference>,
}

/// How much lower one mean loss is than another.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Difference {
    /// The baseline's loss less the model's; it is negative where the model is worse.
    pub gain: f64,
    /// The standard error of the gain.
    pub gain_standard_error: f64,
    /// The 95% interval of the gain.
    pub gain_interval: [f64; 2],
    /// What the standard error takes to be independent.
    pub error_by: ErrorUnit,
}

/// The last model's gain over the one before it, in one period.
#[derive(Debug, Serialize)]
pub struct PeriodGain {
    /// The period's date or number.
    pub period: String,
    /// How many of its rows were compared.
    pub rows: u64,
    /// The mean gain of those rows.
    pub gain: f64,
}

/// Runs a comparison. `pass` must add all rows to fresh sums, with a [`LossScorer`](super::LossScorer) of its argument.
///
/// Nothing bounds a loss beforehand, so a first pass finds the sizes of the sums that the second keeps as integers.
pub fn compare<E: From<MethodError>>(
    mut comparison: Comparison,
    mut pass: impl FnMut(&Comparison) -> Result<ComparisonSums, E>,
) -> Result<ComparisonReport, E> {
    let totals = pass(&comparison)?.totals;
    let mut report = ComparisonReport::of_totals(&comparison, &totals);
    if totals.rows > 0 {
        let units = totals.sizes.iter().map(units_for).collect::<Result<Vec<_>, _>>()?;
        comparison.units = Some(units.clone());
        report.add_differences(&comparison, &pass(&comparison)?, &units);
    }
    Ok(report)
}

fn units_for(sizes: &[ExactSum; LANES]) -> Result<Units, MethodError> {
    let sizes = sizes.each_ref().map(ExactSum::value);
    let is_in_range = sizes.iter().all(|&size| size < 1e250);
    is_in_range.then(|| Units(sizes.map(|size| Unit::new(size, size)))).ok_or(MethodError::Overflow)
}

impl ComparisonReport {
    fn of_totals(comparison: &Comparison, totals: &Totals) -> Self {
        let names = std::iter::once(LOGGED).chain(comparison.contenders.iter().map(|contender| &*contender.name));
        let model = |(at, name): (usize, &str)| ModelLoss {
            name: name.to_owned(),
            loss: (totals.rows > 0).then(|| totals.losses[at].value() / totals.weight.value()),
            over_logged: None,
        };
        Self {
            outcome: Outcome::NothingToJudge,
            loss: comparison.resolved.loss_name(),
            compared_rows: totals.rows,
            seen_rows: totals.seen_rows,
            unanswered_rows: totals.unanswered_rows,
            models: names.enumerate().map(model).collect(),
            difference: None,
            periods: Vec::new(),
            groups: Vec::new(),
            notes: Vec::new(),
        }
    }

    fn add_differences(&mut self, comparison: &Comparison, sums: &ComparisonSums, units: &[Units]) {
        let config = &comparison.resolved.config;
        let differences: Vec<_> =
            sums.pairs.iter().zip(units).map(|(sums, units)| difference(comparison, sums, units)).collect();
        self.models[1..].iter_mut().zip(&differences).for_each(|(model, gain)| model.over_logged = *gain);
        let Some((last, units)) = sums.pairs.last().zip(units.last()) else { return };
        self.difference = differences[differences.len() - 1];
        self.outcome = match self.difference.map(|difference| difference.gain_interval) {
            None => Outcome::NothingToJudge,
            Some([lower, _]) if lower > 0.0 => Outcome::Better,
            Some([_, upper]) if upper < 0.0 => Outcome::Worse,
            Some(_) => Outcome::NoClearDifference,
        };
        self.groups = most_different(&comparison.resolved, &sums.groups, units);
        if let Some(time) = &config.time {
            let judged = last.by_period.iter().filter(|(period, _)| !comparison.is_seen(**period));
            self.periods.extend(judged.map(|(&period, steps)| {
                let lanes = units.values(steps);
                let (rows, gain) = (lanes[ROWS].round() as u64, lanes[GAIN] / lanes[WEIGHT]);
                PeriodGain { period: time.period.name(period), rows, gain }
            }));
        }
        let error_by = self.difference.map(|difference| difference.error_by);
        if config.time.is_some() && error_by.is_some_and(|unit| unit != ErrorUnit::Period) {
            let note = "The rows are all of one period, so the error does not allow for that period's luck.";
            self.notes.push(note.to_owned());
        }
        if config.is_clustered() && error_by == Some(ErrorUnit::Row) {
            let note = "The rows all have one value of --split-by, so the error does not allow for that value's luck.";
            self.notes.push(note.to_owned());
        }
    }
}

fn difference(comparison: &Comparison, sums: &PairSums, units: &Units) -> Option<Difference> {
    let lanes = units.values(&sums.all);
    let keys: Vec<[f64; 2]> = sums.by_key.iter().map(|steps| units.values(steps)).collect();
    let periods = |is_seen: bool| -> Vec<[f64; 2]> {
        let chosen = sums.by_period.iter().filter(|(period, _)| comparison.is_seen(**period) == is_seen);
        chosen.map(|(_, steps)| units.values(&[steps[WEIGHT], steps[GAIN]])).collect()
    };
    let error = Uncertainty::of_rows(&lanes)?
        .or_coarser(Uncertainty::of_clusters(&keys, ErrorUnit::Key))
        .or_coarser(Uncertainty::of_periods(&periods(false), &periods(true)));
    let (gain, reach) = (lanes[GAIN] / lanes[WEIGHT], student::upper_point(error.freedom) * error.standard_error);
    Some(Difference {
        gain,
        gain_standard_error: error.standard_error,
        gain_interval: [gain - reach, gain + reach],
        error_by: error.unit,
    })
}
