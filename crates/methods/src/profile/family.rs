//! The groups that a fit looks at: one table for each grouping set, which is a set of up to `depth` columns.

use std::ops::Range;

use levelset_model::{
    Code, Column, Condition,
    embedding::Derived,
    grid::{Cover, Grid, View},
};
use serde::{Deserialize, Serialize};

use crate::{error::MethodError, stats::buckets};

pub(crate) const MIN_GROUP_ROWS: f64 = 30.0;

/// A numeric column with at most this many values keeps them apart in intersections too.
pub(crate) const MOST_DISCRETE: usize = 24;
pub(crate) const FINE_BUCKETS: usize = 64;
pub(crate) const COARSE_BUCKETS: usize = 8;

/// About how many bands of levels a fit keeps apart in each group.
pub(crate) const USUAL_BANDS: usize = 10;

/// The same for an audit: ten even bands, and one at each end.
pub(crate) const AUDIT_BANDS: usize = 12;

/// A fit over time joins its periods into at most this many blocks, and each group has sums for each.
pub(crate) const PERIOD_BLOCKS: usize = 32;

/// How many bands a pair's other part has: alone, and crossed with a group.
pub(crate) const OTHER_BANDS: (usize, usize) = (12, 3);

/// A job may look at this many sets of columns.
pub const MAX_GROUPING_SETS: usize = 6000;
const MAX_ENTRIES: usize = 1 << 24;
const WANTED_CELLS: usize = 1 << 18;
const CELLS_PER_SET: (usize, usize) = (128, 1 << 15);

/// Merged tables of sums stay within the second-level cache.
const MERGED_ENTRIES: usize = 1 << 14;

/// Merged tables have more entries than their parts. Beyond this many in all, fewer are merged, or none.
const COVER_ENTRIES: usize = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Family {
    pub views: Vec<View>,
    /// The first has no axes: it is all rows.
    pub grouping_sets: Vec<Grid>,
    /// How many grouping sets come before those that are crossed with the other part's bands.
    pub uncrossed: usize,
    pub cover: Cover,
}

/// A range of classes on each axis of a grouping set.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Group {
    pub set: usize,
    pub classes: Vec<Range<usize>>,
}

impl Family {
    /// `counts` has, for each column, about how many rows have each code. A cell will hold `slots` sums.
    pub fn new(columns: &[Column], counts: &[Vec<f64>], depth: usize, slots: usize) -> Result<Self, MethodError> {
        let derived = |index: usize| Derived::parse(columns[index].name()).map(|(_, derived)| derived);
        let crossed = |&index: &usize| {
            !matches!(columns[index], Column::Group { .. }) && !matches!(derived(index), Some(Derived::Component(_)))
        };
        let mut combinations: Vec<Vec<usize>> = (0..columns.len()).map(|index| vec![index]).collect();
        let mut next = 0;
        while let Some(combination) = combinations.get(next).cloned() {
            if combination.len() < depth && crossed(&combination[0]) {
                let later = (combination[combination.len() - 1] + 1..columns.len()).filter(crossed);
                // An embedding's cells lie within each other, so crossing them would give nothing new.
                let has_cells = combination.iter().any(|&index| derived(index).is_some());
                let later = later.filter(|&index| !has_cells || derived(index).is_none());
                combinations.extend(later.map(|index| [&combination[..], &[index]].concat()));
            }
            if combinations.len() > MAX_GROUPING_SETS {
                return Err(too_many(format!("over {MAX_GROUPING_SETS} sets of columns")));
            }
            next += 1;
        }

        let wanted = WANTED_CELLS.min(MAX_ENTRIES / 4 / slots) / combinations.len().max(1);
        let most_cells = wanted.clamp(CELLS_PER_SET.0, CELLS_PER_SET.1);
        let mut views = Vec::new();
        let mut grouping_sets = vec![Grid { axes: Vec::new() }];
        for combination in combinations {
            let sizes = sizes_within(&combination, columns, counts, most_cells);
            let view = |(&index, size): (&usize, usize)| view_of(index, &columns[index], &counts[index], size);
            let chosen: Vec<usize> =
                combination.iter().zip(sizes).map(view).map(|view| view.intern(&mut views)).collect();
            grouping_sets.push(Grid::new(chosen, &views));
        }
        Self::of(views, grouping_sets.len(), grouping_sets, slots)
    }

    /// These groups, and each again within bands of the pair's other part, which is one more column with `bands`
    /// buckets.
    /// In intersections it keeps `coarse` of them apart. Unless `is_whole`, a large family crosses single columns only.
    pub fn crossed(
        &self,
        column: usize,
        bands: usize,
        coarse: usize,
        is_whole: bool,
        slots: usize,
    ) -> Result<Self, MethodError> {
        let cells: usize = self.grouping_sets.iter().map(Grid::cells).sum();
        let is_small = is_whole || cells * (coarse + 1) <= WANTED_CELLS;
        self.crossed_where(column, (bands, coarse), |set| is_small || set.axes.len() < 2, slots)
    }

    /// The same for any column of bands, and only those grouping sets that are wanted.
    pub fn crossed_where(
        &self,
        column: usize,
        (bands, coarse): (usize, usize),
        is_wanted: impl Fn(&Grid) -> bool,
        slots: usize,
    ) -> Result<Self, MethodError> {
        let (mut views, mut grouping_sets) = (self.views.clone(), self.grouping_sets.clone());
        let mut view = |classes: usize| {
            let class_of = (0..=bands).map(|code| (code * classes).div_ceil(bands) as Code).collect();
            View { column, class_of, classes: classes + 1 }.intern(&mut views)
        };
        let (alone, with_others) = (view(bands), view(coarse));
        for set in self.grouping_sets.iter().filter(|set| is_wanted(set)) {
            let other = if set.axes.is_empty() { alone } else { with_others };
            grouping_sets.push(Grid::new(set.axes.iter().map(|axis| axis.view).chain([other]), &views));
        }
        Self::of(views, self.grouping_sets.len(), grouping_sets, slots)
    }

    fn of(views: Vec<View>, uncrossed: usize, grouping_sets: Vec<Grid>, slots: usize) -> Result<Self, MethodError> {
        let entries = grouping_sets.iter().map(Grid::cells).sum::<usize>() * slots;
        if entries > MAX_ENTRIES {
            return Err(too_many(format!("{entries} sums of groups by levels, and the limit is {MAX_ENTRIES}")));
        }
        let is_small = |cover: &Cover| cover.grids.iter().map(Grid::cells).sum::<usize>() * slots <= COVER_ENTRIES;
        let sizes = [1, 4, 16].into_iter().filter(|_| entries <= COVER_ENTRIES);
        let merged = sizes.map(|share| Cover::new(&grouping_sets, MERGED_ENTRIES / share / slots)).find(is_small);
        Ok(Self { cover: merged.unwrap_or_else(|| Cover::unmerged(&grouping_sets)), views, grouping_sets, uncrossed })
    }

    /// The classes of a view that are groups: not pooled values, nor the outside of a named group.
    pub fn named_classes(&self, view: usize, columns: &[Column]) -> Range<usize> {
        let View { column, classes, .. } = self.views[view];
        match columns[column] {
            Column::Categorical { .. } => 0..classes - 1,
            Column::Numeric { .. } => 0..classes,
            Column::Group { .. } => 1..2,
        }
    }

    /// The cells of a grouping set that are groups.
    pub fn named_cells(&self, set: usize, columns: &[Column]) -> Vec<usize> {
        let classes = self.grouping_sets[set].axes.iter().map(|axis| self.named_classes(axis.view, columns)).collect();
        self.cells_of(&Group { set, classes })
    }

    pub fn cells_of(&self, group: &Group) -> Vec<usize> {
        self.grouping_sets[group.set].axes.iter().zip(&group.classes).fold(vec![0], |cells, (axis, classes)| {
            cells.iter().flat_map(|cell| classes.clone().map(move |class| cell * axis.len + class)).collect()
        })
    }

    pub fn group_at(&self, set: usize, cell: usize) -> Group {
        Group {
            set,
            classes: self.grouping_sets[set].coordinates(cell).into_iter().map(|class| class..class + 1).collect(),
        }
    }

    /// For each axis of a group, its column and the first and last code that it covers.
    pub fn codes_of(&self, group: &Group) -> Vec<(usize, Code, Code)> {
        let codes = |(view, classes): (&View, &Range<usize>)| {
            let start_of = |class: usize| view.class_of.partition_point(|&own| usize::from(own) < class) as Code;
            (view.column, start_of(classes.start), start_of(classes.end) - 1)
        };
        self.grouping_sets[group.set]
            .axes
            .iter()
            .map(|axis| &self.views[axis.view])
            .zip(&group.classes)
            .map(codes)
            .collect()
    }

    pub fn conditions(&self, group: &Group, columns: &[Column]) -> Vec<Condition> {
        let condition = |(column, first, last)| Condition::for_codes(&columns[column], first..=last);
        self.codes_of(group).into_iter().map(condition).collect()
    }
}

fn too_many(what: String) -> MethodError {
    MethodError::Unsuitable(format!(
        "the groups are too many ({what}); name fewer columns, or lower --depth or --levels"
    ))
}

/// How many values or buckets each column of a set keeps apart. The widest gives way until the grouping set is small
/// enough.
fn sizes_within(combination: &[usize], columns: &[Column], counts: &[Vec<f64>], most_cells: usize) -> Vec<usize> {
    let wanted = |&index: &usize| match &columns[index] {
        Column::Categorical { values, .. } if combination.len() == 1 => values.len(),
        Column::Categorical { values, .. } => {
            let frequent = counts[index][1..=values.len()].partition_point(|&rows| rows >= MIN_GROUP_ROWS);
            frequent.max(values.len().min(MOST_DISCRETE))
        }
        Column::Numeric { edges, .. } if combination.len() == 1 && edges.len() > 2 * FINE_BUCKETS => FINE_BUCKETS,
        Column::Numeric { edges, .. } if combination.len() == 1 || edges.len() < MOST_DISCRETE => edges.len() + 1,
        Column::Numeric { .. } => COARSE_BUCKETS,
        Column::Group { .. } => 1,
    };
    let mut sizes: Vec<usize> = combination.iter().map(wanted).collect();
    while combination.len() > 1 && sizes.iter().map(|size| size + 2).product::<usize>() > most_cells {
        if let Some(widest) = sizes.iter_mut().max() {
            *widest = *widest * 3 / 4;
        }
    }
    sizes
}

fn view_of(index: usize, column: &Column, counts: &[f64], size: usize) -> View {
    let codes = 0..column.code_count();
    let class_of: Vec<Code> = match column {
        Column::Numeric { .. } => {
            let cuts = buckets::cuts(&counts[1..], size);
            codes.map(|code| if code == 0 { 0 } else { cuts.partition_point(|&cut| cut < code) as Code + 1 }).collect()
        }
        // Values are listed by falling count, so the rare ones join the pooled class.
        _ => codes.map(|code| code.min(size + 1) as Code).collect(),
    };
    View { column: index, classes: usize::from(class_of[class_of.len() - 1]) + 1, class_of }
}
