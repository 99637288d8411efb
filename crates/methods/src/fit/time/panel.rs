//! Groups measured in each of several periods, as a model of random effects.
//!
//! The shift that a group needed in a period is its lasting error, plus that period's shock, plus sampling noise. The
//! shocks of all groups of a panel share one variance, τ².

use crate::{fit::tuning::time::HALF_LIVES, stats::shrinkage::Estimate};

/// The shift that a group needed in a period, and one over its sampling variance. That is zero if it had no rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    pub shift: f64,
    pub precision: f64,
}

impl Reading {
    /// One over its variance about the lasting error. However busy a period was, it is only one shock.
    fn weight(self, shock_variance: f64) -> f64 {
        self.precision / (1.0 + shock_variance * self.precision)
    }
}

pub(super) struct Panel {
    pub periods: usize,
    /// By group, then period.
    pub readings: Vec<Reading>,
}

/// A group's weighted sums over the periods so far.
#[derive(Default)]
struct Running {
    shifts: f64,
    weight: f64,
    /// The variance of `shifts`.
    variance: f64,
}

impl Running {
    fn add(&mut self, decay: f64, shift: f64, weight: f64) {
        self.shifts = decay * self.shifts + weight * shift;
        self.weight = decay * self.weight + weight;
        self.variance = decay * decay * self.variance + weight;
    }

    /// The mean, shrunk for lasting errors whose variance is `spread`.
    fn forecast(&self, spread: f64) -> f64 {
        let believed = spread * self.weight;
        self.shifts * believed / (believed * self.weight + self.variance + f64::MIN_POSITIVE)
    }
}

impl Panel {
    fn groups(&self) -> impl Iterator<Item = &[Reading]> {
        self.readings.chunks_exact(self.periods)
    }

    /// τ², from how far each group's periods lie from their mean.
    pub fn shock_variance(&self) -> f64 {
        excess_variance(self.groups())
    }

    /// τ², from each of a group's periods and its next one. A lasting error that changes adds little to this one.
    pub fn local_shock_variance(&self) -> f64 {
        let occupied = |group: &[Reading]| group.iter().copied().filter(|one| one.precision > 0.0).collect();
        let groups: Vec<Vec<Reading>> = self.groups().map(occupied).collect();
        excess_variance(groups.iter().flat_map(|group| group.windows(2)))
    }

    /// Whether shocks of this variance add more to the readings' χ² than three of its standard deviations.
    pub fn shows(&self, shock_variance: f64) -> bool {
        let count = self.readings.iter().filter(|one| one.precision > 0.0).count() as f64;
        shock_variance * self.readings.iter().map(|one| one.precision).sum::<f64>() > 3.0 * (2.0 * count).sqrt()
    }

    /// How many times the usual variance each group's own readings have, if that is more.
    pub fn dispersions(&self, shock_variance: f64) -> Vec<f64> {
        let dispersion = |group: &[Reading]| {
            let weighted = || group.iter().map(|one| (one.weight(shock_variance), one.shift));
            let total: f64 = weighted().map(|(weight, _)| weight).sum();
            let mean = weighted().map(|(weight, shift)| weight * shift).sum::<f64>() / total;
            let squares: f64 = weighted().map(|(weight, shift)| weight * (shift - mean).powi(2)).sum();
            (squares / weighted().filter(|(weight, _)| *weight > 0.0).count() as f64).max(1.0)
        };
        self.groups().map(dispersion).collect()
    }

    /// For a panel of one group whose lasting error is already mended: the likely shock of each period.
    pub fn shocks(&self, shock_variance: f64) -> Vec<f64> {
        self.readings.iter().map(|reading| shock_variance * reading.weight(shock_variance) * reading.shift).collect()
    }

    /// What a period's weight is multiplied by as the next one comes, after the half-life has been halved so often.
    fn decay(&self, halvings: usize) -> f64 {
        libm::exp2(-(f64::from(2 << halvings) / self.periods as f64).min(1.0))
    }

    /// The mean of one value for each period, with later periods counting for more.
    pub fn recent_mean(&self, values: &[f64], halvings: usize) -> f64 {
        let (decay, mut sums) = (self.decay(halvings), Running::default());
        values.iter().for_each(|&value| sums.add(decay, value, 1.0));
        sums.shifts / sums.weight
    }

    /// Each group's lasting error as of the last period. Every group must have had rows.
    pub fn estimates(&self, shock_variance: f64, halvings: usize) -> Vec<Estimate> {
        let decay = self.decay(halvings);
        let estimate = |group: &[Reading]| {
            let mut sums = Running::default();
            group.iter().for_each(|reading| sums.add(decay, reading.shift, reading.weight(shock_variance)));
            Estimate { mean: sums.shifts / sums.weight, variance: sums.variance / sums.weight / sums.weight }
        };
        self.groups().map(estimate).collect()
    }

    /// How often to halve the half-life, so that forecasts made `lead` periods ahead gain `clearly` standard errors.
    pub fn halvings(&self, shock_variance: f64, lead: usize, clearly: f64) -> usize {
        let estimates = self.estimates(shock_variance, 0);
        let excess: f64 = estimates.iter().map(|one| one.mean * one.mean / one.variance - 1.0).sum();
        let lasting = excess / estimates.iter().map(|one| one.variance.recip()).sum::<f64>();
        // A lasting error that changes shows as shocks.
        let spread = lasting.max(0.0) + shock_variance;
        let decays: [f64; HALF_LIVES] = std::array::from_fn(|halvings| self.decay(halvings));
        let mut errors = vec![[0.0; HALF_LIVES]; self.periods.saturating_sub(lead)];
        for group in self.groups() {
            let mut sums: [Running; HALF_LIVES] = Default::default();
            for ((known, later), errors) in group.iter().zip(group.iter().skip(lead)).zip(&mut errors) {
                let (weight, later_weight) = (known.weight(shock_variance), later.weight(shock_variance));
                for ((sums, decay), error) in sums.iter_mut().zip(decays).zip(errors) {
                    sums.add(decay, known.shift, weight);
                    *error += later_weight * (later.shift - sums.forecast(spread)).powi(2);
                }
            }
        }
        let (mut best, mut best_gain) = (0, 0.0);
        for halvings in 1..HALF_LIVES {
            let gains = errors.iter().map(|errors| errors[0] - errors[halvings]);
            let (gain, squares) = (gains.clone().sum::<f64>(), gains.map(|gain| gain * gain).sum::<f64>());
            if gain > best_gain && gain > clearly * squares.sqrt() {
                (best, best_gain) = (halvings, gain);
            }
        }
        best
    }
}

/// How much more readings vary within their sets than sampling explains, by DerSimonian and Laird's moments.
fn excess_variance<'a>(sets: impl Iterator<Item = &'a [Reading]>) -> f64 {
    let (mut excess, mut scale) = (0.0, 0.0);
    for set in sets {
        let [mut count, mut total, mut squares, mut shifts] = [0.0; 4];
        for &Reading { shift, precision } in set {
            count += f64::from(precision > 0.0);
            (total, squares, shifts) = (total + precision, squares + precision * precision, shifts + precision * shift);
        }
        if count > 1.0 {
            let mean = shifts / total;
            excess += set.iter().map(|one| one.precision * (one.shift - mean).powi(2)).sum::<f64>() - (count - 1.0);
            scale += total - squares / total;
        }
    }
    if excess > 0.0 && scale > 0.0 { excess / scale } else { 0.0 }
}
