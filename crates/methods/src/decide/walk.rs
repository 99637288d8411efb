//! The threshold that keeps a rate under a bound with 95% confidence, by a fixed sequence of exact binomial tests.

/// The chance that a guarantee fails.
const FAILURE_RATE: f64 = 0.05;

/// Each start of a walk has this many times the rows of the one before.
const START_RATIO: f64 = 4.0;

/// The chance of at most `misses` in `trials` at this `rate`. It is 1 if they are no fewer than expected.
fn lower_tail(misses: u64, trials: u64, rate: f64) -> f64 {
    let (x, n) = (misses as f64, trials as f64);
    if x >= n * rate {
        return 1.0;
    }
    let ways = libm::lgamma(n + 1.0) - libm::lgamma(x + 1.0) - libm::lgamma(n - x + 1.0);
    let mut term = libm::exp(ways + x * libm::log(rate) + (n - x) * libm::log1p(-rate));
    let mut sum = term;
    for count in (1..=misses).rev().map(|count| count as f64) {
        term *= count * (1.0 - rate) / ((n - count + 1.0) * rate);
        sum += term;
        if term <= 1e-12 * sum {
            break;
        }
    }
    sum
}

/// How many trials without a miss it takes to show this rate, at this level.
fn trials_needed(rate: f64, level: f64) -> f64 {
    (libm::log(level) / libm::log1p(-rate)).ceil()
}

/// The fewest trials with which a rate can be shown at all.
pub(super) fn least_trials(rate: f64) -> f64 {
    trials_needed(rate, FAILURE_RATE)
}

/// The last of these steps, each its trials and misses, that is shown to keep under `rate`. Trials must not fall.
///
/// One early miss would end a single walk that starts with few trials, and a late start would pass over a short run. So
/// several starts share the failure rate, and a walk that reaches the next start hands its share on (Wiens, 2003).
pub(super) fn last_shown(steps: &[(u64, u64)], rate: f64) -> Option<usize> {
    let (fewest, most) = (least_trials(rate).max(steps.first()?.0 as f64), steps.last()?.0 as f64);
    let start_count = (libm::log(most / fewest) / libm::log(START_RATIO)).ceil().max(1.0);
    let share = FAILURE_RATE / start_count;
    let (mut next_start, mut starts_left) = (trials_needed(rate, share), start_count);
    let (mut level, mut shown) = (0.0, None);
    for (at, &(trials, misses)) in steps.iter().enumerate() {
        while starts_left > 0.0 && trials as f64 >= next_start.min(most) {
            (level, next_start, starts_left) = (level + share, next_start * START_RATIO, starts_left - 1.0);
        }
        match level > 0.0 && lower_tail(misses, trials, rate) <= level {
            true => shown = Some(at),
            false => level = 0.0,
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Binomial, DiscreteCDF};

    use super::*;

    #[test]
    fn the_tail_is_the_binomial_one() {
        for (misses, trials, rate) in [(0, 59, 0.05), (3, 200, 0.05), (470, 10_000, 0.05), (10, 30, 0.9)] {
            let expected = Binomial::new(rate, trials).unwrap().cdf(misses);
            assert!((lower_tail(misses, trials, rate) / expected - 1.0).abs() < 1e-8, "{misses} of {trials}");
        }
    }

    #[test]
    fn an_early_miss_does_not_end_the_walk_and_too_few_rows_show_nothing() {
        let steps = Vec::from_iter((1..=5000).map(|trials| (trials, 1 + trials / 100)));
        assert_eq!(last_shown(&steps, 0.05), Some(4999));
        assert_eq!([58, 59].map(|trials| last_shown(&[(trials, 0)], 0.05)), [None, Some(0)]);
    }
}
