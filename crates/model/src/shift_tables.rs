//! Patches added up into a few dense tables, whose cost per row does not grow with their number.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Code, Level,
    grid::{Cover, Grid, View},
    round::Resolved,
};

/// Merged tables stay within the second-level cache.
const MERGED_ENTRIES: usize = 1 << 15;
const MAX_ENTRIES: usize = 1 << 22;

/// Three columns, and the other part's level.
const MAX_AXES: usize = 4;
const MAX_BANDS: usize = 32;

pub(crate) struct ShiftTables {
    views: Vec<View>,
    tables: Vec<(Grid, Vec<Level>)>,
    band_count: usize,
}

type ByColumns<'a> = BTreeMap<Vec<usize>, Vec<&'a Resolved>>;

impl ShiftTables {
    /// None when the tables would be large, as for the leaves of trees.
    pub fn new(patches: &[Resolved], code_counts: &[usize], band_count: usize) -> Option<Self> {
        if band_count > MAX_BANDS || patches.iter().any(|patch| patch.codes.len() > MAX_AXES) {
            return None;
        }
        let mut by_columns = ByColumns::new();
        patches
            .iter()
            .for_each(|patch| by_columns.entry(patch.codes.keys().copied().collect()).or_default().push(patch));
        let most_cells = MERGED_ENTRIES / band_count;
        let (views, parts) = choose_views(&by_columns, code_counts, most_cells);
        let cover = Cover::new(&parts, most_cells);
        let entries = cover.grids.iter().map(|grid| grid.cells().saturating_mul(band_count));
        if entries.fold(0, usize::saturating_add) > MAX_ENTRIES {
            return None;
        }

        let blank = |grid: Grid| (grid.clone(), vec![0; grid.cells() * band_count]);
        let mut tables: Vec<(Grid, Vec<Level>)> = cover.grids.into_iter().map(blank).collect();
        for ((part, patches), host) in parts.iter().zip(by_columns.values()).zip(cover.host_of) {
            let shifts = tabulate(part, patches, &views, band_count);
            let (grid, table) = &mut tables[host];
            for (entries, cell) in table.chunks_mut(band_count).zip(grid.project(part)) {
                let own = &shifts[cell * band_count..];
                entries.iter_mut().zip(own).for_each(|(entry, &shift)| *entry = entry.wrapping_add(shift));
            }
        }
        Some(Self { views, tables, band_count })
    }

    pub fn add_shifts(&self, codes: &[Vec<Code>], bands: &[Code], shifts: &mut [Level]) {
        // For a single row, making ready the vector loops would take longer than the lookups.
        if let ([band], [shift]) = (bands, &mut *shifts) {
            let class = |view: &View| usize::from(view.class_of[usize::from(codes[view.column][0])]);
            for (grid, table) in &self.tables {
                let cell = grid.axes.iter().fold(0, |cell, axis| cell * axis.len + class(&self.views[axis.view]));
                *shift = shift.wrapping_add(table[cell * self.band_count + usize::from(*band)]);
            }
            return;
        }
        let classes: Vec<_> = self.views.iter().map(|view| view.classify(codes)).collect();
        for (grid, table) in &self.tables {
            let positions = grid.locate(&classes, bands, self.band_count);
            for (shift, &at) in shifts.iter_mut().zip(&positions) {
                *shift = shift.wrapping_add(table[at as usize]);
            }
        }
    }
}

/// One grid per set of columns. Sets share a column's view, so that they can merge, unless that makes them large.
fn choose_views(by_columns: &ByColumns, code_counts: &[usize], most_cells: usize) -> (Vec<View>, Vec<Grid>) {
    let all: Vec<&Resolved> = by_columns.values().flatten().copied().collect();
    let named: BTreeSet<usize> = by_columns.keys().flatten().copied().collect();
    let shared: BTreeMap<usize, View> =
        named.into_iter().map(|at| (at, coarsest_view(at, code_counts[at], &all))).collect();
    let mut views = Vec::new();
    let mut parts = Vec::new();
    for (set, patches) in by_columns {
        let is_small = set.iter().map(|at| shared[at].classes).fold(1, usize::saturating_mul) <= most_cells;
        let view =
            |&at: &usize| if is_small { shared[&at].clone() } else { coarsest_view(at, code_counts[at], patches) };
        let chosen: Vec<usize> = set.iter().map(view).map(|view| view.intern(&mut views)).collect();
        parts.push(Grid::new(chosen, &views));
    }
    (views, parts)
}

/// Codes share a class when none of these patches tells them apart.
fn coarsest_view(column: usize, code_count: usize, patches: &[&Resolved]) -> View {
    let mut covered_by = vec![Vec::new(); code_count];
    for (index, patch) in patches.iter().enumerate() {
        patch.codes.get(&column).into_iter().flatten().for_each(|&code| covered_by[usize::from(code)].push(index));
    }
    let mut classes = BTreeMap::new();
    let class = |signature| {
        let next = classes.len() as Code;
        *classes.entry(signature).or_insert(next)
    };
    let class_of = covered_by.into_iter().map(class).collect();
    // Codes that are their own classes need no lookup, which is worth a somewhat larger table.
    if code_count <= classes.len() * 5 / 4 + 2 {
        return View { column, class_of: (0..code_count as Code).collect(), classes: code_count };
    }
    View { column, class_of, classes: classes.len() }
}

fn tabulate(grid: &Grid, patches: &[&Resolved], views: &[View], band_count: usize) -> Vec<Level> {
    let mut shifts: Vec<Level> = vec![0; grid.cells() * band_count];
    for Resolved { codes, bands, shift } in patches {
        let cells = grid.axes.iter().fold(vec![0], |cells, axis| {
            let view = &views[axis.view];
            let classes: BTreeSet<Code> =
                codes[&view.column].iter().map(|&code| view.class_of[usize::from(code)]).collect();
            let within = |cell: usize| classes.iter().map(move |&class| cell * axis.len + usize::from(class));
            cells.into_iter().flat_map(within).collect()
        });
        for band in bands.iter().map(|&band| usize::from(band)) {
            for cell in &cells {
                let entry = &mut shifts[cell * band_count + band];
                *entry = entry.wrapping_add(*shift);
            }
        }
    }
    shifts
}
