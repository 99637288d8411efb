//! The columns that `apply` adds for a model of an `anomaly` command.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, BooleanArray, Float64Array},
    datatypes::{DataType, Field},
};
use levelset_anomaly::context::Contexts;
use levelset_store::{Error, Result};

use super::{
    fields::{Fields, Values},
    model::DecisionModel,
};
use crate::{
    rows::counts::RowCounts,
    scan::{binding::Binder, check::Checker},
};

/// The names and types of a model's new columns.
pub(crate) fn output_fields(model: &DecisionModel) -> Vec<Field> {
    let number = |name| Field::new(name, DataType::Float64, true);
    let truth = |name| Field::new(name, DataType::Boolean, true);
    match model {
        DecisionModel::AnomalyThreshold(_) => vec![truth("anomaly"), number("confidence"), truth("abstain")],
        DecisionModel::AnomalyContext(_) => ["normalcy", "normalcy_lower", "normalcy_upper"].map(number).into(),
        DecisionModel::AnomalyLabel(_) => vec![number("anomaly_probability"), truth("anomaly"), truth("abstain")],
        DecisionModel::AnomalyRank(_) => vec![number("quality")],
        DecisionModel::Matching(_) => vec![number("calibrated"), truth("matched")],
        DecisionModel::Decision(_) => vec![Field::new("decision", DataType::Utf8, true), truth("abstain")],
    }
}

pub(crate) struct AnomalyScorer {
    model: DecisionModel,
    fields: Fields,
}

fn needs_all_rows() -> Error {
    Error::invalid("a model of `match` needs all the edges of an instance at once, so it runs only as a job of `apply`")
}

impl AnomalyScorer {
    pub fn new(model: &DecisionModel, binder: &mut Binder) -> Result<Self> {
        if let DecisionModel::Matching(_) = model {
            return Err(needs_all_rows());
        }
        Ok(Self { model: model.clone(), fields: Fields::bind(&model.fields(), binder)? })
    }

    /// The new columns, and for each column of categories how many rows have one that the model does not list.
    pub fn columns(&self, checker: &mut Checker, counts: &mut RowCounts) -> Result<(Vec<ArrayRef>, Vec<u64>)> {
        let (fields, usable) = self.fields.read(checker, counts)?;
        let (mut numbers, mut texts, mut unseen) = (Vec::new(), Vec::new(), Vec::new());
        for values in fields {
            match values {
                Values::Numbers(own) => numbers.push(own),
                Values::Texts(own) => texts.push(own),
            }
        }
        let columns = match &self.model {
            DecisionModel::AnomalyThreshold(model) => {
                let rows = each(&usable, |row| model.flag(numbers[0][row]));
                vec![
                    truths(&rows, |own| own.anomaly),
                    floats(&rows, |own| own.confidence),
                    truths(&rows, |own| own.abstain),
                ]
            }
            DecisionModel::AnomalyContext(model) => {
                let spelt: Vec<Vec<_>> =
                    texts.iter().map(|own| (0..usable.len()).map(|row| own.get(row)).collect()).collect();
                let categories: Vec<Vec<_>> =
                    spelt.iter().map(|own| own.iter().map(Option::as_deref).collect()).collect();
                let (contexts, mut scorer) = (Contexts { numbers: &numbers, categories: &categories }, model.scorer());
                let rows = each(&usable, |row| scorer.score(numbers[model.numbers.len()][row], contexts, row));
                unseen = scorer.unseen;
                vec![floats(&rows, |own| own.expected), floats(&rows, |own| own.lower), floats(&rows, |own| own.upper)]
            }
            DecisionModel::AnomalyLabel(model) => {
                let rows = each(&usable, |row| model.judge(&numbers, row));
                vec![
                    floats(&rows, |own| own.probability),
                    truths(&rows, |own| own.anomaly),
                    truths(&rows, |own| own.abstain),
                ]
            }
            DecisionModel::AnomalyRank(model) => {
                vec![floats(&each(&usable, |row| model.quality(&numbers, row)), |own| own)]
            }
            DecisionModel::Matching(_) => return Err(needs_all_rows()),
            DecisionModel::Decision(_) => return Err(Error::bug("a model of `decide` has a scorer of its own")),
        };
        Ok((columns, unseen))
    }
}

fn each<T>(usable: &[bool], mut answer: impl FnMut(usize) -> T) -> Vec<Option<T>> {
    usable.iter().enumerate().map(|(row, usable)| usable.then(|| answer(row))).collect()
}

fn floats<T: Copy>(rows: &[Option<T>], part: impl Fn(T) -> f64) -> ArrayRef {
    Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.map(&part))))
}

fn truths<T: Copy>(rows: &[Option<T>], part: impl Fn(T) -> bool) -> ArrayRef {
    Arc::new(BooleanArray::from_iter(rows.iter().map(|row| row.map(&part))))
}
