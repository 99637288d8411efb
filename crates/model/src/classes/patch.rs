//! A change to the rows of one group: a shift of one class, or a temperature.

use serde::{Deserialize, Serialize};

use super::tile::Tile;
use crate::{
    Code, Column, Condition,
    float::ln,
    lanes::{LANES, Lanes, by_lane},
};

/// A change to the rows that meet all its conditions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClassPatch {
    /// None stand for all rows. Each is met by one value, or by one run of buckets.
    pub when: Vec<Condition>,
    /// What happens to those rows.
    pub change: Move,
}

/// What a patch does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Move {
    /// Adds `by` to the logit of the class at this position, where `from ≤ its probability < below`.
    Shift { class: usize, from: Option<f64>, below: Option<f64>, by: f64 },
    /// Multiplies all logits. Under 1, it makes rows less confident.
    Scale(f64),
}

/// The rows that a patch applies to, by their codes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Region {
    /// A column's position, and its first and last code.
    pub codes: Vec<(usize, Code, Code)>,
    /// A class, and the range of its log-probability.
    pub band: Option<(usize, f64, f64)>,
}

impl Region {
    /// The rows with these codes, and for a shift those in its range of probabilities.
    pub fn new(codes: Vec<(usize, Code, Code)>, change: Move) -> Self {
        let band = match change {
            Move::Shift { class, from, below, .. } => {
                Some((class, from.map_or(f64::MIN, ln), below.map_or(f64::MAX, ln)))
            }
            Move::Scale(_) => None,
        };
        Self { codes, band }
    }

    /// Which of a tile's rows lie in it.
    #[inline(always)]
    pub fn members(&self, tile: &Tile) -> Lanes<bool> {
        let masks = self.masks(tile);
        let Some((class, from, below)) = self.band else { return by_lane(|lane| masks[lane] != 0) };
        let logs = &tile.logs[class];
        by_lane(|lane| (masks[lane] != 0) & (from <= logs[lane]) & (logs[lane] < below))
    }

    /// All bits are set for the rows that have its codes, whatever their band.
    #[inline(always)]
    fn masks(&self, tile: &Tile) -> Lanes<i16> {
        let mut masks = [-1; LANES];
        for &(column, first, last) in &self.codes {
            let codes = &tile.codes[column];
            masks = by_lane(|lane| masks[lane] & -i16::from(codes[lane].wrapping_sub(first) <= last - first));
        }
        // Otherwise the compiler compares four codes at a time, as wide as the floats that follow.
        std::hint::black_box(masks)
    }
}

impl ClassPatch {
    /// Fails if it names what a model of these columns and this many classes lacks.
    pub fn region(&self, columns: &[Column], classes: usize) -> Result<Region, String> {
        let run = |condition: &Condition| match condition.resolve(columns)? {
            (column, codes) if !codes.is_empty() && codes.is_sorted_by(|a, b| a + 1 == *b) => {
                Ok((column, codes[0], codes[codes.len() - 1]))
            }
            _ => Err(format!("a patch names values that are not adjacent: {condition:?}")),
        };
        if let Move::Shift { class, from, below, .. } = self.change
            && (class >= classes || from.into_iter().chain(below).any(|edge| edge <= 0.0))
        {
            return Err(format!("a patch names an unknown class or probability: {:?}", self.change));
        }
        Ok(Region::new(self.when.iter().map(run).collect::<Result<_, _>>()?, self.change))
    }
}

/// The logits after a round of patches. Each sees the rows as they were before the round.
#[inline(always)]
pub(super) fn patched(patches: &[(Region, Move)], tile: &Tile) -> Vec<Lanes> {
    let (mut scales, mut logits) = ([1.0; LANES], Vec::with_capacity(tile.logs.len()));
    for (region, change) in patches {
        if let Move::Scale(by) = *change {
            let masks = region.masks(tile);
            scales = by_lane(|lane| scales[lane] * if masks[lane] != 0 { by } else { 1.0 });
        }
    }
    for logs in &tile.logs {
        logits.push(by_lane(|lane| logs[lane] * scales[lane]));
    }
    for (region, change) in patches {
        let Move::Shift { class, by, from, below } = *change else { continue };
        let (masks, logs, logits) = (region.masks(tile), &tile.logs[class], &mut logits[class]);
        let masked = |value: f64, lane: usize| f64::from_bits(value.to_bits() & i64::from(masks[lane]) as u64);
        match region.band.filter(|_| from.or(below).is_some()) {
            Some((_, from, below)) => {
                let within = by_lane(|lane| if (from <= logs[lane]) & (logs[lane] < below) { by } else { 0.0 });
                *logits = by_lane(|lane| logits[lane] + masked(within[lane], lane));
            }
            None => *logits = by_lane(|lane| logits[lane] + masked(by, lane)),
        }
    }
    logits
}
