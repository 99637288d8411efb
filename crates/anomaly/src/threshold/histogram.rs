//! Counts of scores, in bounded memory, that merge in any order to the same result.
//!
//! Each different score has a bucket while there is room. After that, scores share a bucket if they differ only in
//! their last bits. A second pass over a narrower range then makes the buckets that matter exact.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

const MOST_BUCKETS: usize = 1 << 18;

/// The scores that get buckets, as the least and the greatest of their keys.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ScoreRange(u64, u64);

impl ScoreRange {
    pub const ALL: Self = Self(0, u64::MAX);
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Histogram {
    range: ScoreRange,
    /// All rows, in the range or not.
    rows: u64,
    under_range: u64,
    dropped_bits: u32,
    /// For the leading bits of a key: the least key that has them, and how many rows do.
    buckets: HashMap<u64, (u64, u64)>,
}

/// The least score of a bucket, and the ranks of its rows among all: from `before + 1` to `through`.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub score: f64,
    pub before: u64,
    pub through: u64,
}

const SIGN: u64 = 1 << 63;

/// Keys are in the order of their scores.
fn key_of(score: f64) -> u64 {
    // Adding zero turns −0 into 0.
    let bits = (score + 0.0).to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

fn score_of(key: u64) -> f64 {
    f64::from_bits(if key & SIGN == 0 { !key } else { key ^ SIGN })
}

impl Histogram {
    pub fn new(range: ScoreRange) -> Self {
        Self { range, rows: 0, under_range: 0, dropped_bits: 0, buckets: HashMap::default() }
    }

    pub fn add(&mut self, scores: impl Iterator<Item = f64>) {
        for key in scores.map(key_of) {
            self.rows += 1;
            if key < self.range.0 {
                self.under_range += 1;
            } else if key <= self.range.1 {
                self.count(key, 1);
            }
        }
        self.shrink();
    }

    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.under_range += other.under_range;
        if other.dropped_bits > self.dropped_bits {
            self.drop_bits(other.dropped_bits);
        }
        other.buckets.into_values().for_each(|(least, rows)| self.count(least, rows));
        self.shrink();
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    fn count(&mut self, key: u64, rows: u64) {
        let bucket = self.buckets.entry(key >> self.dropped_bits).or_insert((key, 0));
        *bucket = (bucket.0.min(key), bucket.1 + rows);
    }

    fn shrink(&mut self) {
        while self.buckets.len() > MOST_BUCKETS {
            self.drop_bits(self.dropped_bits + 1);
        }
    }

    fn drop_bits(&mut self, bits: u32) {
        self.dropped_bits = bits;
        std::mem::take(&mut self.buckets).into_values().for_each(|(least, rows)| self.count(least, rows));
    }

    pub(super) fn is_exact(&self) -> bool {
        self.dropped_bits == 0
    }

    /// Whether all rows have one score. Ask it of a histogram over [`ScoreRange::ALL`].
    pub fn is_constant(&self) -> bool {
        self.buckets.len() == 1
    }

    /// The buckets that hold the ranks from `first` to `last`, in rising order.
    pub(super) fn steps(&self, (first, last): (u64, u64)) -> Vec<Step> {
        let mut buckets = Vec::from_iter(self.buckets.values().copied());
        buckets.sort_unstable();
        let steps = buckets.into_iter().scan(self.under_range, |through, (least, rows)| {
            *through += rows;
            Some(Step { score: score_of(least), before: *through - rows, through: *through })
        });
        steps.filter(|step| step.through >= first && step.before < last).collect()
    }

    /// A range over which another pass would tell these ranks apart better. None if none would.
    pub(super) fn narrowed(&self, ranks: (u64, u64)) -> Option<ScoreRange> {
        let steps = self.steps(ranks);
        let last_bits = (1 << self.dropped_bits) - 1;
        let range = ScoreRange(key_of(steps.first()?.score), self.range.1.min(key_of(steps.last()?.score) | last_bits));
        (!self.is_exact() && 10 * steps.len() < 9 * self.buckets.len()).then_some(range)
    }
}
