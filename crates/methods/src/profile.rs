//! What the first pass learns of the rows. Nothing in it depends on their order.

use arrow::array::{Array, StringArray};
use foldhash::HashMap;
use levelset_model::simd::Wide;
use serde::{Deserialize, Serialize};

use crate::{
    Design, FeatureKind, RawBatch, Rows,
    exact::ExactSum,
    folds,
    packed::Floats,
    pass::weighted,
    raw::{RawRows, text_of},
    sample::Sample,
};

/// Past this many distinct values, a column's frequent ones are taken from the sample.
const MOST_COUNTED: usize = 1 << 14;

#[derive(Clone, Serialize, Deserialize)]
pub struct Profile {
    pub(crate) folds: [Extent; 3],
    /// Fitting rows per value of each categorical feature, while it has few enough values.
    pub(crate) tallies: Vec<Option<HashMap<String, u64>>>,
    pub(crate) sample: Sample,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Extent {
    /// A count weight counts as that many rows.
    pub rows: u64,
    pub weight: ExactSum,
    pub weighted_labels: ExactSum,
    pub weights: Bounds,
    pub labels: Bounds,
    pub predictions: Bounds,
    pub risks: Bounds,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub least: f64,
    pub most: f64,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { least: f64::MAX, most: f64::MIN }
    }
}

impl Bounds {
    pub fn of(values: &[f64]) -> Self {
        // As these integers, floats keep their order, and vector units may take them in any.
        let ordered = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
        let key = move |value: f64| ordered(value.to_bits() as i64);
        let (least, most) = values.iter().fold_wide((key(f64::MAX), key(f64::MIN)), |(least, most), &value| {
            let (low, high) = if value.is_nan() { (i64::MAX, i64::MIN) } else { (key(value), key(value)) };
            (least.min(low), most.max(high))
        });
        let [least, most] = [least, most].map(|key| f64::from_bits(ordered(key) as u64) + 0.0);
        Self { least, most }
    }

    pub fn with(self, other: Self) -> Self {
        Self {
            least: if other.least < self.least { other.least + 0.0 } else { self.least },
            most: if other.most > self.most { other.most + 0.0 } else { self.most },
        }
    }
}

impl Extent {
    fn add(&mut self, rows: &RawRows, design: &Design) {
        let labels = rows.labels.unpack();
        self.labels = self.labels.with(Bounds::of(&labels));
        self.predictions = self.predictions.with(Bounds::of(&rows.predictions.unpack()));
        if let Some(risks) = &rows.risks {
            self.risks = self.risks.with(Bounds::of(&risks.unpack()));
        }
        match rows.weights.as_ref().map(Floats::unpack) {
            Some(weights) => {
                let counted = design.has_counts().then(|| weights.iter().map(|&count| count as u64).sum());
                self.rows = self.rows.saturating_add(counted.unwrap_or(rows.len as u64));
                self.weights = self.weights.with(Bounds::of(&weights));
                self.weighted_labels.add_all(weighted(labels, &weights));
                self.weight.add_all(weights);
            }
            None => {
                self.rows += rows.len as u64;
                self.weights = Bounds { least: 1.0, most: 1.0 };
                self.weight.add(rows.len as f64);
                self.weighted_labels.add_all(labels);
            }
        }
    }

    pub fn merge(&mut self, other: &Extent) {
        self.rows = self.rows.saturating_add(other.rows);
        self.weight.merge(&other.weight);
        self.weighted_labels.merge(&other.weighted_labels);
        self.weights = self.weights.with(other.weights);
        self.labels = self.labels.with(other.labels);
        self.predictions = self.predictions.with(other.predictions);
        self.risks = self.risks.with(other.risks);
    }
}

impl Profile {
    pub fn new(design: &Design) -> Self {
        let tally = |kind: &FeatureKind| (*kind == FeatureKind::Categorical).then(HashMap::default);
        let tallies = design.features.iter().map(|feature| tally(&feature.kind)).collect();
        Self { folds: Default::default(), tallies, sample: Sample::new(design) }
    }

    /// Saves time by sampling only as densely as this many usable rows call for. See [`Self::is_short`].
    pub fn expect(&mut self, rows: u64, design: &Design) {
        self.sample.expect(rows as f64 * (1.0 - design.holdout));
    }

    /// Whether far fewer rows came than were expected, so that the profile must be made again without expecting any.
    pub fn is_short(&self) -> bool {
        self.sample.is_short()
    }

    pub fn add(&mut self, rows: &Rows, design: &Design) {
        self.add_and_pack(rows, design);
    }

    pub fn add_and_pack(&mut self, rows: &Rows, design: &Design) -> RawBatch {
        let folds = folds::split(rows, design);
        let batch = RawBatch::of(rows, design, &folds);
        batch.folds.iter().for_each(|rows| self.folds[rows.fold as usize].add(rows, design));
        let Some(fitting) = batch.fitting() else { return batch };
        self.sample.add(fitting, &batch.entries, &folds[0].gather(&rows.units), design);
        let copies = folds[0].weights.as_deref().filter(|_| design.has_counts());
        for ((tally, entries), keys) in self.tallies.iter_mut().zip(&batch.entries).zip(&fitting.features) {
            if let Some((counts, entries)) = tally.as_mut().zip(entries.as_ref()) {
                count_values(counts, entries, &keys.whole().unpack(|key| key as u32), copies);
            }
            tally.take_if(|counts| counts.len() > MOST_COUNTED);
        }
        batch
    }

    pub fn merge(&mut self, other: Profile) {
        self.folds.iter_mut().zip(&other.folds).for_each(|(extent, other)| extent.merge(other));
        self.sample.merge(other.sample);
        for (tally, other) in self.tallies.iter_mut().zip(other.tallies) {
            let merged = tally.take().zip(other).map(|(mut counts, other)| {
                other.into_iter().for_each(|(value, count)| *counts.entry(value).or_default() += count);
                counts
            });
            *tally = merged.filter(|counts| counts.len() <= MOST_COUNTED);
        }
    }

    pub fn has_holdout(&self) -> bool {
        self.folds[1..].iter().any(|fold| fold.rows > 0)
    }

    /// Drops the sampled rows that can no longer be kept. A fit needs this done.
    pub fn settle(&mut self) {
        self.sample.prune();
    }
}

fn count_values(counts: &mut HashMap<String, u64>, entries: &StringArray, keys: &[u32], copies: Option<&[f64]>) {
    let mut per_key = vec![0u64; entries.len() + 1];
    match copies {
        Some(copies) => keys.iter().zip(copies).for_each(|(&key, &copies)| per_key[key as usize] += copies as u64),
        None => keys.iter().for_each(|&key| per_key[key as usize] += 1),
    }
    let used = per_key.into_iter().enumerate().filter(|&(_, count)| count > 0);
    for (text, count) in used.filter_map(|(key, count)| Some((text_of(entries, key)?, count))) {
        match counts.get_mut(text) {
            Some(total) => *total += count,
            None => _ = counts.insert(text.to_owned(), count),
        }
    }
}
