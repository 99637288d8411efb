//! What every command does with a chunk: read it, apply `--where`, and check the values that it uses.

use std::{collections::BTreeSet, sync::Arc};

use arrow::{
    array::{ArrayRef, BooleanArray, Float64Array, NullArray},
    compute::FilterBuilder,
};
use levelset_methods::{Feature, FeatureKind, mix};
use levelset_model::{Model, PropertyName, Roles, simd::Wide};
use levelset_store::{
    Error, Result, Table, WireSchema,
    read::{Chunk, Footers, Wanted},
    values,
};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    Interrupt, SourceOptions,
    binding::{Binder, Bound, Use, as_model_knows},
};

/// Beyond this, the squares of labels and predictions would overflow.
pub(crate) const LARGEST: f64 = 1e70;

/// A few steps of float32 at 1. A probability that is no further outside 0 to 1 was rounded there.
const ROUNDING: f64 = 1e-6;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ScanSpec {
    pub schema: WireSchema,
    pub filter: Option<String>,
    pub skip_invalid: bool,
    pub prediction: String,
    pub risk_prediction: Option<String>,
    pub is_probability: bool,
    pub features: Vec<Feature>,
}

impl ScanSpec {
    pub fn new(
        source: &SourceOptions,
        table: &Table,
        roles: &Roles,
        property: &PropertyName,
        features: Vec<Feature>,
    ) -> Self {
        Self {
            schema: WireSchema(table.schema.clone()),
            filter: source.filter.clone(),
            skip_invalid: source.skip_invalid,
            prediction: roles.prediction.clone(),
            risk_prediction: roles.risk_prediction.clone(),
            is_probability: property.is_probability(),
            features,
        }
    }

    /// Reads what a model predicts from.
    pub fn for_model(model: &Model, source: &SourceOptions, table: &Table) -> Self {
        let features = model.columns.iter().map(Feature::of).collect();
        let schema = WireSchema(as_model_knows(&table.schema, &model.columns));
        Self { schema, ..Self::new(source, table, &model.roles, &model.property, features) }
    }
}

/// The rows of a batch that `--where` keeps.
pub(crate) struct Slice {
    pub columns: Vec<ArrayRef>,
    /// Within the file, from 0.
    pub row_numbers: Vec<u64>,
    pub decimal_commas: bool,
}

impl Slice {
    pub fn len(&self) -> usize {
        self.row_numbers.len()
    }

    /// A hash of each row's place: its file's name within the input, and its number.
    pub fn position_hashes(&self, file: &str, seed: u64) -> Vec<u64> {
        let file_hash = xxh3_64_with_seed(file.as_bytes(), seed);
        self.row_numbers.iter().map(|&row| mix(file_hash, row)).collect_wide()
    }
}

/// What a process gives to the reading of a chunk.
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a> {
    pub chunk: &'a Chunk,
    pub footers: &'a Footers,
    pub interrupt: &'a Interrupt,
}

pub(crate) struct Scan {
    wanted: Vec<Wanted>,
    used: BTreeSet<usize>,
    filter: Option<Bound>,
    prediction: Option<Bound>,
    risk_prediction: Option<Bound>,
    features: Vec<(Bound, Use)>,
    skip_invalid: bool,
    pub is_probability: bool,
}

impl Scan {
    /// `binder` may already hold the columns of a command's own flags.
    pub fn new(spec: &ScanSpec, mut binder: Binder) -> Result<Self> {
        let prediction = binder.bind("--prediction", &spec.prediction, Use::Number)?;
        Ok(Self { prediction: Some(prediction), ..Self::without_prediction(spec, binder)? })
    }

    /// For a caller that has bound the logged values itself, and does not ask for [`Self::predictions`].
    pub fn without_prediction(spec: &ScanSpec, mut binder: Binder) -> Result<Self> {
        let filter = spec.filter.as_ref().map(|sql| binder.bind("--where", sql, Use::Predicate)).transpose()?;
        let risk_prediction = spec
            .risk_prediction
            .as_ref()
            .map(|text| binder.bind("--risk-prediction", text, Use::Number))
            .transpose()?;
        let feature = |feature: &Feature| {
            let (flag, text, usage) = match &feature.kind {
                FeatureKind::Categorical => ("--by", &feature.name, Use::Category),
                FeatureKind::Numeric => ("--by", &feature.name, Use::Number),
                FeatureKind::Group { sql } => ("--group", sql, Use::Predicate),
            };
            Ok((binder.bind(flag, text, usage)?, usage))
        };
        let features = spec.features.iter().map(feature).collect::<Result<_>>()?;
        Ok(Self {
            wanted: binder.wanted,
            used: binder.used,
            filter,
            prediction: None,
            risk_prediction,
            features,
            skip_invalid: spec.skip_invalid,
            is_probability: spec.is_probability,
        })
    }

    pub fn keeps_all_rows(&self) -> bool {
        self.filter.is_none()
    }

    pub fn read(&self, reading: Reading, visit: impl FnMut(&Slice) -> Result<()>) -> Result<()> {
        self.read_but(reading, |_| false, visit)
    }

    /// A column that `is_spare`, and that no flag reads, is not decoded: nulls stand in for it.
    pub fn read_but(
        &self,
        reading: Reading,
        is_spare: impl Fn(usize) -> bool,
        mut visit: impl FnMut(&Slice) -> Result<()>,
    ) -> Result<()> {
        let decoded: Vec<usize> =
            (0..self.wanted.len()).filter(|&at| self.used.contains(&at) || !is_spare(at)).collect();
        let wanted: Vec<Wanted> = decoded.iter().map(|&at| self.wanted[at].clone()).collect();
        reading.chunk.read(&wanted, reading.footers, &mut |batch| {
            reading.interrupt.check()?;
            let row_numbers = (batch.first_row..batch.first_row + batch.rows as u64).collect();
            let mut columns = vec![Arc::new(NullArray::new(batch.rows)) as ArrayRef; self.wanted.len()];
            decoded.iter().zip(batch.columns).for_each(|(&at, column)| columns[at] = column);
            let mut slice = Slice { columns, row_numbers, decimal_commas: reading.chunk.decimal_commas() };
            if let Some(filter) = &self.filter {
                let kept = filter.test(&slice)?;
                slice.row_numbers = keep(&slice.row_numbers, &kept);
                slice.columns = keep_columns(&slice.columns, &kept)?;
            }
            if slice.len() > 0 { visit(&slice) } else { Ok(()) }
        })
    }

    pub fn checker<'a>(&self, slice: &'a Slice) -> Checker<'a> {
        Checker { slice, skip_invalid: self.skip_invalid, invalid: Vec::new() }
    }

    pub fn predictions(&self, checker: &mut Checker) -> Result<Vec<f64>> {
        let prediction = self.prediction.as_ref().expect("the scan was made with a prediction");
        let sql = prediction.as_sql();
        let mend = |value: f64| match value {
            1.0..=100.0 => format!(
                "is not a probability. If it is in percent, use --prediction '{sql} / 100'; if it is no probability, set --property"
            ),
            _ if value.is_finite() => format!(
                "is not a probability. If it is a logit, use --prediction '1 / (1 + exp(-{sql}))'; if it is a mean, set --property"
            ),
            _ => "is not a finite number".to_owned(),
        };
        self.in_range(checker, prediction, mend, |_| String::new())
    }

    pub fn risks(&self, checker: &mut Checker) -> Result<Option<Vec<f64>>> {
        let read = |bound| self.in_range(checker, bound, |_| "is not a finite number".to_owned(), |_| String::new());
        self.risk_prediction.as_ref().map(read).transpose()
    }

    /// Reads labels or predictions, which must lie in the property's range.
    pub fn in_range(
        &self,
        checker: &mut Checker,
        bound: &Bound,
        fault_of_number: impl Fn(f64) -> String,
        mend_for_text: impl Fn(&str) -> String,
    ) -> Result<Vec<f64>> {
        match self.is_probability {
            true => checker.probabilities(bound, fault_of_number, mend_for_text),
            false => checker.numbers(bound, |value| value.abs() <= LARGEST, fault_of_number, mend_for_text),
        }
    }

    /// Typed as [`levelset_model::Coder::encode`] asks.
    pub fn features(&self, checker: &mut Checker) -> Result<Vec<ArrayRef>> {
        let slice = checker.slice;
        let feature = |(bound, usage): &(Bound, Use)| -> Result<ArrayRef> {
            Ok(match usage {
                Use::Category => bound.categories(slice)?,
                Use::Predicate => Arc::new(bound.test(slice)?),
                Use::Number => {
                    let mend =
                        |_: &str| format!(". If its values are categories, fit with --categorical '{}'", bound.text);
                    Arc::new(Float64Array::from(checker.numbers(bound, |_| true, |_| String::new(), mend)?))
                }
            })
        };
        self.features.iter().map(feature).collect()
    }
}

pub(crate) fn keep<T: Copy>(values: &[T], kept: &BooleanArray) -> Vec<T> {
    kept.values().set_indices().map(|row| values[row]).collect()
}

pub(crate) fn keep_columns(columns: &[ArrayRef], kept: &BooleanArray) -> Result<Vec<ArrayRef>> {
    let filter = FilterBuilder::new(kept).optimize().build();
    columns.iter().map(|column| Ok(filter.filter(column)?)).collect()
}

/// Stops at a value that cannot be right or, under `--skip-invalid`, notes its row.
pub(crate) struct Checker<'a> {
    pub slice: &'a Slice,
    skip_invalid: bool,
    /// A row may be listed more than once.
    pub invalid: Vec<usize>,
}

impl Checker<'_> {
    /// NaN stands for null.
    pub fn numbers(
        &mut self,
        bound: &Bound,
        is_valid: impl Fn(f64) -> bool,
        fault_of_number: impl Fn(f64) -> String,
        mend_for_text: impl Fn(&str) -> String,
    ) -> Result<Vec<f64>> {
        let array = bound.evaluate(self.slice)?;
        let values::Numbers { values, unreadable } =
            values::numbers(&array, self.slice.decimal_commas).map_err(|error| error.at(bound.describe()))?;
        let is_wrong = |value: f64| !is_valid(value) & !value.is_nan();
        let mut wrong = unreadable;
        if values.iter().any_wide(|&value| is_wrong(value)) {
            wrong.extend((0..values.len()).filter(|&row| is_wrong(values[row])));
        }
        self.refuse(wrong, |row| {
            let shown = values::show(&array, row);
            let fault = match values[row] {
                text if text.is_nan() => format!("is not a number{}", mend_for_text(&shown)),
                number => fault_of_number(number),
            };
            format!("{}: `{shown}` {fault}", bound.describe())
        })?;
        Ok(values)
    }

    /// Like [`Self::numbers`], from 0 to 1. What rounding has put just outside is brought back.
    pub fn probabilities(
        &mut self,
        bound: &Bound,
        fault_of_number: impl Fn(f64) -> String,
        mend_for_text: impl Fn(&str) -> String,
    ) -> Result<Vec<f64>> {
        let is_valid = |value: f64| (value - 0.5).abs() <= 0.5 + ROUNDING;
        let mut values = self.numbers(bound, is_valid, fault_of_number, mend_for_text)?;
        values.iter_mut().for_each(|value| *value = value.clamp(0.0, 1.0));
        Ok(values)
    }

    /// `fault` says where in a row the trouble lies, and what it is.
    pub fn refuse(&mut self, rows: Vec<usize>, fault: impl FnOnce(usize) -> String) -> Result<()> {
        if let Some(&row) = rows.iter().min().filter(|_| !self.skip_invalid) {
            let (number, fault) = (self.slice.row_numbers[row] + 1, fault(row));
            return Err(Error::invalid(format!("row {number}, {fault}. To skip such rows, give --skip-invalid")));
        }
        self.invalid.extend(rows);
        Ok(())
    }
}
