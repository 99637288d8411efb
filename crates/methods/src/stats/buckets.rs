//! Cutting ordered values into buckets of about equal size. Equal values always share a bucket.

use super::float_key::{key_of, value_of};

/// Each distinct value with its total count, rising. NaN is left out.
pub(crate) fn distinct(values: impl Iterator<Item = f64>, counts: &[f64]) -> Vec<(f64, f64)> {
    if are_ones(counts) {
        let mut keys = keys(values.take(counts.len()));
        keys.sort_unstable();
        return keys.chunk_by(u64::eq).map(|run| (value_of(run[0]), run.len() as f64)).collect();
    }
    let mut pairs: Vec<(f64, f64)> = values.zip(counts.iter().copied()).filter(|(value, _)| !value.is_nan()).collect();
    pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    pairs.dedup_by(|later, first| {
        let is_equal = later.0 == first.0;
        if is_equal {
            first.1 += later.1;
        }
        is_equal
    });
    pairs
}

fn are_ones(counts: &[f64]) -> bool {
    counts.iter().all(|&count| count == 1.0)
}

fn keys(values: impl Iterator<Item = f64>) -> Vec<u64> {
    values.filter(|value| !value.is_nan()).map(key_of).collect()
}

/// The same as the [`quantile`] of their [`distinct`] values, but mostly without sorting.
pub(crate) fn quantile_of(values: impl Iterator<Item = f64>, counts: &[f64], share: f64) -> f64 {
    if !are_ones(counts) {
        return quantile(&distinct(values, counts), share);
    }
    let mut keys = keys(values.take(counts.len()));
    let Some(last) = keys.len().checked_sub(1) else { return 0.0 };
    let rank = (share * keys.len() as f64).ceil() as usize;
    value_of(*keys.select_nth_unstable(rank.saturating_sub(1).min(last)).1)
}

pub(crate) fn quantile(distinct: &[(f64, f64)], share: f64) -> f64 {
    let mut remaining = share * distinct.iter().map(|(_, count)| count).sum::<f64>();
    let reached = distinct.iter().find(|(_, count)| {
        remaining -= count;
        remaining <= 0.0
    });
    reached.or(distinct.last()).map_or(0.0, |&(value, _)| value)
}

/// The positions at which a new bucket starts, for about `buckets` buckets.
/// A value that would fill a bucket alone gets one, and the others share the rest.
pub(crate) fn cuts(counts: &[f64], buckets: usize) -> Vec<usize> {
    if counts.len() <= buckets {
        return (1..counts.len()).collect();
    }
    let mut fair = counts.iter().sum::<f64>() / buckets as f64;
    for _ in 0..buckets {
        let heavy = counts.iter().filter(|&&count| count >= fair).count();
        let light: f64 = counts.iter().filter(|&&count| count < fair).sum();
        let next = light / buckets.saturating_sub(heavy).max(1) as f64;
        if next >= fair || light == 0.0 {
            break;
        }
        fair = next;
    }
    let (mut cuts, mut light, mut last_bucket) = (Vec::new(), 0.0, None);
    for (position, &count) in counts.iter().enumerate() {
        let bucket = (count < fair).then(|| ((light + count / 2.0) / fair) as usize);
        if position > 0 && (bucket.is_none() || bucket != last_bucket) {
            cuts.push(position);
        }
        light += bucket.map_or(0.0, |_| count);
        last_bucket = bucket;
    }
    cuts
}

/// A short decimal above `lower` and at most `upper`. Between fractions it keeps clear of both,
/// so that a value falls on the same side whether it was saved as text or in single precision.
pub(crate) fn edge_between(lower: f64, upper: f64) -> f64 {
    let (lower, upper) = (lower.max(f64::MIN), upper.min(f64::MAX));
    if lower.fract() == 0.0 && upper.fract() == 0.0 {
        return upper;
    }
    let (middle, slack) = (lower / 2.0 + upper / 2.0, upper / 4.0 - lower / 4.0);
    let mut rounded = (0..17).filter_map(|digits| format!("{middle:.digits$e}").parse::<f64>().ok());
    rounded.find(|edge| *edge > lower && (edge - middle).abs() <= slack).unwrap_or(upper)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn even_counts_give_even_buckets() {
        assert_eq!(cuts(&[1.0; 12], 4), [3, 6, 9]);
    }

    #[test]
    fn a_dominant_value_leaves_the_other_buckets_to_the_rest() {
        let counts: Vec<f64> = [920.0].into_iter().chain([1.0; 9]).collect();
        assert_eq!(cuts(&counts, 4), [1, 4, 7]);
    }

    #[test]
    fn counts_of_one_give_what_any_equal_counts_do() {
        let values = || (0..1000).map(|at| if at % 9 == 0 { f64::NAN } else { f64::from(at * 37 % 101 - 50) / 4.0 });
        let halved = distinct(values(), &[2.0; 700]).into_iter().map(|(value, count)| (value, count / 2.0));
        assert_eq!(distinct(values(), &[1.0; 700]), Vec::from_iter(halved));
        for (len, share) in (0..40).flat_map(|len| [0.0, 0.001, 0.25, 0.5, 0.999, 1.0].map(|share| (len, share))) {
            assert_eq!(quantile_of(values(), &vec![1.0; len], share), quantile_of(values(), &vec![2.0; len], share));
        }
    }

    #[test]
    fn edges_are_short_and_separate() {
        assert_eq!(edge_between(17.0, 21.0), 21.0);
        assert_eq!(edge_between(0.1, 0.2), 0.15);
        assert_eq!(edge_between(12.3456, 14.01), 13.0);
        assert_eq!(edge_between(5.0, f64::INFINITY), f64::MAX);
    }
}
