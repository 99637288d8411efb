//! The groups that a fit over time shifts.
//!
//! A row's shift is the sum of one effect from each factor. A factor divides the rows into the cells of a grouping set.
//! Where a set has ordered columns, more factors join its neighbouring buckets, so that a broad effect is estimated
//! from all of its rows.

use std::{borrow::Cow, ops::Range};

use levelset_model::{Code, Column, Condition, Level, Part, Patch, Track, bands_of, grid::Grid, simd::Wide};
use serde::{Deserialize, Serialize};

use crate::{
    aggregate::{
        encoded_sample::EncodedSample,
        encoder::Encoder,
        part::{PartContext, levels_of},
    },
    error::MethodError,
    profile::family::{Family, Group, PERIOD_BLOCKS},
    rows::block::EncodedRows,
};

/// How many bands of levels are kept apart: alone, and within a column's groups.
const BANDS: (usize, usize) = (32, 4);

/// A column with more groups than this is not crossed with the bands.
const MOST_CROSSED: usize = 512;

/// Each coarser factor joins this many buckets of the one before.
const JOINED: usize = 4;

/// The grouping sets of one part. The bands of its levels, and of a pair's other part, count as further columns.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Groups {
    pub part: Part,
    /// The levels at which a new band starts, for this part and then the other.
    edges: Vec<Vec<Level>>,
    pub family: Family,
}

pub(super) struct Factor {
    pub set: usize,
    /// For each axis of the set, the runs of classes that it keeps apart.
    runs: Vec<Vec<Range<usize>>>,
    /// For each cell of the set, its own. Those that are in no group share one more, after the last.
    pub cell_of: Vec<u32>,
    pub cells: usize,
}

fn own_first(part: Part, tracks: &[Track]) -> impl Iterator<Item = (Part, &Track)> {
    [part, part.other()].into_iter().filter_map(|part| Some((part, tracks.get(part as usize)?)))
}

impl Groups {
    /// `rows` are the sample's, as they stand when the part's round begins.
    pub fn new(encoder: &Encoder, sample: &EncodedSample, part: Part, rows: &EncodedRows) -> Result<Self, MethodError> {
        let resolved = &encoder.resolved;
        // A step between two bands could swap their rows.
        let has_bands = !(part.is_first() && resolved.config.is_monotone());
        let edges = |(part, track): (Part, &Track)| match has_bands {
            true => sample.edges_with_ends(&track.levels(), &resolved.parts[part as usize].scale, BANDS.0),
            false => Vec::new(),
        };
        let edges: Vec<Vec<Level>> = own_first(part, &rows.tracks).map(edges).collect();
        let mut family = resolved.family.clone();
        let is_crossed = |set: &Grid| set.axes.len() < 2 && set.cells() <= MOST_CROSSED;
        for (column, edges) in (resolved.columns.len()..).zip(&edges).filter(|(_, edges)| !edges.is_empty()) {
            let bands = edges.len() + 1;
            family = family.crossed_where(column, (bands, bands.min(BANDS.1)), is_crossed, PERIOD_BLOCKS)?;
        }
        Ok(Self { part, edges, family })
    }

    /// Each row's class in every view of the family.
    pub fn classify(&self, rows: &EncodedRows) -> Vec<Cow<'static, [Code]>> {
        let bands = |((_, track), edges): ((Part, &Track), &Vec<Level>)| {
            bands_of(&track.levels(), edges).iter().map(|band| band + 1).collect_wide()
        };
        let bands = own_first(self.part, &rows.tracks).zip(&self.edges).map(bands);
        let codes: Vec<Vec<Code>> = rows.codes.iter().cloned().chain(bands).collect();
        self.family.views.iter().map(|view| view.classify(&codes).into_owned().into()).collect()
    }

    /// Simplest first. The first is all rows.
    pub fn factors(&self, columns: &[Column]) -> Vec<Factor> {
        let sets = &self.family.grouping_sets;
        let mut order: Vec<usize> = (0..sets.len()).collect();
        order.sort_by_key(|&set| sets[set].axes.len());
        order.into_iter().flat_map(|set| self.factors_of(set, columns)).collect()
    }

    /// Coarsest first.
    fn factors_of(&self, set: usize, columns: &[Column]) -> Vec<Factor> {
        let (family, grid) = (&self.family, &self.family.grouping_sets[set]);
        let is_ordered =
            |view: usize| matches!(columns.get(family.views[view].column), None | Some(Column::Numeric { .. }));
        let runs = |view: usize, joined: usize| -> Vec<Range<usize>> {
            if !is_ordered(view) {
                return family.named_classes(view, columns).map(|class| class..class + 1).collect();
            }
            // Class 0 is null.
            let end = family.views[view].classes;
            let length = joined.min(end / 2).max(1);
            std::iter::once(0..1).chain((1..end).step_by(length).map(|start| start..end.min(start + length))).collect()
        };
        let longest = grid.axes.iter().filter(|axis| is_ordered(axis.view)).map(|axis| axis.len - 1).max().unwrap_or(0);
        let coarser = |&joined: &usize| (longest.div_ceil(joined) > JOINED).then_some(joined * JOINED);
        let factor = |joined: usize| {
            let runs: Vec<_> = grid.axes.iter().map(|axis| runs(axis.view, joined)).collect();
            let cells = runs.iter().map(Vec::len).product();
            let mut factor = Factor { set, runs, cell_of: vec![cells as u32; grid.cells()], cells };
            for cell in 0..cells {
                family.cells_of(&factor.group(cell)).into_iter().for_each(|own| factor.cell_of[own] = cell as u32);
            }
            factor
        };
        let mut factors: Vec<Factor> = std::iter::successors(Some(1), coarser).map(factor).collect();
        factors.reverse();
        factors
    }

    pub fn patch(&self, context: PartContext, group: &Group, shift: Level) -> Patch {
        let range = context.scale.level_range();
        let mut patch = Patch { levels: range, shift, ..Patch::default() };
        for (column, first, last) in self.family.codes_of(group) {
            let bands = || usize::from(first - 1)..usize::from(last);
            match column.checked_sub(context.columns.len()) {
                None => patch.when.push(Condition::for_codes(&context.columns[column], first..=last)),
                Some(0) => patch.levels = levels_of(bands(), &self.edges[0], range),
                Some(_) => patch.other_levels = Some(levels_of(bands(), &self.edges[1], (Level::MIN, Level::MAX))),
            }
        }
        patch
    }
}

impl Factor {
    pub fn group(&self, mut cell: usize) -> Group {
        let mut classes = vec![0..0; self.runs.len()];
        for (class, runs) in classes.iter_mut().zip(&self.runs).rev() {
            (*class, cell) = (runs[cell % runs.len()].clone(), cell / runs.len());
        }
        Group { set: self.set, classes }
    }
}
