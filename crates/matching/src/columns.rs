//! The columns that make groups of edges. Code 0 is null, and the others count from 1.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// The most columns, and the most rules.
pub const MOST_COLUMNS: usize = 32;
/// The columns share this many categories, since the regression's time grows with the cube of their number.
const MOST_CATEGORIES: usize = 512;
const BUCKETS: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Column {
    /// The values are in order, and the code after the last stands for all others.
    Categorical { name: String, values: Vec<String> },
    /// A bucket runs from one edge to just under the next.
    Numeric { name: String, edges: Vec<f64> },
}

impl Column {
    /// Lists the most frequent of `texts`, for one of `columns` columns. Beside it is whether some were left out.
    pub fn categorical(name: &str, texts: &[Option<&str>], columns: usize) -> (Self, bool) {
        let mut counts: HashMap<&str, usize> = HashMap::default();
        texts.iter().flatten().for_each(|text| *counts.entry(text).or_default() += 1);
        let mut counts = Vec::from_iter(counts);
        counts.sort_unstable_by_key(|&(text, count)| (std::cmp::Reverse(count), text));
        let mut values: Vec<String> =
            counts.iter().take(MOST_CATEGORIES / columns).map(|own| own.0.to_owned()).collect();
        values.sort_unstable();
        let is_pooled = values.len() < counts.len();
        (Column::Categorical { name: name.to_owned(), values }, is_pooled)
    }

    /// A bucket for each value if there are few, and else buckets of about equal size. NaN is null.
    pub fn numeric(name: &str, values: &[f64]) -> Self {
        let mut rising: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
        rising.sort_unstable_by(f64::total_cmp);
        let mut edges: Vec<f64> =
            rising.chunk_by(|a, b| a == b).skip(1).take(2 * BUCKETS).map(|same| same[0]).collect();
        if edges.len() == 2 * BUCKETS {
            // An edge follows its quantile, so that a value which most rows have does not share a bucket with higher ones.
            let after = |bucket: usize| rising.partition_point(|&own| own <= rising[bucket * rising.len() / BUCKETS]);
            edges = (1..BUCKETS).filter_map(|bucket| rising.get(after(bucket)).copied()).collect();
            edges.dedup();
        }
        Column::Numeric { name: name.to_owned(), edges }
    }

    /// The column's name, or SQL.
    pub fn name(&self) -> &str {
        let (Column::Categorical { name, .. } | Column::Numeric { name, .. }) = self;
        name
    }

    pub(crate) fn code_count(&self) -> usize {
        match self {
            Column::Categorical { values, .. } => values.len() + 2,
            Column::Numeric { edges, .. } => edges.len() + 2,
        }
    }

    pub fn code_of_text(&self, text: Option<&str>) -> u16 {
        let (Column::Categorical { values, .. }, Some(text)) = (self, text) else { return 0 };
        1 + values.binary_search_by(|value| value.as_str().cmp(text)).unwrap_or(values.len()) as u16
    }

    pub fn code_of_number(&self, value: f64) -> u16 {
        let (Column::Numeric { edges, .. }, false) = (self, value.is_nan()) else { return 0 };
        1 + edges.partition_point(|&edge| edge <= value) as u16
    }

    pub fn is_categorical(&self) -> bool {
        matches!(self, Column::Categorical { .. })
    }

    /// Whether this is the code of the categories that are not listed.
    pub fn is_unlisted(&self, code: u16) -> bool {
        self.is_categorical() && usize::from(code) + 1 == self.code_count()
    }

    pub(crate) fn is_sound(&self) -> bool {
        let is_rising = match self {
            Column::Categorical { values, .. } => values.is_sorted_by(|a, b| a < b),
            Column::Numeric { edges, .. } => edges.is_sorted_by(|a, b| a < b),
        };
        is_rising && self.code_count() <= usize::from(u16::MAX)
    }
}
