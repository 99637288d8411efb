//! The logged values and labels that conformal scores are made of, read and checked.

use arrow::array::ArrayRef;
use levelset_methods::conformal::{CalibrationConfig, draw};
use levelset_model::{
    Column,
    conformal::{ClassRule, ConformalModel, Score},
    limits::LARGEST,
};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

use super::covering::Covering;
use crate::{
    rows::classes::{ClassLabel, ProbabilityReader},
    scan::{
        binding::{Binder, Bound, Use},
        check::Checker,
    },
};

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
    score: Score,
    values: LoggedValues,
}

enum LoggedValues {
    Number(Bound),
    Classes(ProbabilityReader),
}

impl Logged {
    pub fn new(score: &Score, binder: &mut Binder) -> Result<Self> {
        let values = match score {
            Score::Distance { prediction, .. } => {
                LoggedValues::Number(binder.bind("--prediction", prediction, Use::Number)?)
            }
            Score::Classes { classes, .. } => LoggedValues::Classes(ProbabilityReader::of_columns(
                classes.iter().map(|class| &class.probability),
                binder,
            )?),
            Score::Given { score } => LoggedValues::Number(binder.bind("--score", score, Use::Number)?),
        };
        Ok(Self { score: score.clone(), values })
    }

    /// NaN stands for null. The first column has it wherever any has.
    pub fn read(&self, checker: &mut Checker) -> Result<Vec<Vec<f64>>> {
        match &self.values {
            LoggedValues::Number(bound) => Ok(vec![finite(bound, checker)?]),
            LoggedValues::Classes(reader) => reader.read(checker),
        }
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
enum Label {
    Number(Bound, Option<(f64, f64)>),
    Class(Box<ClassLabel>),
}

impl Label {
    /// None for a given score.
    pub fn new(score: &Score, label: Option<&String>, binder: &mut Binder) -> Result<Option<Self>> {
        let label = || label.ok_or_else(|| Error::invalid("--label is needed"));
        Ok(match score {
            Score::Distance { range, .. } => {
                Some(Label::Number(binder.bind("--label", label()?, Use::Number)?, *range))
            }
            Score::Classes { classes, .. } => {
                let names = classes.iter().map(|class| class.name.clone()).collect();
                Some(Label::Class(Box::new(ClassLabel::new(label()?, names, "--class-probability", binder)?)))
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
            Label::Class(label) => label.read(checker),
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
