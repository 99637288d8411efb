//! The groups that are watched: the largest of the family, so that sums by period stay small.

use levelset_model::{
    Code, Coder, Column, describe_group,
    grid::{Axis, Grid},
};
use serde::{Deserialize, Serialize};

use crate::{
    config::MethodConfig,
    error::MethodError,
    profile::{
        columns::{self, Pooled},
        family::{Family, MIN_GROUP_ROWS},
        first_pass::Profile,
    },
};

/// When groups are too many, one of a single column ranks as if it had this many times its rows.
const SINGLE_COLUMN_FAVOUR: f64 = 8.0;

#[derive(Serialize, Deserialize)]
pub(super) struct Watched {
    pub columns: Vec<Column>,
    pub pooled: Vec<Pooled>,
    pub family: Family,
    /// Each group's grouping set and cell, in order. The first is all rows.
    cells: Vec<(usize, usize)>,
    /// How many groups that are large enough found no room.
    pub left_out: usize,
}

impl Watched {
    pub fn choose(config: &MethodConfig, profile: &Profile, most: usize) -> Result<Self, MethodError> {
        let copies = profile.sample.counts(config);
        let (mut columns, mut counts, mut pooled) = (Vec::new(), Vec::new(), Vec::new());
        for index in 0..config.features.len() {
            let described = columns::describe(index, config, profile, &copies);
            columns.push(described.0);
            counts.push(described.1);
            pooled.extend(described.2);
        }
        let family = Family::new(&columns, &counts, config.depth, 1)?;

        let features = profile.sample.to_rows(config).features;
        let codes: Vec<_> =
            columns.iter().zip(&features).map(|(column, array)| Coder::new(column).encode(array)).collect();
        let classes: Vec<_> = family.views.iter().map(|view| view.classify(&codes)).collect();
        let (no_slots, rows_per_copy) =
            (vec![0; copies.len()], profile.folds[0].rows as f64 / copies.iter().sum::<f64>());
        let mut ranked = Vec::new();
        for (set, grid) in family.grouping_sets.iter().enumerate() {
            let mut rows = vec![0.0; grid.cells()];
            for (cell, copies) in grid.locate(&classes, &no_slots, 1).into_iter().zip(&copies) {
                rows[cell as usize] += copies * rows_per_copy;
            }
            let is_named = |axis: &Axis| matches!(columns[family.views[axis.view].column], Column::Group { .. });
            for cell in family.named_cells(set, &columns) {
                let rank = match &grid.axes[..] {
                    axes if axes.iter().all(is_named) => f64::INFINITY,
                    _ if rows[cell] < MIN_GROUP_ROWS => continue,
                    [_] => SINGLE_COLUMN_FAVOUR * rows[cell],
                    _ => rows[cell],
                };
                ranked.push((rank, (set, cell)));
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut cells: Vec<_> = ranked.iter().take(most).map(|&(_, cell)| cell).collect();
        cells.sort_unstable();
        Ok(Self { left_out: ranked.len() - cells.len(), columns, pooled, family, cells })
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// For each grouping set that has watched groups, the group of each cell. It is [`Self::len`] where there is none.
    pub fn lookups(&self) -> Vec<(Grid, Vec<u32>)> {
        let mut group = 0..;
        let lookup = |cells: &[(usize, usize)]| {
            let grid = self.family.grouping_sets[cells[0].0].clone();
            let mut groups = vec![self.len() as u32; grid.cells()];
            cells.iter().zip(&mut group).for_each(|(&(_, cell), group)| groups[cell] = group);
            (grid, groups)
        };
        self.cells.chunk_by(|a, b| a.0 == b.0).map(lookup).collect()
    }

    /// The groups that the user named.
    pub fn named(&self) -> impl Iterator<Item = usize> {
        let is_named = |&(column, ..): &(usize, Code, Code)| matches!(self.columns[column], Column::Group { .. });
        (0..self.len()).filter(move |&group| self.codes(group).first().is_some_and(is_named))
    }

    pub fn name(&self, group: usize) -> String {
        let (set, cell) = self.cells[group];
        describe_group(&self.family.conditions(&self.family.group_at(set, cell), &self.columns), &self.columns)
    }

    /// Each of a group's columns, with the first and last code that it covers.
    pub fn codes(&self, group: usize) -> Vec<(usize, Code, Code)> {
        let (set, cell) = self.cells[group];
        self.family.codes_of(&self.family.group_at(set, cell))
    }

    /// Whether every row of `inner` is in `outer`.
    pub fn contains(&self, outer: usize, inner: usize) -> bool {
        let inner = self.codes(inner);
        let holds = |(column, first, last)| inner.iter().any(|own| own.0 == column && first <= own.1 && own.2 <= last);
        self.codes(outer).into_iter().all(holds)
    }

    /// Whether the two name no column in common, so that either holds some of the other's rows.
    pub fn cross(&self, one: usize, other: usize) -> bool {
        let other = self.codes(other);
        self.codes(one).iter().all(|own| other.iter().all(|other| other.0 != own.0))
    }
}
