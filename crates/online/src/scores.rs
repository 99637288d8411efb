//! Counted scores, in which a quantile that moves a little with each row is found in a few steps.

use std::{
    collections::BTreeMap,
    ops::Bound::{Excluded, Unbounded},
};

/// The scores are not negative, so their bits sort as they do.
#[derive(Default)]
pub(crate) struct Scores {
    counts: BTreeMap<u64, u64>,
    total: u64,
    /// Where each search last ended. They only save time.
    cursors: Vec<Cursor>,
}

/// A place just under `score`, with the number of scores below it.
#[derive(Clone, Copy, Default)]
struct Cursor {
    score: u64,
    below: u64,
}

impl Scores {
    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn distinct(&self) -> usize {
        self.counts.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (f64, u64)> {
        self.counts.iter().map(|(&bits, &count)| (f64::from_bits(bits), count))
    }

    pub fn add(&mut self, score: f64, count: u64) {
        let bits = score.abs().to_bits();
        *self.counts.entry(bits).or_default() += count;
        self.total += count;
        self.cursors.iter_mut().filter(|cursor| bits < cursor.score).for_each(|cursor| cursor.below += count);
    }

    /// The least score that is enough, if any, and the number of scores below it. `is_enough` is given a score and
    /// the number at or below it, and must be monotone in both. Each `search` resumes where it last ended.
    pub fn least(&mut self, search: usize, is_enough: impl Fn(f64, u64) -> bool) -> (Option<f64>, u64) {
        self.cursors.resize(self.cursors.len().max(search + 1), Cursor::default());
        let cursor = &mut self.cursors[search];
        let start = cursor.score;
        for (&score, &count) in self.counts.range((Unbounded, Excluded(start))).rev() {
            if !is_enough(f64::from_bits(score), cursor.below) {
                break;
            }
            *cursor = Cursor { score, below: cursor.below - count };
        }
        if cursor.score < start {
            return (Some(f64::from_bits(cursor.score)), cursor.below);
        }
        for (&score, &count) in self.counts.range(start..) {
            if is_enough(f64::from_bits(score), cursor.below + count) {
                return (Some(f64::from_bits(score)), cursor.below);
            }
            *cursor = Cursor { score: score + 1, below: cursor.below + count };
        }
        (None, cursor.below)
    }
}
