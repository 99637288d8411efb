//! The shape of a tree.

use std::collections::BTreeMap;

use levelset_model::simd::Wide;
use serde::{Deserialize, Serialize};

/// Each split sends some rows of a leaf to a new one, so split k makes leaf k + 1.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tree(Vec<Split>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Split {
    pub leaf: u8,
    pub feature: usize,
    pub leaving: Leaving,
}

/// The bins that go to the new leaf.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Leaving {
    Above { bin: u8, with_null: bool },
    Among(Vec<u8>),
}

/// For each feature on a leaf's path, the bins that reach it.
pub(super) type Region = BTreeMap<usize, [bool; 256]>;

impl Leaving {
    fn table(&self) -> [bool; 256] {
        match self {
            Leaving::Above { bin, with_null } => {
                std::array::from_fn(|own| own > usize::from(*bin) || (own == 0 && *with_null))
            }
            Leaving::Among(bins) => {
                let mut table = [false; 256];
                bins.iter().for_each(|&bin| table[usize::from(bin)] = true);
                table
            }
        }
    }
}

impl Split {
    /// A pass over all rows without a branch is cheaper than following each row down the tree.
    fn apply(&self, new_leaf: u8, bins: &[Vec<u8>], leaves: &mut [u8]) {
        let (rows, old_leaf) = (leaves.iter_mut().zip(&bins[self.feature]), self.leaf);
        let step = new_leaf - old_leaf;
        let mut_if = move |leaf: &mut u8, is_leaving: bool| *leaf += step * u8::from((*leaf == old_leaf) & is_leaving);
        match self.leaving {
            Leaving::Above { bin, with_null } => {
                rows.for_each_wide(move |(leaf, &own)| mut_if(leaf, (own > bin) | ((own == 0) & with_null)))
            }
            Leaving::Among(ref listed) if listed.len() <= FEW_LISTED => listed.iter().for_each(|&bin| {
                leaves.iter_mut().zip(&bins[self.feature]).for_each_wide(move |(leaf, &own)| mut_if(leaf, own == bin))
            }),
            Leaving::Among(_) => {
                let table = self.leaving.table();
                rows.for_each(|(leaf, &own)| mut_if(leaf, table[usize::from(own)]));
            }
        }
    }
}

/// Comparing with this many bins in vector registers is cheaper than a table.
const FEW_LISTED: usize = 20;

impl Tree {
    pub(super) fn leaf_count(&self) -> usize {
        self.0.len() + 1
    }

    /// Adds a split, and moves the rows that it concerns.
    pub(super) fn split(&mut self, split: Split, bins: &[Vec<u8>], leaves: &mut [u8]) {
        split.apply(self.leaf_count() as u8, bins, leaves);
        self.0.push(split);
    }

    pub(super) fn push(&mut self, split: Split) {
        self.0.push(split);
    }

    pub(super) fn leaves(&self, bins: &[Vec<u8>]) -> Vec<u8> {
        let mut leaves = vec![0; bins[0].len()];
        self.0.iter().zip(1..).for_each(|(split, new_leaf)| split.apply(new_leaf, bins, &mut leaves));
        leaves
    }

    pub(super) fn regions(&self) -> Vec<Region> {
        let mut regions = vec![Region::new()];
        for split in &self.0 {
            let (staying, table) = (&mut regions[usize::from(split.leaf)], split.leaving.table());
            let (mut leaving, reached) = (staying.clone(), staying.get(&split.feature).copied().unwrap_or([true; 256]));
            leaving.insert(split.feature, std::array::from_fn(|bin| reached[bin] && table[bin]));
            staying.insert(split.feature, std::array::from_fn(|bin| reached[bin] && !table[bin]));
            regions.push(leaving);
        }
        regions
    }
}
