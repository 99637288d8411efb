//! Tells the failing groups that are causes from those that fail only because they share rows with one.
//!
//! The group with the strongest unexplained evidence becomes a cause, and its gap in each band is laid on its rows in
//! the sample. The sample then says how much of every other group's gap the causes account for.

use std::{borrow::Cow, cmp::Ordering, collections::BinaryHeap};

use levelset_model::Code;

use super::{
    children::Children,
    evidence::{Bands, Finding, Judge, is_range},
    gap_sums::GapSums,
    sums::Observed,
};
use crate::profile::family::Group;

/// A group that only just fails is not folded under causes that account for less of its gap than this.
const LEAST_EXPLAINED: f64 = 0.25;

/// Past this many updates of sums, further causes are listed but explain nothing.
const MOST_UPDATES: usize = 1 << 26;

pub(super) struct Cause {
    pub finding: Finding,
    pub folded: Vec<Finding>,
}

/// The sampled rows of a cell and band, and the gap that the causes lay on them.
#[derive(Clone, Copy, Default)]
struct Laid {
    rows: f64,
    weight: f64,
    sum: f64,
    squares: f64,
}

struct Overlaps<'a> {
    judge: &'a Judge<'a>,
    classes: Vec<Cow<'a, [Code]>>,
    bands: Vec<Code>,
    weights: &'a [f64],
    is_complete: bool,
    /// What each row has been given.
    given: Vec<f64>,
    /// For each grouping set: by cell, then band.
    laid: Vec<Vec<Laid>>,
    /// In the same order: the side on which a cell fails, in its worst run of bands, and else 0.
    sides: Vec<Vec<f32>>,
    /// For each grouping set and cell: the most of its gap that one cause accounts for, and that cause.
    owners: Vec<Vec<(f64, usize)>>,
    updates: usize,
}

/// A failing group, with its score when `causes` causes had been laid.
#[derive(PartialEq)]
struct Waiting {
    score: f64,
    index: usize,
    causes: usize,
}

impl Ord for Waiting {
    fn cmp(&self, other: &Self) -> Ordering {
        other.score.total_cmp(&self.score).then(other.index.cmp(&self.index))
    }
}

impl PartialOrd for Waiting {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Eq for Waiting {}

/// `failing` and the result are both in order of evidence. Ranges of buckets that are not causes are dropped.
pub(super) fn fold(judge: &Judge, failing: &[Finding], sample: Observed, is_complete: bool) -> Vec<Cause> {
    if failing.is_empty() {
        return Vec::new();
    }
    let mut overlaps = Overlaps::new(judge, failing, sample, is_complete);
    let waiting = failing.iter().enumerate().map(|(index, found)| Waiting { score: found.score, index, causes: 0 });
    let mut waiting: BinaryHeap<Waiting> = waiting.collect();
    let (mut causes, mut folded, mut laid) = (Vec::new(), Vec::new(), 0);
    let (children, mut has_waited) = (Children::new(judge, failing), vec![false; failing.len()]);
    // Causes seldom strengthen a group's evidence, so a score is renewed only when it leads.
    while let Some(Waiting { index, causes: known, .. }) = waiting.pop() {
        let found = &failing[index];
        let sums = overlaps.explained(&found.group);
        if known == laid {
            // A parent has more rows than the children that it is off through, and so often more evidence.
            if !std::mem::replace(&mut has_waited[index], true) && children.hold_gap_of(judge, found) {
                waiting.push(Waiting { score: f64::MAX, index, causes: laid });
                continue;
            }
            if overlaps.updates < MOST_UPDATES {
                overlaps.lay(&found.group, &sums, index);
                laid += 1;
            }
            causes.push(index);
            continue;
        }
        let rest = judge.weigh(&found.group, &sums);
        let worst: GapSums = sums.by_band[found.bands.clone()].iter().copied().sum();
        if rest.fails() || (worst.explained / worst.gap < LEAST_EXPLAINED && !is_range(&found.group)) {
            waiting.push(Waiting { score: rest.score, index, causes: laid });
        } else if !is_range(&found.group) {
            folded.push(index);
        }
    }

    causes.sort_unstable();
    folded.sort_unstable();
    let mut listed: Vec<Cause> =
        causes.iter().map(|&index| Cause { finding: failing[index].clone(), folded: Vec::new() }).collect();
    for found in folded.into_iter().map(|index| &failing[index]) {
        let (_, owner) = overlaps.owners[found.group.set][judge.scope.family.cells_of(&found.group)[0]];
        listed[causes.partition_point(|&cause| cause < owner)].folded.push(found.clone());
    }
    listed
}

impl<'a> Overlaps<'a> {
    fn new(judge: &'a Judge<'a>, failing: &[Finding], sample: Observed<'a>, is_complete: bool) -> Self {
        let (family, band_count) = (judge.scope.family, judge.banding.band_count());
        let classes: Vec<_> = family.views.iter().map(|view| view.classify(sample.codes)).collect();
        let bands = judge.banding.bands(sample.predictions);
        let laid = family.grouping_sets.iter().map(|set| {
            let mut laid = vec![Laid::default(); set.cells() * band_count];
            let positions = set.locate(&classes, &bands, band_count);
            for (&position, weight) in positions.iter().zip(sample.weights) {
                laid[position as usize].rows += 1.0;
                laid[position as usize].weight += weight;
            }
            laid
        });
        let laid: Vec<Vec<Laid>> = laid.collect();
        let mut sides: Vec<Vec<f32>> = laid.iter().map(|laid| vec![0.0; laid.len()]).collect();
        for found in failing.iter().filter(|found| !is_range(&found.group)) {
            let first = family.cells_of(&found.group)[0] * band_count;
            sides[found.group.set][first..][found.bands.clone()].fill(found.side as f32);
        }
        let owners = family.grouping_sets.iter().map(|set| vec![(0.0, 0); set.cells()]).collect();
        let (weights, given) = (sample.weights, vec![0.0; bands.len()]);
        Self { judge, classes, bands, weights, is_complete, given, laid, sides, owners, updates: 0 }
    }

    /// A group's sums, with what the causes so far account for.
    fn explained(&self, group: &Group) -> Bands {
        let mut sums = self.judge.bands(group);
        let (cells, band_count) = (self.judge.scope.family.cells_of(group), sums.by_band.len());
        let add = |a: Laid, b: Laid| Laid {
            rows: a.rows + b.rows,
            weight: a.weight + b.weight,
            sum: a.sum + b.sum,
            squares: a.squares + b.squares,
        };
        let in_band = |band: usize| {
            cells.iter().map(|cell| self.laid[group.set][cell * band_count + band]).fold(Laid::default(), add)
        };
        let laid: Vec<Laid> = (0..band_count).map(in_band).collect();
        let in_all = laid.iter().copied().fold(Laid::default(), add);
        for (totals, own) in sums.by_band.iter_mut().zip(laid).filter(|_| in_all.weight > 0.0) {
            let laid = if own.weight > 0.0 { own } else { in_all };
            let mean = laid.sum / laid.weight;
            totals.explained = mean * totals.weight;
            if !self.is_complete {
                totals.doubt =
                    (laid.squares / laid.weight - mean * mean).max(0.0) / laid.rows * totals.weight * totals.weight;
            }
        }
        sums
    }

    fn lay(&mut self, group: &Group, sums: &Bands, cause: usize) {
        let (family, band_count) = (self.judge.scope.family, sums.by_band.len());
        let mut members: Vec<usize> = (0..self.bands.len()).collect();
        for (axis, classes) in family.grouping_sets[group.set].axes.iter().zip(&group.classes) {
            let of_row = &*self.classes[axis.view];
            members.retain(|&row| classes.contains(&usize::from(of_row[row])));
        }
        let unexplained =
            |totals: &GapSums| if totals.weight > 0.0 { (totals.gap - totals.explained) / totals.weight } else { 0.0 };
        let steps: Vec<f64> = sums.by_band.iter().map(unexplained).collect();
        let change = |&row: &usize| {
            let (step, before) = (steps[usize::from(self.bands[row])], self.given[row]);
            self.given[row] += step;
            [self.weights[row] * step, self.weights[row] * step * (2.0 * before + step)]
        };
        let changes: Vec<[f64; 2]> = members.iter().map(change).collect();

        let gather = |codes: &[Code]| members.iter().map(|&row| codes[row]).collect::<Vec<Code>>();
        let classes: Vec<Cow<[Code]>> = self.classes.iter().map(|classes| gather(classes).into()).collect();
        let bands = gather(&self.bands);
        for (set, grid) in family.grouping_sets.iter().enumerate() {
            let positions = grid.locate(&classes, &bands, band_count);
            let mut accounted = vec![0.0; grid.cells()];
            for (&position, [sum, squares]) in positions.iter().zip(&changes) {
                let laid = &mut self.laid[set][position as usize];
                (laid.sum, laid.squares) = (laid.sum + sum, laid.squares + squares);
                accounted[(position / band_count as u32) as usize] +=
                    sum * f64::from(self.sides[set][position as usize]);
            }
            for (owner, amount) in
                self.owners[set].iter_mut().zip(accounted).filter(|(owner, amount)| *amount > owner.0)
            {
                *owner = (amount, cause);
            }
            self.updates += members.len() + grid.cells();
        }
        self.updates += self.bands.len() / 4;
    }
}
