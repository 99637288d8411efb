//! Fits the mean and the log standard deviation in turn, each given the other's posterior.

use libm::exp;
use rayon::prelude::*;
use serde::Serialize;

use super::{
    columns::{CategoryColumn, Context, Contexts, Encoder},
    kernel::Kernel,
    model::ContextModel,
    process::Normal,
    variational::{Learner, Observation},
};
use crate::{
    Result,
    points::{Feature, mean, quantile, range, sorted, spread_out},
};

/// How many rows a fit takes at most.
pub const SAMPLE_ROWS: usize = 20_000;
const LEAST_ROWS: usize = 20;
/// The inducing points are 5% of the rows, within these bounds. Time grows with their square.
const INDUCING: (usize, usize) = (48, 128);
/// Most steps serve to find the kernels, for which a part of the sample is enough. Each pair is rows and steps.
const STAGES: [(usize, usize); 2] = [(2000, 40), (SAMPLE_ROWS, 8)];
/// A row pulls on the fit no harder than one at 3 standard deviations, or an anomaly would hide itself by widening
/// its context's spread. This is that bound squared, and the mean of a normal variable's square when cut there.
const MOST_SQUARE: f64 = 9.0;
const MEAN_CUT_SQUARE: f64 = 0.995;
/// Added to each squared error, so that a context with one value has a spread.
const LEAST_SQUARE: f64 = 1e-10;

/// A column of categories with more values than this share of the rows is an id or a time.
const MOST_UNIQUE: f64 = 0.9;
/// This share of a column's numbers at each end has no say in its scale, or one stray code would flatten the others.
const STRAY_SHARE: f64 = 0.01;

/// What `anomaly context` found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ContextReport {
    pub inducing_points: usize,
    /// The share of sampled rows that lie over 3 standard deviations from their context's mean.
    pub share_over_3: f64,
}

/// `values` and `contexts` are a sample in random order. The names are those of the contexts' columns.
pub fn fit(
    (name, values): (&str, &[f64]),
    [number_names, category_names]: [&[String]; 2],
    contexts: Contexts,
) -> Result<(ContextModel, ContextReport)> {
    let value = value_scale(name, values)?;
    let values: Vec<f64> = values.iter().map(|&own| value.scaled(own)).collect();
    let numbers = number_names.iter().zip(contexts.numbers);
    let numbers: Vec<Feature> = numbers.map(|(name, own)| Feature::standardising(name, &winsorised(own))).collect();
    let categories = category_names.iter().zip(contexts.categories);
    let categories: Vec<CategoryColumn> = categories.map(|(name, own)| CategoryColumn::new(name, own)).collect();
    if let Some(column) =
        categories.iter().find(|column| column.values.len() as f64 > MOST_UNIQUE * values.len() as f64)
    {
        return Err(format!(
            "`{}` has another value in nearly every row, so it is no context. Give a time as a number, such as \
             `date_part('epoch', {0})`",
            column.name
        ));
    }
    let (encoder, mut unseen) = (Encoder::new(&numbers, &categories), vec![0; categories.len()]);
    let contexts: Vec<Context> = (0..values.len()).map(|row| encoder.encode(contexts, row, &mut unseen)).collect();
    drop(encoder);

    let width = contexts[0].point.len();
    let kernel = Kernel { variance: 1.0, relevance: vec![4.0 / width as f64; width], numbers: numbers.len() };
    let points: Vec<Vec<f64>> = contexts.iter().map(|context| context.point.clone()).collect();
    let count = (values.len() / 20).clamp(INDUCING.0, INDUCING.1);
    let inducing = spread_out(&points, count, 0, |a, b| kernel.squared_distance(a, b));
    let outside = categories.iter().filter(|column| !column.is_in_kernel());
    let outside: Vec<usize> = outside.map(|column| column.values.len()).collect();
    // Far from all rows the score is multiplied by exp(variance / 2), so that variance has a low ceiling.
    let mut learners = [1e8, 4.0].map(|most_variance| Learner::new(kernel.clone(), &inducing, &outside, most_variance));

    let least_square = rounding_variance(&values).max(LEAST_SQUARE);
    let mut posteriors = [0, 1].map(|_| vec![Normal::default(); values.len().min(STAGES[0].0)]);
    for (rows, steps) in STAGES {
        let contexts = &contexts[..values.len().min(rows)];
        for (posterior, learner) in posteriors.iter_mut().zip(&learners) {
            let added = contexts[posterior.len()..].par_iter();
            posterior.par_extend(added.map(|context| learner.process.predict(&inducing, context)));
        }
        for _ in 0..steps {
            step(&mut learners, &mut posteriors, contexts, &values, least_square)
                .ok_or("the fit broke down, as --value spans too many orders of magnitude; give its logarithm")?;
        }
    }
    let is_far = |row: usize| (values[row] - posteriors[0][row].mean).abs() > 3.0 * exp(posteriors[1][row].mean);
    let share_over_3 = mean((0..values.len()).map(|row| f64::from(is_far(row))));
    let [mean, ln_deviation] = learners.map(|learner| learner.process);
    let report = ContextReport { inducing_points: inducing.len(), share_over_3 };
    Ok((ContextModel { value, numbers, categories, inducing, mean, ln_deviation }, report))
}

/// A column that is constant but for its ends, as a rare flag is, stays as it is.
fn winsorised(numbers: &[f64]) -> Vec<f64> {
    let rising = sorted(numbers.iter().copied());
    let (least, most) = (quantile(&rising, STRAY_SHARE), quantile(&rising, 1.0 - STRAY_SHARE));
    numbers.iter().map(|&number| if least < most { number.clamp(least, most) } else { number }).collect()
}

/// That of rounding to the least step between two values. Without it, counts that are mostly zero would have no spread.
fn rounding_variance(values: &[f64]) -> f64 {
    let rising = sorted(values.iter().copied());
    let step = rising.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0).fold(f64::MAX, f64::min);
    step * step / 12.0
}

/// By the median and the median distance from it, which anomalies do not move.
fn value_scale(name: &str, values: &[f64]) -> Result<Feature> {
    if values.len() < LEAST_ROWS {
        return Err(format!("{LEAST_ROWS} rows are needed to learn what is usual, and there are {}", values.len()));
    }
    let (least, most) = range(values);
    if least == most {
        return Err(format!(
            "--value is {least} in all {} rows of the fit, so it has no spread to judge by",
            values.len()
        ));
    }
    let median = quantile(&sorted(values.iter().copied()), 0.5);
    let distances = sorted(values.iter().map(|value| (value - median).abs()).filter(|&distance| distance > 0.0));
    Ok(Feature::new(name, median, 1.5 * quantile(&distances, 0.5)))
}

/// Both arrays have the mean first, and then the log standard deviation.
fn step(
    learners: &mut [Learner; 2],
    posteriors: &mut [Vec<Normal>; 2],
    contexts: &[Context],
    values: &[f64],
    least_square: f64,
) -> Option<()> {
    for which in 0..2 {
        let observe = |row: usize| {
            let (mean, ln_deviation) = (posteriors[0][row], posteriors[1][row]);
            let precision = exp(2.0 * (ln_deviation.variance - ln_deviation.mean));
            let error = values[row] - mean.mean;
            let square = precision * (error * error + mean.variance + least_square);
            if which == 0 {
                return Observation { value: values[row], precision: precision * (MOST_SQUARE / square).min(1.0) };
            }
            // The likelihood has the slope square − 1. Its curvature is 2·square, and 2 on average; with the mean of
            // those two, no row asks for a move of more than 1.
            let square = square.min(MOST_SQUARE) / MEAN_CUT_SQUARE;
            Observation { value: ln_deviation.mean + (square - 1.0) / (square + 1.0), precision: square + 1.0 }
        };
        let observations: Vec<Observation> = (0..contexts.len()).map(observe).collect();
        learners[which].process.level = mean(posteriors[which].iter().map(|own| own.mean));
        posteriors[which] = learners[which].step(contexts, &observations)?;
        learners[which].process.level_variance = observations.iter().map(|own| own.precision).sum::<f64>().recip();
    }
    posteriors.iter().flatten().all(|own| (own.mean + own.variance).is_finite()).then_some(())
}
