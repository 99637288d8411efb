//! What the first pass learns of the rows. Nothing in it depends on their order.

use arrow::array::{Array, ArrayRef};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{
    Design, FeatureKind, Rows,
    exact::ExactSum,
    folds::{self, Members},
    sample::{Sample, Texts},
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
        values.iter().fold(Self::default(), |bounds, &value| bounds.with(Self { least: value, most: value }))
    }

    pub fn with(self, other: Self) -> Self {
        Self {
            least: if other.least < self.least { other.least + 0.0 } else { self.least },
            most: if other.most > self.most { other.most + 0.0 } else { self.most },
        }
    }
}

impl Extent {
    fn add(&mut self, rows: &Rows, members: &Members, design: &Design) {
        let labels = members.gather(&rows.labels);
        self.labels = self.labels.with(Bounds::of(&labels));
        self.predictions = self.predictions.with(Bounds::of(&members.gather(&rows.predictions)));
        if let Some(risks) = &rows.risks {
            self.risks = self.risks.with(Bounds::of(&members.gather(risks)));
        }
        match &members.weights {
            Some(weights) => {
                let counted = design.has_counts().then(|| weights.iter().map(|&count| count as u64).sum());
                self.rows = self.rows.saturating_add(counted.unwrap_or(weights.len() as u64));
                self.weights = self.weights.with(Bounds::of(weights));
                self.weight.extend(weights.iter().copied());
                self.weighted_labels.extend(weights.iter().zip(labels).map(|(weight, label)| weight * label));
            }
            None if labels.is_empty() => {}
            None => {
                self.rows += labels.len() as u64;
                self.weights = Bounds { least: 1.0, most: 1.0 };
                self.weight.add(labels.len() as f64);
                self.weighted_labels.extend(labels);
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

    pub fn add(&mut self, rows: &Rows, design: &Design) {
        let folds = folds::split(rows, design);
        for (extent, members) in self.folds.iter_mut().zip(&folds) {
            extent.add(rows, members, design);
        }
        self.sample.add(rows, &folds[0], design);
        for (tally, array) in self.tallies.iter_mut().zip(&rows.features) {
            if let Some(counts) = tally {
                count_values(counts, array, &folds[0], design);
            }
            tally.take_if(|counts| counts.len() > MOST_COUNTED);
        }
    }

    pub fn merge(&mut self, other: Profile) {
        self.folds.iter_mut().zip(&other.folds).for_each(|(extent, other)| extent.merge(other));
        self.sample.merge(&other.sample);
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

fn count_values(counts: &mut HashMap<String, u64>, array: &ArrayRef, fitting: &Members, design: &Design) {
    let texts = Texts::new(array);
    let copies = fitting.weights.as_ref().filter(|_| design.has_counts());
    let mut per_entry = vec![0u64; texts.entries.len()];
    for (member, &row) in fitting.rows.iter().enumerate() {
        if let Some(entry) = texts.entry(row as usize) {
            per_entry[entry] += copies.map_or(1, |copies| copies[member] as u64);
        }
    }
    let used = per_entry.into_iter().enumerate().filter(|&(_, count)| count > 0);
    for (text, count) in used.filter_map(|(entry, count)| Some((texts.text(entry)?, count))) {
        match counts.get_mut(text) {
            Some(total) => *total += count,
            None => _ = counts.insert(text.to_owned(), count),
        }
    }
}
