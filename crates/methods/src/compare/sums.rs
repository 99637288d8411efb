//! The sums of a comparison. They are exact or whole numbers, so they merge to the same bytes in any order.

use std::collections::BTreeMap;

use levelset_model::period::Period;
use serde::{Deserialize, Serialize};

use crate::stats::{exact_sum::ExactSum, unit::Unit};

// The lanes of a pair's sums. A row has weight w, and gains d: the baseline's loss less the challenger's.
// s is w², or w where weights are counts.
/// Σ w
pub(super) const WEIGHT: usize = 0;
/// Σ wd
pub(super) const GAIN: usize = 1;
/// Σ w times the baseline's loss
pub(super) const BASELINE: usize = 2;
/// Σ s, Σ sd and Σ sd² follow each other from here.
pub(super) const MOMENTS: usize = 3;
/// Σ s times the variance that d has if the predictions are about right, where the property tells that.
pub(super) const EXPECTED_VARIANCE: usize = 6;
/// Rows, where a count is as many rows.
pub(super) const ROWS: usize = 7;
pub(super) const LANES: usize = 8;

/// Each group keeps its periods or keys in this many clusters.
pub(super) const GROUP_CLUSTERS: usize = 16;

pub(super) type Lanes = [i64; LANES];

/// The first two lanes, which is all that a cluster needs.
pub(super) type Cluster = [i64; 2];

/// The fixed-point unit of each lane of one pair.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Units(pub [Unit; LANES]);

impl Units {
    pub fn values<const N: usize>(&self, steps: &[i64; N]) -> [f64; N] {
        std::array::from_fn(|lane| self.0[lane].value(steps[lane]))
    }
}

/// What a pass of a comparison returns for some of the rows.
#[derive(Default, Serialize, Deserialize)]
pub struct ComparisonSums {
    /// The first pass fills this in, and the second the rest.
    pub(super) totals: Totals,
    pub(super) pairs: Vec<PairSums>,
    /// Of the last pair, for each grouping set.
    pub(super) groups: Vec<GroupTable>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Totals {
    pub rows: u64,
    /// Rows of periods that a model saw.
    pub seen_rows: u64,
    /// Rows that some model has no output for.
    pub unanswered_rows: u64,
    pub weight: ExactSum,
    /// Of the logged prediction, and of each contender.
    pub losses: Vec<ExactSum>,
    /// For each pair and lane, the sum of the terms' sizes.
    pub sizes: Vec<[ExactSum; LANES]>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct PairSums {
    pub all: Lanes,
    pub by_key: Vec<Cluster>,
    /// Periods that a model saw are here too.
    pub by_period: BTreeMap<Period, Lanes>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct GroupTable {
    pub cells: Vec<Lanes>,
    /// [`GROUP_CLUSTERS`] for each cell; empty if rows are independent.
    pub clusters: Vec<Cluster>,
}

impl ComparisonSums {
    /// Adds the result of the same pass on other rows.
    pub fn merge(&mut self, other: Self) {
        let (totals, more) = (&mut self.totals, other.totals);
        totals.rows = totals.rows.saturating_add(more.rows);
        totals.seen_rows = totals.seen_rows.saturating_add(more.seen_rows);
        totals.unanswered_rows = totals.unanswered_rows.saturating_add(more.unanswered_rows);
        totals.weight.merge(&more.weight);
        merge_each(&mut totals.losses, more.losses, |sum, more| sum.merge(&more));
        merge_each(&mut totals.sizes, more.sizes, |sums, more| {
            sums.iter_mut().zip(&more).for_each(|(sum, more)| sum.merge(more))
        });
        merge_each(&mut self.pairs, other.pairs, |pair, more| {
            add(&mut pair.all, &more.all);
            merge_each(&mut pair.by_key, more.by_key, |sums, more| add(sums, &more));
            more.by_period.iter().for_each(|(&period, more)| add(pair.by_period.entry(period).or_default(), more));
        });
        merge_each(&mut self.groups, other.groups, |table, more| {
            merge_each(&mut table.cells, more.cells, |sums, more| add(sums, &more));
            merge_each(&mut table.clusters, more.clusters, |sums, more| add(sums, &more));
        });
    }
}

/// Adds as many lanes as `sums` has.
#[inline(always)]
pub(super) fn add<const N: usize>(sums: &mut [i64; N], terms: &[i64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = sum.wrapping_add(*term));
}

/// A list is empty until its first row comes.
fn merge_each<T>(sums: &mut Vec<T>, more: Vec<T>, merge: impl Fn(&mut T, T)) {
    if sums.is_empty() {
        *sums = more;
    } else {
        sums.iter_mut().zip(more).for_each(|(sum, more)| merge(sum, more));
    }
}
