//! What a model of class probabilities makes of a slice.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, ListArray, StringArray},
    datatypes::{DataType, Field, Float64Type},
};
use levelset_methods::Feature;
use levelset_model::{
    Code, Column,
    classes::{ClassModel, ClassPredictor, ClassSource},
};
use levelset_store::{Error, PartFormat, Result};

use super::read::ProbabilityReader;
use crate::{
    rows::append::nullable,
    scan::{binding::Binder, check::Checker, features::FeatureReader},
};

/// The columns that `apply` adds for this model. CSV has no lists, so there a list is JSON text.
pub(crate) fn output_fields(model: &ClassModel, format: PartFormat) -> Vec<Field> {
    let data_type = match model.classes.probabilities {
        ClassSource::Columns(_) => DataType::Float64,
        ClassSource::Vector(_) if format == PartFormat::Csv => DataType::Utf8,
        ClassSource::Vector(_) => DataType::new_list(DataType::Float64, true),
    };
    model.classes.outputs().into_iter().map(|name| Field::new(name, data_type.clone(), true)).collect()
}

/// For each column, how many rows have a category that it does not list.
fn unseen_counts(columns: &[Column], codes: &[Vec<Code>]) -> Vec<u64> {
    let count = |(column, codes): (&Column, &Vec<Code>)| {
        column.other_code().map_or(0, |other| codes.iter().filter(|&&code| code == other).count() as u64)
    };
    columns.iter().zip(codes).map(count).collect()
}

pub(crate) struct ClassScorer {
    probabilities: ProbabilityReader,
    features: FeatureReader,
    columns: Vec<Column>,
    predictor: ClassPredictor,
}

impl ClassScorer {
    pub fn new(model: &ClassModel, binder: &mut Binder) -> Result<Self> {
        let features: Vec<Feature> = model.columns.iter().map(Feature::of).collect();
        Ok(Self {
            probabilities: ProbabilityReader::new(&model.classes, binder)?,
            features: FeatureReader::new(&features, model.embedding.as_slice(), binder)?,
            columns: model.columns.clone(),
            predictor: ClassPredictor::new(model).map_err(Error::invalid)?,
        })
    }

    /// A column for each class, with NaN for rows that are null or invalid; and the counts of unseen categories.
    pub fn read(&self, checker: &mut Checker) -> Result<(Vec<Vec<f64>>, Vec<u64>)> {
        let (mut probabilities, features) = (self.probabilities.read(checker)?, self.features.read(checker)?);
        checker.invalid.iter().for_each(|&row| probabilities[0][row] = f64::NAN);
        let codes = self.predictor.encode(&features.arrays);
        self.predictor.predict(&mut probabilities, &codes, &features.components);
        Ok((probabilities, unseen_counts(&self.columns, &codes)))
    }

    /// The same as the new columns.
    pub fn columns(&self, checker: &mut Checker, format: PartFormat) -> Result<(Vec<ArrayRef>, Vec<u64>)> {
        let (columns, unseen) = self.read(checker)?;
        if let ProbabilityReader::Columns(_) = self.probabilities {
            return Ok((columns.into_iter().map(nullable).collect(), unseen));
        }
        let columns = &columns;
        let rows = (0..columns[0].len())
            .map(|row| (!columns[0][row].is_nan()).then(|| columns.iter().map(move |own| own[row])));
        let text = |row| serde_json::to_string(&Vec::from_iter(row)).expect("plain data serialises");
        let lists: ArrayRef = match format {
            PartFormat::Csv => Arc::new(rows.map(|row| row.map(text)).collect::<StringArray>()),
            _ => Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(rows.map(|row| Some(row?.map(Some))))),
        };
        Ok((vec![lists], unseen))
    }
}
