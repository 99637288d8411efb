//! The questions that fitters ask, and how a block of rows adds to the answers.

use std::sync::Arc;

use levelset_model::{Code, Level, RoundTables, bands_of, simd::Wide};
use serde::{Deserialize, Serialize};

use crate::{
    Block, Encoder, ExactSum,
    audit::{AuditQuestion, AuditSums},
    boost::Forest,
    cell::{CellSums, Move, Targets},
    folds::{CLUSTERS, Fold},
    losses::LossSums,
    tables::Tables,
    target::{Aim, Aimed, Target},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub(crate) aim: Aim,
    pub(crate) asked: Asked,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Asked {
    /// A pair's rounds are looked at for each part, and their losses are wanted only once.
    Sums {
        lens: Lens,
        with_losses: bool,
    },
    Targets(Targets),
    Move(Move),
    Forest(Forest),
    Audit(AuditQuestion),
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

impl Lens {
    pub fn full(edges: &[Level], window: f64) -> Self {
        Self { edges: edges.to_vec(), window: Some(window), as_logged: false }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Answer(pub(crate) Answered);

#[derive(Serialize, Deserialize)]
pub(crate) enum Answered {
    Sums(Box<Sums>),
    Targets(CellSums),
    Tables(Tables),
    Audit(Box<AuditSums>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sums {
    pub fitting: Tables,
    /// By groups alone, without the other part's bands.
    pub reporting: Tables,
    /// By cluster instead of band, under a split key.
    pub clusters: Option<Tables>,
    pub losses: [LossSums; 3],
    /// Σ wS over fitting rows, when the lens has no window.
    pub score: ExactSum,
}

impl Question {
    pub fn blank(&self, encoder: &Encoder) -> Answer {
        let target = encoder.target(&self.aim);
        let grids = &target.family.cover.grids;
        let (fitting, brief) = (target.fitting_units, &target.fitting_units[..2]);
        Answer(match &self.asked {
            Asked::Sums { lens: Lens { edges, window, .. }, .. } => Answered::Sums(Box::new(Sums {
                fitting: Tables::new(grids, edges.len() + 1, if window.is_some() { fitting } else { brief }),
                reporting: Tables::new(&target.plain_family.cover.grids, edges.len() + 1, &target.holdout_units[..2]),
                clusters: (window.is_some() && target.design.is_clustered())
                    .then(|| Tables::new(grids, CLUSTERS, brief)),
                losses: Default::default(),
                score: ExactSum::default(),
            })),
            Asked::Targets(_) => Answered::Targets(CellSums::new(target)),
            Asked::Move(_) => Answered::Tables(Move::blank(target)),
            Asked::Forest(forest) => Answered::Tables(forest.blank(target)),
            Asked::Audit(asked) => Answered::Audit(Box::new(AuditSums::new(asked, encoder))),
        })
    }
}

impl Answer {
    /// Adds a block's rows as they stand after `rounds`. `self` must have begun as this question's blank.
    pub fn add(&mut self, question: &Question, encoder: &Encoder, rounds: &[Arc<RoundTables>], block: &mut Block) {
        let (Question { aim, asked }, fold) = (question, block.fold);
        let (target, mut rows) = (encoder.target(aim), || block.after(rounds));
        match (asked, &mut self.0) {
            (Asked::Sums { with_losses: false, .. }, _) if fold == Fold::Select => {}
            (Asked::Sums { lens, with_losses }, Answered::Sums(sums)) => {
                let rows = rows();
                let outputs = encoder.outputs(&rows, lens.as_logged);
                if *with_losses {
                    sums.losses[fold as usize].add(&encoder.setup, &rows, &outputs, fold != Fold::Fit);
                }
                if fold != Fold::Select {
                    sums.add(lens, target, fold, &encoder.aimed(aim, rows, outputs));
                }
            }
            _ if fold != Fold::Fit => {}
            (Asked::Targets(asked), Answered::Targets(sums)) => sums.add(asked, target, &encoder.aim(aim, rows())),
            (Asked::Move(asked), Answered::Tables(tables)) => {
                asked.add_to(tables, target, &asked.from.members(target, &encoder.aim(aim, rows())))
            }
            (Asked::Forest(forest), Answered::Tables(tables)) => forest.add_to(tables, encoder, target, rows()),
            (Asked::Audit(asked), Answered::Audit(sums)) => sums.add(asked, encoder, rows()),
            _ => unreachable!("an answer belongs to its question"),
        }
    }

    /// Both must answer the same question.
    pub fn merge(&mut self, other: Answer) {
        match (&mut self.0, other.0) {
            (Answered::Sums(sums), Answered::Sums(other)) => sums.merge(&other),
            (Answered::Targets(sums), Answered::Targets(other)) => sums.merge(&other),
            (Answered::Tables(tables), Answered::Tables(other)) => tables.merge(&other),
            (Answered::Audit(sums), Answered::Audit(other)) => sums.merge(&other),
            _ => unreachable!("only answers to one question merge"),
        }
    }
}

impl Sums {
    fn add(&mut self, lens: &Lens, target: Target, fold: Fold, rows: &Aimed) {
        let (property, outputs) = (target.property, &rows.outputs);
        let family = if fold == Fold::Fit { target.family } else { target.plain_family };
        let grids = &family.cover.grids;
        let classes: Vec<_> = family.views.iter().map(|view| view.classify(&rows.codes)).collect();
        let bands: Vec<Code> = bands_of(&rows.levels(), &lens.edges);
        let identified = property.identify_all(outputs, &rows.labels);
        match (fold, lens.window) {
            (Fold::Fit, Some(window)) => {
                let terms = Terms::new(target, outputs, &rows.labels, &rows.weights, identified, window);
                self.fitting.add(grids, &classes, &bands, &terms.lanes(&rows.weights));
                if let Some(clusters) = &mut self.clusters {
                    clusters.add(grids, &classes, &rows.clusters, &[&terms.gaps, &rows.weights]);
                }
            }
            (Fold::Fit, None) => {
                self.score.add_all(weighted(property.score_all(outputs, &rows.labels), &rows.weights));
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
        target: Target,
        outputs: &[f64],
        labels: &[f64],
        weights: &[f64],
        identified: Vec<f64>,
        window: f64,
    ) -> Self {
        let property = target.property;
        let widths = widths(target, outputs, window);
        let mut slopes = property.slope_all(outputs, labels, &widths);
        let per_level = window.recip();
        slopes.iter_mut().zip(&widths).for_each_wide(move |(slope, width)| *slope *= width * per_level);
        let mut variances = weighted(target.variances(outputs, &identified), weights);
        let (mut squared_weights, mut ones) = (Vec::new(), Vec::new());
        if target.design.has_sampling_weights() {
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
pub(crate) fn widths(target: Target, outputs: &[f64], window: f64) -> Vec<f64> {
    let scale = target.scale.clone();
    outputs.iter().map(move |&output| window * scale.gain(output)).collect_wide()
}

pub(crate) fn weighted(mut values: Vec<f64>, weights: &[f64]) -> Vec<f64> {
    values.iter_mut().zip(weights).for_each_wide(|(value, weight)| *value *= weight);
    values
}
