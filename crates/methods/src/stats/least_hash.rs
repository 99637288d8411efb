//! A sample that is the same however its rows were dealt out.

use serde::{Deserialize, Serialize};

/// The items of least hash. Equal hashes are ordered by their items.
#[derive(Serialize, Deserialize)]
pub struct LeastHash<T> {
    most: usize,
    cut: u64,
    items: Vec<(u64, T)>,
}

impl<T: Ord> LeastHash<T> {
    /// Keeps this `share` of all hashes, but at `most` so many items.
    pub fn new(most: usize, share: f64) -> Self {
        Self { most, cut: (share * u64::MAX as f64) as u64, items: Vec::new() }
    }

    /// No greater hash can be kept.
    pub(crate) fn cut(&self) -> u64 {
        self.cut
    }

    /// The item is made only if it may be kept.
    pub fn offer(&mut self, hash: u64, item: impl FnOnce() -> T) {
        if hash <= self.cut {
            self.items.push((hash, item()));
            if self.items.len() > self.most + self.most / 4 {
                self.trim();
            }
        }
    }

    /// Adds the sample of other rows.
    pub fn merge(&mut self, other: Self) {
        self.items.extend(other.items);
        if self.items.len() > self.most {
            self.trim();
        }
    }

    fn trim(&mut self) {
        self.items.sort_unstable();
        if let Some((hash, _)) = self.items.get(self.most) {
            self.cut = *hash;
        }
        self.items.truncate(self.most);
    }

    /// In the order of their hashes, so that any first few are a random sample too.
    pub fn into_items(mut self) -> Vec<T> {
        self.trim();
        self.items.into_iter().map(|(_, item)| item).collect()
    }
}
