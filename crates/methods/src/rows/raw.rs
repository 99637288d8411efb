//! Rows split into folds and packed, before the columns' codes are known. Keeping them saves decoding a file twice.

use arrow::{
    array::{Array, ArrayRef, AsArray, StringArray, UInt32Array},
    compute::take,
    datatypes::{Float64Type, Int32Type},
};
use foldhash::HashMap;
use levelset_model::simd::Wide;

use super::{
    folds::{self, FOLDS, Fold, Members},
    input::Rows,
    packed::{Floats, Integers},
};
use crate::config::{FeatureKind, MethodConfig};

/// A batch of rows that is split into folds and packed, but not yet encoded.
pub struct RawBatch {
    /// For each categorical feature, the texts that its keys stand for. Key 0 is null, and key k is entry k − 1.
    pub(crate) entries: Vec<Option<StringArray>>,
    /// Those that have rows.
    pub(crate) folds: Vec<RawRows>,
}

pub(crate) struct RawRows {
    pub fold: Fold,
    pub len: usize,
    /// Keys, numbers with NaN for null, or flags.
    pub features: Vec<Floats>,
    pub labels: Floats,
    pub predictions: Floats,
    pub risks: Option<Floats>,
    pub weights: Option<Floats>,
    /// Empty without a split key.
    pub clusters: Integers,
    /// Empty without `--time`.
    pub periods: Integers,
}

impl RawBatch {
    /// Splits and packs the rows.
    pub fn new(rows: &Rows, config: &MethodConfig) -> Self {
        Self::of(rows, config, &folds::split(rows, config))
    }

    /// `folds` begins with the fitting rows.
    pub(crate) fn of(rows: &Rows, config: &MethodConfig, folds: &[Members]) -> Self {
        let (features, entries): (Vec<_>, _) =
            rows.features.iter().zip(&config.features).map(|(array, feature)| pack(array, &feature.kind)).unzip();
        let (labels, predictions) = (Floats::of(&rows.labels), Floats::of(&rows.predictions));
        let risks = rows.risks.as_deref().map(Floats::of);
        let of_fold = |(fold, members): (Fold, &Members)| {
            let len = members.rows.len();
            let own =
                |values: &Floats| if len == rows.labels.len() { values.clone() } else { values.gather(&members.rows) };
            let keyed = if config.is_clustered() { &members.rows[..] } else { &[] };
            let clusters: Vec<_> = keyed.iter().map(|&row| folds::cluster_of(rows.units[row as usize])).collect();
            RawRows {
                fold,
                len,
                features: features.iter().map(own).collect(),
                labels: own(&labels),
                predictions: own(&predictions),
                risks: risks.as_ref().map(own),
                weights: members.weights.as_deref().map(Floats::of),
                clusters: Integers::pack(&clusters),
                periods: Integers::pack(
                    &rows.periods.as_ref().map_or(Vec::new(), |periods| members.gather(&periods.values)),
                ),
            }
        };
        let occupied = FOLDS.into_iter().zip(folds).filter(|(_, members)| !members.rows.is_empty());
        Self { entries, folds: occupied.map(of_fold).collect() }
    }

    pub(crate) fn fitting(&self) -> Option<&RawRows> {
        self.folds.first().filter(|rows| rows.fold == Fold::Fit)
    }

    /// How much memory it holds.
    pub fn bytes(&self) -> usize {
        let of_fold = |rows: &RawRows| {
            let floats =
                rows.features.iter().chain([&rows.labels, &rows.predictions]).chain(&rows.risks).chain(&rows.weights);
            floats.map(|values| values.bytes() + size_of::<Floats>()).sum::<usize>()
                + rows.clusters.bytes()
                + rows.periods.bytes()
        };
        let texts = self.entries.iter().flatten().map(Array::get_array_memory_size);
        self.folds.iter().map(of_fold).chain(texts).sum()
    }
}

pub(crate) fn text_of(entries: &StringArray, key: usize) -> Option<&str> {
    key.checked_sub(1).filter(|&entry| entries.is_valid(entry)).map(|entry| entries.value(entry))
}

fn pack(array: &ArrayRef, kind: &FeatureKind) -> (Floats, Option<StringArray>) {
    match kind {
        FeatureKind::Categorical => {
            let (keys, entries) = keyed(array);
            (Floats::Whole(Integers::pack(&keys)), Some(entries))
        }
        FeatureKind::Numeric => {
            let values = array.as_primitive::<Float64Type>().values();
            let with_nan = || Floats::pack(with_nulls_as(f64::NAN, values.to_vec(), array));
            (if array.null_count() == 0 { Floats::of(values) } else { with_nan() }, None)
        }
        FeatureKind::Group { .. } => {
            let flags = array.as_boolean().values().iter().map(u8::from).collect();
            (Floats::Whole(Integers::pack(&with_nulls_as(0, flags, array))), None)
        }
    }
}

fn with_nulls_as<T: Copy>(null: T, mut values: Vec<T>, array: &ArrayRef) -> Vec<T> {
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(|row| values[row] = null);
    }
    values
}

/// Keys into at most as many entries as there are rows.
fn keyed(array: &ArrayRef) -> (Vec<i32>, StringArray) {
    let Some(dictionary) = array.as_dictionary_opt::<Int32Type>() else {
        let (mut known, mut entries) = (HashMap::default(), Vec::new());
        let mut key_of = |text| {
            *known.entry(text).or_insert_with(|| {
                entries.push(text);
                entries.len() as i32
            })
        };
        let keys = array.as_string::<i32>().iter().map(|text| text.map_or(0, &mut key_of)).collect();
        return (keys, StringArray::from(entries));
    };
    let entries = dictionary.values().as_string();
    let keys = dictionary.keys().values().iter().map(|key| key.wrapping_add(1)).collect_wide();
    let mut keys = with_nulls_as(0, keys, array);
    if entries.len() <= keys.len() {
        return (keys, entries.clone());
    }
    let (mut renumbered, mut used) = (vec![0; entries.len() + 1], Vec::new());
    for key in keys.iter_mut().filter(|key| **key > 0) {
        if renumbered[*key as usize] == 0 {
            used.push(*key as u32 - 1);
            renumbered[*key as usize] = used.len() as i32;
        }
        *key = renumbered[*key as usize];
    }
    (keys, take(entries, &UInt32Array::from(used), None).expect("keys are within their dictionary").as_string().clone())
}
