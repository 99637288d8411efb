//! The fitting rows of least hash: a sample that is the same however the input is cut up.

use std::{borrow::Cow, sync::Arc};

use arrow::array::{Array, ArrayRef, BooleanArray, DictionaryArray, Float64Array, Int32Array, StringArray};
use foldhash::HashMap;
use levelset_model::{
    period::Period,
    selection::{gather, positions},
    simd::Wide,
};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::long_texts::LongTexts;
use crate::{
    config::{FeatureKind, Method, MethodConfig},
    rows::{
        folds::cluster_of,
        input::Rows,
        packed::Floats,
        raw::{RawRows, text_of},
    },
    stats::hash::mix,
};

const MOST_ROWS: usize = 1 << 18;
const MOST_VALUES: usize = 1 << 22;

/// A guess at the sample's density leaves room for a third of the rows to be unusable.
const MARGIN: f64 = 1.5;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub capacity: usize,
    /// Rows of greater hash cannot enter any more.
    threshold: u64,
    pub rows: Vec<SampleRow>,
    features: Vec<SampleColumn>,
    /// Those of the whole profile.
    pub long_texts: LongTexts,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SampleRow {
    hash: u64,
    cluster: u16,
    /// Zero without `--time`.
    period: Period,
    pub prediction: f64,
    /// Zero where none is logged.
    pub risk: f64,
    pub label: f64,
    pub weight: f64,
    /// Under a split key, equal rows are kept once.
    pub copies: u64,
}

#[derive(Clone, Serialize, Deserialize)]
enum SampleColumn {
    /// NaN is null.
    Numbers(Vec<f64>),
    Flags(Vec<bool>),
    /// Key 0 is null, and key k is text k − 1.
    Texts(Vec<u32>, Texts),
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Texts {
    /// Long ones are stand-ins.
    listed: Vec<Arc<str>>,
    #[serde(skip)]
    keys: HashMap<Arc<str>, u32>,
}

impl Texts {
    fn get(&self, key: usize) -> Option<&str> {
        key.checked_sub(1).map(|position| &*self.listed[position])
    }

    /// Turns keys into another list of `len` texts into keys of this one.
    fn adopt<'a>(&mut self, keys: &mut [u32], len: usize, mut text_of: impl FnMut(usize) -> Option<Cow<'a, str>>) {
        if self.keys.len() < self.listed.len() {
            self.keys = self.listed.iter().cloned().zip(1..).collect();
        }
        let mut adopted = vec![None; len + 1];
        for key in keys {
            let old = *key as usize;
            *key = *adopted[old].get_or_insert_with(|| text_of(old).map_or(0, |text| self.intern(&text)));
        }
    }

    fn intern(&mut self, text: &str) -> u32 {
        if let Some(&key) = self.keys.get(text) {
            return key;
        }
        let text = Arc::<str>::from(text);
        self.listed.push(text.clone());
        self.keys.insert(text, self.listed.len() as u32);
        self.listed.len() as u32
    }
}

impl Sample {
    pub fn new(config: &MethodConfig) -> Self {
        let (most_values, most_rows) = match config.method {
            // Trees take their shapes from the sample.
            Method::Boost(_) | Method::Auto(_) => (4 * MOST_VALUES, MOST_ROWS),
            // Each step of its search goes through the sample, which only shows how groups overlap.
            Method::Span(_) => (MOST_VALUES, MOST_ROWS / 2),
            _ => (MOST_VALUES, MOST_ROWS),
        };
        let column = |kind: &FeatureKind| match kind {
            FeatureKind::Categorical => SampleColumn::Texts(Vec::new(), Texts::default()),
            FeatureKind::Numeric => SampleColumn::Numbers(Vec::new()),
            FeatureKind::Group { .. } => SampleColumn::Flags(Vec::new()),
        };
        Self {
            capacity: (most_values / config.features.len().max(1)).clamp(MOST_ROWS / 8, most_rows),
            threshold: u64::MAX,
            rows: Vec::new(),
            features: config.features.iter().map(|feature| column(&feature.kind)).collect(),
            long_texts: LongTexts::default(),
        }
    }

    /// The most memory that it takes while this many rows are added.
    pub fn most_bytes(&self, rows: u64) -> usize {
        let of_value = |column: &SampleColumn| match column {
            SampleColumn::Numbers(_) => size_of::<f64>(),
            SampleColumn::Flags(_) => size_of::<bool>(),
            SampleColumn::Texts(..) => size_of::<u32>(),
        };
        let row_bytes = size_of::<SampleRow>() + self.features.iter().map(of_value).sum::<usize>();
        rows.min(2 * self.capacity as u64) as usize * row_bytes
    }

    pub fn expect(&mut self, fitting_rows: f64) {
        self.threshold = (MARGIN * self.capacity as f64 / fitting_rows * u64::MAX as f64) as u64;
    }

    pub fn is_complete(&self) -> bool {
        self.threshold == u64::MAX
    }

    pub fn is_short(&self) -> bool {
        !self.is_complete() && self.rows.len() < self.capacity
    }

    pub fn add(&mut self, rows: &RawRows, entries: &[Option<StringArray>], units: &[u64], config: &MethodConfig) {
        let mut hashes = units.iter().map(|&unit| mix(unit, 2)).collect_wide();
        if config.is_clustered() || config.has_row_ids {
            mix_in_values(&mut hashes, rows, entries);
        }
        let threshold = self.threshold;
        let chosen = positions(hashes.iter().map(|&hash| u8::from(hash <= threshold)).collect_wide());
        let of = |values: &Floats| values.gather(&chosen).unpack();
        let (predictions, labels) = (of(&rows.predictions), of(&rows.labels));
        let (risks, weights) = (rows.risks.as_ref().map(of), rows.weights.as_ref().map(of));
        let periods = config.time.as_ref().map(|_| rows.periods.gather(&chosen).unpack(|period| period));
        self.rows.extend(chosen.iter().enumerate().map(|(at, &row)| SampleRow {
            hash: hashes[row as usize],
            cluster: cluster_of(units[row as usize]),
            period: periods.as_ref().map_or(0, |periods| periods[at]),
            prediction: predictions[at],
            risk: risks.as_ref().map_or(0.0, |risks| risks[at]),
            label: labels[at],
            weight: weights.as_ref().map_or(1.0, |weights| weights[at]),
            copies: 1,
        }));
        for ((column, values), entries) in self.features.iter_mut().zip(&rows.features).zip(entries) {
            match (column, entries) {
                (SampleColumn::Texts(keys, texts), Some(entries)) => {
                    let mut new = values.whole().gather(&chosen).unpack(|key| key as u32);
                    texts.adopt(&mut new, entries.len(), |key| Some(self.long_texts.shorten(text_of(entries, key)?)));
                    keys.extend(new);
                }
                (SampleColumn::Numbers(numbers), _) => numbers.extend(of(values).into_iter().map(canonical)),
                (SampleColumn::Flags(flags), _) => {
                    flags.extend(values.whole().gather(&chosen).unpack(|flag| flag == 1))
                }
                _ => unreachable!("categories come with their entries"),
            }
        }
        if self.rows.len() >= 2 * self.capacity {
            self.prune();
        }
    }

    /// It may need pruning afterwards.
    pub fn merge(&mut self, other: Sample) {
        self.threshold = self.threshold.min(other.threshold);
        self.rows.extend(other.rows);
        self.long_texts.merge(other.long_texts);
        for columns in self.features.iter_mut().zip(other.features) {
            match columns {
                (SampleColumn::Numbers(numbers), SampleColumn::Numbers(other)) => numbers.extend(other),
                (SampleColumn::Flags(flags), SampleColumn::Flags(other)) => flags.extend(other),
                (SampleColumn::Texts(keys, texts), SampleColumn::Texts(mut new, other)) => {
                    texts.adopt(&mut new, other.listed.len(), |key| other.get(key).map(Cow::from));
                    keys.extend(new);
                }
                _ => unreachable!("only samples of one design merge"),
            }
        }
        if self.rows.len() >= 2 * self.capacity {
            self.prune();
        }
    }

    /// Keeps the rows of least hash, in order of hash.
    pub fn prune(&mut self) {
        let is_within = |row: &SampleRow| row.hash <= self.threshold;
        if self.rows.len() <= self.capacity
            && self.rows.is_sorted_by(|a, b| a.hash < b.hash)
            && self.rows.last().is_none_or(is_within)
        {
            return;
        }
        let numbered = self.rows.iter().zip(0..).filter(|(row, _)| is_within(row));
        let mut order: Vec<(u64, u32)> = numbered.map(|(row, index)| (row.hash, index)).collect();
        order.sort_unstable_by_key(|&(hash, _)| hash);
        order.dedup_by(|later, first| {
            let is_equal = later.0 == first.0;
            if is_equal {
                self.rows[first.1 as usize].copies += self.rows[later.1 as usize].copies;
            }
            is_equal
        });
        if order.len() > self.capacity {
            self.threshold = order[self.capacity - 1].0;
        }
        let kept: Vec<u32> = order.into_iter().take(self.capacity).map(|(_, index)| index).collect();
        self.rows = gather(&self.rows, &kept);
        for column in &mut self.features {
            match column {
                SampleColumn::Numbers(numbers) => *numbers = gather(numbers, &kept),
                SampleColumn::Flags(flags) => *flags = gather(flags, &kept),
                SampleColumn::Texts(keys, texts) => {
                    let old = std::mem::take(texts);
                    *keys = gather(keys, &kept);
                    texts.adopt(keys, old.listed.len(), |key| old.get(key).map(Cow::from));
                }
            }
        }
    }

    pub fn numbers(&self, feature: usize) -> impl Iterator<Item = f64> {
        let SampleColumn::Numbers(numbers) = &self.features[feature] else { unreachable!("it is a numeric feature") };
        numbers.iter().copied()
    }

    /// Long ones are stand-ins.
    pub fn texts(&self, feature: usize) -> impl Iterator<Item = Option<&str>> {
        let SampleColumn::Texts(keys, texts) = &self.features[feature] else {
            unreachable!("it is a categorical feature")
        };
        keys.iter().map(|&key| texts.get(key as usize))
    }

    /// How many rows of the input each sample row stands for.
    pub fn counts(&self, config: &MethodConfig) -> Vec<f64> {
        self.rows.iter().map(|row| row.copies as f64 * if config.has_counts() { row.weight } else { 1.0 }).collect()
    }

    pub fn to_rows(&self, config: &MethodConfig) -> Rows {
        let array = |column: &SampleColumn| -> ArrayRef {
            match column {
                SampleColumn::Texts(keys, texts) => {
                    let text = |key| texts.get(key).map(|text| self.long_texts.restore(text));
                    let entries: StringArray = (0..=texts.listed.len()).map(text).collect();
                    let keys = Int32Array::from_iter_values(keys.iter().map(|&key| key as i32));
                    Arc::new(DictionaryArray::new(keys, Arc::new(entries)))
                }
                SampleColumn::Flags(flags) => Arc::new(BooleanArray::from(flags.clone())),
                SampleColumn::Numbers(numbers) => Arc::new(Float64Array::from(numbers.clone())),
            }
        };
        Rows {
            predictions: self.rows.iter().map(|row| row.prediction).collect(),
            risks: config.roles.risk_prediction.as_ref().map(|_| self.rows.iter().map(|row| row.risk).collect()),
            labels: self.rows.iter().map(|row| row.label).collect(),
            weights: Some(self.rows.iter().map(|row| row.weight * row.copies as f64).collect()),
            features: self.features.iter().map(array).collect(),
            units: self.rows.iter().map(|row| u64::from(row.cluster) << 1).collect(),
            held_out: None,
            periods: config.time.as_ref().map(|_| Vec::from_iter(self.rows.iter().map(|row| row.period)).into()),
        }
    }
}

/// All NaNs are one value, and so are −0 and 0.
fn canonical(number: f64) -> f64 {
    if number.is_nan() { f64::NAN } else { number + 0.0 }
}

/// Rows may share a split key or an id, so then a row's hash is of its values too.
fn mix_in_values(hashes: &mut [u64], rows: &RawRows, entries: &[Option<StringArray>]) {
    let roles = [&rows.predictions, &rows.labels].into_iter().chain(&rows.risks).chain(&rows.weights);
    for (values, entries) in rows.features.iter().zip(entries).chain(roles.map(|values| (values, &None))) {
        let words = match entries {
            Some(entries) => {
                let hash = |key| text_of(entries, key).map_or(0, |text| xxh3_64(text.as_bytes()));
                let of_key: Vec<u64> = (0..=entries.len()).map(hash).collect();
                values.whole().unpack(|key| of_key[key as usize])
            }
            None => values.unpack().iter().map(|&number| canonical(number).to_bits()).collect_wide(),
        };
        hashes.iter_mut().zip(&words).for_each_wide(|(hash, &word)| *hash = mix(*hash, word));
    }
    let periods = rows.periods.unpack(|period| period as u64);
    hashes.iter_mut().zip(&periods).for_each_wide(|(hash, &period)| *hash = mix(*hash, period));
}
