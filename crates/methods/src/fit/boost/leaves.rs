//! A row's leaf in all the trees of a round at once. Each bin has a mask of the leaves that it allows, and a row is in
//! the one leaf of a tree that all its bins allow.

use std::collections::BTreeMap;

use levelset_model::simd::Wide;

use super::{bins::Binning, chain::TREES_PER_ROUND, tree::Tree};
use crate::fit::tuning::boost::MOST_LEAVES;

/// A mask has a bit for each leaf, and a word for each tree.
pub(super) const LEAF_SLOTS: usize = u32::BITS as usize;
const TREE_SLOTS: usize = 32;
const _: () = assert!(MOST_LEAVES <= LEAF_SLOTS && TREES_PER_ROUND < TREE_SLOTS);

/// A row's leaf in each tree. Slots beyond the last tree mean nothing.
pub(super) type Leaves = [u8; TREE_SLOTS];

#[derive(Clone, Debug)]
pub(super) struct LeafMasks {
    all: [u32; TREE_SLOTS],
    /// By bin, for each feature that some tree splits on.
    by_feature: BTreeMap<usize, Vec<[u32; TREE_SLOTS]>>,
}

impl LeafMasks {
    pub fn new(trees: &[Tree], binning: &Binning) -> Self {
        let (mut all, mut by_feature) = ([0; TREE_SLOTS], BTreeMap::new());
        for (tree, regions) in trees.iter().map(Tree::regions).enumerate() {
            all[tree] = u32::MAX >> (LEAF_SLOTS - regions.len());
            for (leaf, region) in regions.into_iter().enumerate() {
                for (feature, has_bin) in region {
                    let open = || vec![[u32::MAX; TREE_SLOTS]; binning.features[feature].bins];
                    let masks = by_feature.entry(feature).or_insert_with(open).iter_mut();
                    masks.zip(has_bin).filter(|(_, has)| !has).for_each(|(mask, _)| mask[tree] &= !(1 << leaf));
                }
            }
        }
        Self { all, by_feature }
    }

    /// `bins` are by feature, then row.
    pub fn leaves(&self, bins: &[Vec<u8>]) -> Vec<Leaves> {
        let features = Vec::from_iter(self.by_feature.iter().map(|(&at, masks)| (&bins[at][..], &masks[..])));
        let leaves = (0..bins[0].len()).map(
            #[inline(always)]
            |row| {
                let mut allowed = self.all;
                for (bins, masks) in &features {
                    allowed.iter_mut().zip(&masks[usize::from(bins[row])]).for_each(|(word, mask)| *word &= mask);
                }
                // A single bit's place is its exponent as a float, which vector units can find.
                let mut leaves = [0; TREE_SLOTS];
                for (leaf, word) in leaves.iter_mut().zip(allowed) {
                    *leaf = (((word as i32 as f32).to_bits() >> 23).wrapping_sub(127) % LEAF_SLOTS as u32) as u8;
                }
                leaves
            },
        );
        leaves.collect_wide()
    }
}

#[cfg(test)]
mod tests {
    use levelset_model::Column;

    use super::*;
    use crate::{
        fit::boost::tree::{Leaving, Split},
        stats::hash::mix,
    };

    #[test]
    fn masks_give_the_leaves_that_the_splits_do() {
        let column = Column::Numeric { name: String::new(), edges: (0..38).map(f64::from).collect(), whole: true };
        let mut draws = (0..).map(|at| mix(at, 1));
        let mut under = |end: usize| (draws.next().unwrap() % end as u64) as u8;
        let bins = Vec::from_iter((0..4).map(|_| Vec::from_iter((0..3000).map(|_| under(40)))));
        let mut trees = vec![Tree::default(); TREE_SLOTS];
        for (splits, tree) in trees.iter_mut().enumerate() {
            for split in 0..splits {
                let leaving = match under(2) {
                    0 => Leaving::Above { bin: under(40), with_null: under(2) == 1 },
                    _ => Leaving::Among((0..40).filter(|_| under(3) == 0).collect()),
                };
                tree.push(Split { leaf: under(split + 1), feature: under(3).into(), leaving });
            }
        }
        let leaves = LeafMasks::new(&trees, &Binning::new(&vec![column; 4], Vec::new())).leaves(&bins);
        for (at, tree) in trees.iter().enumerate() {
            assert_eq!(Vec::from_iter(leaves.iter().map(|own| own[at])), tree.leaves(&bins));
        }
    }
}
