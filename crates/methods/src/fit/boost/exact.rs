//! When the sample is not all rows: the sums of each leaf, and histograms, from a pass over all of them.

use std::borrow::Cow;

use levelset_model::{
    Code,
    grid::{Axis, Cover, Grid},
    simd::Wide,
};
use serde::{Deserialize, Serialize};

use super::{
    bins::{Binning, levels_from},
    split::{Bin, Histogram},
    tree::Tree,
};
use crate::{
    aggregate::{
        encoder::Encoder,
        part::{PartContext, PartSpec},
        statistic::Statistic,
        tables::{Tables, lane},
        terms::Terms,
    },
    error::MethodError,
    rows::{block::EncodedRows, folds::Fold},
};

/// Two trees share a table, so a row is added half as often, and the table still fits the first-level cache.
const MERGED_CELLS: usize = 1 << 10;

/// Asks for the sums of each leaf of some trees.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Forest {
    pub(super) spec: PartSpec,
    pub(super) binning: Binning,
    /// The first one's leaves also get a histogram for each column.
    pub(super) trees: Vec<Tree>,
    window: f64,
    /// A grid for each tree, and then for each column. Their views are the trees' leaves, and then the columns' bins.
    grids: Vec<Grid>,
    cover: Cover,
}

impl Forest {
    pub(super) fn new(context: PartContext, binning: Binning, trees: Vec<Tree>, window: f64) -> Self {
        let leaves = |view: usize| Axis { view, len: trees[view].leaf_count() };
        let bins = |column: usize| Axis { view: trees.len() + column, len: binning.features[column].bins };
        let of_columns = (0..context.columns.len()).map(|column| vec![leaves(0), bins(column)]);
        let axes = (0..trees.len()).map(|tree| vec![leaves(tree)]).chain(of_columns);
        let grids: Vec<Grid> = axes.map(|axes| Grid { axes }).collect();
        Self { spec: context.spec.clone(), binning, trees, window, cover: Cover::new(&grids, MERGED_CELLS), grids }
    }
}

impl Statistic for Forest {
    const NAME: &'static str = "LeafSums";
    type Partial = Tables;

    fn uses(&self, fold: Fold) -> bool {
        fold == Fold::Fit
    }

    fn empty(&self, encoder: &Encoder) -> Tables {
        Tables::new(&self.cover.grids, 1, encoder.context(&self.spec).fitting_units)
    }

    fn update(&self, partial: &mut Tables, encoder: &Encoder, rows: EncodedRows) {
        let context = encoder.context(&self.spec);
        let bins = self.binning.bins(&rows.codes, &levels_from(context, &rows.tracks));
        let rows = encoder.part_rows(context.spec, rows);
        let widen = |bytes: &Vec<u8>| bytes.iter().map(|&byte| Code::from(byte)).collect_wide().into();
        let leaves = self.trees.iter().map(|tree| widen(&tree.leaves(&bins)));
        let classes: Vec<Cow<[Code]>> = leaves.chain(bins.iter().map(widen)).collect();
        let identified = context.property.identify_all(&rows.outputs, &rows.labels);
        let terms = Terms::new(context, &rows.outputs, &rows.labels, &rows.weights, identified, self.window);
        partial.add(&self.cover.grids, &classes, &vec![0; rows.labels.len()], &terms.lanes(&rows.weights));
    }

    fn merge(partial: &mut Tables, other: Tables) {
        partial.merge(&other);
    }
}

/// The sums of a [`Forest`], in the units of a [`Bin`].
pub(super) struct ForestSums<'a> {
    forest: &'a Forest,
    tables: Tables,
    units: (f64, f64),
}

impl<'a> ForestSums<'a> {
    pub fn new(forest: &'a Forest, tables: Tables, units: (f64, f64)) -> Result<Self, MethodError> {
        tables.into_parts(&forest.cover, &forest.grids).map(|tables| Self { forest, tables, units })
    }

    fn bin(&self, grid: usize, cell: usize) -> Bin {
        let ((gap, slope), get) = (self.units, |lane: usize| self.tables.get(grid, cell, 0, lane));
        [get(lane::GAP) / gap, get(lane::SLOPE) / slope, get(lane::ROWS), get(lane::VARIANCE) / (gap * gap)]
            .map(|sum| sum as f32)
    }

    pub fn leaves(&self, tree: usize) -> Vec<Bin> {
        (0..self.forest.trees[tree].leaf_count()).map(|leaf| self.bin(tree, leaf)).collect()
    }

    /// Of a leaf of the first tree.
    pub fn histogram(&self, leaf: usize, column: usize) -> Histogram {
        let (grid, bins) = (self.forest.trees.len() + column, self.forest.binning.features[column].bins);
        std::array::from_fn(|bin| if bin < bins { self.bin(grid, leaf * bins + bin) } else { Bin::default() })
    }
}
