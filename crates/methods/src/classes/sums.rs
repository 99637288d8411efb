//! Sums by group, class and band of that class's probability. Their size has a bound, however many these are.

use std::iter::Sum;

use derive_more::Add;
use levelset_model::{
    embedding::Derived,
    grid::{Cover, Grid},
    lanes::{LANES, Lanes, by_lane},
    selection::bits_of,
    simd::{prefetch, widely},
};
use rayon::prelude::*;

use super::table::{Labelled, Setting, Table};
use crate::aggregate::vectors::VectorSums;

/// The probabilities at which a new band starts. None is round, so that no logged value sits on one.
pub(super) const EDGES: [f64; 7] = [0.0293122, 0.0758582, 0.182426, 0.377541, 0.622459, 0.817574, 0.952574];
pub(super) const BANDS: usize = EDGES.len() + 1;

/// A smaller probability is rounded at random to this or to 0, so that a row adds to few classes' sums.
pub(super) const FLOOR: f64 = EDGES[0];

/// The tables of classes have at most this many entries, which take 20 MB.
const MOST_ENTRIES: usize = 1 << 19;

/// Tables are merged if they then have this many entries together, so that a row is added to fewer.
const MERGED_ENTRIES: usize = 1 << 17;

/// The sums of some rows for one class, or for a temperature.
#[derive(Clone, Copy, Debug, Default, Add)]
pub(super) struct Sums {
    /// Σ w·p. For a temperature it is Σ wV.
    pub expected: f64,
    /// Σ w·y. For a temperature it counts the rows.
    pub observed: f64,
    /// The loss's second derivative in the shift or scale.
    pub slope: f64,
    /// Of Σ wV.
    pub variance: f64,
    pub weight: f64,
}

impl Sum for Sums {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, own| sum + own)
    }
}

const SUMS: usize = 5;
type Steps = [i64; SUMS];

/// What a table keeps apart for each group, beside its temperature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Detail {
    NoClasses,
    Classes,
    Bands,
}

impl Detail {
    /// How many sums a class has.
    pub fn bands(self) -> usize {
        [0, 1, BANDS][self as usize]
    }
}

/// The tables that a pass fills, and the one in which each grouping set is found.
pub(super) struct Layout {
    hosts: Vec<(Grid, Detail)>,
    /// None for a set of an embedding's component, which only trees use.
    host_of: Vec<Option<usize>>,
    /// How many sets are summed.
    pub set_count: usize,
}

impl Layout {
    /// The smallest sets get the most detail.
    pub fn new(setting: &Setting) -> Self {
        let family = &setting.coding.resolved.family;
        let is_component = |column: usize| {
            matches!(Derived::parse(setting.columns()[column].name()), Some((_, Derived::Component(_))))
        };
        let is_summed = |set: &Grid| !set.axes.iter().any(|axis| is_component(family.views[axis.view].column));
        let sets = family.grouping_sets.iter().enumerate().filter(|(_, grid)| is_summed(grid));
        let mut sets: Vec<_> = sets.map(|(set, grid)| (set, grid, Detail::NoClasses)).collect();
        sets.sort_by_key(|(_, grid, _)| grid.cells());
        let mut entries = 0;
        for (detail, most) in [(Detail::Classes, MOST_ENTRIES / 2), (Detail::Bands, MOST_ENTRIES)] {
            for (_, grid, own) in &mut sets {
                let more = grid.cells() * setting.classes * (detail.bands() - own.bands());
                if entries + more <= most {
                    (entries, *own) = (entries + more, detail);
                }
            }
        }
        let mut layout =
            Self { hosts: Vec::new(), host_of: vec![None; family.grouping_sets.len()], set_count: sets.len() };
        for detail in [Detail::NoClasses, Detail::Classes, Detail::Bands] {
            let alike = sets.iter().filter(|(_, _, own)| *own == detail);
            let grids = Vec::from_iter(alike.clone().map(|(_, grid, _)| (*grid).clone()));
            let most_cells = MERGED_ENTRIES / (1 + setting.classes * detail.bands());
            let cover = Some(Cover::new(&grids, most_cells))
                .filter(|cover| cover.grids.iter().map(Grid::cells).sum::<usize>() <= most_cells)
                .unwrap_or_else(|| Cover::new(&grids, 0));
            for ((set, ..), host) in alike.zip(cover.host_of) {
                layout.host_of[*set] = Some(layout.hosts.len() + host);
            }
            layout.hosts.extend(cover.grids.into_iter().map(|grid| (grid, detail)));
        }
        layout
    }

    /// The length of each table.
    pub fn lengths(&self, setting: &Setting) -> impl Iterator<Item = usize> {
        self.hosts.iter().map(|(grid, detail)| grid.cells() * (1 + setting.classes * detail.bands()) * SUMS)
    }

    /// Each grouping set that is summed, with its detail.
    pub fn sets(&self) -> impl Iterator<Item = (usize, Detail)> {
        self.host_of.iter().enumerate().filter_map(|(set, host)| Some((set, self.hosts[(*host)?].1)))
    }

    /// Adds a tile's rows, which have these `probabilities`.
    pub fn add(&self, setting: &Setting, rows: &Labelled, probabilities: &[Lanes], tables: &mut [Vec<i64>]) {
        let (views, temperatures) = (
            &setting.coding.resolved.family.views,
            widely(
                #[inline(always)]
                || temperature_terms(setting, rows, probabilities),
            ),
        );
        let terms = widely(
            #[inline(always)]
            || class_terms(setting, rows, probabilities),
        );
        for ((grid, detail), table) in self.hosts.iter().zip(tables) {
            let (table, bands) = (table.as_chunks_mut::<SUMS>().0, detail.bands());
            let mut starts = [0; LANES];
            for axis in &grid.axes {
                let (class_of, codes) = (&views[axis.view].class_of, &rows.tile.codes[views[axis.view].column]);
                for (cell, &code) in starts.iter_mut().zip(codes) {
                    *cell = *cell * axis.len + usize::from(class_of[usize::from(code)]);
                }
            }
            starts.iter_mut().for_each(|cell| *cell *= 1 + setting.classes * bands);
            let place = |term: &Term| {
                let [lane, class, band] = [term.lane, term.class, term.band].map(usize::from);
                starts[lane % LANES] + 1 + class * bands + band.min(bands - 1)
            };
            let terms = if bands > 0 { &terms[..] } else { &[] };
            // The tables outgrow the nearer caches. Fetching the entries first lets their misses overlap.
            for term in terms {
                let entry = SUMS * place(term);
                prefetch(table.as_flattened(), entry);
                prefetch(table.as_flattened(), entry + SUMS - 1);
            }
            let mut add = |at: usize, steps: &Steps| {
                let sums = table[at];
                table[at] = std::array::from_fn(|sum| sums[sum].wrapping_add(steps[sum]));
            };
            starts.iter().zip(&temperatures).for_each(|(&start, steps)| add(start, steps));
            terms.iter().for_each(|term| add(place(term), &term.steps));
        }
    }

    /// The tables of rows in memory.
    pub fn sum(&self, setting: &Setting, table: &Table) -> Vec<Vec<i64>> {
        let share = table.0.len().div_ceil(rayon::current_num_threads()).max(256);
        let sum = |tiles: &[Labelled]| {
            let mut sums = VectorSums::default();
            let tables = sums.tables_of(self.lengths(setting));
            tiles.iter().for_each(|rows| self.add(setting, rows, &rows.tile.probabilities(), tables));
            sums
        };
        let merged = table.0.par_chunks(share).map(sum).reduce(VectorSums::default, |mut sums, other| {
            sums.merge(other);
            sums
        });
        merged.tables
    }

    /// A summed grouping set's cells. Each has its temperature's sums, and then each class's in each band.
    pub fn read(&self, setting: &Setting, tables: &[Vec<i64>], set: usize) -> Vec<Vec<Sums>> {
        let host = self.host_of[set].expect("the set is summed");
        let ((grid, detail), own) = (&self.hosts[host], &setting.coding.resolved.family.grouping_sets[set]);
        let slots = 1 + setting.classes * detail.bands();
        let mut cells = vec![vec![Sums::default(); slots]; own.cells()];
        for (steps, cell) in tables[host].as_chunks::<SUMS>().0.chunks_exact(slots).zip(grid.project(own)) {
            for (sums, steps) in cells[cell].iter_mut().zip(steps) {
                let [expected, observed, slope, _, weight] = steps.map(|steps| setting.unit.value(steps));
                // A light row's square may have been rounded to nothing.
                let variance = setting.square_unit.value(steps[3] + 1);
                *sums = *sums + Sums { expected, observed, slope, variance, weight };
            }
        }
        // Most rows add nothing to a class's first band, so its weight is what the others leave.
        for (all, classes) in cells.iter_mut().filter_map(|cell| cell.split_first_mut()) {
            for bands in classes.chunks_exact_mut(detail.bands().max(1)) {
                bands[0].weight = all.weight - bands[1..].iter().map(|band| band.weight).sum::<f64>();
            }
        }
        cells
    }
}

struct Term {
    lane: u16,
    class: u16,
    band: u16,
    steps: Steps,
}

/// A bit for each lane of which this holds.
#[inline(always)]
pub(super) fn bits(holds: impl Fn(usize) -> bool) -> u32 {
    // Otherwise the compiler takes the flags apart again, and shifts each on its own.
    bits_of(&std::hint::black_box(by_lane(
        #[inline(always)]
        |lane| u8::from(holds(lane)),
    ))) as u32
}

/// For each row, V = Σ (p − y)·x over its log-probabilities x, and the variance of x under p.
#[inline(always)]
pub(super) fn temperature_moments(rows: &Labelled, probabilities: &[Lanes]) -> [Lanes; 2] {
    let (mut means, mut squares, losses) = ([0.0; LANES], [0.0; LANES], rows.losses());
    for (logs, p) in rows.tile.logs.iter().zip(probabilities) {
        means = by_lane(|lane| means[lane] + p[lane] * logs[lane]);
        squares = by_lane(|lane| squares[lane] + p[lane] * logs[lane] * logs[lane]);
    }
    [by_lane(|lane| means[lane] + losses[lane]), by_lane(|lane| squares[lane] - means[lane] * means[lane])]
}

/// V is skewed, and Delyon (2009) shows that a third of its square and two thirds of its variance bound its tails as a
/// normal variance would. Sampling weights may depend on the label, so with them the square counts whole.
#[inline(always)]
fn temperature_terms(setting: &Setting, rows: &Labelled, probabilities: &[Lanes]) -> Lanes<Steps> {
    let (is_sampled, unit) = (setting.config().has_sampling_weights(), setting.unit);
    let [gaps, variances] = temperature_moments(rows, probabilities);
    by_lane(|lane| {
        let (weight, gap, variance) = (rows.weights[lane], gaps[lane], variances[lane]);
        let (copies, spread) = match is_sampled {
            true => (f64::from(weight > 0.0), weight * weight * (gap * gap + 2.0 / 3.0 * variance)),
            false => (weight, weight * (gap * gap + 2.0 * variance) / 3.0),
        };
        [
            unit.steps(weight * gap),
            unit.steps(copies),
            unit.steps(weight * variance),
            setting.square_unit.steps(spread),
            unit.steps(weight),
        ]
    })
}

/// The small probabilities are rounded by systematic sampling, which keeps each one's mean. Those of a count are
/// not, since all the rows that it stands for would be rounded alike.
#[inline(always)]
fn class_terms(setting: &Setting, rows: &Labelled, probabilities: &[Lanes]) -> Vec<Term> {
    let (is_sampled, unit, square_unit) = (setting.config().has_sampling_weights(), setting.unit, setting.square_unit);
    let floor = if setting.config().has_counts() { 0.0 } else { FLOOR };
    let (mut carried, mut terms) = (by_lane(|lane| rows.draws[lane] * FLOOR), Vec::with_capacity(8 * LANES));
    for (exact, class) in probabilities.iter().zip(0u16..) {
        let raised = by_lane(|lane| carried[lane] + if exact[lane] < FLOOR { exact[lane] } else { 0.0 });
        let rounded = by_lane(|lane| if raised[lane] >= FLOOR { FLOOR } else { 0.0 });
        carried = by_lane(|lane| raised[lane] - rounded[lane]);
        let chances = by_lane(|lane| if exact[lane] < floor { rounded[lane] } else { exact[lane] });
        let is_label = by_lane(|lane| f64::from(rows.labels[lane] == class));
        let mut adding = bits(|lane| ((chances[lane] > 0.0) | (is_label[lane] > 0.0)) & (rows.weights[lane] > 0.0));
        if adding == 0 {
            continue;
        }
        let (mut bands, mut steps) = ([0u64; LANES], [[0; LANES]; SUMS]);
        for lane in 0..LANES {
            let (weight, p, y) = (rows.weights[lane], chances[lane], is_label[lane]);
            bands[lane] = EDGES.iter().map(|&edge| u64::from(exact[lane] >= edge)).sum();
            let slope = if exact[lane] < floor { p } else { p * (1.0 - p) };
            let variance = if is_sampled { weight * ((p - y) * (p - y) + 2.0 / 3.0 * slope) } else { slope };
            steps[0][lane] = unit.steps(weight * p);
            steps[1][lane] = unit.steps(weight * y);
            steps[2][lane] = unit.steps(weight * slope);
            steps[3][lane] = square_unit.steps(weight * variance);
            steps[4][lane] = unit.steps(weight);
        }
        while adding != 0 {
            let lane = adding.trailing_zeros() as usize;
            adding &= adding - 1;
            let steps = std::array::from_fn(|sum| steps[sum][lane]);
            terms.push(Term { lane: lane as u16, class, band: bands[lane] as u16, steps });
        }
    }
    terms
}
