//! The rows that an explanation looks at: the input's first ones, and a random sample.

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::Float64Type,
    util::display::array_value_to_string,
};
use levelset_model::{Code, Inputs, Model, Predictor};
use serde::{Deserialize, Serialize};

/// The shares of columns and groups come from this many rows, so they are good to about a percentage point.
const RANDOM_ROWS: usize = 10_000;

#[derive(Serialize, Deserialize)]
pub(super) struct SampledRow {
    pub file: String,
    /// Within the file, from 0.
    pub number: u64,
    hash: u64,
    pub prediction: f64,
    pub risk: Option<f64>,
    pub codes: Vec<Code>,
    /// The value of each of the model's columns, as text. The random rows have none.
    pub values: Vec<Option<String>>,
}

/// The rows kept from some part of the input. Which are kept in the end does not depend on how the input was cut.
#[derive(Default, Serialize, Deserialize)]
pub struct RowSample {
    most_first: usize,
    /// In the order of file names, and of rows within a file.
    pub(super) first: Vec<SampledRow>,
    /// Those of least hash.
    pub(super) random: Vec<SampledRow>,
}

impl RowSample {
    /// Adds what was kept of other rows.
    pub fn merge(&mut self, other: RowSample) {
        self.most_first = self.most_first.max(other.most_first);
        // Files of two inputs may share a name, and then their rows share hashes.
        let content =
            |a: &SampledRow, b: &SampledRow| a.prediction.total_cmp(&b.prediction).then(a.codes.cmp(&b.codes));
        self.first.extend(other.first);
        self.first.sort_by(|a, b| (&a.file, a.number).cmp(&(&b.file, b.number)).then_with(|| content(a, b)));
        self.first.truncate(self.most_first);
        self.random.extend(other.random);
        self.random.sort_by(|a, b| a.hash.cmp(&b.hash).then_with(|| content(a, b)));
        self.random.truncate(RANDOM_ROWS);
    }
}

/// Picks the rows of a [`RowSample`].
pub struct RowSampler {
    predictor: Predictor,
    most_first: usize,
}

impl RowSampler {
    /// Keeps the input's `most_first` rows, beside the random ones.
    pub fn new(model: &Model, most_first: usize) -> Self {
        Self { predictor: Predictor::new(model), most_first }
    }

    /// Offers the `usable` rows of a batch. `places` has each row's number within `file`, and a hash of its place.
    pub fn add(&self, inputs: Inputs, usable: &[usize], file: &str, places: [&[u64]; 2], sample: &mut RowSample) {
        let ([numbers, hashes], codes) = (places, self.predictor.encode(inputs.features));
        let keep = |row: usize, values| SampledRow {
            file: file.to_owned(),
            number: numbers[row],
            hash: hashes[row],
            prediction: inputs.predictions[row],
            risk: inputs.risks.map(|risks| risks[row]),
            codes: codes.iter().map(|codes| codes[row]).collect(),
            values,
        };
        let last = sample.first.last().filter(|_| sample.first.len() == self.most_first);
        let is_early = |row: &&usize| last.is_none_or(|last| (file, numbers[**row]) <= (&*last.file, last.number));
        let shown = |&row: &usize| keep(row, inputs.features.iter().map(|array| text(array, row)).collect());
        let first = usable.iter().filter(is_early).take(self.most_first).map(shown).collect();
        let most_hash = sample.random.get(RANDOM_ROWS - 1).map_or(u64::MAX, |last| last.hash);
        let random = usable.iter().filter(|&&row| hashes[row] <= most_hash).map(|&row| keep(row, Vec::new())).collect();
        sample.merge(RowSample { most_first: self.most_first, first, random });
    }
}

fn text(array: &ArrayRef, row: usize) -> Option<String> {
    if array.slice(row, 1).logical_null_count() > 0 {
        return None;
    }
    match array.as_primitive_opt::<Float64Type>() {
        Some(numbers) => Some(numbers.value(row)).filter(|value| !value.is_nan()).map(|value| value.to_string()),
        None => array_value_to_string(array, row).ok(),
    }
}
