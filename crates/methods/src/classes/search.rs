//! Tests each group's classes and temperature, allowing for how many tests there are.

use std::ops::Range;

use levelset_model::{
    Column,
    classes::{Move, Region},
    lanes::{Lanes, by_lane},
};
use rayon::prelude::*;

use super::{
    sums::{Detail, EDGES, FLOOR, Layout, Sums, temperature_moments},
    table::{Labelled, Setting},
};
use crate::{
    config::Tolerance,
    profile::family::{COARSE_BUCKETS, Group, MIN_GROUP_ROWS},
    rows::folds::CLUSTERS,
    stats::{scatter::Scatter, tails},
};

/// Only this many of the strongest gaps are looked at more closely.
pub(super) const MOST_CANDIDATES: usize = 512;

/// A gap with this much evidence fails any audit, and one with this share of another's is about as strong.
const CLEAR_EVIDENCE: f64 = 5.0;
const NEARLY: f64 = 0.85;

/// What is tested: a class in a run of its bands or, without one, the group's temperature.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub group: Group,
    pub class: Option<usize>,
    /// The positions among [`EDGES`] of the run's ends. None leaves an end open.
    pub ends: [Option<usize>; 2],
}

impl Place {
    /// The change that a Newton step of this size calls for. Far from zero such a step is too long, and is shortened.
    pub fn change(&self, step: f64) -> Move {
        let [from, below] = self.ends.map(|end| end.map(|edge| EDGES[edge]));
        match self.class {
            Some(class) => Move::Shift { class, from, below, by: libm::asinh(step.clamp(-1e4, 1e4)) },
            None if step < 0.0 => Move::Scale((1.0 - step).min(8.0).recip()),
            None => Move::Scale((1.0 + step).min(2.0)),
        }
    }

    pub fn region(&self, setting: &Setting) -> Region {
        Region::new(setting.coding.resolved.family.codes_of(&self.group), self.change(0.0))
    }
}

/// A place's gap, and the evidence for it.
#[derive(Clone, Debug)]
pub(super) struct Gap {
    pub place: Place,
    pub sums: Sums,
    /// Σ wV.
    pub gap: f64,
    /// How far that lies beyond the tolerance.
    excess: f64,
    /// Minus the log of the chance of so large a gap on this side.
    pub surprise: f64,
    /// The log of the number of tests, each counted by its share of the false alarms.
    pub penalty: f64,
}

impl Gap {
    /// Minus the log of its adjusted p-value.
    pub fn evidence(&self) -> f64 {
        self.surprise - self.penalty
    }

    /// Allows for rows that share their luck. `steps` are this gap's sums from [`add_by_cluster`].
    pub fn allow_for_clusters(&mut self, setting: &Setting, steps: &[i64]) {
        let clusterings = steps.as_chunks::<2>().0.chunks_exact(CLUSTERS).zip(setting.clusterings());
        for (clusters, _) in clusterings.filter(|(_, is_used)| *is_used) {
            let scatter = Scatter::of(clusters.iter().map(|steps| steps.map(|steps| setting.unit.value(steps))));
            let t = scatter.variance().map_or(0.0, |variance| self.excess / variance.sqrt());
            self.surprise = self.surprise.min(-tails::of_clusters(t, scatter.concentration.recip() - 1.0));
        }
    }
}

/// How many sums [`add_by_cluster`] keeps for a region.
pub(super) const CLUSTER_SUMS: usize = 2 * CLUSTERS * 2;

/// Adds Σ wV and Σ w for each region, by split key and by period.
pub(super) fn add_by_cluster(
    setting: &Setting,
    regions: &[Region],
    rows: &Labelled,
    probabilities: &[Lanes],
    table: &mut [i64],
) {
    let [temperatures, _] = temperature_moments(rows, probabilities);
    for (region, sums) in regions.iter().zip(table.chunks_exact_mut(CLUSTER_SUMS)) {
        let (members, sums) = (region.members(&rows.tile), sums.as_chunks_mut::<2>().0);
        let gaps = region.band.map_or(temperatures, |(class, ..)| {
            by_lane(|lane| probabilities[class][lane] - f64::from(usize::from(rows.labels[lane]) == class))
        });
        for lane in rows.lanes().filter(|&lane| members[lane]) {
            let steps = [gaps[lane], 1.0].map(|value| setting.unit.steps(rows.weights[lane] * value));
            for (sums, clusters) in sums.chunks_exact_mut(CLUSTERS).zip(&rows.clusters) {
                let own = &mut sums[usize::from(clusters[lane])];
                *own = [own[0].wrapping_add(steps[0]), own[1].wrapping_add(steps[1])];
            }
        }
    }
}

/// The sums of some rows, ready to be tested.
pub(super) struct Search<'a> {
    setting: &'a Setting,
    layout: &'a Layout,
    tables: &'a [Vec<i64>],
    /// The sums of all rows.
    pub all: Vec<Sums>,
    tolerance: Tolerance,
}

/// One grouping set's sums, with its groups.
pub(super) struct SetSums {
    cells: Vec<Vec<Sums>>,
    detail: Detail,
    /// Single cells, and ranges of buckets.
    groups: [Vec<Group>; 2],
}

impl<'a> Search<'a> {
    pub fn new(setting: &'a Setting, layout: &'a Layout, tables: &'a [Vec<i64>]) -> Self {
        let tolerance = setting.config().method.tolerance().unwrap_or_default();
        Self { setting, layout, tables, all: layout.read(setting, tables, 0).swap_remove(0), tolerance }
    }

    pub fn set(&self, set: usize) -> SetSums {
        let (family, columns) = (&self.setting.coding.resolved.family, self.setting.columns());
        let cells = self.layout.read(self.setting, self.tables, set);
        let large = family.named_cells(set, columns).into_iter().filter(|&at| cells[at][0].observed >= MIN_GROUP_ROWS);
        let axes = &family.grouping_sets[set].axes;
        let is_numeric = |&at: &usize| matches!(columns[family.views[axes[at].view].column], Column::Numeric { .. });
        let mut ranged = Vec::new();
        if let [axis] = Vec::from_iter((0..axes.len()).filter(is_numeric))[..] {
            let firsts = family.named_cells(set, columns).into_iter().map(|cell| family.group_at(set, cell));
            for group in firsts.filter(|group| group.classes[axis].start == 0) {
                for range in ranges(axes[axis].len, axes.len() == 1) {
                    let mut group = group.clone();
                    group.classes[axis] = range;
                    let rows: f64 = family.cells_of(&group).iter().map(|&at| cells[at][0].observed).sum();
                    ranged.extend((rows >= MIN_GROUP_ROWS).then_some(group));
                }
            }
        }
        let detail = self.layout.sets().find(|(own, _)| *own == set).map_or(Detail::NoClasses, |(_, detail)| detail);
        SetSums { groups: [large.map(|cell| family.group_at(set, cell)).collect(), ranged], cells, detail }
    }

    /// A group's temperature's sums, and then each class's in each band.
    pub fn sums_of(&self, set: &SetSums, group: &Group) -> Vec<Sums> {
        let mut sums = vec![Sums::default(); set.cells[0].len()];
        for cell in self.setting.coding.resolved.family.cells_of(group) {
            sums.iter_mut().zip(&set.cells[cell]).for_each(|(sum, own)| *sum = *sum + *own);
        }
        sums
    }

    /// A class's bands among a group's sums.
    pub fn bands<'s>(&self, sums: &'s [Sums], class: usize) -> &'s [Sums] {
        let bands = (sums.len() - 1) / self.setting.classes;
        &sums[1 + class * bands..][..bands]
    }

    /// The mean gap that is ignored. For a temperature it is the change of scale.
    pub fn tolerance(&self, class: Option<usize>) -> f64 {
        let share =
            |class| self.bands(&self.all, class).iter().map(|own| own.observed).sum::<f64>() / self.all[0].weight;
        match self.tolerance {
            Tolerance::Absolute(gap) => gap,
            Tolerance::Percent(percent) => percent / 100.0 * class.map(share).map_or(1.0, |own| own.min(1.0 - own)),
        }
    }

    /// The penalty of this group's tests. Each set's cells have one share of the false alarms, and its ranges another.
    pub fn penalty(&self, set: &SetSums, group: &Group) -> f64 {
        let lists = set.groups.iter().filter(|groups| !groups.is_empty()).count();
        let groups = set.groups[usize::from(group.classes.iter().any(|classes| classes.len() > 1))].len();
        let tests = 2 * (1 + self.setting.classes * runs(set.detail.bands()).count());
        libm::log((self.layout.set_count * lists.max(1) * groups.max(1)) as f64 * tests as f64)
    }

    /// The run of bands with the strongest gap of a class, which must have bands; or the gap of the temperature.
    pub fn strongest(&self, group: &Group, sums: &[Sums], class: Option<usize>, penalty: f64) -> Gap {
        let (tolerance, is_sampled) = (self.tolerance(class), self.setting.config().has_sampling_weights());
        let weigh = |sums: Sums, ends: [Option<usize>; 2]| {
            let gap = if class.is_some() { sums.expected - sums.observed } else { sums.expected };
            let mut excess = gap.abs() - tolerance * if class.is_some() { sums.weight } else { sums.slope };
            let (mut expected, mut variance) = (sums.expected, sums.variance);
            if class.is_some() && ends[0].is_none() {
                // Rounding adds to the variance, and may have missed all of a few rows' chances.
                let missed = if gap < 0.0 { FLOOR * sums.observed.min(4.0) } else { 0.0 };
                (expected, variance, excess) =
                    (expected + missed, variance + missed, (excess - missed) / (1.0 + FLOOR / 2.0));
            }
            let others = sums.weight - expected;
            let log_chance = match () {
                _ if excess <= 0.0 || excess * excess < variance => 0.0,
                _ if class.is_none() || is_sampled => tails::normal(excess / variance.sqrt()),
                _ if gap < 0.0 => tails::count(excess, expected, others, variance),
                _ => tails::count(excess, others, expected, variance),
            };
            (-log_chance, sums, ends, gap, excess)
        };
        let (surprise, sums, ends, gap, excess) = class.map_or(weigh(sums[0], [None; 2]), |class| {
            let bands = self.bands(sums, class);
            let weighed = runs(bands.len()).map(|run| {
                let ends = [run.start.checked_sub(1), (run.end < bands.len()).then(|| run.end - 1)];
                weigh(bands[run].iter().copied().sum(), ends)
            });
            // The first is all bands, which is the simpler account where it is clear and nearly as strong.
            let is_clear = |surprise: f64| surprise > penalty + CLEAR_EVIDENCE;
            let bar =
                |surprise, ends| if ends == [None; 2] && is_clear(surprise) { surprise / NEARLY } else { surprise };
            weighed
                .reduce(|best, own| if own.0 > bar(best.0, best.2) { own } else { best })
                .expect("the class has bands")
        });
        Gap { place: Place { group: group.clone(), class, ends }, sums, gap, excess, surprise, penalty }
    }

    /// The gap of all rows, in all bands, whatever its evidence.
    pub fn overall(&self, class: Option<usize>) -> Gap {
        let sums = class.map_or(self.all[0], |class| self.bands(&self.all, class).iter().copied().sum());
        let gap = if class.is_some() { sums.expected - sums.observed } else { sums.expected };
        let place = Place { group: Group { set: 0, classes: Vec::new() }, class, ends: [None; 2] };
        Gap { place, sums, gap, excess: 0.0, surprise: 0.0, penalty: 0.0 }
    }

    /// The gaps that are `wanted`, strongest first, and how many pairs of a group and a class were tested. Of a set's
    /// ranges, which overlap, each class keeps its strongest. `wanted` may change a gap's penalty.
    pub fn gaps(&self, wanted: impl Fn(&mut Gap) -> bool + Sync) -> (Vec<Gap>, usize) {
        let of_set = |(set, detail): (usize, Detail)| {
            let (set, classes) = (self.set(set), if detail == Detail::NoClasses { 0 } else { self.setting.classes });
            let of_group = |group: &Group| {
                let (sums, penalty) = (self.sums_of(&set, group), self.penalty(&set, group));
                let all =
                    (0..classes).map(Some).chain([None]).map(|class| self.strongest(group, &sums, class, penalty));
                Vec::from_iter(all.filter_map(|mut gap| wanted(&mut gap).then_some(gap)))
            };
            let [mut single, mut ranged] =
                set.groups.each_ref().map(|groups| groups.par_iter().flat_map_iter(of_group).collect::<Vec<Gap>>());
            ranged.sort_by(|a, b| a.place.class.cmp(&b.place.class).then(b.evidence().total_cmp(&a.evidence())));
            ranged.dedup_by_key(|gap| gap.place.class);
            single.extend(ranged);
            (single, (set.groups[0].len() + usize::from(!set.groups[1].is_empty())) * classes)
        };
        let (gaps, tested): (Vec<Vec<Gap>>, Vec<usize>) =
            Vec::from_iter(self.layout.sets()).into_par_iter().map(of_set).unzip();
        let mut gaps: Vec<Gap> = gaps.into_iter().flatten().collect();
        gaps.sort_by(|a, b| b.evidence().total_cmp(&a.evidence()));
        (gaps, tested.iter().sum())
    }

    /// The worst group's squared gaps of all classes, each weighted by its band's share of all rows.
    pub fn multicalibration_error(&self) -> f64 {
        let squared = |band: &Sums| (band.expected - band.observed).powi(2) / band.weight.max(1.0);
        let cells = self.layout.sets().flat_map(|(set, _)| self.layout.read(self.setting, self.tables, set));
        cells.map(|cell| cell[1..].iter().map(squared).sum()).fold(0.0, f64::max) / self.all[0].weight
    }
}

/// All bands first; then the lowest few, the highest few, and each of the others alone.
fn runs(bands: usize) -> impl Iterator<Item = Range<usize>> {
    let ends = (1..=bands).rev().map(|end| 0..end).chain((1..bands).map(move |start| start..bands));
    ends.chain((2..bands).map(|end| end - 1..end))
}

/// The lowest few and the highest few of a column's buckets, and for a column alone some between. Class 0 is null.
fn ranges(classes: usize, is_alone: bool) -> Vec<Range<usize>> {
    let cuts = (1..classes).step_by(classes.div_ceil(COARSE_BUCKETS)).skip(1).filter(|_| is_alone);
    let between = cuts.clone().flat_map(|start| cuts.clone().map(move |end| start..end));
    let ends = (2..classes).flat_map(|cut| [1..cut, cut..classes]);
    ends.chain(between).filter(|range| range.len() > 1).collect()
}
