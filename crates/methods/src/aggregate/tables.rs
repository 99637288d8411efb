//! Integer sums per group and slot. Integer addition is associative, so they merge to the same bytes in any order.

use std::{borrow::Cow, ops::Range};

use levelset_model::{
    Code,
    grid::Grid,
    simd::{Wide, prefetch},
};
use serde::{Deserialize, Serialize};

use crate::{error::MethodError, profile::family::Family, stats::unit::Unit};

/// The sums that each entry holds, in order. A table may stop after two, four or all six.
pub(crate) mod lane {
    /// Σ wV
    pub const GAP: usize = 0;
    /// Σ w
    pub const WEIGHT: usize = 1;
    /// Σ w·∂V/∂level
    pub const SLOPE: usize = 2;
    /// Σ w²·Var V
    pub const VARIANCE: usize = 3;
    /// Σ w²; without sampling weights it equals `WEIGHT`, and is left out.
    pub const WEIGHT_SQUARED: usize = 4;
    /// Σ 1; likewise.
    pub const ROWS: usize = 5;
}

/// A larger table, or one of more, has mostly left the cache since the last block. Its entries are fetched some rows
/// ahead.
const NEAR_BYTES: usize = 1 << 17;
const NEAR_TABLES: usize = 64;
const RUNS_AHEAD: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tables {
    pub slots: usize,
    units: Vec<Unit>,
    /// For each grid: by cell, then slot, then lane.
    sums: Vec<Vec<i64>>,
    reach: Vec<f64>,
}

/// Where some rows go in the tables.
pub(crate) trait Places {
    /// Adds each row's steps to each grid's sums.
    fn add<const N: usize>(&self, sums: &mut [Vec<i64>], steps: &[[i64; N]]);
}

/// A row goes to its slot in one cell of each grid.
pub(crate) struct Cells<'a> {
    pub grids: &'a [Grid],
    pub classes: &'a [Cow<'a, [Code]>],
    pub slots: &'a [Code],
    pub slot_count: usize,
}

impl Places for Cells<'_> {
    fn add<const N: usize>(&self, sums: &mut [Vec<i64>], steps: &[[i64; N]]) {
        for (grid, sums) in self.grids.iter().zip(sums) {
            let positions = grid.locate(self.classes, self.slots, self.slot_count);
            scatter(sums.as_chunks_mut().0, &positions, steps, self.grids.len());
        }
    }
}

impl Tables {
    pub fn new(grids: &[Grid], slots: usize, units: &[Unit]) -> Self {
        let sums = grids.iter().map(|grid| vec![0; grid.cells() * slots * units.len()]).collect();
        Self { slots, units: units.to_vec(), sums, reach: vec![0.0; units.len()] }
    }

    pub fn lanes(&self) -> usize {
        self.units.len()
    }

    /// `terms` has one slice per lane, and `classes` one per view.
    pub fn add(&mut self, grids: &[Grid], classes: &[Cow<[Code]>], slots: &[Code], terms: &[&[f64]]) {
        self.add_at(&Cells { grids, classes, slots, slot_count: self.slots }, terms);
    }

    /// The same for rows that have other places than one cell in each grid.
    pub fn add_at(&mut self, places: &impl Places, terms: &[&[f64]]) {
        for ((reach, unit), terms) in self.reach.iter_mut().zip(&self.units).zip(terms) {
            *reach += unit.reach(terms);
        }
        let steps = |lane: usize| {
            let unit = self.units[lane];
            terms[lane][..terms[0].len()].iter().map(move |&term| unit.steps(term))
        };
        let pairs = |lane: usize| steps(lane).zip(steps(lane + 1));
        match self.lanes() {
            2 => places.add(&mut self.sums, &pairs(0).map(|(a, b)| [a, b]).collect_wide()),
            4 => {
                let rows = pairs(0).zip(pairs(2)).map(|((a, b), (c, d))| [a, b, c, d]);
                places.add(&mut self.sums, &rows.collect_wide())
            }
            _ => {
                let rows = pairs(0).zip(pairs(2)).zip(pairs(4)).map(|(((a, b), (c, d)), (e, f))| [a, b, c, d, e, f]);
                places.add(&mut self.sums, &rows.collect_wide())
            }
        }
    }

    pub fn merge(&mut self, other: &Tables) {
        for (sums, others) in self.sums.iter_mut().zip(&other.sums) {
            sums.iter_mut().zip(others).for_each(|(sum, other)| *sum = sum.wrapping_add(*other));
        }
        self.reach.iter_mut().zip(&other.reach).for_each(|(reach, other)| *reach += other);
    }

    pub fn check_range(&self) -> Result<(), MethodError> {
        if self.reach.iter().all(|&reach| reach < 0.99 * i64::MAX as f64) { Ok(()) } else { Err(MethodError::Overflow) }
    }

    /// Turns sums over the family's cover into sums over its grouping sets.
    pub fn into_sets(self, family: &Family) -> Result<Tables, MethodError> {
        let (cover, parts) = (&family.cover, &family.grouping_sets[..]);
        self.check_range()?;
        if cover.grids == parts {
            return Ok(self);
        }
        let mut sets = Tables::new(parts, self.slots, &self.units);
        let width = self.slots * self.lanes();
        for ((set, sums), &grid_index) in parts.iter().zip(&mut sets.sums).zip(&cover.host_of) {
            for (entries, cell) in self.sums[grid_index].chunks(width).zip(cover.grids[grid_index].project(set)) {
                sums[cell * width..].iter_mut().zip(entries).for_each(|(sum, entry)| *sum += entry);
            }
        }
        Ok(sets)
    }

    pub fn get(&self, grid: usize, cell: usize, slot: usize, lane: usize) -> f64 {
        let lane = if lane < self.lanes() { lane } else { lane::WEIGHT };
        self.units[lane].value(self.sums[grid][(cell * self.slots + slot) * self.lanes() + lane])
    }

    /// Every lane of some entries of a table that has at least four. An entry is `cell · slots + slot`.
    pub fn entries(&self, grid: usize, entries: Range<usize>) -> impl Iterator<Item = [f64; 6]> {
        let count = self.lanes();
        let lanes: [usize; 6] = std::array::from_fn(|lane| if lane < count { lane } else { lane::WEIGHT });
        let steps = lanes.map(|lane| self.units[lane].value(1));
        let sums = self.sums[grid][entries.start * count..entries.end * count].chunks_exact(count);
        sums.map(move |sums| std::array::from_fn(|lane| sums[lanes[lane]] as f64 * steps[lane]))
    }

    /// For each slot of a table with two lanes, their sums over these cells.
    pub fn pairs(&self, grid: usize, cells: &[usize]) -> Vec<[f64; 2]> {
        let mut steps = vec![0i64; 2 * self.slots];
        for &cell in cells {
            steps.iter_mut().zip(&self.sums[grid][2 * cell * self.slots..]).for_each_wide(|(sum, own)| *sum += own);
        }
        steps.chunks(2).map(|pair| [self.units[0].value(pair[0]), self.units[1].value(pair[1])]).collect()
    }

    /// A lane's sum over all slots of a cell.
    pub fn total(&self, grid: usize, cell: usize, lane: usize) -> f64 {
        (0..self.slots).map(|slot| self.get(grid, cell, slot, lane)).sum()
    }

    /// Takes the first slot of `moved` out of slot `from`, and puts its second into slot `to`.
    pub fn transfer(&mut self, moved: &Tables, from: usize, to: usize) {
        let lanes = self.lanes();
        for (sums, moved) in self.sums.iter_mut().zip(&moved.sums) {
            for (cell, change) in sums.chunks_mut(self.slots * lanes).zip(moved.chunks(2 * lanes)) {
                for lane in 0..lanes {
                    cell[from * lanes + lane] -= change[lane];
                    cell[to * lanes + lane] += change[lanes + lane];
                }
            }
        }
    }
}

/// Adds to one of this many `tables`, which take turns.
pub(crate) fn scatter<const N: usize>(sums: &mut [[i64; N]], positions: &[u32], steps: &[[i64; N]], tables: usize) {
    let add = |sums: &mut [[i64; N]], position: u32, steps: [i64; N]| {
        let entry = &mut sums[position as usize];
        *entry = std::array::from_fn(|lane| entry[lane].wrapping_add(steps[lane]));
    };
    let is_far = size_of_val(sums) > NEAR_BYTES || tables > NEAR_TABLES;
    let ((runs, last_positions), (step_runs, last_steps)) = (positions.as_chunks::<8>(), steps.as_chunks::<8>());
    last_positions.iter().zip(last_steps).for_each(|(&position, &steps)| add(sums, position, steps));
    runs.iter().zip(step_runs).enumerate().for_each_wide(
        #[inline(always)]
        move |(at, (&run, steps))| {
            if let Some(ahead) = runs.get(at + RUNS_AHEAD).filter(|_| is_far) {
                ahead.iter().for_each(|&position| prefetch(sums, position as usize));
            }
            (0..8).for_each(|row| add(sums, run[row], steps[row]));
        },
    );
}

/// Σ over level sets of mass·V̄², times the total weight.
pub(crate) fn squared_gaps(tables: &Tables, set: usize, cell: usize) -> impl Iterator<Item = f64> {
    (0..tables.slots).map(move |slot| match tables.get(set, cell, slot, lane::WEIGHT) {
        weight if weight > 0.0 => tables.get(set, cell, slot, lane::GAP).powi(2) / weight,
        _ => 0.0,
    })
}
