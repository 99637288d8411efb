//! The main pass of a fit: sums of V by group and band of levels, and the losses of each fold.

use levelset_model::{Code, Level, bands_of};
use serde::{Deserialize, Serialize};

use super::{
    encoder::Encoder,
    losses::LossSums,
    part::{PartContext, PartRows, PartSpec},
    statistic::Statistic,
    tables::Tables,
    terms::Terms,
};
use crate::{
    rows::{
        block::EncodedRows,
        folds::{CLUSTERS, Fold},
    },
    stats::{exact_sum::ExactSum, weights::weighted},
};

/// Asks for the [`Sums`] of one part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct GroupSums {
    pub spec: PartSpec,
    pub banding: Banding,
    /// A pair's rounds are looked at for each part, and their losses are wanted only once.
    pub with_losses: bool,
}

/// How a full pass looks at the rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Banding {
    /// Levels at which a new band starts.
    pub edges: Vec<Level>,
    /// With a window, in levels, the sums include slopes and variances.
    pub window: Option<f64>,
    /// Judge the input itself, which a grid would otherwise round.
    pub as_logged: bool,
}

impl Banding {
    pub fn full(edges: &[Level], window: f64) -> Self {
        Self { edges: edges.to_vec(), window: Some(window), as_logged: false }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sums {
    pub fitting: Tables,
    /// By groups alone, without the other part's bands.
    pub reporting: Tables,
    /// By cluster instead of band, under a split key.
    pub clusters: Option<Tables>,
    pub losses: [LossSums; 3],
    /// Σ wS over fitting rows, when the banding has no window.
    pub score: ExactSum,
}

impl Statistic for GroupSums {
    const NAME: &'static str = "GroupSums";
    type Partial = Sums;

    fn uses(&self, fold: Fold) -> bool {
        self.with_losses || fold != Fold::Select
    }

    fn empty(&self, encoder: &Encoder) -> Sums {
        let (context, Banding { edges, window, .. }) = (encoder.context(&self.spec), &self.banding);
        let grids = &context.family.cover.grids;
        let (fitting, brief) = (context.fitting_units, &context.fitting_units[..2]);
        Sums {
            fitting: Tables::new(grids, edges.len() + 1, if window.is_some() { fitting } else { brief }),
            reporting: Tables::new(&context.plain_family.cover.grids, edges.len() + 1, &context.holdout_units[..2]),
            clusters: (window.is_some() && context.config.is_clustered()).then(|| Tables::new(grids, CLUSTERS, brief)),
            losses: Default::default(),
            score: ExactSum::default(),
        }
    }

    fn update(&self, partial: &mut Sums, encoder: &Encoder, rows: EncodedRows) {
        let (fold, outputs) = (rows.fold, encoder.outputs(&rows, self.banding.as_logged));
        if self.with_losses {
            partial.losses[fold as usize].add(&encoder.resolved, &rows, &outputs, fold != Fold::Fit);
        }
        if fold != Fold::Select {
            partial.add(
                &self.banding,
                encoder.context(&self.spec),
                fold,
                &encoder.part_rows_from(&self.spec, rows, outputs),
            );
        }
    }

    fn merge(partial: &mut Sums, other: Sums) {
        partial.merge(&other);
    }
}

impl Sums {
    fn add(&mut self, banding: &Banding, context: PartContext, fold: Fold, rows: &PartRows) {
        let (property, outputs) = (context.property, &rows.outputs);
        let family = if fold == Fold::Fit { context.family } else { context.plain_family };
        let grids = &family.cover.grids;
        let classes: Vec<_> = family.views.iter().map(|view| view.classify(&rows.codes)).collect();
        let bands: Vec<Code> = bands_of(&rows.levels(), &banding.edges);
        let identified = property.identify_all(outputs, &rows.labels);
        match (fold, banding.window) {
            (Fold::Fit, Some(window)) => {
                let terms = Terms::new(context, outputs, &rows.labels, &rows.weights, identified, window);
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
