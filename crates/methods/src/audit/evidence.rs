//! Which groups are off: a test for every group, run of bands and side, at one error rate for all together.

use std::ops::Range;

use levelset_model::Column;
use rayon::prelude::*;

use super::{
    gap_sums::{Clusters, GapSums},
    noise::{Noise, Run},
    sums::{AuditBanding, AuditScope, PartSums},
};
use crate::{
    aggregate::tables::Tables,
    profile::{family::Group, scaling::Tolerated},
    rows::folds::CLUSTERS,
};

/// The chance that calibrated predictions fail.
pub const FALSE_ALARM_RATE: f64 = 0.05;

/// Smaller groups could hardly fail, and would only raise the bar for the others.
pub const MIN_TESTED_ROWS: f64 = 10.0;

/// Ranges of buckets end on every bucket for up to this many numeric columns, and more coarsely for more.
const FINELY_RANGED_COLUMNS: usize = 8;

/// A run with a smaller z² than this cannot be significant.
const PROMISING: f64 = 4.0;

/// With fewer keys, Student's test decides. With many more events than this among the large keys, their spread is
/// known.
const MANY_KEYS: f64 = 20.0;
const ENOUGH_KEY_EVENTS: f64 = 10.0;
pub(super) const ALL_ROWS: Group = Group { set: 0, classes: Vec::new() };

/// A group's sums in each band and, by split key and by period, in each stretch between stops.
pub(super) struct Bands {
    pub by_band: Vec<GapSums>,
    clusters: [Vec<Clusters>; 2],
}

/// A group's most significant run of bands.
#[derive(Clone)]
pub(super) struct Finding {
    pub group: Group,
    pub bands: Range<usize>,
    pub side: f64,
    /// The log of its p-value times the size of the search.
    pub score: f64,
}

impl Finding {
    pub fn fails(&self) -> bool {
        self.score < libm::log(FALSE_ALARM_RATE)
    }
}

pub(super) fn is_range(group: &Group) -> bool {
    group.classes.iter().any(|classes| classes.len() > 1)
}

pub(super) struct Judge<'a> {
    pub scope: AuditScope<'a>,
    pub banding: &'a AuditBanding,
    pub sums: &'a PartSums,
    pub noise: Noise,
    tolerated: Tolerated,
    /// Each grouping set's cells that are tested, and its ranges of buckets.
    tested: Vec<[Vec<Group>; 2]>,
    pub too_small: usize,
    /// The error rate is shared equally among this many of those lists, in all parts.
    pub shares: f64,
    inflations: Vec<f64>,
}

impl<'a> Judge<'a> {
    pub fn new(
        scope: AuditScope<'a>,
        columns: &[Column],
        banding: &'a AuditBanding,
        sums: &'a PartSums,
        tolerated: Tolerated,
    ) -> Self {
        let family = scope.family;
        let total = |set: usize, cell: usize| {
            (0..banding.band_count()).map(|band| GapSums::at(sums, set, cell, band)).sum::<GapSums>()
        };
        let is_numeric = |column: &Column| matches!(column, Column::Numeric { .. });
        let stride = columns.iter().filter(|column| is_numeric(column)).count().div_ceil(FINELY_RANGED_COLUMNS).max(1);
        let (mut tested, mut too_small) = (Vec::new(), 0);
        for (set, grid) in family.grouping_sets.iter().enumerate() {
            let column = grid.axes.first().map(|axis| &columns[family.views[axis.view].column]);
            // All rows, and the groups that users name, are always reported.
            let least = if grid.axes.len() < 2 && matches!(column, None | Some(Column::Group { .. })) {
                1.0
            } else {
                MIN_TESTED_ROWS
            };
            let occupied = family.named_cells(set, columns).into_iter().map(|cell| (cell, total(set, cell)));
            let (large, small): (Vec<_>, Vec<_>) =
                occupied.filter(|(_, all)| all.weight > 0.0).partition(|(_, all)| all.rows > least - 0.5);
            too_small += small.len();
            let has_ranges = grid.axes.len() == 1 && column.is_some_and(is_numeric);
            let ranges = if has_ranges { ranges(grid.cells(), stride) } else { Vec::new() };
            tested.push([
                large.into_iter().map(|(cell, _)| family.group_at(set, cell)).collect(),
                ranges.into_iter().map(|classes| Group { set, classes: vec![classes] }).collect::<Vec<_>>(),
            ]);
        }
        let parts = 1 + usize::from(scope.config.property.risk().is_some());
        let shares = (parts * tested.iter().flatten().filter(|groups| !groups.is_empty()).count()) as f64;
        let (noise, inflations) = (Noise::new(scope, sums, &total(0, 0)), vec![1.0; tested.len()]);
        let mut judge = Self { scope, banding, sums, noise, tolerated, tested, too_small, shares, inflations };
        if sums.clusters.iter().any(Option::is_some) {
            let inflation = |[cells, _]: &[Vec<Group>; 2]| {
                let [by_key, by_period] = judge.inflation(cells);
                judge.with_unseen_keys(by_key).max(by_period)
            };
            judge.inflations = judge.tested.par_iter().map(inflation).collect();
        }
        judge
    }

    /// The variance between clusters over that of independent rows. It is pooled over a grouping set, since the few
    /// keys of one group can agree by chance.
    fn inflation(&self, groups: &[Group]) -> [f64; 2] {
        let mut sums = [(0.0, f64::MIN_POSITIVE); 2];
        for run in groups.iter().map(|group| self.whole(group)) {
            for ((between, within), scatter) in sums.iter_mut().zip(run.scatters) {
                let Some(scatter) = scatter.filter(|scatter| scatter.concentration < 1.0 - 1e-9) else { continue };
                *between += scatter.squares;
                *within += self.noise.seen_variance(&run.totals) * (1.0 - scatter.concentration);
            }
        }
        sums.map(|(between, within)| if within > f64::MIN_POSITIVE { (between / within).max(1.0) } else { 1.0 })
    }

    /// Where events are rare and keys are of unequal size, the largest keys may all have had none, and then the `seen`
    /// inflation is too low. It is drawn towards its square, up to that of keys whose rows all agree.
    fn with_unseen_keys(&self, seen: f64) -> f64 {
        let Run { totals, scatters: [scatter, _], .. } = self.whole(&ALL_ROWS);
        let concentration = scatter.map_or(1.0, |scatter| scatter.concentration);
        if !self.scope.is_bounded() || concentration.recip() < MANY_KEYS {
            return seen;
        }
        // The buckets' weights differ by about the sum of the keys' squared sizes.
        let key_size = ((concentration - (CLUSTERS as f64).recip()) * totals.weight * totals.weight
            / totals.weight_squared)
            .max(1.0);
        let [lowering, raising] = self.noise.outcomes(&totals);
        let events = lowering.min(raising).max(0.0) / totals.weight * totals.rows / key_size;
        seen + (key_size.min(seen * seen) - seen).max(0.0) * libm::exp(-events / ENOUGH_KEY_EVENTS)
    }

    pub fn bands(&self, group: &Group) -> Bands {
        let cells = self.scope.family.cells_of(group);
        let totals = |band: usize| cells.iter().map(|&cell| GapSums::at(self.sums, group.set, cell, band)).sum();
        let stretches =
            |tables: &Tables| tables.pairs(group.set, &cells).as_chunks().0.iter().copied().map(Clusters).collect();
        let clusters = self.sums.clusters.each_ref().map(|tables| tables.as_ref().map_or(Vec::new(), stretches));
        Bands { by_band: (0..self.banding.band_count()).map(totals).collect(), clusters }
    }

    /// The scatter is that of the stretches that hold the run, in proportion to its weight.
    pub fn run(&self, group: &Group, sums: &Bands, bands: Range<usize>) -> Run {
        let totals: GapSums = sums.by_band[bands.clone()].iter().copied().sum();
        let scatter = |stretches: &[Clusters]| {
            let mut clusters = Clusters::EMPTY;
            let stretches = self.banding.stops.windows(2).zip(stretches);
            let held = stretches.filter(|(stops, _)| stops[0] < bands.end && stops[1] > bands.start);
            held.for_each(|(_, stretch)| clusters.add(stretch));
            let mut scatter = clusters.scatter();
            scatter.squares *= totals.weight / clusters.0.iter().map(|[_, weight]| weight).sum::<f64>();
            scatter
        };
        let scatters = sums.clusters.each_ref().map(|stretches| (!stretches.is_empty()).then(|| scatter(stretches)));
        Run { totals, inflation: self.inflations[group.set], scatters }
    }

    pub fn whole(&self, group: &Group) -> Run {
        self.run(group, &self.bands(group), 0..self.banding.band_count())
    }

    /// The log of how many tests share the error rate with the test of this whole group on one side.
    /// The whole group takes half of the group's share, and its other runs divide the rest.
    pub fn penalty(&self, group: &Group) -> f64 {
        let peers = self.tested[group.set][usize::from(is_range(group))].len().max(1);
        libm::log(self.shares * peers as f64 * if self.banding.stops.len() > 2 { 4.0 } else { 2.0 })
    }

    /// Every tested group and every range that fails, strongest evidence first.
    pub fn findings(&self) -> Vec<Finding> {
        let groups: Vec<&Group> = self.tested.iter().flatten().flatten().collect();
        let weighed = groups.into_par_iter().map(|group| self.weigh(group, &self.bands(group)));
        let mut findings: Vec<Finding> = weighed.filter(|found| found.fails() || !is_range(&found.group)).collect();
        findings.sort_by(|a, b| a.score.total_cmp(&b.score));
        findings
    }

    pub fn weigh(&self, group: &Group, sums: &Bands) -> Finding {
        let stops = &self.banding.stops;
        let stretches: Vec<GapSums> =
            stops.windows(2).map(|ends| sums.by_band[ends[0]..ends[1]].iter().copied().sum()).collect();
        let occupied: Vec<usize> = (0..stretches.len()).filter(|&stretch| stretches[stretch].weight > 0.0).collect();
        let (whole, is_clustered) = (0..self.banding.band_count(), self.sums.clusters.iter().any(Option::is_some));

        // Exact tails are dear, so only the runs that lead by a rough score get one.
        let (mut leaders, mut promising) = ([(0.0, whole.clone()), (0.0, whole.clone())], Vec::new());
        for (skipped, &first) in occupied.iter().enumerate() {
            let mut totals = GapSums::default();
            for &last in &occupied[skipped..] {
                totals = totals + stretches[last];
                let (side, margin) = self.side_and_margin(&totals);
                let scores = self.noise.rough_scores(&totals, side, Noise::excess(&totals, side, margin).max(0.0));
                let bands = stops[first]..stops[last + 1];
                for (leader, score) in leaders.iter_mut().zip(scores).filter(|(leader, score)| *score > leader.0) {
                    *leader = (score, bands.clone());
                }
                // Clusters can undo any leader.
                promising.extend((scores[0] > PROMISING * self.inflations[group.set] && is_clustered).then_some(bands));
            }
        }

        let penalty = self.penalty(group);
        let partial_runs = (occupied.len() * (occupied.len() + 1) / 2).max(2) - 1;
        let all_weight: f64 = sums.by_band.iter().map(|totals| totals.weight).sum();
        let judged = |bands: Range<usize>| {
            let run = self.run(group, sums, bands.clone());
            let (side, margin) = self.side_and_margin(&run.totals);
            let search =
                if run.totals.weight < all_weight * (1.0 - 1e-12) { libm::log(partial_runs as f64) } else { 0.0 };
            let tail = if run.totals.weight > 0.0 { self.noise.tail(&run, side, margin) } else { 0.0 };
            (tail + penalty + search, bands, side)
        };
        let others = leaders.into_iter().map(|(_, bands)| bands).chain(promising).filter(|bands| *bands != whole);
        let lower = |best: (f64, _, _), next: (f64, _, _)| if next.0 < best.0 { next } else { best };
        let (score, bands, side) = others.map(judged).fold(judged(whole.clone()), lower);
        Finding { group: group.clone(), bands, side, score }
    }

    pub fn tolerance(&self, totals: &GapSums) -> f64 {
        self.tolerated.gap.max(self.tolerated.share * (totals.predictions / totals.weight).abs())
    }

    /// What other groups explain is allowed on top of the tolerance, with two standard errors.
    fn side_and_margin(&self, totals: &GapSums) -> (f64, f64) {
        let side = totals.gap.signum();
        let allowed = side * totals.explained + 2.0 * totals.doubt.sqrt();
        (side, self.tolerance(totals) + if allowed > 0.0 { allowed / totals.weight } else { 0.0 })
    }
}

/// The runs of two or more of a numeric column's buckets, but not all of them. Class 0 is null.
fn ranges(classes: usize, stride: usize) -> Vec<Range<usize>> {
    let ends: Vec<usize> = (1..classes).step_by(stride).chain([classes]).collect();
    let pairs = ends.iter().flat_map(|&start| ends.iter().map(move |&end| start..end));
    pairs.filter(|range| (2..classes - 1).contains(&range.len())).collect()
}
