//! A conformal model's answers for a slice, and the columns that `apply` writes them as.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, BooleanArray, Float64Array, ListBuilder, StringArray, StringBuilder},
    buffer::NullBuffer,
    datatypes::{DataType, Field},
};
use levelset_model::conformal::{
    Answers, ConformalInputs, ConformalModel, ConformalOutput, ConformalPredictor, Score, Selected,
};
use levelset_store::{Error, PartFormat, Result};

use super::scores::Logged;
use crate::scan::{binding::Binder, check::Checker};

pub(crate) struct Answerer {
    /// None where the answer is only a threshold, since new rows have no score yet.
    logged: Option<Logged>,
    predictor: ConformalPredictor,
    classes: Vec<String>,
    attributes: Vec<String>,
    format: PartFormat,
}

/// The columns that `apply` adds for this model.
pub(crate) fn answer_fields(model: &ConformalModel, format: PartFormat) -> Vec<Field> {
    let field = |name: &str| {
        let data_type = match name {
            "prediction_set" if format != PartFormat::Csv => DataType::new_list(DataType::Utf8, true),
            "prediction_set" | "selected_attribute" => DataType::Utf8,
            "outlier" => DataType::Boolean,
            _ => DataType::Float64,
        };
        Field::new(name, data_type, true)
    };
    model.outputs().into_iter().map(field).collect()
}

impl Answerer {
    pub fn new(model: &ConformalModel, format: PartFormat, binder: &mut Binder) -> Result<Self> {
        let reads_values = model.tests_outliers() || !matches!(model.score, Score::Given { .. });
        Ok(Self {
            logged: reads_values.then(|| Logged::new(&model.score, binder)).transpose()?,
            predictor: ConformalPredictor::new(model).map_err(Error::invalid)?,
            classes: model.score.classes().iter().map(|class| class.name.clone()).collect(),
            attributes: model.columns.iter().map(|column| column.name().to_owned()).collect(),
            format,
        })
    }

    /// The answers, and which rows have one.
    fn answer(&self, checker: &mut Checker, features: &[ArrayRef]) -> Result<(ConformalOutput, Vec<bool>)> {
        let rows = checker.slice.len();
        let (values, draws) = match &self.logged {
            Some(logged) => (logged.read(checker)?, logged.draws(checker)?),
            None => Default::default(),
        };
        let mut present =
            values.first().map_or(vec![true; rows], |first| first.iter().map(|value| !value.is_nan()).collect());
        checker.invalid.iter().for_each(|&row| present[row] = false);
        Ok((self.predictor.predict(ConformalInputs { rows, values: &values, draws: &draws, features }), present))
    }

    /// The new columns and, for each of the model's columns, the rows whose category it does not list.
    pub fn columns(&self, checker: &mut Checker, features: &[ArrayRef]) -> Result<(Vec<ArrayRef>, Vec<u64>)> {
        let (ConformalOutput { answers, selected, unseen }, present) = self.answer(checker, features)?;
        let nulls = Some(NullBuffer::from(&present[..]));
        let numbers = |values: Vec<f64>| -> ArrayRef { Arc::new(Float64Array::new(values.into(), nulls.clone())) };
        let mut columns = match answers {
            Answers::Intervals { lower, upper } => vec![numbers(lower), numbers(upper)],
            Answers::Sets(members) => vec![self.sets(&members, &present)],
            Answers::Thresholds(thresholds) => vec![numbers(thresholds)],
            Answers::Tests { p_values, outliers } => {
                vec![numbers(p_values), Arc::new(BooleanArray::new(outliers.into(), nulls.clone()))]
            }
        };
        columns.extend(selected.map(|selected| self.names(&selected, &present)));
        Ok((columns, unseen))
    }

    /// CSV has no lists, so there a set is a JSON array.
    fn sets(&self, members: &[Vec<bool>], present: &[bool]) -> ArrayRef {
        let set = |row: usize| {
            self.classes.iter().zip(members).filter(move |(_, members)| members[row]).map(|(name, _)| name)
        };
        let sets = (0..present.len()).map(|row| present[row].then(|| set(row)));
        if self.format == PartFormat::Csv {
            let text = |set| serde_json::to_string(&Vec::from_iter(set)).expect("plain data serialises");
            return Arc::new(sets.map(|set| set.map(text)).collect::<StringArray>());
        }
        let mut lists = ListBuilder::new(StringBuilder::new());
        lists.extend(sets.map(|set| set.map(|set| set.map(Some))));
        Arc::new(lists.finish())
    }

    fn names(&self, selected: &[Selected], present: &[bool]) -> ArrayRef {
        let name = |(selected, &is_present): (&Selected, &bool)| {
            let names: Vec<&str> = selected.columns().map(|column| self.attributes[column].as_str()).collect();
            (is_present && !names.is_empty()).then(|| names.join(","))
        };
        Arc::new(selected.iter().zip(present).map(name).collect::<StringArray>())
    }
}
