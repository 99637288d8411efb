//! Each feature as a model's column: its frequent values, or its bucket edges.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use levelset_model::{Coder, Column, MAX_VALUES};
use serde::{Deserialize, Serialize};

use super::{
    family::{COARSE_BUCKETS, FINE_BUCKETS, MOST_DISCRETE},
    first_pass::Profile,
    long_texts::{KeptTexts, is_stand_in},
};
use crate::{
    config::{FeatureKind, Method, MethodConfig},
    stats::buckets,
};

const TREE_BUCKETS: usize = 255;

/// A column with more values than a model lists.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pooled {
    pub column: String,
    pub values_kept: usize,
    /// The share of fitting rows whose value was not kept; they get no patch of this column.
    pub share_of_rows: f64,
}

/// A feature's column, about how many fitting rows have each of its codes, and what it pools.
pub(crate) fn describe(
    index: usize,
    config: &MethodConfig,
    profile: &Profile,
    sample_counts: &[f64],
) -> (Column, Vec<f64>, Option<Pooled>) {
    let name = config.features[index].name.clone();
    match &config.features[index].kind {
        FeatureKind::Group { sql } => (Column::Group { name, sql: sql.clone() }, Vec::new(), None),
        FeatureKind::Categorical => categorical_column(name, index, profile, sample_counts),
        FeatureKind::Numeric => {
            let distinct = buckets::distinct(profile.sample.numbers(index), sample_counts);
            let wanted = match config.method {
                _ if distinct.len() <= MOST_DISCRETE => MOST_DISCRETE,
                Method::Span(_) | Method::Audit { .. } => FINE_BUCKETS,
                Method::Boost(_) | Method::Auto(_) => TREE_BUCKETS,
                Method::Cell { .. } => COARSE_BUCKETS,
            };
            let counts: Vec<f64> = distinct.iter().map(|(_, count)| *count).collect();
            // Common values can add buckets, and a tree's must fit in a byte.
            let mut attempts = (1..=wanted).rev().map(|wanted| buckets::cuts(&counts, wanted));
            let cuts = attempts.find(|cuts| cuts.len() < TREE_BUCKETS).unwrap_or_default();
            let mut edges: Vec<f64> =
                cuts.iter().map(|&cut| buckets::edge_between(distinct[cut - 1].0, distinct[cut].0)).collect();
            edges.dedup();
            let column = Column::Numeric { name, edges, whole: distinct.iter().all(|(value, _)| value.fract() == 0.0) };
            let values: arrow::array::Float64Array = distinct.iter().map(|(value, _)| *value).collect();
            let mut counts = vec![0.0; column.code_count()];
            for (code, (_, count)) in Coder::new(&column).encode(&values).into_iter().zip(distinct) {
                counts[usize::from(code)] += count;
            }
            (column, counts, None)
        }
    }
}

/// A categorical feature's values with their fitting rows, the most frequent first. Long ones are stand-ins.
struct Ranking<'a> {
    counted: Vec<(&'a str, f64)>,
    /// How many of them the column lists.
    listed: usize,
    is_pooled: bool,
}

fn rank<'a>(index: usize, profile: &'a Profile, sample_counts: &[f64]) -> Ranking<'a> {
    let (mut counted, least_kept): (Vec<(&str, f64)>, f64) = match &profile.value_counts[index] {
        Some(tracked) => (tracked.iter().map(|(value, &rows)| (value.as_str(), rows as f64)).collect(), 1.0),
        None => {
            let mut sampled: HashMap<&str, f64> = HashMap::default();
            let values = profile.sample.texts(index).zip(sample_counts);
            values
                .filter_map(|(value, rows)| Some((value?, rows)))
                .for_each(|(value, rows)| *sampled.entry(value).or_default() += rows);
            let inflation = profile.folds[0].rows as f64 / sample_counts.iter().sum::<f64>();
            (sampled.into_iter().map(|(value, rows)| (value, rows * inflation)).collect(), inflation)
        }
    };
    let text = |value| profile.sample.long_texts.restore(value);
    counted.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then_with(|| text(a.0).cmp(text(b.0))));
    let is_pooled = counted.len() > MAX_VALUES || profile.value_counts[index].is_none();
    // Where some values must go, those seen only a few times go too: they could never be patched.
    let frequent = counted.partition_point(|&(_, rows)| !is_pooled || rows >= (4.0 * least_kept).max(30.0));
    Ranking { counted, listed: frequent.min(MAX_VALUES), is_pooled }
}

fn categorical_column(
    name: String,
    index: usize,
    profile: &Profile,
    sample_counts: &[f64],
) -> (Column, Vec<f64>, Option<Pooled>) {
    let Ranking { counted, listed, is_pooled } = rank(index, profile, sample_counts);
    let (kept, dropped) = counted.split_at(listed);
    let share_of_rows = dropped.iter().map(|(_, rows)| rows).sum::<f64>() / profile.folds[0].rows as f64;
    let pooled = is_pooled.then(|| Pooled { column: name.clone(), values_kept: kept.len(), share_of_rows });
    let counts = std::iter::once(0.0).chain(kept.iter().map(|(_, rows)| *rows)).collect();
    let values = kept.iter().map(|(value, _)| profile.sample.long_texts.restore(value).to_owned()).collect();
    (Column::Categorical { name, values }, counts, pooled)
}

impl Profile {
    /// Drops the long texts that no column will list. If it lacks one that a column may, the profile must be made
    /// again, keeping the texts that this returns. Call it once the profile is settled.
    pub fn lacking_texts(&mut self, config: &MethodConfig) -> Option<KeptTexts> {
        if let Some(whole) = &mut self.whole {
            return whole.lacking_texts(config);
        }
        if !self.sample.long_texts.are_used {
            return None;
        }
        let (sample_counts, mut wanted) = (self.sample.counts(config), BTreeSet::new());
        for index in (0..config.features.len()).filter(|&at| config.features[at].kind == FeatureKind::Categorical) {
            let Ranking { counted, listed, .. } = rank(index, self, &sample_counts);
            // Ties with the last value are settled by their texts.
            let least = counted[..listed].last().map_or(f64::INFINITY, |(_, rows)| *rows);
            let values = counted.iter().take_while(|(_, rows)| *rows >= least).map(|(value, _)| *value);
            wanted.extend(values.filter(|value| is_stand_in(value)).map(str::to_owned));
        }
        let texts = &mut self.sample.long_texts;
        texts.retain(&wanted);
        (!wanted.iter().all(|stand_in| texts.has(stand_in))).then(|| KeptTexts::Only(Arc::new(wanted)))
    }
}
