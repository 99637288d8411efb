//! The loss that a fit is judged by, and its sums.

use levelset_model::{Risk, simd::Wide};
use serde::{Deserialize, Serialize};

use crate::{
    profile::resolved::ResolvedConfig,
    rows::{block::EncodedRows, folds::CLUSTERS},
    stats::{exact_sum::ExactSum, scatter::Scatter, weights::weighted},
};

impl ResolvedConfig {
    /// Each row's loss, from its value in each part.
    pub(crate) fn losses(&self, parts: &[impl AsRef<[f64]>], labels: &[f64]) -> Vec<f64> {
        let first = parts[0].as_ref();
        let Some((risk, joint)) = self.config.property.risk().zip(self.joint.as_ref()) else {
            return self.config.property.loss_all(first, labels);
        };
        let (observed, score, side) = (risk.observed(first, labels), joint.score, risk.side());
        let rows = observed.iter().zip(first).zip(parts[1].as_ref());
        rows.map(
            #[inline(always)]
            move |((observed, first), excess)| score.of(side * first + excess, observed - excess),
        )
        .collect_wide()
    }

    /// The name of the loss that a fit is judged by, such as "log loss".
    pub fn loss_name(&self) -> &'static str {
        match self.config.property.risk() {
            None => self.config.property.loss_name(),
            Some(Risk::Cvar { .. }) => "FZ0 score",
            Some(_) => "joint score",
        }
    }
}

/// The loss of a fold and, if it is held out, the spread of each row's gain d over its input.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct LossSums {
    weight: ExactSum,
    loss: ExactSum,
    /// Σ wd
    gain: ExactSum,
    /// Σ w², Σ w²d and Σ w²d², where rows are independent. Copies count w in place of w².
    moments: [ExactSum; 3],
    /// Σ w and Σ wd for each cluster, where they are not.
    clusters: Vec<[ExactSum; 2]>,
}

impl LossSums {
    pub fn add(&mut self, resolved: &ResolvedConfig, rows: &EncodedRows, outputs: &[Vec<f64>], is_held_out: bool) {
        let (config, losses) = (&resolved.config, resolved.losses(outputs, &rows.labels));
        match config.roles.weight {
            Some(_) => self.weight.add_all(rows.weights.clone()),
            None => self.weight.add(losses.len() as f64),
        }
        if is_held_out {
            let before =
                resolved.losses(&rows.tracks.iter().map(|track| &track.inputs).collect::<Vec<_>>(), &rows.labels);
            let gains = before.iter().zip(&losses).map(|(before, after)| before - after).collect_wide();
            let weighted_gains = weighted(gains.clone(), &rows.weights);
            if rows.clusters.is_empty() {
                let mut terms = rows.weights.clone();
                if !config.has_counts() {
                    terms = weighted(terms, &rows.weights);
                }
                for moment in &mut self.moments {
                    moment.add_all(terms.clone());
                    terms = weighted(terms, &gains);
                }
            }
            for ((&cluster, &weight), &gain) in rows.clusters.iter().zip(&rows.weights).zip(&weighted_gains) {
                self.clusters.resize_with(CLUSTERS, Default::default);
                let [total_weight, total_gain] = &mut self.clusters[usize::from(cluster)];
                total_weight.add(weight);
                total_gain.add(gain);
            }
            self.gain.add_all(weighted_gains);
        }
        self.loss.add_all(weighted(losses, &rows.weights));
    }

    pub fn merge(&mut self, other: &LossSums) {
        self.weight.merge(&other.weight);
        self.loss.merge(&other.loss);
        self.gain.merge(&other.gain);
        self.moments.iter_mut().zip(&other.moments).for_each(|(sum, other)| sum.merge(other));
        self.clusters.resize_with(self.clusters.len().max(other.clusters.len()), Default::default);
        self.clusters
            .iter_mut()
            .flatten()
            .zip(other.clusters.iter().flatten())
            .for_each(|(sum, other)| sum.merge(other));
    }

    pub fn total(all: &[LossSums]) -> Self {
        let mut total = Self::default();
        all.iter().for_each(|sums| total.merge(sums));
        total
    }

    fn scatter(&self) -> Scatter {
        Scatter::of(self.clusters.iter().map(|[weight, gain]| [gain.value(), weight.value()]))
    }

    /// How many clusters of equal weight the rows are worth.
    pub fn clusters(&self) -> f64 {
        self.scatter().concentration.recip()
    }

    pub fn loss(&self) -> Option<f64> {
        self.mean(&self.loss)
    }

    pub fn gain(&self) -> Option<f64> {
        self.mean(&self.gain)
    }

    fn mean(&self, sum: &ExactSum) -> Option<f64> {
        (self.weight.value() > 0.0).then(|| sum.value() / self.weight.value())
    }

    /// None when the fold has a single row or cluster.
    pub fn standard_error(&self) -> Option<f64> {
        let (total, mean) = (self.weight.value(), self.mean(&self.gain)?);
        let scatter = if self.clusters.is_empty() {
            let [zeroth, first, second] = self.moments.each_ref().map(ExactSum::value);
            Scatter {
                squares: second - 2.0 * mean * first + mean * mean * zeroth,
                concentration: zeroth / (total * total),
            }
        } else {
            self.scatter()
        };
        Some(scatter.variance()?.sqrt() / total)
    }
}
