//! Rows as points: their scaling, their distances, and a choice of some that cover the rest.

use serde::{Deserialize, Serialize};

/// A numeric column, and how its values become a coordinate.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Feature {
    /// A column's name, or SQL.
    pub name: String,
    origin: f64,
    unit: f64,
}

impl Feature {
    /// A column without spread keeps its own unit.
    pub(crate) fn new(name: &str, origin: f64, unit: f64) -> Self {
        Self { name: name.to_owned(), origin, unit: if unit.is_normal() { unit } else { 1.0 } }
    }

    /// To a mean of 0 and a standard deviation of 1.
    pub(crate) fn standardising(name: &str, values: &[f64]) -> Self {
        // Counted from the first value, so that rounding gives a constant column no spread.
        let mean = values[0] + mean(values.iter().map(|value| value - values[0]));
        Self::new(name, mean, self::mean(values.iter().map(|value| (value - mean) * (value - mean))).sqrt())
    }

    /// To the range from 0 to 1.
    pub(crate) fn spanning(name: &str, values: &[f64]) -> Self {
        let (least, most) = range(values);
        Self::new(name, least, most - least)
    }

    pub(crate) fn scaled(&self, value: f64) -> f64 {
        // The square of a distance must be finite.
        ((value - self.origin) / self.unit).clamp(-1e100, 1e100)
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.unit > 0.0
    }
}

/// One row of `columns`, which begin with those of `features`.
pub(crate) fn point(features: &[Feature], columns: &[Vec<f64>], row: usize) -> Vec<f64> {
    features.iter().zip(columns).map(|(feature, values)| feature.scaled(values[row])).collect()
}

pub(crate) fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

/// With eight running sums, which lets it use vector units, as nalgebra's loop over strides does not.
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((runs, rest), (others, other_rest)) = (a.as_chunks::<8>(), b[..a.len()].as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (run, other) in runs.iter().zip(others) {
        sums = std::array::from_fn(|lane| sums[lane] + run[lane] * other[lane]);
    }
    sums.iter().sum::<f64>() + rest.iter().zip(other_rest).map(|(a, b)| a * b).sum::<f64>()
}

pub(crate) fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1) as f64;
    values.sum::<f64>() / count
}

pub(crate) fn range(values: &[f64]) -> (f64, f64) {
    values.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(least, most), &value| (least.min(value), most.max(value)))
}

pub(crate) fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// Between the two nearest of these rising values, as NumPy's is.
pub(crate) fn quantile(rising: &[f64], share: f64) -> f64 {
    let place = (rising.len() - 1) as f64 * share;
    let (under, over) = (rising[place.floor() as usize], rising[place.ceil() as usize]);
    under + place.fract() * (over - under)
}

/// The k-means++ choice of up to `most` different points: each by its squared distance from those before it.
/// The points must be in random order, and `turn` picks one of many such choices.
pub(crate) fn spread_out(
    points: &[Vec<f64>],
    most: usize,
    turn: usize,
    squared_distance: impl Fn(&[f64], &[f64]) -> f64,
) -> Vec<Vec<f64>> {
    // Its multiples, less their whole parts, are spread evenly, and so stand in for random numbers.
    const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
    let (mut chosen, mut gaps) = (Vec::new(), vec![f64::INFINITY; points.len()]);
    let mut next = Some(turn % points.len());
    while let Some(at) = next.filter(|_| chosen.len() < most) {
        chosen.push(points[at].clone());
        gaps.iter_mut().zip(points).for_each(|(gap, point)| *gap = gap.min(squared_distance(point, &points[at])));
        let mut left = ((turn * most + chosen.len()) as f64 * GOLDEN_RATIO).fract() * gaps.iter().sum::<f64>();
        next = gaps.iter().position(|gap| {
            left -= gap;
            left < 0.0
        });
    }
    chosen
}
