//! Special functions, on `libm` so that every machine gets the same bits.
//!
//! statrs has these on the system's `exp` and `ln`, and it ends the beta function's continued fraction after 140 terms,
//! which is too few for a binomial of a million trials.

use std::f64::consts::{SQRT_2, TAU};

use libm::{exp, lgamma, log, log1p};

/// The chances that a Beta(a, b) variable is under and over `x`. The smaller one is exact to about ten digits.
pub(crate) fn beta_tails(a: f64, b: f64, x: f64) -> (f64, f64) {
    if x <= 0.0 || x >= 1.0 {
        return if x <= 0.0 { (0.0, 1.0) } else { (1.0, 0.0) };
    }
    // x^a (1 − x)^b / B(a, b) in Stirling's form, in which the large terms cancel before they are rounded.
    let (total, excess) = (a + b, x * (a + b) - a);
    let ln_ratio =
        |excess: f64, of: f64, whole: f64| if excess < -0.5 * of { log(whole / of) } else { log1p(excess / of) };
    let exponent = a * ln_ratio(excess, a, x * total) + b * ln_ratio(-excess, b, (1.0 - x) * total);
    let errors = stirling_error(total) - stirling_error(a) - stirling_error(b);
    let front = (a * b / (TAU * total)).sqrt() * exp(exponent + errors);
    if x < (a + 1.0) / (total + 2.0) {
        let under = front * continued_fraction(a, b, x) / a;
        (under, 1.0 - under)
    } else {
        let over = front * continued_fraction(b, a, 1.0 - x) / b;
        (1.0 - over, over)
    }
}

/// ln Γ(z), less Stirling's approximation of it.
fn stirling_error(z: f64) -> f64 {
    if z < 30.0 {
        return lgamma(z) - (z - 0.5) * log(z) + z - 0.5 * log(TAU);
    }
    let square = z * z;
    (1.0 / 12.0 - (1.0 / 360.0 - (1.0 / 1260.0 - 1.0 / (1680.0 * square)) / square) / square) / z
}

/// The incomplete beta function's 1 / (1 + d₁ / (1 + d₂ / …)), by Lentz's method.
fn continued_fraction(a: f64, b: f64, x: f64) -> f64 {
    const MOST_TERMS: u32 = 10_000_000;
    let nonzero = |value: f64| if value == 0.0 { 1e-300 } else { value };
    let (mut value, mut numerators, mut denominators) = (1.0, 1.0, 0.0);
    for m in (0..MOST_TERMS).map(f64::from) {
        let odd = -(a + m) * (a + b + m) * x / ((a + 2.0 * m) * (a + 2.0 * m + 1.0));
        let even = (m + 1.0) * (b - m - 1.0) * x / ((a + 2.0 * m + 1.0) * (a + 2.0 * m + 2.0));
        let before = value;
        for term in [odd, even] {
            numerators = nonzero(1.0 + term / numerators);
            denominators = 1.0 / nonzero(1.0 + term * denominators);
            value *= numerators * denominators;
        }
        if (value - before).abs() <= 1e-14 * value.abs() {
            break;
        }
    }
    1.0 / value
}

pub(crate) fn digamma(mut x: f64) -> f64 {
    let mut sum = 0.0;
    while x < 10.0 {
        sum -= 1.0 / x;
        x += 1.0;
    }
    let square = x * x;
    sum + log(x) - 0.5 / x - (1.0 / 12.0 - (1.0 / 120.0 - 1.0 / (252.0 * square)) / square) / square
}

pub(crate) fn normal_quantile(chance: f64) -> f64 {
    bisect(-10.0, 10.0, |x| 0.5 * libm::erfc(-x / SQRT_2) >= chance)
}

/// Where `is_past` turns true between `low` and `high`; one of the two if it never does.
pub(crate) fn bisect(mut low: f64, mut high: f64, is_past: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..60 {
        let middle = 0.5 * (low + high);
        if is_past(middle) { high = middle } else { low = middle }
    }
    0.5 * (low + high)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pr[Binomial(n, p) ≥ k] and its complement, from the ratios of neighbouring terms.
    fn binomial_tails(n: u64, p: f64, k: u64) -> (f64, f64) {
        let (mode, mut sums) = ((n as f64 * p) as u64, [0.0; 2]);
        let (mut term, mut count) = (1.0, mode);
        while term > 1e-60 && count <= n {
            sums[usize::from(count < k)] += term;
            term *= (n - count) as f64 / (count + 1) as f64 * p / (1.0 - p);
            count += 1;
        }
        (term, count) = (1.0, mode);
        while term > 1e-60 && count > 0 {
            term *= count as f64 / (n - count + 1) as f64 * (1.0 - p) / p;
            count -= 1;
            sums[usize::from(count < k)] += term;
        }
        (sums[0] / (sums[0] + sums[1]), sums[1] / (sums[0] + sums[1]))
    }

    #[test]
    fn the_beta_tails_are_the_binomials_up_to_a_billion_trials() {
        for (n, k) in [(10, 1), (200, 7), (5000, 500), (1_000_000, 100_000), (1_000_000_000, 30_000_000)] {
            let share = k as f64 / n as f64;
            for deviations in [-8.0, -2.0, -0.01, 0.0, 0.3, 3.0, 8.0] {
                let p = (share + deviations * (share * (1.0 - share) / n as f64).sqrt()).clamp(1e-4, 0.999);
                let (found, expected) = (beta_tails(k as f64, (n - k + 1) as f64, p), binomial_tails(n, p, k));
                for (found, expected) in [(found.0, expected.0), (found.1, expected.1)] {
                    assert!((found - expected).abs() <= 1e-9 * expected + 1e-50, "{n} {k} {p}: {found} {expected}");
                }
            }
        }
    }

    #[test]
    fn known_values() {
        assert!((digamma(1.0) + 0.577_215_664_901_532_9).abs() < 1e-9);
        assert!((normal_quantile(0.975) - 1.959_963_984_540_054).abs() < 1e-12);
    }
}
