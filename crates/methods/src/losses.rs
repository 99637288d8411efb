//! The loss that a fit is judged by, and its sums.

use levelset_model::{Risk, float::ln, simd::Wide};
use serde::{Deserialize, Serialize};

use crate::{ExactSum, Setup, block::Encoded, folds::CLUSTERS, glance::Glance, pass::weighted};

/// φ(e) + φ′(e)·(S − e) for a risk e and the first part's score S. For any rising, concave φ its mean is least at the
/// true pair (Fissler and Ziegel, 2016). With φ = ln it is FZ0 for CVaR, and for a variance Dawid and Sebastiani's less 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct JointScore {
    /// Risks are measured from here, so that their logarithm exists.
    pub origin: f64,
    /// Under this, φ goes on smoothly with a slope that never doubles, so that rows there cannot outweigh all others.
    floor: f64,
}

impl JointScore {
    pub fn new(risk: &Risk, first: &Glance, second: &Glance) -> Self {
        let risks =
            first.predictions.iter().zip(&second.predictions).map(|(first, excess)| risk.side() * first + excess);
        let least = first.quantile(risks, 0.001);
        let typical = [second.mean_label.abs(), second.quantile(second.predictions.iter().copied(), 0.5).abs()];
        let typical = typical.into_iter().find(|&size| size > 0.0).unwrap_or(1.0);
        let is_positive = least > 0.0 || (risk.side() == 0.0 && second.fitting.labels.least >= 0.0);
        let origin = if is_positive { 0.0 } else { least - typical };
        // A CVaR that was logged as positive may truly be negative.
        let near_origin = if risk.side() == 0.0 { 0.0 } else { (least - origin) / 4.0 };
        Self { origin, floor: near_origin.max(typical / 1024.0) }
    }

    #[inline(always)]
    fn of(&self, risk: f64, shortfall: f64) -> f64 {
        let risk = risk - self.origin;
        // Under the floor, φ is the logarithm mirrored in the floor, plus a line.
        let (under, mirrored) = ((self.floor - risk).max(0.0), self.floor + (risk - self.floor).abs());
        let slope = if under > 0.0 { 2.0 / self.floor - 1.0 / mirrored } else { 1.0 / mirrored };
        ln(mirrored) - 2.0 * under / self.floor + slope * shortfall
    }
}

impl Setup {
    /// Each row's loss, from its value in each part.
    pub(crate) fn losses(&self, parts: &[impl AsRef<[f64]>], labels: &[f64]) -> Vec<f64> {
        let first = parts[0].as_ref();
        let Some((risk, joint)) = self.design.property.risk().zip(self.joint.as_ref()) else {
            return self.design.property.loss_all(first, labels);
        };
        let (observed, score, side) = (risk.observed(first, labels), joint.score, risk.side());
        let rows = observed.iter().zip(first).zip(parts[1].as_ref());
        rows.map(
            #[inline(always)]
            move |((observed, first), excess)| score.of(side * first + excess, observed - excess),
        )
        .collect_wide()
    }

    pub fn loss_name(&self) -> &'static str {
        match self.design.property.risk() {
            None => self.design.property.loss_name(),
            Some(Risk::Cvar { .. }) => "FZ0 score",
            Some(_) => "joint score",
        }
    }
}

/// The loss of a fold and, if it is held out, the spread of each row's gain d over its input.
#[derive(Default, Serialize, Deserialize)]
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
    pub fn add(&mut self, setup: &Setup, rows: &Encoded, outputs: &[Vec<f64>], is_held_out: bool) {
        let (design, losses) = (&setup.design, setup.losses(outputs, &rows.labels));
        match design.roles.weight {
            Some(_) => self.weight.add_all(rows.weights.clone()),
            None => self.weight.add(losses.len() as f64),
        }
        if is_held_out {
            let before = setup.losses(&rows.tracks.iter().map(|track| &track.inputs).collect::<Vec<_>>(), &rows.labels);
            let gains = before.iter().zip(&losses).map(|(before, after)| before - after).collect_wide();
            let weighted_gains = weighted(gains.clone(), &rows.weights);
            if rows.clusters.is_empty() {
                let mut terms = rows.weights.clone();
                if !design.has_counts() {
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
        let (squared_weights, squared_deviations) = if self.clusters.is_empty() {
            let [zeroth, first, second] = self.moments.each_ref().map(ExactSum::value);
            (zeroth, second - 2.0 * mean * first + mean * mean * zeroth)
        } else {
            let clusters = self.clusters.iter().map(|[weight, gain]| (weight.value(), gain.value()));
            clusters.fold((0.0, 0.0), |sums, (weight, gain)| {
                (sums.0 + weight * weight, sums.1 + (gain - mean * weight).powi(2))
            })
        };
        // Bessel's correction, for units of unequal weight.
        let freedom = 1.0 - squared_weights / (total * total);
        (freedom > 1e-9).then(|| (squared_deviations.max(0.0) / freedom).sqrt() / total)
    }
}
