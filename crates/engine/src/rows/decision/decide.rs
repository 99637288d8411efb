//! What `decide` reads of a row, and the columns that its model adds.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StringArray};
use levelset_methods::{
    Feature,
    decide::{Answers, Confidence, Decider, GroupFit, ReadyDecider},
};
use levelset_model::limits::LARGEST;
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::{
    rows::classes::{ClassLabel, ProbabilityReader, likeliest},
    scan::{
        binding::{Binder, Bound, Use},
        check::Checker,
        features::FeatureReader,
    },
};

/// The rows of `decide`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Deciding {
    pub answers: Answers,
    pub confidences: Vec<Confidence>,
    pub label: Option<String>,
    /// A row without a label is skipped.
    pub needs_label: bool,
    /// It then makes the rows' labels and predictions. Otherwise those mean nothing.
    pub group_fit: Option<GroupFit>,
}

enum Readers {
    Prediction(Bound, Option<Bound>),
    Classes(ProbabilityReader, Option<Box<ClassLabel>>),
}

pub(crate) struct DecisionReader {
    spec: Deciding,
    readers: Readers,
    /// For each confidence that has a column.
    columns: Vec<Option<Bound>>,
}

impl DecisionReader {
    pub fn new(spec: &Deciding, binder: &mut Binder) -> Result<Self> {
        let label = spec.label.as_deref();
        let readers = match &spec.answers {
            Answers::Prediction(text) => Readers::Prediction(
                binder.bind("--prediction", text, Use::Number)?,
                label.map(|label| binder.bind("--label", label, Use::Number)).transpose()?,
            ),
            Answers::Classes(classes) => Readers::Classes(
                ProbabilityReader::new(classes, binder)?,
                label.map(|label| ClassLabel::of(label, classes, binder).map(Box::new)).transpose()?,
            ),
        };
        let column = |confidence: &Confidence| match confidence {
            Confidence::Column(text) => binder.bind("--confidence", text, Use::Number).map(Some),
            Confidence::Novelty(text) => binder.bind("--novelty", text, Use::Number).map(Some),
            Confidence::LargestProbability | Confidence::Prediction => Ok(None),
        };
        Ok(Self { columns: spec.confidences.iter().map(column).collect::<Result<_>>()?, readers, spec: spec.clone() })
    }

    /// The numbers that [`levelset_methods::decide`] takes, and whether each row has all that it needs.
    fn numbers(&self, checker: &mut Checker) -> Result<(Vec<Vec<f64>>, Vec<bool>)> {
        let (answers, chances, labels) = match &self.readers {
            Readers::Prediction(prediction, label) => {
                let chances =
                    checker.probabilities(prediction, |_| "is not a probability".to_owned(), |_| String::new())?;
                let mend = |_: &str| ". If one value marks the event, compare with it".to_owned();
                let read = |own| {
                    checker.numbers(own, |own| own == 0.0 || own == 1.0, |_| "is neither 0 nor 1".to_owned(), mend)
                };
                (chances.iter().map(|&own| f64::from(own >= 0.5)).collect(), chances, label.as_ref().map(read))
            }
            Readers::Classes(probabilities, label) => {
                let (classes, chances) = likeliest(&probabilities.read(checker)?);
                (classes, chances, label.as_ref().map(|label| label.read(checker)))
            }
        };
        let labels = labels.transpose()?.unwrap_or_else(|| vec![f64::NAN; chances.len()]);
        let mut numbers = vec![answers, chances, labels];
        for (confidence, column) in self.spec.confidences.iter().zip(&self.columns) {
            let fault = |_| "is not a finite number".to_owned();
            let mut values = match column {
                Some(bound) => checker.numbers(bound, |value| value.abs() <= LARGEST, fault, |_| String::new())?,
                None => numbers[1].clone(),
            };
            match (confidence, &self.readers) {
                (Confidence::Novelty(_), _) => values.iter_mut().for_each(|own| *own = -*own),
                (Confidence::LargestProbability, Readers::Prediction(..)) => {
                    values.iter_mut().for_each(|own| *own = own.max(1.0 - *own))
                }
                _ => {}
            }
            numbers.push(values);
        }
        // A row counts if it has the confidence that is chosen in the end, whatever it lacks of the others.
        let is_usable = |row: usize| {
            let has = |column: &Vec<f64>| !column[row].is_nan();
            has(&numbers[1]) && (has(&numbers[2]) || !self.spec.needs_label) && numbers[3..].iter().any(has)
        };
        let mut usable: Vec<bool> = (0..checker.slice.len()).map(is_usable).collect();
        checker.invalid.iter().for_each(|&row| usable[row] = false);
        Ok((numbers, usable))
    }

    /// Each row's label and prediction, with NaN for a row that is not used. `numbers` gets the rows' own.
    pub fn read(
        &self,
        checker: &mut Checker,
        identities: &[u64],
        numbers: &mut Vec<Vec<f64>>,
    ) -> Result<[Vec<f64>; 2]> {
        let usable;
        (*numbers, usable) = self.numbers(checker)?;
        let (mut labels, predictions) = match &self.spec.group_fit {
            Some(fit) => fit.rows(numbers, identities),
            None => (vec![0.0; usable.len()], vec![0.5; usable.len()]),
        };
        labels.iter_mut().zip(usable).filter(|(_, usable)| !usable).for_each(|(label, _)| *label = f64::NAN);
        Ok([labels, predictions])
    }
}

/// A model of `decide`, bound to an input.
pub(crate) struct DecisionScorer {
    reader: DecisionReader,
    features: FeatureReader,
    decider: ReadyDecider,
}

impl DecisionScorer {
    pub fn new(model: &Decider, binder: &mut Binder) -> Result<Self> {
        let (answers, confidences) = (model.answers.clone(), vec![model.confidence.clone()]);
        let spec = Deciding { answers, confidences, label: None, needs_label: false, group_fit: None };
        Ok(Self {
            reader: DecisionReader::new(&spec, binder)?,
            features: FeatureReader::new(&Vec::from_iter(model.columns().iter().map(Feature::of)), &[], binder)?,
            decider: ReadyDecider::new(model).map_err(Error::invalid)?,
        })
    }

    /// `decision` and `abstain`, both null for a row that lacks a value; and the counts of unseen categories.
    pub fn columns(&self, checker: &mut Checker) -> Result<([ArrayRef; 2], Vec<u64>)> {
        let features = self.features.read(checker)?.arrays;
        let ((numbers, usable), names) = (self.reader.numbers(checker)?, self.reader.spec.answers.names());
        let (decisions, unseen) = self.decider.decide(&numbers, &features);
        let rows = || decisions.iter().zip(&usable).map(|(decision, usable)| usable.then_some(*decision));
        let abstains = BooleanArray::from_iter(rows().map(|row| row.map(|decision| decision.is_none())));
        let texts = StringArray::from_iter(rows().map(|row| row.flatten().map(|answer| &names[answer])));
        Ok(([Arc::new(texts), Arc::new(abstains)], unseen))
    }
}
