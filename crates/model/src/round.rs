//! Patches, and a round of them compiled into lookup tables whose cost does not grow with their number.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    Code, Column, Condition, Level, Scale,
    grid::{Cover, Grid, View},
};

/// Merged tables of shifts stay within the second-level cache.
const MERGED_ENTRIES: usize = 1 << 15;
const MAX_ENTRIES: usize = 1 << 26;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// All must hold; none means every row.
    pub when: Vec<Condition>,
    /// The first and last level that it applies to.
    pub levels: (Level, Level),
    pub shift: Level,
}

/// Patches that are all judged on the levels that rows had when the round began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Round {
    /// How many levels a row may be from its input after this round.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_shift: Option<Level>,
    pub patches: Vec<Patch>,
}

/// For each level, how many of the rising `edges` are at or under it.
pub fn bands_of(levels: &[Level], edges: &[Level]) -> Vec<Code> {
    let mut bands = vec![0; levels.len()];
    for &edge in edges {
        bands.iter_mut().zip(levels).for_each(|(band, &level)| *band += Code::from(level >= edge));
    }
    bands
}

pub struct RoundTables {
    edges: Vec<Level>,
    views: Vec<View>,
    tables: Vec<(Grid, Vec<Level>)>,
    level_range: (Level, Level),
    max_shift: Level,
}

/// A patch with, for each column that it names, the codes that it covers.
struct Resolved<'a> {
    patch: &'a Patch,
    codes: BTreeMap<usize, Vec<Code>>,
}

impl RoundTables {
    pub fn new(round: &Round, columns: &[Column], scale: &Scale) -> Result<Self, String> {
        let level_range = scale.level_range();
        let resolved = round.patches.iter().map(|patch| resolve(patch, columns)).collect::<Result<Vec<_>, _>>()?;
        let ends = round.patches.iter().flat_map(|patch| [patch.levels.0, patch.levels.1.saturating_add(1)]);
        let inner: BTreeSet<Level> = ends.filter(|&edge| edge > level_range.0 && edge <= level_range.1).collect();
        let edges: Vec<Level> = inner.into_iter().collect();
        let band_starts: Vec<Level> = std::iter::once(level_range.0).chain(edges.iter().copied()).collect();

        let mut by_columns: BTreeMap<Vec<usize>, Vec<&Resolved>> = BTreeMap::new();
        for one in &resolved {
            by_columns.entry(one.codes.keys().copied().collect()).or_default().push(one);
        }
        let most_cells = MERGED_ENTRIES / band_starts.len();
        let (views, parts) = choose_views(&by_columns, columns, most_cells);
        let cover = Cover::new(&parts, most_cells);
        let entries = cover.grids.iter().map(|grid| grid.cells().saturating_mul(band_starts.len()));
        let too_large = entries.fold(0, usize::saturating_add) > MAX_ENTRIES || edges.len() >= usize::from(Code::MAX);
        if too_large || round.max_shift.is_some_and(|most| most < 0) {
            return Err("a round is beyond what any fit makes".into());
        }

        let blank = |grid: Grid| (grid.clone(), vec![0; grid.cells() * band_starts.len()]);
        let mut tables: Vec<(Grid, Vec<Level>)> = cover.grids.into_iter().map(blank).collect();
        for ((part, patches), host) in parts.iter().zip(by_columns.values()).zip(cover.host_of) {
            let shifts = tabulate(part, patches, &views, &band_starts);
            let (grid, table) = &mut tables[host];
            for (entries, cell) in table.chunks_mut(band_starts.len()).zip(grid.project(part)) {
                let own = &shifts[cell * band_starts.len()..];
                entries.iter_mut().zip(own).for_each(|(entry, &shift)| *entry = entry.saturating_add(shift));
            }
        }
        Ok(Self { edges, views, tables, level_range, max_shift: round.max_shift.unwrap_or(Level::MAX) })
    }

    /// Takes rows through this round. `shifts` holds how far each has moved from its level in `inputs`.
    pub fn advance(&self, codes: &[Vec<Code>], inputs: &[Level], shifts: &mut [Level]) {
        let levels: Vec<Level> = inputs.iter().zip(&*shifts).map(|(input, shift)| input + shift).collect();
        let bands = bands_of(&levels, &self.edges);
        let classes: Vec<_> = self.views.iter().map(|view| view.classify(codes)).collect();
        let mut positions = Vec::new();
        for (grid, table) in &self.tables {
            grid.locate(&classes, &bands, self.edges.len() + 1, &mut positions);
            for (shift, &at) in shifts.iter_mut().zip(&positions) {
                *shift = shift.wrapping_add(table[at as usize]);
            }
        }
        let (lowest, highest) = self.level_range;
        for (shift, input) in shifts.iter_mut().zip(inputs) {
            *shift = (*shift).max(-self.max_shift).min(self.max_shift).max(lowest - input).min(highest - input);
        }
    }
}

fn resolve<'a>(patch: &'a Patch, columns: &[Column]) -> Result<Resolved<'a>, String> {
    let codes: BTreeMap<_, _> = patch.when.iter().map(|one| one.resolve(columns)).collect::<Result<_, _>>()?;
    if codes.len() < patch.when.len() || patch.levels.0 > patch.levels.1 {
        return Err(format!("a patch names a column twice, or its levels fall: {patch:?}"));
    }
    Ok(Resolved { patch, codes })
}

/// One grid per set of columns. Sets share a column's view, so that they can merge, unless that makes them large.
fn choose_views(
    by_columns: &BTreeMap<Vec<usize>, Vec<&Resolved>>,
    columns: &[Column],
    most_cells: usize,
) -> (Vec<View>, Vec<Grid>) {
    let all: Vec<&Resolved> = by_columns.values().flatten().copied().collect();
    let named: BTreeSet<usize> = by_columns.keys().flatten().copied().collect();
    let shared: BTreeMap<usize, View> = named.into_iter().map(|at| (at, coarsest_view(at, columns, &all))).collect();
    let mut views = Vec::new();
    let mut parts = Vec::new();
    for (set, patches) in by_columns {
        let is_small = set.iter().map(|at| shared[at].classes).fold(1, usize::saturating_mul) <= most_cells;
        let view = |&at: &usize| if is_small { shared[&at].clone() } else { coarsest_view(at, columns, patches) };
        let chosen: Vec<usize> = set.iter().map(view).map(|view| view.intern(&mut views)).collect();
        parts.push(Grid::new(chosen, &views));
    }
    (views, parts)
}

/// Codes share a class when none of these patches tells them apart.
fn coarsest_view(column: usize, columns: &[Column], patches: &[&Resolved]) -> View {
    let mut covered_by = vec![Vec::new(); columns[column].code_count()];
    for (index, patch) in patches.iter().enumerate() {
        patch.codes.get(&column).into_iter().flatten().for_each(|&code| covered_by[usize::from(code)].push(index));
    }
    let mut classes = BTreeMap::new();
    let class = |signature| {
        let next = classes.len() as Code;
        *classes.entry(signature).or_insert(next)
    };
    let class_of = covered_by.into_iter().map(class).collect();
    View { column, class_of, classes: classes.len() }
}

fn tabulate(grid: &Grid, patches: &[&Resolved], views: &[View], band_starts: &[Level]) -> Vec<Level> {
    let mut shifts: Vec<Level> = vec![0; grid.cells() * band_starts.len()];
    for Resolved { patch, codes } in patches {
        let cells = grid.axes.iter().fold(vec![0], |cells, axis| {
            let view = &views[axis.view];
            let classes: BTreeSet<Code> =
                codes[&view.column].iter().map(|&code| view.class_of[usize::from(code)]).collect();
            let within = |cell: usize| classes.iter().map(move |&class| cell * axis.len + usize::from(class));
            cells.into_iter().flat_map(within).collect()
        });
        let bands =
            (0..band_starts.len()).filter(|&band| (patch.levels.0..=patch.levels.1).contains(&band_starts[band]));
        for band in bands {
            for cell in &cells {
                let entry = &mut shifts[cell * band_starts.len() + band];
                *entry = entry.saturating_add(patch.shift);
            }
        }
    }
    shifts
}
