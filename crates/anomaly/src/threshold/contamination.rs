//! The share of anomalies: given, or its posterior from scores alone (gammaGMM; Perini, Bürkner and Klami, 2023).
//!
//! A mixture's components are put in order of how high and how tight their scores are. The first few are the
//! anomalies, and the prior decides how fast the chance of being one of those falls along that order.

use libm::{exp, log};
use rayon::prelude::*;

use super::{
    mixture::{self, Mixture},
    tail,
};
use crate::{
    Result,
    points::{Feature, mean, point, quantile, sorted},
    special::{beta_tails, bisect, normal_quantile},
};

/// How many rows an estimate is made from, at most.
pub const SAMPLE_ROWS: usize = 5000;
const LEAST_ROWS: usize = 30;
/// [`Prior::high`] is the chance of a share above this.
const HIGH: f64 = 0.15;
/// Larger shares are ruled out.
const LIMIT: f64 = 0.25;
const CELLS: usize = 1000;
/// A mixture depends on where its fit starts, so the posteriors of this many starts are pooled.
const STARTS: usize = 8;

/// What the user believes before any score is seen.
#[derive(Clone, Copy, Debug)]
pub struct Prior {
    /// The chance that there is no anomaly.
    pub zero: f64,
    /// The chance that over 15% of rows are anomalies.
    pub high: f64,
}

/// The shares of anomalies that are possible, in rising order, each with its chance.
#[derive(Clone, Debug)]
pub struct Contamination(pub(super) Vec<(f64, f64)>);

impl Contamination {
    pub fn given(share: f64) -> Self {
        Self(vec![(share, 1.0)])
    }

    /// `scores` has a column for each detector, and its rows are in random order.
    pub fn estimate(scores: &[Vec<f64>], prior: Prior) -> Result<Self> {
        let rows = scores[0].len();
        let fail = |why: String| format!("the share of anomalies could not be estimated: {why}. Give --contamination");
        if rows < LEAST_ROWS {
            return Err(fail(format!("that needs {LEAST_ROWS} rows with every score, and there are {rows}")));
        }
        let varying = || scores.iter().filter(|values| values.iter().any(|&value| value != values[0]));
        if varying().count() == 0 {
            return Err(fail(format!("the {rows} sampled rows all have one score")));
        }
        if !tail::stands_out(&Vec::from_iter(varying())) {
            let why = "the highest scores do not stand out from the rest, so there may be no anomalies";
            return Err(fail(format!("{why}, or it may take the --score of more detectors to see them")));
        }
        let [logged, plain] = [Vec::from_iter(varying().map(|values| unskewed(values))), varying().cloned().collect()];
        let mut posteriors = posteriors_of(&logged, prior);
        // A logarithm can also draw a few far rows into the highest component of usual ones.
        if posteriors.is_empty() && logged != plain {
            posteriors = posteriors_of(&plain, prior);
        }
        if posteriors.is_empty() {
            return Err(fail(format!(
                "no group of high scores is small enough for --prior-high, so over {}% of rows may be anomalies, or it \
                 may take the --score of more detectors to see them",
                100.0 * HIGH
            )));
        }
        let chances: Vec<f64> = (0..=CELLS).map(|cell| posteriors.iter().map(|own| own[cell]).sum()).collect();
        let total: f64 = chances.iter().sum();
        let share = |cell: usize| (cell as f64 - 0.5).max(0.0) * LIMIT / CELLS as f64;
        Ok(Self(chances.iter().enumerate().map(|(cell, own)| (share(cell), own / total)).collect()))
    }

    pub(super) fn is_given(&self) -> bool {
        self.0.len() == 1
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().map(|(share, chance)| share * chance).sum()
    }

    pub(super) fn quantile(&self, level: f64) -> f64 {
        let mut left = level;
        let reaches = |&&(_, chance): &&(f64, f64)| {
            left -= chance;
            left <= 0.0
        };
        self.0.iter().find(reaches).map_or(LIMIT, |&(share, _)| share)
    }
}

/// The paper's ln(s − min + 0.01), unless the usual rows are nearer to normal without it. The logarithm of a normal
/// score would hide the anomalies among the highest usual rows.
fn unskewed(scores: &[f64]) -> Vec<f64> {
    // The highest of these leaves room for the anomalies.
    const LEVELS: [f64; 3] = [0.025, 0.4, 0.8];
    let rising = sorted(scores.iter().copied());
    let ln_excess = |score: f64| log(score - rising[0] + 0.01);
    let skew = |[low, middle, high]: [f64; 3]| log((high - middle) / (middle - low));
    let (normal, own) = (skew(LEVELS.map(normal_quantile)), LEVELS.map(|level| quantile(&rising, level)));
    let is_normal = (skew(own) - normal).abs() < (skew(own.map(ln_excess)) - normal).abs();
    scores.iter().map(|&score| if is_normal { score } else { ln_excess(score) }).collect()
}

/// The [`posterior`] of each start that meets the prior.
fn posteriors_of(columns: &[Vec<f64>], prior: Prior) -> Vec<Vec<f64>> {
    let features: Vec<Feature> = columns.iter().map(|values| Feature::standardising("", values)).collect();
    let points: Vec<Vec<f64>> = (0..columns[0].len()).map(|row| point(&features, columns, row)).collect();
    (0..STARTS).into_par_iter().filter_map(|turn| posterior(&mixture::fit(&points, turn), prior)).collect()
}

/// The chance of no anomaly, and then of each cell of shares up to the limit. None if the prior cannot be met.
fn posterior(mixture: &Mixture, prior: Prior) -> Option<Vec<f64>> {
    let mut ranked: Vec<(f64, f64)> = Vec::new();
    for own in mixture.components.iter().filter(|component| component.count >= 1.0) {
        let height = mean((0..own.mean.len()).map(|axis| own.mean[axis] / (1.0 + own.covariance[(axis, axis)].sqrt())));
        ranked.push((height, 1.0 + own.count));
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let total = mixture.total_weight;
    let spare = (total - ranked.iter().map(|(_, weight)| weight).sum::<f64>()) / ranked.len() as f64;
    // The weight of the first component, of the first two, and so on.
    let add = |sum: &mut f64, &(_, weight): &(f64, f64)| {
        *sum += weight + spare;
        Some(*sum)
    };
    let sums: Vec<f64> = ranked.iter().scan(0.0, add).collect();
    let under = |first: usize, share: f64| match sums[first] {
        sum if first + 1 < sums.len() => beta_tails(sum, total - sum, share).0,
        _ => 0.0,
    };
    // The chance that exactly the first few are anomalous. The first one's own chance is fixed by the prior.
    let exactly = |slope: f64| -> Vec<f64> {
        let ln_odds = log(prior.zero / (1.0 - prior.zero));
        let given_earlier =
            |at: usize| ranked.get(at).map_or(0.0, |own| 1.0 / (1.0 + exp(ln_odds + slope * (ranked[0].0 - own.0))));
        let step = |all: &mut f64, at: usize| {
            *all *= given_earlier(at);
            Some(*all * (1.0 - given_earlier(at + 1)))
        };
        (0..ranked.len()).scan(1.0, step).collect()
    };
    let over: Vec<f64> = (0..ranked.len()).map(|first| 1.0 - under(first, HIGH)).collect();
    let high = |slope: f64| exactly(slope).iter().zip(&over).map(|(chance, over)| chance * over).sum::<f64>();
    let slope = exp(bisect(-15.0, 15.0, |ln_slope| high(exp(ln_slope)) <= prior.high));
    if (high(slope) / prior.high - 1.0).abs() > 0.1 {
        return None;
    }
    let chances = exactly(slope);
    let up_to = |cell: usize| {
        let share = cell as f64 * LIMIT / CELLS as f64;
        chances.iter().enumerate().map(|(first, chance)| chance * under(first, share)).sum::<f64>()
    };
    let cumulative: Vec<f64> = (0..=CELLS).map(up_to).collect();
    Some(std::iter::once(prior.zero).chain(cumulative.windows(2).map(|pair| (pair[1] - pair[0]).max(0.0))).collect())
}
