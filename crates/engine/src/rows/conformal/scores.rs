//! The logged values and labels that conformal scores are made of, read and checked.

use arrow::array::ArrayRef;
use levelset_methods::conformal::{CalibrationConfig, draw};
use levelset_model::{
    Coder, Column, NULL_CODE,
    conformal::{ClassRule, ConformalModel, SUM_SLACK, Score},
    limits::LARGEST,
};
use levelset_store::{Error, Result, values};
use serde::{Deserialize, Serialize};

use super::covering::Covering;
use crate::scan::{
    binding::{Binder, Bound, Use},
    check::Checker,
};

const CLASSES_SHOWN: usize = 10;

/// How a row's conformal score is made, to stand in for its label.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scoring {
    score: Score,
    label: Option<String>,
    /// Every row's prediction. Without it, a row's prediction is its class.
    pub start: Option<f64>,
    /// Its answers then stand in for the scores and predictions.
    audited: Option<Box<ConformalModel>>,
}

impl Scoring {
    pub fn of(config: &CalibrationConfig) -> Self {
        Self { score: config.score.clone(), label: config.roles.label.clone(), start: None, audited: None }
    }

    pub fn auditing(model: &ConformalModel) -> Self {
        let audited = Some(Box::new(model.clone()));
        Self { score: model.score.clone(), label: model.roles.label.clone(), start: None, audited }
    }

    /// The columns that [`Scorer::read`] must be given.
    pub(crate) fn columns(&self) -> &[Column] {
        self.audited.as_ref().map_or(&[], |model| &model.columns)
    }
}

/// What a score needs beside the label: the prediction, each class's probability, or the score itself.
pub(super) struct Logged {
    pub score: Score,
    columns: Vec<Bound>,
}

impl Logged {
    pub fn new(score: &Score, binder: &mut Binder) -> Result<Self> {
        let flags: Vec<(_, &String)> = match score {
            Score::Distance { prediction, .. } => vec![("--prediction", prediction)],
            Score::Classes { classes, .. } => {
                classes.iter().map(|class| ("--class-probability", &class.probability)).collect()
            }
            Score::Given { score } => vec![("--score", score)],
        };
        let columns =
            flags.into_iter().map(|(flag, text)| binder.bind(flag, text, Use::Number)).collect::<Result<_>>()?;
        Ok(Self { score: score.clone(), columns })
    }

    /// NaN stands for null. The first column has it wherever any has.
    pub fn read(&self, checker: &mut Checker) -> Result<Vec<Vec<f64>>> {
        if self.score.classes().is_empty() {
            return Ok(vec![finite(&self.columns[0], checker)?]);
        }
        let fault = |_| "is not a probability from 0 to 1. If it is in percent, divide it by 100".to_owned();
        let read = |bound| checker.probabilities(bound, fault, |_| String::new());
        let mut columns: Vec<Vec<f64>> = self.columns.iter().map(read).collect::<Result<_>>()?;
        let mut sums = vec![0.0; checker.slice.len()];
        columns.iter().for_each(|column| sums.iter_mut().zip(column).for_each(|(sum, value)| *sum += value));
        let wrong = (0..sums.len()).filter(|&row| (sums[row] - 1.0).abs() > SUM_SLACK).collect();
        checker.refuse(wrong, |row| {
            format!(
                "--class-probability: the {} probabilities sum to {:.4}, not 1. Name every class, or divide each by their sum",
                columns.len(),
                sums[row]
            )
        })?;
        columns[0].iter_mut().zip(sums).filter(|(_, sum)| sum.is_nan()).for_each(|(first, _)| *first = f64::NAN);
        Ok(columns)
    }

    /// Empty unless the score is randomised.
    pub fn draws(&self, checker: &mut Checker) -> Result<Vec<f64>> {
        Ok(match self.score {
            Score::Classes { rule: ClassRule::Cumulative { seed }, .. } => {
                checker.identities(seed)?.into_iter().map(draw).collect()
            }
            _ => Vec::new(),
        })
    }
}

fn finite(bound: &Bound, checker: &mut Checker) -> Result<Vec<f64>> {
    checker.numbers(bound, |value| value.abs() <= LARGEST, |_| "is not a finite number".to_owned(), |_| String::new())
}

/// The label that an interval or a set should hold.
pub(super) enum Label {
    Number(Bound, Option<(f64, f64)>),
    Class(Bound, Coder, Vec<String>),
}

impl Label {
    /// None for a given score.
    pub fn new(score: &Score, label: Option<&String>, binder: &mut Binder) -> Result<Option<Self>> {
        let mut bind = |usage| binder.bind("--label", label.ok_or_else(|| Error::invalid("--label is needed"))?, usage);
        Ok(match score {
            Score::Distance { range, .. } => Some(Label::Number(bind(Use::Number)?, *range)),
            Score::Classes { classes, .. } => {
                let values: Vec<String> = classes.iter().map(|class| class.name.clone()).collect();
                let coder = Coder::new(&Column::Categorical { name: String::new(), values: values.clone() });
                Some(Label::Class(bind(Use::Category)?, coder, values))
            }
            Score::Given { .. } => None,
        })
    }

    /// Each row's number, or its class's position. NaN stands for null.
    pub fn read(&self, checker: &mut Checker) -> Result<Vec<f64>> {
        match self {
            Label::Number(bound, None) => finite(bound, checker),
            Label::Number(bound, Some((low, high))) => {
                let fault = |_| format!("is outside --range {low},{high}. Widen it, or clip the label with SQL");
                checker.numbers(
                    bound,
                    |value| (*low..=*high).contains(&value) && value.abs() <= LARGEST,
                    fault,
                    |_| String::new(),
                )
            }
            Label::Class(bound, coder, names) => {
                let labels = bound.categories(checker.slice)?;
                let codes = coder.encode(&labels);
                let is_stray = |row: &usize| usize::from(codes[*row]) > names.len();
                checker.refuse((0..codes.len()).filter(is_stray).collect(), |row| {
                    let shown = names[..names.len().min(CLASSES_SHOWN)].join(", ");
                    let more = if names.len() > CLASSES_SHOWN { ", …" } else { "" };
                    let (place, label) = (bound.describe(), values::show(&labels, row));
                    format!(
                        "{place}: `{label}` is none of the classes ({shown}{more}). Name it with --class-probability"
                    )
                })?;
                let position = |row: usize| match codes[row] == NULL_CODE || is_stray(&row) {
                    true => f64::NAN,
                    false => f64::from(codes[row] - 1),
                };
                Ok((0..codes.len()).map(position).collect())
            }
        }
    }
}

pub(crate) struct Scorer {
    logged: Logged,
    label: Option<Label>,
    start: Option<f64>,
    covering: Option<Covering>,
}

impl Scorer {
    pub fn new(scoring: &Scoring, binder: &mut Binder) -> Result<Self> {
        let label = Label::new(&scoring.score, scoring.label.as_ref(), binder)?;
        let covering = scoring.audited.as_deref().map(Covering::new).transpose()?;
        Ok(Self { logged: Logged::new(&scoring.score, binder)?, label, start: scoring.start, covering })
    }

    /// Each row's score, NaN where it has none, and its prediction.
    pub fn read(&self, checker: &mut Checker, features: &[ArrayRef]) -> Result<(Vec<f64>, Vec<f64>)> {
        let labels = self.label.as_ref().map(|label| label.read(checker)).transpose()?.unwrap_or_default();
        let mut logged = self.logged.read(checker)?;
        if let Some(covering) = &self.covering {
            let draws = self.logged.draws(checker)?;
            return Ok(covering.rows(&self.logged.score, &labels, &logged, &draws, features));
        }
        let scores: Vec<f64> = match self.logged.score {
            Score::Distance { range, .. } => {
                let distance = |(&prediction, &label)| Score::distance(Score::within(range, prediction), label);
                logged[0].iter().zip(&labels).map(distance).collect()
            }
            Score::Classes { rule, .. } => {
                let scores = rule.scores(&logged, &self.logged.draws(checker)?);
                let is_known = |row: usize| !labels[row].is_nan() && !logged[0][row].is_nan();
                (0..labels.len())
                    .map(|row| if is_known(row) { scores[labels[row] as usize][row] } else { f64::NAN })
                    .collect()
            }
            Score::Given { .. } => logged.swap_remove(0),
        };
        let predictions = match (self.start, &self.label) {
            (None, Some(Label::Class(..))) => labels,
            (start, _) => vec![start.unwrap_or(0.0); scores.len()],
        };
        Ok((scores, predictions))
    }
}
