//! The questions that fitters ask, and how a block of rows adds to the answers.

use std::sync::Arc;

use levelset_model::{Code, Level, RoundTables, bands_of};
use serde::{Deserialize, Serialize};

use crate::{
    Block, Encoder, Setup,
    block::Unpacked,
    cell::{CellSums, Move, Targets},
    check::LossSums,
    exact::ExactSum,
    folds::{CLUSTERS, Fold},
    tables::Tables,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question(pub(crate) Asked);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Asked {
    Sums(Lens),
    Targets(Targets),
    Move(Move),
}

/// How a full pass looks at the rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lens {
    /// Levels at which a new band starts.
    pub edges: Vec<Level>,
    /// With a window, in levels, the sums include slopes and variances.
    pub window: Option<f64>,
    /// Judge the input itself, which a grid would otherwise round.
    pub as_logged: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Answer(pub(crate) Answered);

#[derive(Serialize, Deserialize)]
pub(crate) enum Answered {
    Sums(Box<Sums>),
    Targets(CellSums),
    Move(Tables),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sums {
    pub fitting: Tables,
    pub reporting: Tables,
    /// By cluster instead of band, under a split key.
    pub clusters: Option<Tables>,
    pub losses: [LossSums; 3],
    /// Σ wS over fitting rows, when the lens has no window.
    pub score: ExactSum,
}

impl Question {
    pub fn blank(&self, setup: &Setup) -> Answer {
        let grids = &setup.family.cover.grids;
        let (fitting, brief) = (&setup.fitting_units[..], &setup.fitting_units[..2]);
        Answer(match &self.0 {
            Asked::Sums(Lens { edges, window, .. }) => Answered::Sums(Box::new(Sums {
                fitting: Tables::new(grids, edges.len() + 1, if window.is_some() { fitting } else { brief }),
                reporting: Tables::new(grids, edges.len() + 1, &setup.holdout_units[..2]),
                clusters: (window.is_some() && setup.design.is_clustered())
                    .then(|| Tables::new(grids, CLUSTERS, brief)),
                losses: Default::default(),
                score: ExactSum::default(),
            })),
            Asked::Targets(_) => Answered::Targets(CellSums::new(setup)),
            Asked::Move(_) => Answered::Move(Tables::new(grids, 2, brief)),
        })
    }
}

impl Answer {
    /// Adds a block's rows as they stand after `rounds`. `self` must have begun as this question's blank.
    pub fn add(&mut self, question: &Question, encoder: &Encoder, rounds: &[Arc<RoundTables>], block: &mut Block) {
        match (&question.0, &mut self.0) {
            (Asked::Sums(lens), Answered::Sums(sums)) => sums.add(lens, encoder, block.fold, &block.after(rounds)),
            _ if block.fold != Fold::Fit => {}
            (Asked::Targets(asked), Answered::Targets(sums)) => sums.add(asked, &encoder.setup, &block.after(rounds)),
            (Asked::Move(asked), Answered::Move(tables)) => asked.add_to(tables, &encoder.setup, &block.after(rounds)),
            _ => unreachable!("an answer belongs to its question"),
        }
    }

    /// Both must answer the same question.
    pub fn merge(&mut self, other: Answer) {
        match (&mut self.0, other.0) {
            (Answered::Sums(sums), Answered::Sums(other)) => sums.merge(&other),
            (Answered::Targets(sums), Answered::Targets(other)) => sums.merge(&other),
            (Answered::Move(tables), Answered::Move(other)) => tables.merge(&other),
            _ => unreachable!("only answers to one question merge"),
        }
    }
}

impl Sums {
    fn add(&mut self, lens: &Lens, encoder: &Encoder, fold: Fold, rows: &Unpacked) {
        let setup = &*encoder.setup;
        let property = &setup.design.property;
        let moved =
            (!lens.as_logged).then(|| encoder.predictor.outputs(&rows.inputs, &rows.input_levels, &rows.shifts));
        let outputs = moved.as_ref().unwrap_or(&rows.inputs);
        self.losses[fold as usize].add(&setup.design, rows, outputs, fold != Fold::Fit);
        if fold == Fold::Select {
            return;
        }

        let grids = &setup.family.cover.grids;
        let classes: Vec<_> = setup.family.views.iter().map(|view| view.classify(&rows.codes)).collect();
        let bands: Vec<Code> = bands_of(&rows.levels(), &lens.edges);
        let identified = property.identify_all(outputs, &rows.labels);
        match (fold, lens.window) {
            (Fold::Fit, Some(window)) => {
                let terms = Terms::new(setup, outputs, &rows.labels, &rows.weights, identified, window);
                self.fitting.add(grids, &classes, &bands, &terms.lanes(&rows.weights));
                if let Some(clusters) = &mut self.clusters {
                    clusters.add(grids, &classes, &rows.clusters, &[&terms.gaps, &rows.weights]);
                }
            }
            (Fold::Fit, None) => {
                self.score.extend(weighted(property.score_all(outputs, &rows.labels), &rows.weights));
                self.fitting.add(grids, &classes, &bands, &[&weighted(identified, &rows.weights), &rows.weights]);
            }
            _ => self.reporting.add(grids, &classes, &bands, &[&weighted(identified, &rows.weights), &rows.weights]),
        }
    }

    fn merge(&mut self, other: &Sums) {
        self.fitting.merge(&other.fitting);
        self.reporting.merge(&other.reporting);
        if let (Some(clusters), Some(other)) = (&mut self.clusters, &other.clusters) {
            clusters.merge(other);
        }
        self.losses.iter_mut().zip(&other.losses).for_each(|(losses, other)| losses.merge(other));
        self.score.merge(&other.score);
    }
}

/// What each row adds to the lanes of a full table.
pub(crate) struct Terms {
    pub gaps: Vec<f64>,
    pub slopes: Vec<f64>,
    pub variances: Vec<f64>,
    squared_weights: Vec<f64>,
    ones: Vec<f64>,
}

impl Terms {
    pub fn new(
        setup: &Setup,
        outputs: &[f64],
        labels: &[f64],
        weights: &[f64],
        identified: Vec<f64>,
        window: f64,
    ) -> Self {
        let property = &setup.design.property;
        let widths = widths(setup, outputs, window);
        let mut slopes = property.slope_all(outputs, labels, &widths);
        let per_level = window.recip();
        slopes.iter_mut().zip(&widths).for_each(|(slope, width)| *slope *= width * per_level);
        let mut variances = weighted(property.variance_all(outputs, &identified), weights);
        let (mut squared_weights, mut ones) = (Vec::new(), Vec::new());
        if setup.design.has_sampling_weights() {
            variances = weighted(variances, weights);
            (squared_weights, ones) = (weighted(weights.to_vec(), weights), vec![1.0; weights.len()]);
        }
        Self {
            gaps: weighted(identified, weights),
            slopes: weighted(slopes, weights),
            variances,
            squared_weights,
            ones,
        }
    }

    pub fn lanes<'a>(&'a self, weights: &'a [f64]) -> [&'a [f64]; 6] {
        [&self.gaps, weights, &self.slopes, &self.variances, &self.squared_weights, &self.ones]
    }
}

/// A window of levels, in the label's units at each prediction.
pub(crate) fn widths(setup: &Setup, outputs: &[f64], window: f64) -> Vec<f64> {
    outputs.iter().map(|&output| window * setup.scale.gain(output)).collect()
}

pub(crate) fn weighted(mut values: Vec<f64>, weights: &[f64]) -> Vec<f64> {
    values.iter_mut().zip(weights).for_each(|(value, weight)| *value *= weight);
    values
}
