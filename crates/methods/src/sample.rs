//! The fitting rows of least hash: a sample that is the same however the input is cut up.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, StringArray},
    datatypes::{Float64Type, Int32Type},
};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Design, FeatureKind, Method, Rows,
    folds::{Members, cluster_of, mix},
};

const MOST_ROWS: usize = 1 << 18;
const MOST_VALUES: usize = 1 << 22;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sample {
    capacity: usize,
    /// Rows of greater hash cannot enter any more.
    threshold: u64,
    pub rows: Vec<SampleRow>,
    /// Row by row, a word per feature: a number's bits, a flag, or 1 + a position in `texts` (0 is null).
    cells: Vec<u64>,
    texts: Vec<String>,
    #[serde(skip)]
    text_positions: HashMap<String, u64>,
    is_text: Vec<bool>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SampleRow {
    hash: u64,
    cluster: u16,
    pub prediction: f64,
    /// Zero where none is logged.
    pub risk: f64,
    pub label: f64,
    pub weight: f64,
    /// Under a split key, equal rows are kept once.
    pub copies: u64,
}

impl Sample {
    pub fn new(design: &Design) -> Self {
        // Trees take their shapes from the sample.
        let most_values = MOST_VALUES * if matches!(design.method, Method::Boost { .. }) { 4 } else { 1 };
        Self {
            capacity: (most_values / design.features.len().max(1)).clamp(MOST_ROWS / 8, MOST_ROWS),
            threshold: u64::MAX,
            rows: Vec::new(),
            cells: Vec::new(),
            texts: Vec::new(),
            text_positions: HashMap::default(),
            is_text: design.features.iter().map(|feature| feature.kind == FeatureKind::Categorical).collect(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.threshold == u64::MAX
    }

    pub fn add(&mut self, rows: &Rows, fitting: &Members, design: &Design) {
        let features: Vec<_> =
            rows.features.iter().zip(&design.features).map(|(a, f)| Values::new(a, &f.kind)).collect();
        for (member, &row) in fitting.rows.iter().enumerate() {
            let row = row as usize;
            let weight = fitting.weights.as_ref().map_or(1.0, |weights| weights[member]);
            let (prediction, label) = (rows.predictions[row], rows.labels[row]);
            let risk = rows.risks.as_ref().map_or(0.0, |risks| risks[row]);
            let mut hash = mix(rows.units[row], 2);
            if design.is_clustered() {
                let words = features.iter().map(|values| values.word(row, |text| xxh3_64(text.as_bytes())));
                hash = words.chain([prediction, risk, label, weight].map(f64::to_bits)).fold(hash, mix);
            }
            if hash <= self.threshold {
                self.rows.push(SampleRow {
                    hash,
                    cluster: cluster_of(rows.units[row]),
                    prediction,
                    risk,
                    label,
                    weight,
                    copies: 1,
                });
                for values in &features {
                    let word = values.word(row, |text| self.intern(text));
                    self.cells.push(word);
                }
            }
        }
        if self.rows.len() >= 2 * self.capacity {
            self.prune();
        }
    }

    pub fn merge(&mut self, other: &Sample) {
        self.threshold = self.threshold.min(other.threshold);
        self.copy_from(other, 0..other.rows.len());
        self.prune();
    }

    /// Keeps the rows of least hash, in order of hash.
    pub fn prune(&mut self) {
        let mut order: Vec<(u64, u32)> = self.rows.iter().zip(0..).map(|(row, index)| (row.hash, index)).collect();
        order.sort_unstable();
        order.dedup_by(|later, first| {
            let is_equal = later.0 == first.0;
            if is_equal {
                self.rows[first.1 as usize].copies += self.rows[later.1 as usize].copies;
            }
            is_equal
        });
        if order.len() > self.capacity {
            self.threshold = self.threshold.min(order[self.capacity - 1].0);
        }
        let mut kept = Sample {
            rows: Vec::new(),
            cells: Vec::new(),
            texts: Vec::new(),
            text_positions: HashMap::default(),
            is_text: self.is_text.clone(),
            ..*self
        };
        kept.copy_from(self, order.into_iter().map(|(_, index)| index as usize));
        *self = kept;
    }

    fn copy_from(&mut self, other: &Sample, rows: impl Iterator<Item = usize>) {
        if self.text_positions.len() < self.texts.len() {
            self.text_positions = self.texts.iter().cloned().zip(1..).collect();
        }
        let (width, threshold) = (self.is_text.len(), self.threshold);
        let mut renumbered = vec![0; other.texts.len() + 1];
        for row in rows.filter(|&row| other.rows[row].hash <= threshold) {
            self.rows.push(other.rows[row]);
            for (feature, &word) in other.cells[row * width..][..width].iter().enumerate() {
                let is_text = self.is_text[feature] && word > 0;
                if is_text && renumbered[word as usize] == 0 {
                    renumbered[word as usize] = self.intern(&other.texts[word as usize - 1]);
                }
                self.cells.push(if is_text { renumbered[word as usize] } else { word });
            }
        }
    }

    fn intern(&mut self, text: &str) -> u64 {
        if let Some(&position) = self.text_positions.get(text) {
            return position;
        }
        self.texts.push(text.to_owned());
        self.text_positions.insert(text.to_owned(), self.texts.len() as u64);
        self.texts.len() as u64
    }

    fn words(&self, feature: usize) -> impl Iterator<Item = u64> {
        self.cells.iter().skip(feature).step_by(self.is_text.len()).copied()
    }

    pub fn numbers(&self, feature: usize) -> impl Iterator<Item = f64> {
        self.words(feature).map(f64::from_bits)
    }

    pub fn texts(&self, feature: usize) -> impl Iterator<Item = Option<&str>> {
        self.words(feature).map(|word| word.checked_sub(1).map(|position| self.texts[position as usize].as_str()))
    }

    /// How many rows of the input each sample row stands for.
    pub fn counts(&self, design: &Design) -> Vec<f64> {
        self.rows.iter().map(|row| row.copies as f64 * if design.has_counts() { row.weight } else { 1.0 }).collect()
    }

    pub fn to_rows(&self, design: &Design) -> Rows {
        let array = |(index, kind): (usize, &FeatureKind)| -> ArrayRef {
            match kind {
                FeatureKind::Categorical => Arc::new(self.texts(index).collect::<StringArray>()),
                FeatureKind::Numeric => Arc::new(Float64Array::from_iter_values(self.numbers(index))),
                FeatureKind::Group { .. } => {
                    Arc::new(self.words(index).map(|word| Some(word == 1)).collect::<BooleanArray>())
                }
            }
        };
        Rows {
            predictions: self.rows.iter().map(|row| row.prediction).collect(),
            risks: design.roles.risk_prediction.as_ref().map(|_| self.rows.iter().map(|row| row.risk).collect()),
            labels: self.rows.iter().map(|row| row.label).collect(),
            weights: Some(self.rows.iter().map(|row| row.weight * row.copies as f64).collect()),
            features: design.features.iter().map(|feature| &feature.kind).enumerate().map(array).collect(),
            units: self.rows.iter().map(|row| u64::from(row.cluster) << 1).collect(),
            held_out: None,
        }
    }
}

enum Values<'a> {
    Texts(Texts<'a>),
    Numbers(&'a Float64Array),
    Flags(&'a BooleanArray),
}

impl<'a> Values<'a> {
    fn new(array: &'a ArrayRef, kind: &FeatureKind) -> Self {
        match kind {
            FeatureKind::Categorical => Values::Texts(Texts::new(array)),
            FeatureKind::Numeric => Values::Numbers(array.as_primitive::<Float64Type>()),
            FeatureKind::Group { .. } => Values::Flags(array.as_boolean()),
        }
    }

    fn word(&self, row: usize, of_text: impl FnOnce(&str) -> u64) -> u64 {
        match self {
            Values::Texts(texts) => texts.entry(row).and_then(|entry| texts.text(entry)).map_or(0, of_text),
            // Adding zero makes −0 and 0 one value.
            Values::Numbers(numbers) if numbers.is_valid(row) && !numbers.value(row).is_nan() => {
                (numbers.value(row) + 0.0).to_bits()
            }
            Values::Numbers(_) => f64::NAN.to_bits(),
            Values::Flags(flags) => u64::from(flags.is_valid(row) && flags.value(row)),
        }
    }
}

/// A categorical array, with or without a dictionary.
pub(crate) struct Texts<'a> {
    keys: Option<&'a arrow::array::Int32Array>,
    pub entries: &'a StringArray,
}

impl<'a> Texts<'a> {
    pub fn new(array: &'a ArrayRef) -> Self {
        match array.as_dictionary_opt::<Int32Type>() {
            Some(dictionary) => Self { keys: Some(dictionary.keys()), entries: dictionary.values().as_string() },
            None => Self { keys: None, entries: array.as_string() },
        }
    }

    pub fn entry(&self, row: usize) -> Option<usize> {
        self.keys.map_or(Some(row), |keys| keys.is_valid(row).then(|| keys.values()[row] as usize))
    }

    pub fn text(&self, entry: usize) -> Option<&'a str> {
        self.entries.is_valid(entry).then(|| self.entries.value(entry))
    }
}
