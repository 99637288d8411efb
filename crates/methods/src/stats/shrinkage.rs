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
    fn it_is_nearly_as_good_as_knowing_the_prior() {
        // The best possible errors are 0, 1/2 and about 1/100.
        assert!(error(|_, _| 0.0) < 0.01);
        assert!((0.45..0.55).contains(&error(|_, normal| normal)));
        assert!(error(|index, _| if index < 20 { 10.0 } else { 0.0 }) < 0.03);
    }
}
