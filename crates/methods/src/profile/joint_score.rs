//! The score by which both parts of a pair are judged together.

use levelset_model::{Risk, float::ln};
use serde::{Deserialize, Serialize};

use super::sample_stats::SampleStats;

/// φ(e) + φ′(e)·(S − e) for a risk e and the first part's score S. For any rising, concave φ its mean is least at the
/// true pair (Fissler and Ziegel, 2016). With φ = ln it is FZ0 for CVaR, and for a variance Dawid and Sebastiani's less
/// 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct JointScore {
    /// Risks are measured from here, so that their logarithm exists.
    pub origin: f64,
    /// Under this, φ goes on smoothly with a slope that never doubles, so that rows there cannot outweigh all others.
    floor: f64,
}

impl JointScore {
    pub fn new(risk: &Risk, first: &SampleStats, second: &SampleStats) -> Self {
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
    pub fn of(&self, risk: f64, shortfall: f64) -> f64 {
        let risk = risk - self.origin;
        // Under the floor, φ is the logarithm mirrored in the floor, plus a line.
        let (under, mirrored) = ((self.floor - risk).max(0.0), self.floor + (risk - self.floor).abs());
        let slope = if under > 0.0 { 2.0 / self.floor - 1.0 / mirrored } else { 1.0 / mirrored };
        ln(mirrored) - 2.0 * under / self.floor + slope * shortfall
    }
}
