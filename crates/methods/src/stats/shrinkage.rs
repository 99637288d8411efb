//! Empirical Bayes for many noisy estimates at once.
//!
//! True values are taken to come from a mixture of zero and centred normals of every size, whose shares are fitted to
//! the estimates (Stephens, "False discovery rates: a new deal", 2017). So a few large effects among many null ones
//! stay nearly whole, while many small ones are each shrunk by about the share that is noise.

/// Each normal has a quarter of the variance of the one before.
const MOST_NORMALS: usize = 11;
const ITERATIONS: usize = 20;

/// The fit of the shares counts this many more values as zero, so that a few estimates must be clear to be believed.
const PRIOR_ZEROS: f64 = 1.0;

/// The variance of a normal prior is found by weighing the estimates anew this often.
const SPREAD_ITERATIONS: usize = 6;

/// The z² from which an estimate begins to escape a normal prior.
const BEYOND_DOUBT: f64 = 16.0;

/// A noisy measurement of some true value.
#[derive(Clone, Copy)]
pub(crate) struct Estimate {
    pub mean: f64,
    pub variance: f64,
}

pub(crate) struct Shrunk {
    /// The posterior mean of each true value.
    pub means: Vec<f64>,
    /// The log of how much likelier the estimates are under the fitted mixture than if all true values were zero.
    pub evidence: f64,
}

pub(crate) fn shrink(estimates: &[Estimate]) -> Shrunk {
    let widest = estimates.iter().map(|one| one.mean * one.mean - one.variance).fold(0.0, f64::max);
    if widest <= 0.0 {
        return Shrunk { means: vec![0.0; estimates.len()], evidence: 0.0 };
    }
    let finest = estimates.iter().map(|one| one.variance).fold(widest, f64::min) / 4.0;
    let normals = std::iter::successors(Some(widest), |variance| Some(variance / 4.0).filter(|&next| next > finest));
    let spreads: Vec<f64> = std::iter::once(0.0).chain(normals.take(MOST_NORMALS)).collect();

    // By estimate and then component, as a share of that under the widest normal, which never underflows.
    let mut likelihoods = Vec::with_capacity(estimates.len() * spreads.len());
    let mut evidence = 0.0;
    for &Estimate { mean, variance } in estimates {
        let (half_square, most) = (mean * mean / 2.0, variance + widest);
        let relative = |total: f64| (most / total).sqrt() * libm::exp(half_square / most - half_square / total);
        likelihoods.extend(spreads.iter().map(|spread| relative(variance + spread)));
        evidence += half_square / variance - half_square / most - libm::log(most / variance) / 2.0;
    }
    let mixed = |shares: &[f64], own: &[f64]| shares.iter().zip(own).map(|(share, own)| share * own).sum::<f64>();
    let mut shares = vec![0.5 / (spreads.len() - 1) as f64; spreads.len()];
    shares[0] = 0.5;
    for _ in 0..ITERATIONS {
        let mut counts = vec![0.0; spreads.len()];
        for own in likelihoods.chunks_exact(spreads.len()) {
            let per_total = mixed(&shares, own).recip();
            counts.iter_mut().zip(own).for_each(|(count, own)| *count += own * per_total);
        }
        shares.iter_mut().zip(counts).for_each(|(share, count)| *share *= count);
        shares[0] += PRIOR_ZEROS;
        shares.iter_mut().for_each(|share| *share /= estimates.len() as f64 + PRIOR_ZEROS);
    }
    let posterior = |(one, own): (&Estimate, &[f64])| {
        let total = mixed(&shares, own);
        evidence += libm::log(total);
        let kept = shares.iter().zip(own).zip(&spreads);
        let kept: f64 = kept.map(|((share, own), spread)| share * own * spread / (spread + one.variance)).sum();
        one.mean * kept / total
    };
    let means = estimates.iter().zip(likelihoods.chunks_exact(spreads.len())).map(posterior).collect();
    Shrunk { means, evidence }
}

/// The same for noise with heavy tails, in which a mixture would take each outlier for a large true value.
///
/// True values are taken to be normal. An estimate escapes that prior only if it is beyond doubt even with its
/// variance multiplied by its own `dispersions`.
pub(crate) fn shrink_warily(estimates: &[Estimate], dispersions: &[f64]) -> Shrunk {
    let mut spread: f64 = 0.0;
    for _ in 0..SPREAD_ITERATIONS {
        let least = estimates.iter().map(|one| one.variance).fold(f64::MAX, f64::min) + spread;
        let weight = |one: &Estimate| (least / (one.variance + spread)).powi(2);
        let excess: f64 = estimates.iter().map(|one| weight(one) * (one.mean * one.mean - one.variance)).sum();
        spread = (excess / estimates.iter().map(weight).sum::<f64>()).max(0.0);
    }
    let mut evidence = 0.0;
    let posterior = |(one, dispersion): (&Estimate, &f64)| {
        let (kept, z_squared) = (spread / (spread + one.variance), one.mean * one.mean / one.variance);
        let escape = (1.0 - BEYOND_DOUBT * dispersion / z_squared).max(0.0);
        let usual = (kept * z_squared - libm::log1p(spread / one.variance)) / 2.0;
        evidence += usual.max(if escape > 0.0 { escape * z_squared / dispersion / 2.0 } else { f64::MIN });
        one.mean * (kept + (1.0 - kept) * escape)
    };
    let means = estimates.iter().zip(dispersions).map(posterior).collect();
    Shrunk { means, evidence }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    /// The mean squared error left in 2,000 values, each measured with noise of variance 1.
    fn error(truth: impl Fn(usize, f64) -> f64) -> f64 {
        let mut rng = StdRng::seed_from_u64(1);
        let mut normal = || rng.sample::<f64, _>(rand_distr::StandardNormal);
        let truths: Vec<f64> = (0..2000).map(|index| truth(index, normal())).collect();
        let estimates: Vec<_> = truths.iter().map(|truth| Estimate { mean: truth + normal(), variance: 1.0 }).collect();
        shrink(&estimates).means.iter().zip(&truths).map(|(mean, truth)| (mean - truth).powi(2)).sum::<f64>() / 2000.0
    }

    #[test]
    fn a_wary_prior_believes_a_steady_outlier_and_not_an_erratic_one() {
        let mut estimates = vec![Estimate { mean: 0.0, variance: 1.0 }; 1000];
        (estimates[0].mean, estimates[1].mean) = (12.0, 12.0);
        let mut dispersions = vec![1.0; 1000];
        dispersions[1] = 20.0;
        let Shrunk { means, evidence } = shrink_warily(&estimates, &dispersions);
        assert!(means[0] > 10.0 && means[1] < 1.0 && evidence > 10.0);
    }

    #[test]
    fn it_is_nearly_as_good_as_knowing_the_prior() {
        // The best possible errors are 0, 1/2 and about 1/100.
        assert!(error(|_, _| 0.0) < 0.01);
        assert!((0.45..0.55).contains(&error(|_, normal| normal)));
        assert!(error(|index, _| if index < 20 { 10.0 } else { 0.0 }) < 0.03);
    }
}
