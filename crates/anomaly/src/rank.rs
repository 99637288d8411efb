//! Which synthetic anomalies are worth training on: the expected anomaly posterior (Perini, Rudolph, Schmedding et al.).
//!
//! A candidate's quality is (γ + n·d·p) / (1 + n·d). Here γ is the training share of anomalies, n the number of normal
//! rows, d their density at the candidate, and p a detector's probability that it is an anomaly. Far from all rows it
//! is γ, whatever the detector says.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    points::{Feature, point, sorted, squared_distance},
    special::{beta_tails, bisect},
};

/// How many normal rows, and how many anomalies, a fit takes at most. Its time grows with the square.
pub const SAMPLE_ROWS: usize = 4000;
const LEAST_NEIGHBOURS: usize = 5;
const LEAST_NORMAL_ROWS: usize = LEAST_NEIGHBOURS + 2;

/// What `anomaly rank` writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RankModel {
    pub features: Vec<Feature>,
    /// The candidates' probability of being an anomaly: a column's name, or SQL.
    pub prediction: String,
    contamination: f64,
    /// The sum of the normal rows' rarity weights.
    total_weight: f64,
    /// Of the ball around each normal row, rising.
    squared_radii: Vec<f64>,
    centres: Vec<Vec<f64>>,
}

/// What `anomaly rank` found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RankReport {
    /// The share of anomalies among all rows. It is the quality of a candidate that is far from every normal row.
    pub contamination: f64,
    /// A normal row's ball reaches this many of the sampled normal rows.
    pub neighbours: usize,
    /// The share of the sampled anomalies that lie in a ball.
    pub anomalies_covered: f64,
}

impl RankModel {
    /// `normal` and `anomalies` are samples, with a column for each of `names`.
    pub fn fit(
        names: &[String],
        prediction: &str,
        [normal, anomalies]: [&[Vec<f64>]; 2],
        contamination: f64,
    ) -> Result<(Self, RankReport)> {
        let count = normal[0].len();
        if anomalies[0].is_empty() {
            return Err(
                "no row has the label 1, and a known anomaly is needed to say how far realistic ones lie".into()
            );
        }
        if count < LEAST_NORMAL_ROWS {
            return Err(format!("{LEAST_NORMAL_ROWS} rows with the label 0 are needed, and there are {count}"));
        }
        let features: Vec<Feature> =
            names.iter().zip(normal).map(|(name, own)| Feature::standardising(name, own)).collect();
        let points =
            |columns: &[Vec<f64>]| Vec::from_iter((0..columns[0].len()).map(|row| point(&features, columns, row)));
        let (normal, anomalies) = (points(normal), points(anomalies));
        let neighbours = neighbours(&normal, &anomalies);

        let radius = |centre: &Vec<f64>| {
            let mut gaps: Vec<f64> = normal.iter().map(|other| squared_distance(centre, other)).collect();
            // The centre itself comes first. Copies of it would give a ball of no size, and an infinite density.
            let reach = *gaps.select_nth_unstable_by(neighbours, f64::total_cmp).1;
            if reach > 0.0 { Some(reach) } else { gaps.into_iter().filter(|&gap| gap > 0.0).min_by(f64::total_cmp) }
        };
        let radii: Option<Vec<f64>> = normal.par_iter().map(radius).collect();
        let radii = radii.ok_or("the normal rows all have the same --features, so nothing is near or far")?;
        let mut balls: Vec<(f64, Vec<f64>)> = radii.into_iter().zip(normal).collect();
        balls.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (squared_radii, centres) = balls.into_iter().unzip();
        let prediction = prediction.to_owned();
        let mut model = Self { features, prediction, contamination, total_weight: 0.0, squared_radii, centres };
        let weights = |points: &[Vec<f64>]| points.par_iter().map(|point| model.weight(point)).collect::<Vec<_>>();
        let covered = weights(&anomalies).iter().filter(|&&weight| weight > 0.0).count();
        model.total_weight = weights(&model.centres).iter().sum();
        Ok((
            model,
            RankReport { contamination, neighbours, anomalies_covered: covered as f64 / anomalies.len() as f64 },
        ))
    }

    /// One over the radius of the smallest ball that holds the point, or 0 if none does.
    fn weight(&self, point: &[f64]) -> f64 {
        let mut balls = self.centres.iter().zip(&self.squared_radii);
        let smallest = balls.find(|&(centre, &radius)| squared_distance(centre, point) <= radius);
        smallest.map_or(0.0, |(_, radius)| 1.0 / radius.sqrt())
    }

    /// `columns` are the features, and then the prediction.
    pub fn quality(&self, columns: &[Vec<f64>], row: usize) -> f64 {
        let weight = self.weight(&point(&self.features, columns, row));
        let evidence = self.centres.len() as f64 * weight / (weight + self.total_weight);
        (self.contamination + evidence * columns[self.features.len()][row]) / (1.0 + evidence)
    }

    /// Whether a model that was read from a file can be used.
    pub fn is_sound(&self) -> bool {
        self.features.iter().all(Feature::is_sound)
            && (0.0..=1.0).contains(&self.contamination)
            && self.total_weight > 0.0
            && self.squared_radii.len() == self.centres.len()
            && self.squared_radii.is_sorted()
            && self.squared_radii.first().is_some_and(|&radius| radius > 0.0)
            && self.centres.iter().all(|centre| centre.len() == self.features.len())
    }
}

/// How many neighbours a ball must reach for known anomalies to lie in one: an upper bound on the mean of that number.
///
/// That is often a large share of the rows, and every rank is needed, so a spatial index would save nothing.
fn neighbours(normal: &[Vec<f64>], anomalies: &[Vec<f64>]) -> usize {
    let needed_by = |centre: &Vec<f64>| -> Vec<usize> {
        let gaps = sorted(normal.iter().map(|other| squared_distance(centre, other)));
        let nearer = |gap: f64| gaps.partition_point(|&other| other < gap);
        anomalies.iter().map(|anomaly| nearer(squared_distance(centre, anomaly))).collect()
    };
    let least = |a: Vec<usize>, b: Vec<usize>| a.into_iter().zip(b).map(|(a, b)| a.min(b)).collect();
    let needed = normal.par_iter().map(needed_by).reduce(|| vec![normal.len() - 1; anomalies.len()], least);
    let span = (normal.len() - 1 - LEAST_NEIGHBOURS) as f64;
    let sum: f64 = needed.iter().map(|count| count.saturating_sub(LEAST_NEIGHBOURS) as f64 / span).sum();
    let share = bisect(0.0, 1.0, |share| beta_tails(1.0 + sum, 1.0 + anomalies.len() as f64 - sum, share).0 >= 0.95);
    LEAST_NEIGHBOURS + (span * share) as usize
}
