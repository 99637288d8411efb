//! The map of `--method quantized`: Dirichlet calibration, with a matrix that follows a row's codewords.

use std::f64::consts::LN_2;

use serde::{Deserialize, Serialize};

use super::tile::Tile;
use crate::{
    embedding::nearest,
    float::{exp, ln},
    lanes::LANES,
};

/// A row's matrix is over this many of its likeliest classes, so that its cost does not grow with their square.
const LIKELIEST: usize = 10;

/// A codebook, and two vectors over the classes for each of its words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quantized {
    /// The components are cut into slots as long as these are, and each slot takes the nearest.
    pub codewords: Vec<Vec<f64>>,
    /// For each codeword, how much it heeds each class's log-probability.
    pub senders: Vec<Vec<f64>>,
    /// For each codeword, how much of that reaches each class.
    pub receivers: Vec<Vec<f64>>,
    /// The logarithm of each class's prior.
    pub offsets: Vec<f64>,
}

/// What the map reads of one row.
pub struct Neighbourhood {
    /// Each slot's codeword.
    pub words: Vec<usize>,
    /// The likeliest classes, with their log-probabilities.
    pub likeliest: Vec<(usize, f64)>,
}

impl Quantized {
    /// None for a row without an embedding.
    pub fn neighbourhood(&self, tile: &Tile, lane: usize) -> Option<Neighbourhood> {
        let point: Vec<f64> = tile.components.iter().map(|lanes| lanes[lane]).collect();
        let mut likeliest: Vec<(usize, f64)> = tile.logs.iter().map(|logs| logs[lane]).enumerate().collect();
        likeliest.sort_by(|a, b| b.1.total_cmp(&a.1));
        likeliest.truncate(LIKELIEST);
        let words = point.chunks_exact(self.codewords[0].len()).map(|slot| nearest(&self.codewords, slot)).collect();
        (!point[0].is_nan()).then_some(Neighbourhood { words, likeliest })
    }

    /// Class j's column of the row's matrix, over its likeliest classes: Σ a·b of its codewords, and then the entry
    /// softplus(Σ a·b) + I.
    pub fn column(&self, row: &Neighbourhood, class: usize) -> Vec<[f64; 2]> {
        let entry = |&(sender, _): &(usize, f64)| {
            let sum: f64 = row.words.iter().map(|&word| self.senders[word][sender] * self.receivers[word][class]).sum();
            // Beyond this, softplus would round to 0 or overflow.
            let sum = sum.clamp(-20.0, 20.0);
            [sum, ln(1.0 + exp(sum)) + f64::from(sender == class)]
        };
        row.likeliest.iter().map(entry).collect()
    }

    /// The logarithm of a column's Dirichlet density at the row's probabilities, less that of vectors of zeros.
    pub fn shift(row: &Neighbourhood, class: usize, column: &[[f64; 2]]) -> f64 {
        let count = column.len() as f64;
        let start = (count - 1.0) * libm::lgamma(LN_2) + libm::lgamma(LN_2 + 1.0) - libm::lgamma(count * LN_2 + 1.0);
        let term = |(&[_, entry], &(sender, log)): (&[f64; 2], &(usize, f64))| {
            (entry - LN_2 - f64::from(sender == class)) * log - libm::lgamma(entry)
        };
        let sum: f64 = column.iter().map(|[_, entry]| entry).sum();
        column.iter().zip(&row.likeliest).map(term).sum::<f64>() + libm::lgamma(sum) + start
    }

    pub(super) fn shift_all(&self, tile: &mut Tile) {
        for lane in 0..LANES {
            let Some(row) = self.neighbourhood(tile, lane) else { continue };
            for &(class, _) in &row.likeliest {
                tile.logs[class][lane] += self.offsets[class] + Self::shift(&row, class, &self.column(&row, class));
            }
        }
    }

    pub(super) fn is_sound(&self, classes: usize, components: usize) -> bool {
        let (words, slot) = (self.codewords.len(), self.codewords.first().map_or(0, Vec::len));
        let has_shape = |rows: &[Vec<f64>], length| rows.len() == words && rows.iter().all(|row| row.len() == length);
        (1..=components).contains(&slot)
            && has_shape(&self.codewords, slot)
            && has_shape(&self.senders, classes)
            && has_shape(&self.receivers, classes)
            && self.offsets.len() == classes
    }
}
