//! The model of `decide`, and what it makes of a row.

use arrow::array::ArrayRef;
use levelset_model::{Column, Inputs, Model, ModelError, Predictor, RoundTables, classes::Classes};
use serde::{Deserialize, Serialize};

// The positions of a row's numbers.
/// The likeliest class's position, or 1 where a prediction is at least a half.
pub(super) const ANSWER: usize = 0;
/// That class's probability, or the prediction.
pub(super) const CHANCE: usize = 1;
/// NaN where there is none.
pub(super) const LABEL: usize = 2;
pub(super) const CONFIDENCES: usize = 3;

/// What a row's answer comes from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answers {
    /// The probability that the answer is 1, and not 0.
    Prediction(String),
    Classes(Classes),
}

impl Answers {
    /// What each answer is called.
    pub fn names(&self) -> Vec<String> {
        match self {
            Answers::Prediction(_) => vec!["0".to_owned(), "1".to_owned()],
            Answers::Classes(classes) => classes.names.clone(),
        }
    }
}

/// What ranks the rows, from the first to pass to the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    /// The probability of the likeliest answer.
    LargestProbability,
    /// The probability of 1.
    Prediction,
    /// A column or SQL in which larger is surer.
    Column(String),
    /// One in which larger is stranger. A row's confidence is minus this.
    Novelty(String),
}

impl Confidence {
    /// What a summary calls it.
    pub fn name(&self) -> &str {
        match self {
            Confidence::LargestProbability => "the largest probability",
            Confidence::Prediction => "the prediction",
            Confidence::Column(text) | Confidence::Novelty(text) => text,
        }
    }
}

/// What each outcome costs. A right answer is free.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Costs {
    pub false_positive: f64,
    /// With classes, it equals the other.
    pub false_negative: f64,
    /// Without it, every row is answered.
    pub abstention: Option<f64>,
}

/// A model of `decide`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decider {
    pub answers: Answers,
    /// With these, a row gets the choice of least expected cost, and nothing below counts.
    pub costs: Option<Costs>,
    pub confidence: Confidence,
    /// Rising pairs of a confidence and its rank from 0 to 1. With none, a confidence stays as it is.
    pub ranks: Vec<(f64, f64)>,
    /// It makes a row's score of its rank: the chance of being right, or the margin over its groups' quantile.
    pub by_group: Option<Model>,
    /// A row passes with at least this score. With none, no row does.
    pub threshold: Option<f64>,
    /// A row that passes is 1 and any other 0. Otherwise it gets its likeliest answer, and any other none.
    pub flags: bool,
}

impl Decider {
    /// The columns that make groups.
    pub fn columns(&self) -> &[Column] {
        self.by_group.as_ref().map_or(&[], |model| &model.columns)
    }

    /// Whether its parts agree.
    pub fn is_sound(&self) -> bool {
        let loads = |model: &Model| model.risk.is_none() && Model::from_json(model.to_json().as_bytes()).is_ok();
        !matches!(&self.answers, Answers::Classes(classes) if !classes.is_sound())
            && self.ranks.is_sorted_by(|a, b| a.0 < b.0)
            && self.by_group.as_ref().is_none_or(loads)
    }

    pub(super) fn rank(&self, confidence: f64) -> f64 {
        let next = self.ranks.partition_point(|(known, _)| *known <= confidence);
        match (next.checked_sub(1).map(|at| self.ranks[at]), self.ranks.get(next)) {
            (Some((from, low)), Some(&(to, high))) => low + (high - low) * (confidence - from) / (to - from),
            (Some((_, rank)), None) | (None, Some(&(_, rank))) => rank,
            (None, None) => confidence,
        }
    }
}

/// What a model makes of one row.
#[derive(Clone, Copy)]
pub(super) struct Judgement {
    /// Under costs, it is minus the answer's expected cost.
    pub score: f64,
    /// What it says if it passes.
    pub answer: usize,
    pub passes: bool,
}

/// A [`Decider`] that is ready to run.
pub struct ReadyDecider {
    model: Decider,
    by_group: Option<(Predictor, Vec<RoundTables>)>,
}

impl ReadyDecider {
    /// Fails if the model is damaged.
    pub fn new(model: &Decider) -> Result<Self, ModelError> {
        Ok(Self { by_group: model.by_group.as_ref().map(Predictor::for_model).transpose()?, model: model.clone() })
    }

    /// Each row's decision as the position of an answer, or None on abstaining; and for each of the model's columns,
    /// the rows whose category it does not list. The numbers have one confidence, and `features` has an array for each
    /// of those columns.
    pub fn decide(&self, numbers: &[Vec<f64>], features: &[ArrayRef]) -> (Vec<Option<usize>>, Vec<u64>) {
        let decide = |own: Judgement| if own.passes { Some(own.answer) } else { self.model.flags.then_some(0) };
        let (judged, unseen) = self.judge(numbers, &numbers[CONFIDENCES], features);
        (judged.into_iter().map(decide).collect(), unseen)
    }

    pub(super) fn judge(
        &self,
        numbers: &[Vec<f64>],
        confidences: &[f64],
        features: &[ArrayRef],
    ) -> (Vec<Judgement>, Vec<u64>) {
        let (model, answer) = (&self.model, |row: usize| numbers[ANSWER][row] as usize);
        if let Some(Costs { false_positive, false_negative, abstention }) = model.costs {
            let cheapest = |(row, chance): (usize, &f64)| {
                let (of_one, of_zero) = (false_positive * (1.0 - chance), false_negative * chance);
                let (answer, cost) = match model.answers {
                    Answers::Classes(_) => (answer(row), of_one),
                    Answers::Prediction(_) => (usize::from(of_one <= of_zero), of_one.min(of_zero)),
                };
                Judgement { score: -cost, answer, passes: abstention.is_none_or(|other| cost <= other) }
            };
            return (numbers[CHANCE].iter().enumerate().map(cheapest).collect(), Vec::new());
        }
        let mut scores: Vec<f64> = confidences.iter().map(|&confidence| model.rank(confidence)).collect();
        let mut unseen = Vec::new();
        if let Some(((predictor, rounds), fitted)) = self.by_group.as_ref().zip(model.by_group.as_ref()) {
            let is_chance = fitted.property.is_probability();
            let starts = if is_chance { scores.clone() } else { vec![START; scores.len()] };
            let predicted = predictor.predict(rounds, Inputs { predictions: &starts, risks: None, features });
            scores = match is_chance {
                true => predicted.values,
                false => predicted.values.iter().zip(&scores).map(|(cut, own)| own - cut).collect(),
            };
            unseen = predicted.unseen;
        }
        let judge = |(row, score): (usize, f64)| Judgement {
            score,
            answer: if model.flags { 1 } else { answer(row) },
            passes: model.threshold.is_some_and(|threshold| score >= threshold),
        };
        (scores.into_iter().enumerate().map(judge).collect(), unseen)
    }
}

/// Every row's quantile of the rank, before its groups move it.
pub(super) const START: f64 = 0.5;
