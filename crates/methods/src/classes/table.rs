//! Labelled rows of class probabilities in memory.

use levelset_model::{
    Code, Column,
    classes::{ReadyStep, Step, Tile},
    lanes::{LANES, Lanes, by_lane, lanes_of},
    period::Period,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    aggregate::vectors::{Coding, Record},
    config::MethodConfig,
    profile::first_pass::Profile,
    rows::folds::{CLUSTERS, cluster_of},
    stats::{
        hash::{mix, uniform},
        unit::Unit,
    },
};

/// What is fixed for a job over class probabilities.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Setting {
    pub coding: Coding,
    pub classes: usize,
    pub components: usize,
    /// Of sums of weights times a value, and of sums that may have the square of a weight.
    pub unit: Unit,
    pub square_unit: Unit,
    /// The periods at which a new cluster starts.
    period_edges: Vec<Period>,
}

impl Setting {
    pub fn new(coding: Coding, profile: &Profile, classes: usize, components: usize) -> Self {
        let resolved = &coding.resolved;
        let heaviest = profile.folds.iter().map(|fold| resolved.scaled_weight(fold.weights.most)).fold(1.0, f64::max);
        let rows: f64 = profile.folds.iter().map(|fold| fold.rows as f64).sum();
        // A term is at most the square of a log-probability, which the units' own headroom allows for.
        let unit = |factor: f64| Unit::new(1024.0 * rows * factor, 64.0 * heaviest * factor);
        let (unit, square_unit) =
            (unit(1.0), unit(if resolved.config.has_sampling_weights() { heaviest } else { 1.0 }));
        let (periods, blocks) = (&resolved.periods, resolved.periods.len().min(CLUSTERS));
        let period_edges = (1..blocks).map(|block| periods[block * periods.len() / blocks].0).collect();
        Self { coding, classes, components, unit, square_unit, period_edges }
    }

    pub fn config(&self) -> &MethodConfig {
        &self.coding.resolved.config
    }

    pub fn columns(&self) -> &[Column] {
        &self.coding.resolved.columns
    }

    /// How many numbers a row has.
    pub fn width(&self) -> usize {
        1 + self.classes + self.components
    }

    /// How many rows one of this weight stands for.
    pub fn copies(&self, weight: f64) -> f64 {
        if self.config().has_counts() { weight } else { 1.0 }
    }

    /// Whether rows share their luck by split key, and by period.
    pub fn clusterings(&self) -> [bool; 2] {
        [self.config().is_clustered(), self.config().time.is_some()]
    }

    pub fn ready(&self, step: &Step) -> ReadyStep {
        ReadyStep::new(step, self.columns(), self.classes, self.components).expect("a fit's own steps are sound")
    }

    /// The tile of `columns` that begins at this row.
    #[inline(always)]
    pub fn labelled(&self, columns: &Columns, start: usize) -> Labelled {
        let (probabilities, components) = columns.numbers[1..].split_at(self.classes);
        let (labels, identities) = (lanes_of(&columns.numbers[0], start), lanes_of(columns.identities, start));
        let units = lanes_of(columns.units, start);
        let blocks = columns.periods.map_or([0; LANES], |periods| {
            lanes_of(periods, start).map(|own| self.period_edges.partition_point(|&edge| edge <= own) as Code)
        });
        Labelled {
            tile: Tile::new(probabilities, columns.codes, components, start),
            labels: by_lane(|lane| labels[lane] as Code),
            weights: lanes_of(columns.weights, start),
            draws: by_lane(|lane| uniform(mix(identities[lane], 3))),
            clusters: [by_lane(|lane| cluster_of(units[lane])), blocks],
        }
    }
}

/// Rows by column.
pub(super) struct Columns<'a> {
    pub numbers: &'a [Vec<f64>],
    pub codes: &'a [Vec<Code>],
    pub weights: &'a [f64],
    pub identities: &'a [u64],
    pub units: &'a [u64],
    pub periods: Option<&'a [Period]>,
}

/// A tile with its rows' labels. Lanes without a row have no weight.
#[derive(Clone)]
pub(super) struct Labelled {
    pub tile: Tile,
    pub labels: Lanes<Code>,
    pub weights: Lanes,
    /// A random number from 0 to 1 for each row.
    pub draws: Lanes,
    /// By split key, and by period.
    pub clusters: [Lanes<Code>; 2],
}

impl Labelled {
    /// Each row's log loss.
    #[inline(always)]
    pub fn losses(&self) -> Lanes {
        by_lane(|lane| -self.tile.logs[usize::from(self.labels[lane])][lane])
    }

    /// The lanes that hold a row.
    pub fn lanes(&self) -> impl Iterator<Item = usize> + Clone {
        (0..LANES).filter(|&lane| self.weights[lane] > 0.0)
    }
}

/// Sampled rows in random order, as they stand after some steps.
#[derive(Clone)]
pub(super) struct Table(pub Vec<Labelled>);

impl Table {
    pub fn new(setting: &Setting, records: &[&Record], steps: &[Step]) -> Self {
        let tile = |records: &[&Record]| {
            fn column<T>(records: &[&Record], value: impl Fn(&Record) -> T) -> Vec<T> {
                records.iter().map(|record| value(record)).collect()
            }
            let columns = Columns {
                numbers: &Vec::from_iter((0..setting.width()).map(|at| column(records, |own| own.number(at)))),
                codes: &Vec::from_iter((0..setting.columns().len()).map(|at| column(records, |own| own.codes[at]))),
                weights: &column(records, Record::weight),
                identities: &column(records, |own| own.identity),
                units: &column(records, |own| own.unit),
                periods: Some(&column(records, |own| own.period)),
            };
            setting.labelled(&columns, 0)
        };
        let mut table = Self(records.par_chunks(LANES).map(tile).collect());
        steps.iter().for_each(|step| table.advance(setting, step));
        table
    }

    pub fn advance(&mut self, setting: &Setting, step: &Step) {
        let step = setting.ready(step);
        self.0.par_iter_mut().with_min_len(16).for_each(|labelled| step.advance(&mut labelled.tile));
    }

    /// A random sample of about this many rows.
    pub fn first(&self, rows: usize) -> &[Labelled] {
        &self.0[..self.0.len().min(rows.div_ceil(LANES))]
    }

    /// Each row's log loss, in the order of the records. A few more follow, for the last tile's empty lanes.
    pub fn losses(&self) -> Vec<f64> {
        self.0.iter().flat_map(Labelled::losses).collect()
    }

    /// The weighted sum of the rows' losses.
    pub fn total_loss(&self) -> f64 {
        self.0.iter().flat_map(|own| own.weights).zip(self.losses()).map(|(weight, loss)| weight * loss).sum()
    }
}

/// The total weight of some tiles.
pub(super) fn weight_of(tiles: &[Labelled]) -> f64 {
    tiles.iter().flat_map(|own| own.weights).sum()
}
