//! The semi-supervised detector, SSDO (Vercruyssen et al., 2018): a prior from the logged score, which nearby labels
//! pull towards 0 or 1.

use kdtree::KdTree;
use libm::exp2;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    points::{Feature, mean, point, quantile, sorted, squared_distance},
};

/// The weight of a label at no distance, where the prior has 1.
const LABEL_WEIGHT: f64 = 2.3;
const NEIGHBOURS: usize = 30;
/// How many rows' distances to that neighbour are averaged.
const PROBES: usize = 1000;

/// What `anomaly label` writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LabelModel {
    pub features: Vec<Feature>,
    /// Scaled to 0 at the least score, and to 1 where the prior is a half.
    pub score: Feature,
    /// The distance at which a label has half its weight.
    reach: f64,
    /// It abstains under this confidence.
    pub(super) min_confidence: f64,
    anomalies: Vec<Vec<f64>>,
    normals: Vec<Vec<f64>>,
}

/// What the model says of one row.
#[derive(Clone, Copy)]
pub struct Verdict {
    pub probability: f64,
    pub anomaly: bool,
    pub abstain: bool,
}

pub(super) fn confidence(probability: f64) -> f64 {
    (2.0 * probability - 1.0).abs()
}

impl LabelModel {
    /// A detector without labels. `columns` are the features and then the score, of rows in random order.
    pub(super) fn new(names: &[String], score: &str, columns: &[Vec<f64>], contamination: f64) -> Result<Self> {
        let scores = sorted(columns[names.len()].iter().copied());
        let Some(&second) = scores.iter().find(|&&own| own > scores[0]) else {
            return Err(format!("--score is {} in all {} sampled rows, so it ranks none", scores[0], scores.len()));
        };
        // If nearly all rows have the least score, the others are the anomalies.
        let middle = quantile(&scores, 1.0 - contamination).max(0.5 * (scores[0] + second));
        let features: Vec<Feature> =
            names.iter().zip(columns).map(|(name, own)| Feature::spanning(name, own)).collect();
        let points: Vec<Vec<f64>> = (0..scores.len()).map(|row| point(&features, columns, row)).collect();
        Ok(Self {
            features,
            score: Feature::new(score, scores[0], middle - scores[0]),
            reach: reach(points)?,
            min_confidence: 0.0,
            anomalies: Vec::new(),
            normals: Vec::new(),
        })
    }

    /// The same detector with these rows of `columns` as its labelled ones.
    pub(super) fn taught(&self, columns: &[Vec<f64>], labels: &[(usize, bool)]) -> Self {
        let points = |wanted: bool| {
            let rows = labels.iter().filter(|(_, label)| *label == wanted);
            rows.map(|&(row, _)| point(&self.features, columns, row)).collect()
        };
        Self { anomalies: points(true), normals: points(false), ..self.clone() }
    }

    /// `columns` are the features, and then the score.
    pub fn judge(&self, columns: &[Vec<f64>], row: usize) -> Verdict {
        let (point, score) =
            (point(&self.features, columns, row), self.score.scaled(columns[self.features.len()][row]).max(0.0));
        let pull = |labelled: &[Vec<f64>]| {
            let weights = labelled.iter().map(|own| exp2(-squared_distance(own, &point) / (self.reach * self.reach)));
            LABEL_WEIGHT * weights.sum::<f64>()
        };
        let (up, down) = (pull(&self.anomalies), pull(&self.normals));
        let probability = (1.0 - exp2(-score * score) + up) / (1.0 + up + down);
        Verdict { probability, anomaly: probability > 0.5, abstain: confidence(probability) < self.min_confidence }
    }

    pub(super) fn probabilities(&self, columns: &[Vec<f64>]) -> Vec<f64> {
        (0..columns[0].len()).into_par_iter().map(|row| self.judge(columns, row).probability).collect()
    }

    /// Whether a model that was read from a file can be used.
    pub fn is_sound(&self) -> bool {
        self.features.iter().chain([&self.score]).all(Feature::is_sound)
            && self.reach * self.reach > 0.0
            && self.anomalies.iter().chain(&self.normals).all(|point| point.len() == self.features.len())
    }
}

/// The harmonic mean of the distances to the 30th neighbour. Copies count as one point, or they would make it zero.
fn reach(mut points: Vec<Vec<f64>>) -> Result<f64> {
    let mut seen = foldhash::HashSet::default();
    // The tree cannot part points that differ only in their last bits.
    points.retain(|point| seen.insert(Vec::from_iter(point.iter().map(|value| (value * 1e9) as u64))));
    if points.len() < 2 {
        return Err("the rows all have the same --features, so a label says nothing of other rows".into());
    }
    let mut tree = KdTree::new(points[0].len());
    points.iter().try_for_each(|point| tree.add(&point[..], ())).map_err(|error| error.to_string())?;
    let closeness = |point: &Vec<f64>| {
        let nearest = tree.nearest(point, NEIGHBOURS + 1, &squared_distance).map_err(|error| error.to_string())?;
        Ok(1.0 / nearest.iter().fold(0.0, |furthest: f64, own| furthest.max(own.0)).sqrt())
    };
    let closeness: Vec<f64> = points.par_iter().take(PROBES).map(closeness).collect::<Result<_>>()?;
    Ok(1.0 / mean(closeness.into_iter()))
}
