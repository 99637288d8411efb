//! Which rows fit, which select the round to keep, and which give the reported figures.

use levelset_model::{selection::positions, simd::Wide};
use serde::{Deserialize, Serialize};

use super::input::Rows;
use crate::{
    config::MethodConfig,
    stats::hash::{mix, uniform},
};

/// Rows that share a split key share one of this many clusters.
pub(crate) const CLUSTERS: usize = 64;

/// Above this count, the normal curve stands in for single draws.
const MOST_DRAWS: f64 = 512.0;

/// What a row is used for. Its hash decides, or `--holdout-where`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fold {
    /// The rows that patches are chosen from.
    Fit,
    /// The half of the holdout that picks the round to keep.
    Select,
    /// The half of the holdout that gives the reported figures.
    Report,
}

pub(crate) const FOLDS: [Fold; 3] = [Fold::Fit, Fold::Select, Fold::Report];

/// The rows of a batch that fall in one fold.
#[derive(Default)]
pub(crate) struct Members {
    pub rows: Vec<u32>,
    pub weights: Option<Vec<f64>>,
}

impl Members {
    pub fn gather<T: Copy>(&self, values: &[T]) -> Vec<T> {
        if self.rows.len() == values.len() {
            return values.to_vec();
        }
        self.rows.iter().map(|&row| values[row as usize]).collect()
    }
}

pub(crate) fn cluster_of(unit: u64) -> u16 {
    ((unit >> 1) % CLUSTERS as u64) as u16
}

/// All rows as fitting rows.
pub(crate) fn unsplit(rows: &Rows) -> [Members; 1] {
    [Members { rows: (0..rows.units.len() as u32).collect(), weights: rows.weights.clone() }]
}

pub(crate) fn split(rows: &Rows, config: &MethodConfig) -> [Members; 3] {
    let holdout_of = |row: usize| rows.held_out.as_ref().map_or(config.holdout, |held| f64::from(held[row]));
    let mut folds: [Members; 3] = Default::default();
    match &rows.weights {
        Some(counts) if config.has_counts() && !config.is_clustered() => {
            for (row, (&unit, &count)) in rows.units.iter().zip(counts).enumerate() {
                let held = binomial(count, holdout_of(row), mix(unit, 0));
                let selecting = binomial(held, 0.5, mix(unit, 1));
                for (fold, share) in folds.iter_mut().zip([count - held, selecting, held - selecting]) {
                    if share > 0.0 {
                        fold.rows.push(row as u32);
                        fold.weights.get_or_insert_default().push(share);
                    }
                }
            }
        }
        weights => {
            let (fold_of, holdout) = (|unit: u64, is_held: bool| u8::from(is_held) << (unit & 1), config.holdout);
            let places = match &rows.held_out {
                Some(held) => {
                    rows.units.iter().zip(held).map(|(&unit, &is_held)| fold_of(unit, is_held)).collect_wide()
                }
                None => rows.units.iter().map(|&unit| fold_of(unit, uniform(unit) < holdout)).collect_wide(),
            };
            for (fold, place) in folds.iter_mut().zip(0..) {
                fold.rows = positions(places.iter().map(move |&own| u8::from(own == place)).collect_wide());
                fold.weights = weights.as_ref().map(|weights| fold.gather(weights));
            }
        }
    }
    folds
}

pub(crate) fn binomial(count: f64, chance: f64, hash: u64) -> f64 {
    if chance * (1.0 - chance) == 0.0 {
        return count * chance;
    }
    if count <= MOST_DRAWS {
        return (0..count as u64).filter(|&draw| uniform(mix(hash, draw)) < chance).count() as f64;
    }
    let angle = std::f64::consts::TAU * uniform(mix(hash, 1));
    let normal = (-2.0 * libm::log(uniform(mix(hash, 0)))).sqrt() * libm::cos(angle);
    (count * chance + normal * (count * chance * (1.0 - chance)).sqrt()).round().clamp(0.0, count)
}
