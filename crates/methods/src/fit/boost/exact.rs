//! When the sample is not all rows: the sums of each leaf, and histograms, from a pass over all of them.

use std::{borrow::Cow, sync::OnceLock};

use levelset_model::{
    Code,
    grid::{Axis, Grid},
    simd::Wide,
};
use serde::{Deserialize, Serialize};

use super::{
    bins::{Binning, levels_from},
    leaves::{LEAF_SLOTS, LeafMasks, Leaves},
    split::{Bin, Histogram},
    tree::Tree,
};
use crate::{
    aggregate::{
        encoder::Encoder,
        part::{PartContext, PartSpec},
        statistic::Statistic,
        tables::{Cells, Places, Tables, lane},
        terms::Terms,
    },
    error::MethodError,
    rows::{block::EncodedRows, folds::Fold},
};

/// Asks for the sums of each leaf of some trees.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Forest {
    pub(super) spec: PartSpec,
    pub(super) binning: Binning,
    /// The first one's leaves also get a histogram for each column.
    pub(super) trees: Vec<Tree>,
    window: f64,
    /// A grid for each column, whose views are the first tree's leaves and then the columns' bins. The last grid is of
    /// all trees by their leaves, and has only a size, since a row is in many of its cells.
    grids: Vec<Grid>,
    #[serde(skip)]
    masks: OnceLock<LeafMasks>,
}

impl Forest {
    pub(super) fn new(context: PartContext, binning: Binning, trees: Vec<Tree>, window: f64) -> Self {
        let first = Axis { view: 0, len: trees[0].leaf_count() };
        let bins = |column: usize| Axis { view: 1 + column, len: binning.features[column].bins };
        let axes = (0..context.columns.len()).map(|column| vec![first, bins(column)]);
        let grids = axes.chain([vec![Axis { view: 0, len: trees.len() * LEAF_SLOTS }]]).map(|axes| Grid { axes });
        Self { spec: context.spec.clone(), grids: grids.collect(), binning, trees, window, masks: OnceLock::new() }
    }
}

/// A row goes to a bin of each histogram, and to a leaf of each tree.
struct ForestPlaces<'a> {
    histograms: Cells<'a>,
    leaves: &'a [Leaves],
}

impl Places for ForestPlaces<'_> {
    fn add<const N: usize>(&self, sums: &mut [Vec<i64>], steps: &[[i64; N]]) {
        let (trees, histograms) = sums.split_last_mut().expect("the trees have a grid");
        self.histograms.add(histograms, steps);
        let trees = trees.as_chunks_mut::<N>().0.as_chunks_mut::<LEAF_SLOTS>().0;
        self.leaves.iter().zip(steps).for_each_wide(
            #[inline(always)]
            move |(leaves, &steps)| {
                for (tree, &leaf) in trees.iter_mut().zip(leaves) {
                    let entry = &mut tree[usize::from(leaf) % LEAF_SLOTS];
                    *entry = std::array::from_fn(|lane| entry[lane].wrapping_add(steps[lane]));
                }
            },
        );
    }
}

impl Statistic for Forest {
    const NAME: &'static str = "LeafSums";
    type Partial = Tables;

    fn uses(&self, fold: Fold) -> bool {
        fold == Fold::Fit
    }

    fn empty(&self, encoder: &Encoder) -> Tables {
        Tables::new(&self.grids, 1, encoder.context(&self.spec).fitting_units)
    }

    fn update(&self, partial: &mut Tables, encoder: &Encoder, rows: EncodedRows) {
        let context = encoder.context(&self.spec);
        let bins = self.binning.bins(&rows.codes, &levels_from(context, &rows.tracks));
        let rows = encoder.part_rows(context.spec, rows);
        let widen = |bytes: &Vec<u8>| bytes.iter().map(|&byte| Code::from(byte)).collect_wide().into();
        let leaves = &self.masks.get_or_init(|| LeafMasks::new(&self.trees, &self.binning)).leaves(&bins);
        let first = leaves.iter().map(|own| Code::from(own[0])).collect();
        let classes: Vec<Cow<[Code]>> = std::iter::once(first).chain(bins.iter().map(widen)).collect();
        let (grids, slots) = (&self.grids[..context.columns.len()], &vec![0; leaves.len()]);
        let histograms = Cells { grids, classes: &classes, slots, slot_count: 1 };
        let identified = context.property.identify_all(&rows.outputs, &rows.labels);
        let terms = Terms::new(context, &rows.outputs, &rows.labels, &rows.weights, identified, self.window);
        partial.add_at(&ForestPlaces { histograms, leaves }, &terms.lanes(&rows.weights));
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
        tables.check_range().map(|()| Self { forest, tables, units })
    }

    fn bin(&self, grid: usize, cell: usize) -> Bin {
        let ((gap, slope), get) = (self.units, |lane: usize| self.tables.get(grid, cell, 0, lane));
        [get(lane::GAP) / gap, get(lane::SLOPE) / slope, get(lane::ROWS), get(lane::VARIANCE) / (gap * gap)]
            .map(|sum| sum as f32)
    }

    pub fn leaves(&self, tree: usize) -> Vec<Bin> {
        let grid = self.forest.grids.len() - 1;
        (0..self.forest.trees[tree].leaf_count()).map(|leaf| self.bin(grid, tree * LEAF_SLOTS + leaf)).collect()
    }

    /// Of a leaf of the first tree.
    pub fn histogram(&self, leaf: usize, column: usize) -> Histogram {
        let bins = self.forest.binning.features[column].bins;
        std::array::from_fn(|bin| if bin < bins { self.bin(column, leaf * bins + bin) } else { Bin::default() })
    }
}
