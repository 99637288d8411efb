//! What the first pass learns of the rows. Nothing in it depends on their order.

use arrow::array::{Array, StringArray};
use foldhash::HashMap;
use levelset_model::period::Period;
use serde::{Deserialize, Serialize};

use super::{
    long_texts::{KeptTexts, LongTexts},
    outliers::Fences,
    periods::PeriodCounts,
    sample::Sample,
};
use crate::{
    config::{FeatureKind, MethodConfig},
    rows::{
        folds::{self, Members},
        input::Rows,
        packed::Floats,
        raw::{RawBatch, RawRows, text_of},
    },
    stats::{bounds::Bounds, exact_sum::ExactSum, weights::weighted},
};

/// Past this many distinct values, a column's frequent ones are taken from the sample.
const MOST_COUNTED: usize = 1 << 14;

/// Up to this many rows, one holdout is too noisy a check and its rows would be missed.
const SMALL_TABLE_ROWS: u64 = 50_000;

/// What the first pass learns: the ranges of labels and predictions, the counts of categories and periods, and a
/// sample.
///
/// Each thread adds its rows to a profile of its own. These are merged, and the result is [settled](Self::settle).
#[derive(Clone, Serialize, Deserialize)]
pub struct Profile {
    pub(crate) folds: [Extent; 3],
    /// Fitting rows per value of each categorical feature, while it has few enough values. Long ones are stand-ins.
    pub(crate) value_counts: Vec<Option<HashMap<String, u64>>>,
    pub(crate) sample: Sample,
    pub(crate) periods: PeriodCounts,
    /// The same with no row held out, while the table may be small enough to be cross-validated.
    pub(crate) whole: Option<Box<Profile>>,
    /// Set by [`Self::fence_outliers`].
    #[serde(skip)]
    pub(crate) fences: Fences,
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

impl Extent {
    fn add(&mut self, rows: &RawRows, config: &MethodConfig) {
        let labels = rows.labels.unpack();
        self.labels = self.labels.with(Bounds::of(&labels));
        self.predictions = self.predictions.with(Bounds::of(&rows.predictions.unpack()));
        if let Some(risks) = &rows.risks {
            self.risks = self.risks.with(Bounds::of(&risks.unpack()));
        }
        match rows.weights.as_ref().map(Floats::unpack) {
            Some(weights) => {
                let counted = config.has_counts().then(|| weights.iter().map(|&count| count as u64).sum());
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

    /// Adds the profile of other rows of the same job.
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
    /// The profile of no rows.
    pub fn new(config: &MethodConfig) -> Self {
        let may_be_whole = config.holdout > 0.0 && config.method.shifts().is_some_and(|own| own.cross_validation);
        Self { whole: may_be_whole.then(|| Box::new(Self::empty(config))), ..Self::empty(config) }
    }

    fn empty(config: &MethodConfig) -> Self {
        let tracked = |kind: &FeatureKind| (*kind == FeatureKind::Categorical).then(HashMap::default);
        let value_counts = config.features.iter().map(|feature| tracked(&feature.kind)).collect();
        Self {
            folds: Default::default(),
            value_counts,
            sample: Sample::new(config),
            periods: PeriodCounts::default(),
            whole: None,
            fences: Fences::default(),
        }
    }

    /// Saves time by sampling only as densely as this many usable rows call for. See [`Self::is_short`].
    pub fn expect(&mut self, rows: u64, config: &MethodConfig) {
        self.sample.expect(rows as f64 * (1.0 - config.holdout));
        // If the table is small after all, the profile is short, and is made again.
        self.whole.take_if(|_| !self.sample.is_complete() && self.sample.capacity as u64 > SMALL_TABLE_ROWS);
    }

    /// Call it before rows are added. With [`KeptTexts::First`], ask for [`Self::lacking_texts`] afterwards.
    pub fn keep_texts(&mut self, kept: &KeptTexts) {
        self.sample.long_texts.kept = kept.clone();
        self.whole.iter_mut().for_each(|whole| whole.keep_texts(kept));
    }

    /// Whether far fewer rows came than were expected, so that the profile must be made again without expecting any.
    pub fn is_short(&self) -> bool {
        self.sample.is_short()
    }

    /// Adds a batch of rows.
    pub fn add(&mut self, rows: &Rows, config: &MethodConfig) {
        self.add_and_pack(rows, config);
    }

    /// Adds a batch, and hands it back packed, so that it can be encoded later without being read again.
    pub fn add_and_pack(&mut self, rows: &Rows, config: &MethodConfig) -> RawBatch {
        if let Some(whole) = &mut self.whole {
            whole.add_folds(rows, config, &folds::unsplit(rows));
        }
        self.whole.take_if(|whole| whole.folds[0].rows > SMALL_TABLE_ROWS);
        self.add_folds(rows, config, &folds::split(rows, config))
    }

    fn add_folds(&mut self, rows: &Rows, config: &MethodConfig, folds: &[Members]) -> RawBatch {
        let batch = RawBatch::of(rows, config, folds);
        batch.folds.iter().for_each(|rows| self.folds[rows.fold as usize].add(rows, config));
        if let Some(periods) = &rows.periods {
            self.periods.add(periods, rows.weights.as_deref().filter(|_| config.has_counts()));
        }
        let Some(fitting) = batch.fitting() else { return batch };
        self.sample.add(fitting, &batch.entries, &folds[0].gather(&rows.units), config);
        let copies = folds[0].weights.as_deref().filter(|_| config.has_counts());
        for ((tracked, entries), keys) in self.value_counts.iter_mut().zip(&batch.entries).zip(&fitting.features) {
            if let Some((counts, entries)) = tracked.as_mut().zip(entries.as_ref()) {
                let keys = keys.whole().unpack(|key| key as u32);
                count_values(counts, entries, &keys, copies, &mut self.sample.long_texts);
            }
            tracked.take_if(|counts| counts.len() > MOST_COUNTED);
        }
        batch
    }

    pub fn merge(&mut self, other: Profile) {
        self.folds.iter_mut().zip(&other.folds).for_each(|(extent, other)| extent.merge(other));
        self.sample.merge(other.sample);
        self.periods.merge(other.periods);
        self.whole = self.whole.take().zip(other.whole).and_then(|(mut whole, other)| {
            whole.merge(*other);
            (whole.folds[0].rows <= SMALL_TABLE_ROWS).then_some(whole)
        });
        for (tracked, other) in self.value_counts.iter_mut().zip(other.value_counts) {
            let merged = tracked.take().zip(other).map(|(mut counts, other)| {
                other.into_iter().for_each(|(value, count)| *counts.entry(value).or_default() += count);
                counts
            });
            *tracked = merged.filter(|counts| counts.len() <= MOST_COUNTED);
        }
    }

    /// The latest period of any row that was read, with or without a label.
    pub fn latest_period(&self) -> Option<Period> {
        self.periods.latest
    }

    /// The same, but for a few rows whose dates lie far after all others. `--label-delay` counts back from it.
    pub fn last_period(&self, label_delay: u32) -> Option<Period> {
        // A mix of dates and numbers is refused later, and must not pass for stray rows.
        self.periods.listed().map_or(self.periods.latest, |_| self.periods.last(label_delay))
    }

    /// Whether any usable row is held out.
    pub fn has_holdout(&self) -> bool {
        self.folds[1..].iter().any(|fold| fold.rows > 0)
    }

    /// Drops the sampled rows that can no longer be kept. A fit needs this done.
    pub fn settle(&mut self) {
        self.sample.prune();
        self.whole.iter_mut().for_each(|whole| whole.settle());
        // With very many columns, a sample has no room for the table.
        self.whole.take_if(|whole| !whole.sample.is_complete());
    }

    /// The profile that a fit goes by.
    pub(crate) fn fitted(&self) -> &Profile {
        self.whole.as_deref().unwrap_or(self)
    }
}

fn count_values(
    counts: &mut HashMap<String, u64>,
    entries: &StringArray,
    keys: &[u32],
    copies: Option<&[f64]>,
    long_texts: &mut LongTexts,
) {
    let mut per_key = vec![0u64; entries.len() + 1];
    match copies {
        Some(copies) => keys.iter().zip(copies).for_each(|(&key, &copies)| per_key[key as usize] += copies as u64),
        None => keys.iter().for_each(|&key| per_key[key as usize] += 1),
    }
    let used = per_key.into_iter().enumerate().filter(|&(_, count)| count > 0);
    for (text, count) in used.filter_map(|(key, count)| Some((text_of(entries, key)?, count))) {
        let text = long_texts.shorten(text);
        match counts.get_mut(&*text) {
            Some(total) => *total += count,
            None => _ = counts.insert(text.into_owned(), count),
        }
    }
}
