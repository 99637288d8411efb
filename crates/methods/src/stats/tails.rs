//! Logarithms of the chance that a sum exceeds its mean by some amount. Each errs on the large side.

use std::f64::consts::{SQRT_2, TAU};

use super::student;

/// Fixed-point sums cannot tell a smaller chance from none.
const LEAST_CHANCE: f64 = 1e-13;

pub(crate) fn normal(z: f64) -> f64 {
    if z < 30.0 { libm::log(libm::erfc(z / SQRT_2) / 2.0) } else { -z * z / 2.0 - libm::log(z * TAU.sqrt()) }
}

/// For a count of independent events: `expected` of them, `others` of the other outcome, and at most this `variance`.
///
/// The rate is the better of Hoeffding's, which is exact when all rows have one chance, and Bennett's, which knows
/// that unequal chances vary less.
pub(crate) fn count(excess: f64, expected: f64, others: f64, variance: f64) -> f64 {
    let least = LEAST_CHANCE * (expected + others);
    let (expected, others, variance) = (expected.max(least), others.max(least), variance.max(least));
    let surprise = |mean: f64, excess: f64| match mean + excess {
        seen if seen > 0.0 => seen * libm::log1p(excess / mean) - excess,
        _ => mean,
    };
    let rate = |excess: f64| {
        let binomial = surprise(expected, excess) + surprise(others, -excess);
        if variance < expected.min(others) { binomial.max(surprise(variance, excess)) } else { binomial }
    };
    from_rates(excess, 1.0, rate(excess), || rate(excess - 1.0))
}

/// For terms of unknown spread, whose squares about the supposed mean sum to `squares`.
///
/// With skewed labels, a group that missed the rare large ones looks both biased and calm. So the excess is read as
/// a shortfall of terms of size `opposing`, by the empirical Bernstein bound of Fan, Grama and Liu.
pub(crate) fn empirical(excess: f64, squares: f64, opposing: f64) -> f64 {
    let rate = |excess: f64, squares: f64| match excess * opposing / squares {
        skew if skew < 1e-4 => excess * excess / squares * (0.5 - skew / 3.0),
        skew => excess / opposing * (1.0 - libm::log1p(skew) / skew),
    };
    let squares = squares.max(LEAST_CHANCE * excess * excess).max(f64::MIN_POSITIVE);
    from_rates(excess, opposing, rate(excess, squares), || rate(excess - opposing, squares + opposing * opposing))
}

/// The lesser of Chernoff's bound and the normal tail at the root of the deviance one `term` short.
/// Zubkov and Serov (2013) prove the second for the binomial.
fn from_rates(excess: f64, term: f64, rate: f64, rate_one_short: impl FnOnce() -> f64) -> f64 {
    match excess {
        _ if excess <= 0.0 => 0.0,
        _ if excess <= term => -rate,
        _ => normal((2.0 * rate_one_short().max(0.0)).sqrt()).min(-rate),
    }
}

/// For a t statistic from the spread between clusters: Student's tail, by Wallace's lower bound on the normal deviate.
pub(crate) fn of_clusters(t: f64, freedom: f64) -> f64 {
    if t > 0.0 && freedom > 0.5 { normal(student::z_squared(t * t / freedom, freedom).sqrt()) } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The chance of each count, by convolution.
    fn masses(chances: &[f64]) -> Vec<f64> {
        chances.iter().fold(vec![1.0], |masses, chance| {
            let at = |count: usize| masses.get(count).copied().unwrap_or(0.0);
            (0..=masses.len()).map(|count| at(count) * (1.0 - chance) + at(count.wrapping_sub(1)) * chance).collect()
        })
    }

    /// The bound over the true tail, for each count above the mean.
    fn ratios(chances: &[f64]) -> Vec<f64> {
        let (expected, masses) = (chances.iter().sum::<f64>(), masses(chances));
        let variance = chances.iter().map(|chance| chance * (1.0 - chance)).sum();
        let tails = (expected as usize + 1..masses.len()).map(|events| (events, masses[events..].iter().sum::<f64>()));
        let bound =
            |events: usize| count(events as f64 - expected, expected, chances.len() as f64 - expected, variance);
        tails.filter(|(_, tail)| *tail > 1e-12).map(|(events, tail)| bound(events).exp() / tail).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_count_is_never_rarer_than_it_is(kinds in prop::collection::vec((-9.0..9.0f64, 1..120usize), 1..4)) {
            let chances = kinds.iter().flat_map(|&(logit, rows)| vec![1.0 / (1.0 + logit.exp()); rows]);
            prop_assert!(ratios(&chances.collect::<Vec<_>>()).iter().all(|&ratio| ratio > 1.0 - 1e-6));
        }
    }

    #[test]
    fn a_binomial_tail_is_exact_to_within_one_event() {
        // Zubkov and Serov's inequalities put the bound between the true tails of this count and of one fewer.
        for (chance, rows) in [(0.3, 1100), (0.002, 500), (0.97, 400)] {
            let (expected, masses) = (chance * rows as f64, masses(&vec![chance; rows]));
            let tail = |events: usize| masses[events..].iter().sum::<f64>();
            let counts: Vec<usize> = (expected as usize + 2..rows).filter(|&events| tail(events) > 1e-12).collect();
            assert!(counts.len() >= 10);
            for events in counts {
                let bound =
                    count(events as f64 - expected, expected, rows as f64 - expected, expected * (1.0 - chance)).exp();
                assert!(tail(events) <= bound && bound <= tail(events - 1), "{events} of {rows} at {chance}: {bound}");
            }
        }
    }

    #[test]
    fn a_shortfall_of_rare_large_labels_is_as_likely_as_poisson_says() {
        // Ten are expected. Each is 50, and the other terms are negligible.
        let mut truth = 0.0;
        for seen in 0..8 {
            truth += (-10.0f64).exp() * (1..=seen).map(|count| 10.0 / f64::from(count)).product::<f64>();
            let bound = empirical(50.0 * f64::from(10 - seen), 2500.0 * f64::from(seen), 50.0).exp();
            assert!((0.999..3.0).contains(&(bound / truth)), "{seen}: {bound} for {truth}");
        }
    }

    #[test]
    fn students_tail_is_bounded() {
        for (t, freedom) in [(2.0, 1.0), (15.0, 6.0), (5.0, 20.0), (5.0, 63.0)] {
            let ratio = of_clusters(t, freedom).exp() / student::tail(t, freedom);
            assert!((1.0..1.5).contains(&ratio), "{t} on {freedom}: {ratio}");
        }
    }
}
