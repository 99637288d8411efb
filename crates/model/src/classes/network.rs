//! The network of `--method local`: from an embedding's components to a shift of each logit.

use serde::{Deserialize, Serialize};

use super::tile::Tile;
use crate::lanes::{Affine, Lanes, by_lane};

/// One hidden layer of rectified linear units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    /// From the components to the hidden units.
    pub hidden: Affine,
    /// From those to the shifts.
    pub shifts: Affine,
}

impl Network {
    /// The hidden units. They are 0 for a row without an embedding.
    pub fn units(&self, components: &[Lanes]) -> Vec<Lanes> {
        let mut units = self.hidden.apply(components);
        units.as_flattened_mut().iter_mut().for_each(|unit| *unit = if *unit > 0.0 { *unit } else { 0.0 });
        units
    }

    /// The logits of a tile with these hidden units. A row without an embedding keeps its own.
    pub fn logits(&self, tile: &Tile, units: &[Lanes]) -> Vec<Lanes> {
        let (mut logits, first) = (self.shifts.apply(units), &tile.components[0]);
        for (shifts, logs) in logits.iter_mut().zip(&tile.logs) {
            *shifts = by_lane(|lane| logs[lane] + if first[lane].is_nan() { 0.0 } else { shifts[lane] });
        }
        logits
    }

    pub(super) fn is_sound(&self, classes: usize, components: usize) -> bool {
        let units = self.hidden.offsets.len();
        self.hidden.has_shape(components, units) && self.shifts.has_shape(units, classes)
    }
}
