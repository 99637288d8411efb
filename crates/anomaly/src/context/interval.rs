//! The shortest interval that holds 95% of a row's normalcy score.

use std::sync::LazyLock;

use super::process::Normal;
use crate::special::normal_quantile;

/// Two neighbours in Fibonacci's sequence, which give the most even lattice in the square.
const NODES: usize = 610;
const STRIDE: usize = 377;
/// 5% of the nodes.
const LEFT_OUT: usize = 30;

/// Nodes of equal weight for two independent standard normal variables.
static LATTICE: LazyLock<Vec<(f64, f64)>> = LazyLock::new(|| {
    let quantiles: Vec<f64> = (0..NODES).map(|node| normal_quantile((node as f64 + 0.5) / NODES as f64)).collect();
    // Without the half turn, one node would be the extreme of both variables.
    (0..NODES).map(|node| (quantiles[node], quantiles[(node * STRIDE + NODES / 2) % NODES])).collect()
});

/// Of `residual` / exp(`ln_deviation`), where the two are independent.
pub(super) fn highest_density(residual: Normal, ln_deviation: Normal) -> (f64, f64) {
    let (spread, ln_spread) = (residual.variance.sqrt(), ln_deviation.variance.sqrt());
    let score = |&(a, b): &(f64, f64)| (residual.mean + spread * a) * libm::exp(ln_spread * b - ln_deviation.mean);
    let mut scores: Vec<f64> = LATTICE.iter().map(score).collect();
    scores.select_nth_unstable_by(LEFT_OUT, f64::total_cmp);
    let (lowest, rest) = scores.split_at_mut(LEFT_OUT + 1);
    let start = rest.len() - LEFT_OUT - 1;
    rest.select_nth_unstable_by(start, f64::total_cmp);
    let highest = &mut rest[start..];
    lowest.sort_unstable_by(f64::total_cmp);
    highest.sort_unstable_by(f64::total_cmp);
    let intervals = lowest.iter().copied().zip(highest.iter().copied());
    intervals.min_by(|a, b| (a.1 - a.0).total_cmp(&(b.1 - b.0))).expect("there are nodes")
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};
    use rand_distr::StandardNormal;

    use super::*;

    #[test]
    fn it_holds_95_percent_of_draws_and_is_about_as_short_as_any() {
        let mut rng = StdRng::seed_from_u64(1);
        for (mean, spread, ln_spread) in [(0.0, 1.0, 0.01), (3.0, 0.01, 0.3), (2.0, 1.0, 0.5), (-1.0, 1.0, 1.0)] {
            let (lower, upper) = highest_density(
                Normal { mean, variance: spread * spread },
                Normal { mean: 0.4, variance: ln_spread * ln_spread },
            );
            let mut normal = || rng.sample::<f64, _>(StandardNormal);
            let draws = crate::points::sorted(
                (0..200_000).map(|_| (mean + spread * normal()) / (0.4 + ln_spread * normal()).exp()),
            );
            let held = draws.iter().filter(|draw| (lower..=upper).contains(draw)).count() as f64 / 200_000.0;
            let shortest = (0..10_000).map(|start| draws[start + 190_000] - draws[start]).fold(f64::INFINITY, f64::min);
            assert!(
                (held - 0.95).abs() < 0.01 && ((upper - lower) / shortest - 1.0).abs() < 0.06,
                "{held} {lower} {upper} {shortest}"
            );
        }
    }
}
