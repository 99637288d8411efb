//! What can be multicalibrated: exactly the properties whose level sets are convex. For the others, a counterexample.

use serde::Serialize;

/// Whether a statistic can be multicalibrated, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Alone,
    InPair,
    NotAtAll,
}

/// A statistic that users may ask for, with what levelset can do about it.
#[derive(Debug, Serialize)]
pub struct Entry {
    pub name: &'static str,
    pub reach: Reach,
    pub meaning: &'static str,
    /// What to give as `--property`; T is a level.
    pub property: Option<&'static str>,
    pub counterexample: Option<Counterexample>,
}

/// Two groups of equally likely labels that share a value, which their union does not have.
#[derive(Debug, Serialize)]
pub struct Counterexample {
    pub groups: [Vec<f64>; 2],
    pub each: f64,
    pub together: f64,
}

struct Measure {
    /// Its own name first.
    names: &'static [&'static str],
    meaning: &'static str,
    pair: Option<&'static str>,
    /// Of equally likely labels, in rising order.
    value: fn(&[f64]) -> f64,
}

const ALONE: [(&str, &str, &str); 6] = [
    ("probability", "the chance of an event", "probability"),
    ("mean", "the expected label", "mean"),
    ("quantile", "a share T of labels is at or under it; value at risk", "quantile:T"),
    ("expectile", "a mean that weighs labels above it by T", "expectile:T"),
    ("huber", "a mean with errors clipped at D", "huber:D"),
    ("your own", "any V that rises in the prediction, from --identification", "sql"),
];

const MEASURES: [Measure; 11] = [
    Measure {
        names: &["variance"],
        meaning: "the mean squared deviation",
        pair: Some("mean-variance"),
        value: variance,
    },
    Measure {
        names: &["std", "stddev", "sd", "standard-deviation", "volatility"],
        meaning: "the root of the variance",
        pair: Some("mean-variance"),
        value: |labels| variance(labels).sqrt(),
    },
    Measure {
        names: &["cvar", "es", "expected-shortfall", "tvar", "avar", "superquantile"],
        meaning: "the mean beyond the T quantile; expected shortfall (example: T = 0.5)",
        pair: Some("quantile-cvar:T"),
        value: |labels| distorted(labels, |tail| (2.0 * tail).min(1.0)),
    },
    Measure {
        names: &["mad"],
        meaning: "the mean absolute deviation from the median",
        pair: Some("median-mad"),
        value: |labels| mean(labels.iter().map(|label| (label - labels[labels.len() / 2]).abs())),
    },
    Measure {
        names: &["variantile"],
        meaning: "the least asymmetric squared error (example: T = 0.5)",
        pair: Some("expectile-variantile:T"),
        value: |labels| variance(labels) / 2.0,
    },
    Measure {
        names: &["spectral", "distortion", "dual-power"],
        meaning: "a weighted mean of quantiles (example: the expected larger of two draws)",
        pair: None,
        value: |labels| distorted(labels, |tail| tail * (2.0 - tail)),
    },
    Measure {
        names: &["proportional-hazard", "proportional-hazards", "ph"],
        meaning: "the mean under a power of the tail (example: its root)",
        pair: None,
        value: |labels| distorted(labels, f64::sqrt),
    },
    Measure {
        names: &["wang", "wang-transform"],
        meaning: "the mean under a normal shift of the tail (example: by 1)",
        pair: None,
        value: |labels| distorted(labels, |tail| normal_cdf(normal_quantile(tail) + 1.0)),
    },
    Measure {
        names: &["rvar", "range-var", "trimmed-mean"],
        meaning: "the mean between two quantiles (example: the quartiles)",
        pair: None,
        value: |labels| distorted(labels, |tail| (2.0 * tail - 0.5).clamp(0.0, 1.0)),
    },
    Measure {
        names: &["gini", "gini-deviation", "gini-shortfall"],
        meaning: "half the mean distance between two draws",
        pair: None,
        value: |labels| distorted(labels, |tail| tail * (1.0 - tail)),
    },
    Measure {
        names: &["iqr", "interquartile-range"],
        meaning: "the distance between the quartiles",
        pair: None,
        value: |labels| distorted(labels, |tail| f64::from(tail > 0.25 && tail <= 0.75)),
    },
];

/// All the statistics that `levelset properties` lists.
pub fn entries() -> Vec<Entry> {
    let alone = ALONE.map(|(name, meaning, property)| Entry {
        name,
        reach: Reach::Alone,
        meaning,
        property: Some(property),
        counterexample: None,
    });
    let others = MEASURES.iter().map(|measure| Entry {
        name: measure.names[0],
        reach: if measure.pair.is_some() { Reach::InPair } else { Reach::NotAtAll },
        meaning: measure.meaning,
        property: measure.pair,
        counterexample: counterexample(measure.value),
    });
    alone.into_iter().chain(others).collect()
}

/// Why a name is no property.
pub(super) fn refusal(name: &str, level: Option<f64>) -> String {
    let level = level.unwrap_or(0.975).to_string();
    match MEASURES.iter().find(|measure| measure.names.contains(&name)) {
        Some(measure) => format!(
            "{name} cannot be calibrated alone: groups that share its value can have another together, so even true predictions fail.\n{}",
            match measure.pair {
                Some(pair) => format!("It can be as the second part of a pair: use --property {}", pair.replace('T', &level)),
                None => "No pair mends that. The nearest are quantile:T and quantile-cvar:T; see `levelset properties`".to_owned(),
            }
        ),
        None if name == "var" => "use quantile:T for value at risk, or mean-variance for the variance".to_owned(),
        None => "the properties are probability, mean, quantile:T, expectile:T, huber:D and sql, and the pairs mean-variance, \
                 quantile-cvar:T, median-mad and expectile-variantile:T"
            .to_owned(),
    }
}

/// Searches the groups of two labels under 5, and then of four. The second group is moved to the first's value, where
/// moving changes it.
fn counterexample(value: fn(&[f64]) -> f64) -> Option<Counterexample> {
    let groups = |size: u32| {
        let labels =
            move |number: u32| (0..size).map(|place| f64::from(number / 5u32.pow(size - 1 - place) % 5)).collect();
        (0..5u32.pow(size)).map(labels).filter(|labels: &Vec<f64>| labels.is_sorted())
    };
    let pairs = |size| groups(size).flat_map(move |second| groups(size).map(move |first| (first, second.clone())));
    let candidate = |(first, second): (Vec<f64>, Vec<f64>)| {
        let (each, offset) = (value(&first), value(&first) - value(&second));
        let second: Vec<f64> = second.iter().map(|label| label + offset).collect();
        let mut union = [&first[..], &second[..]].concat();
        union.sort_by(f64::total_cmp);
        let together = value(&union);
        let is_one = (value(&second) - each).abs() < 1e-9 && (together - each).abs() > 0.01;
        is_one.then_some(Counterexample { groups: [second, first], each, together })
    };
    pairs(2).chain(pairs(4)).find_map(candidate)
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn variance(labels: &[f64]) -> f64 {
    let centre = mean(labels.iter().copied());
    mean(labels.iter().map(|label| (label - centre).powi(2)))
}

/// The mean after the chance of reaching each label is passed through `distortion`.
fn distorted(labels: &[f64], distortion: impl Fn(f64) -> f64) -> f64 {
    let tail = |rank: usize| distortion(1.0 - rank as f64 / labels.len() as f64);
    labels.iter().enumerate().map(|(rank, label)| label * (tail(rank) - tail(rank + 1))).sum()
}

fn normal_cdf(z: f64) -> f64 {
    libm::erfc(-z / std::f64::consts::SQRT_2) / 2.0
}

fn normal_quantile(share: f64) -> f64 {
    let halve = |(low, high): (f64, f64), _| {
        let middle = (low + high) / 2.0;
        if normal_cdf(middle) < share { (middle, high) } else { (low, middle) }
    };
    (0..60).fold((-40.0, 40.0), halve).1
}
