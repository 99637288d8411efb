//! The pass of a fit over time: sums of V for each group and block of periods.

use levelset_model::{bands_of, period::Period};
use serde::{Deserialize, Serialize};

use super::factors::{Factor, Groups};
use crate::{
    aggregate::{
        encoder::Encoder,
        part::PartSpec,
        statistic::Statistic,
        tables::{Tables, lane},
        terms::Terms,
        trial_rounds::TrialRounds,
    },
    profile::family::MIN_GROUP_ROWS,
    rows::{block::EncodedRows, folds::Fold},
};

/// Asks for the first four lanes of each cell, with a slot for each block of periods.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PeriodSums {
    pub(super) groups: Groups,
    /// The periods at which a new block starts.
    pub(super) edges: Vec<Period>,
    pub(super) window: f64,
    /// The rows go through these before their bands are taken.
    pub(super) earlier: TrialRounds,
    /// The round that is being fitted, as it stands.
    pub(super) current: TrialRounds,
}

impl Statistic for PeriodSums {
    const NAME: &'static str = "PeriodSums";
    type Partial = Tables;

    fn uses(&self, fold: Fold) -> bool {
        fold == Fold::Fit
    }

    fn empty(&self, encoder: &Encoder) -> Tables {
        let units = &encoder.resolved.parts[self.groups.part as usize].fitting_units[..4];
        Tables::new(&self.groups.family.cover.grids, self.edges.len() + 1, units)
    }

    fn update(&self, partial: &mut Tables, encoder: &Encoder, mut rows: EncodedRows) {
        self.earlier.advance(encoder, &mut rows);
        let classes = self.groups.classify(&rows);
        self.current.advance(encoder, &mut rows);
        let spec = PartSpec::of(self.groups.part);
        let (context, rows) = (encoder.context(&spec), encoder.part_rows(&spec, rows));
        let identified = context.property.identify_all(&rows.outputs, &rows.labels);
        let terms = Terms::new(context, &rows.outputs, &rows.labels, &rows.weights, identified, self.window);
        let blocks = bands_of(&rows.periods, &self.edges);
        partial.add(&self.groups.family.cover.grids, &classes, &blocks, &terms.lanes(&rows.weights));
    }

    fn merge(partial: &mut Tables, other: Tables) {
        partial.merge(&other);
    }
}

/// The sums of one factor, for those of its cells that have enough rows.
pub(super) struct FactorSums {
    pub cells: Vec<usize>,
    /// By those cells, then block, then lane.
    pub sums: Vec<[f64; 4]>,
}

impl FactorSums {
    /// `tables` are by grouping set.
    pub fn new(factor: &Factor, tables: &Tables) -> Self {
        let blocks = tables.slots;
        let mut weights = vec![0.0; factor.cells + 1];
        for (own, &cell) in factor.cell_of.iter().enumerate() {
            weights[cell as usize] += tables.total(factor.set, own, lane::WEIGHT);
        }
        let is_large = |&cell: &usize| factor.set == 0 || weights[cell] > MIN_GROUP_ROWS - 0.5;
        let cells: Vec<usize> = (0..factor.cells).filter(is_large).collect();
        let mut sums = vec![[0.0; 4]; cells.len() * blocks];
        for (own, &cell) in factor.cell_of.iter().enumerate() {
            let Ok(position) = cells.binary_search(&(cell as usize)) else { continue };
            for (block, sums) in sums[position * blocks..][..blocks].iter_mut().enumerate() {
                sums.iter_mut().enumerate().for_each(|(lane, sum)| *sum += tables.get(factor.set, own, block, lane));
            }
        }
        Self { cells, sums }
    }
}
