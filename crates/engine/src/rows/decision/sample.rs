//! The rows of least hash, with their fields. Samples merge in any order to the same rows.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::fields::Values;

/// 64 MB. Wide rows are fewer.
const MOST_WORDS: usize = 1 << 23;

/// Rows that share a hash are all kept or all left out.
#[derive(Serialize, Deserialize)]
pub struct Sample {
    most_rows: usize,
    /// Each row is its hash, and then a [word](Values::word) for each field.
    width: usize,
    words: Vec<u64>,
    texts: HashMap<u64, String>,
    offered: u64,
    /// The least hash that was left out, and how many rows have it.
    cut: Option<(u64, u64)>,
}

impl Sample {
    pub(crate) fn new(most_rows: usize, fields: usize) -> Self {
        let (width, texts) = (1 + fields, HashMap::default());
        Self { most_rows: most_rows.min(MOST_WORDS / width), width, words: Vec::new(), texts, offered: 0, cut: None }
    }

    pub(crate) fn offer(&mut self, hash: u64, fields: &[Values], row: usize) {
        self.offered += 1;
        if !admits(&mut self.cut, hash, 1) {
            return;
        }
        self.words.push(hash);
        for values in fields {
            let word = values.word(row, 0);
            self.words.push(word);
            if let Values::Texts(texts) = values
                && let Some(text) = texts.get(row)
            {
                self.texts.entry(word).or_insert_with(|| text.into_owned());
            }
        }
        if self.len() > self.most_rows + self.most_rows / 2 {
            self.trim();
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.offered += other.offered;
        if let Some((hash, rows)) = other.cut
            && admits(&mut self.cut, hash, rows)
        {
            self.cut = Some((hash, rows));
        }
        self.words.extend(other.words);
        self.texts.extend(other.texts);
        self.trim();
    }

    fn trim(&mut self) {
        if self.len() > self.most_rows {
            let hash = *self.hashes().select_nth_unstable(self.most_rows).1;
            if admits(&mut self.cut, hash, 0) {
                self.cut = Some((hash, 0));
            }
        }
        let mut end = 0;
        for start in (0..self.words.len()).step_by(self.width) {
            if admits(&mut self.cut, self.words[start], 1) {
                self.words.copy_within(start..start + self.width, end);
                end += self.width;
            }
        }
        self.words.truncate(end);
        if !self.texts.is_empty() {
            let used: HashSet<u64> = self.words.iter().copied().filter(|word| self.texts.contains_key(word)).collect();
            self.texts.retain(|word, _| used.contains(word));
        }
    }

    /// Puts the rows in order of their hashes, and then of their fields' words.
    pub(crate) fn settle(&mut self) {
        self.trim();
        let mut rows: Vec<&[u64]> = self.words.chunks_exact(self.width).collect();
        rows.sort_unstable();
        self.words = rows.concat();
    }

    pub fn len(&self) -> usize {
        self.words.len() / self.width
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// How many rows it was drawn from.
    pub fn population(&self) -> u64 {
        self.offered
    }

    /// How many rows share the least hash that did not fit.
    pub fn first_left_out(&self) -> u64 {
        self.cut.map_or(0, |(_, rows)| rows)
    }

    pub fn hashes(&self) -> Vec<u64> {
        self.words.iter().step_by(self.width).copied().collect()
    }

    /// For a field of text: a number for each row, which is the same where the text is.
    pub fn keys(&self, field: usize) -> impl Iterator<Item = u64> {
        self.words.chunks_exact(self.width).map(move |row| row[1 + field])
    }

    /// NaN is null.
    pub fn numbers(&self, field: usize) -> Vec<f64> {
        self.keys(field).map(f64::from_bits).collect()
    }

    pub fn texts(&self, field: usize) -> Vec<Option<&str>> {
        self.keys(field).map(|key| self.texts.get(&key).map(String::as_str)).collect()
    }
}

/// Whether rows of this hash lie under the cut. Those that lie on it are counted.
fn admits(cut: &mut Option<(u64, u64)>, hash: u64, rows: u64) -> bool {
    let Some((least, count)) = cut else { return true };
    if hash == *least {
        *count += rows;
    }
    hash < *least
}
