//! A decision tree that shifts one class's logit.

use serde::{Deserialize, Serialize};

use super::tile::Tile;
use crate::{
    Code,
    lanes::{LANES, Lanes, by_lane},
};

const MOST_LEAVES: usize = 256;

/// A tree, in the order in which it grew. All rows start in leaf 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tree {
    /// The class's position.
    pub class: usize,
    /// A leaf, a column's position, and a first and last code. That leaf's rows with such a code go to a new leaf.
    pub splits: Vec<(u16, usize, Code, Code)>,
    /// One for each leaf.
    pub shifts: Vec<f64>,
}

impl Tree {
    /// Adds each row's shift to its logit.
    #[inline(always)]
    pub fn shift(&self, codes: &[Lanes<Code>], logits: &mut Lanes) {
        let mut leaves = [0; LANES];
        for (&(leaf, column, first, last), new) in self.splits.iter().zip(1..) {
            let codes = &codes[column];
            let moves = |lane: usize| (leaves[lane] == leaf) & (codes[lane].wrapping_sub(first) <= last - first);
            leaves = by_lane(|lane| if moves(lane) { new } else { leaves[lane] });
        }
        for (logit, leaf) in logits.iter_mut().zip(leaves) {
            *logit += self.shifts[usize::from(leaf)];
        }
    }

    pub(super) fn is_sound(&self, classes: usize, columns: usize) -> bool {
        let is_known = |(&(leaf, column, first, last), newest): (&(u16, usize, Code, Code), u16)| {
            leaf <= newest && column < columns && first <= last
        };
        self.class < classes
            && self.shifts.len() == self.splits.len() + 1
            && self.shifts.len() <= MOST_LEAVES
            && self.splits.iter().zip(0..).all(is_known)
    }
}

/// Adds all the trees' shifts to a tile's logits.
#[inline(always)]
pub(super) fn shift_all(trees: &[Tree], Tile { logs, codes, .. }: &mut Tile) {
    for tree in trees {
        tree.shift(codes, &mut logs[tree.class]);
    }
}
