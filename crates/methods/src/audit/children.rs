//! Whether a group's gap lies in some of its children, and clearly not in the rest of it.

use foldhash::HashMap;
use levelset_model::Code;

use super::{
    evidence::{Finding, Judge, is_range},
    gap_sums::GapSums,
    noise::Run,
};

/// The rest must hold this share of the group's weight, and have at most this share of the children's gap.
const LEAST_REST: f64 = 0.1;
const MOST_GAP_IN_REST: f64 = 0.5;

/// The failing groups under each group, which is known by its columns' codes.
pub(super) struct Children<'a>(HashMap<Vec<(usize, Code, Code)>, Vec<&'a Finding>>);

impl<'a> Children<'a> {
    pub fn new(judge: &Judge, failing: &'a [Finding]) -> Self {
        let mut children: HashMap<_, Vec<&Finding>> = HashMap::default();
        for found in failing.iter().filter(|found| !is_range(&found.group)) {
            let codes = judge.scope.family.codes_of(&found.group);
            for added in 0..codes.len() {
                children.entry([&codes[..added], &codes[added + 1..]].concat()).or_default().push(found);
            }
        }
        children.values_mut().for_each(|children| children.sort_by_key(|child| child.group.set));
        Self(children)
    }

    pub fn hold_gap_of(&self, judge: &Judge, parent: &Finding) -> bool {
        let Some(children) = self.0.get(&judge.scope.family.codes_of(&parent.group)) else { return false };
        let whole = judge.run(&parent.group, &judge.bands(&parent.group), parent.bands.clone());
        // The children of one grouping set do not overlap.
        children.chunk_by(|a, b| a.group.set == b.group.set).any(|siblings| {
            let in_bands = |child: &&Finding| {
                judge.bands(&child.group).by_band[parent.bands.clone()].iter().copied().sum::<GapSums>()
            };
            let off: GapSums = siblings.iter().filter(|child| child.side == parent.side).map(in_bands).sum();
            let rest = Run { totals: whole.totals - off, ..whole };
            let most = || judge.noise.interval(&rest)[usize::from(parent.side > 0.0)];
            rest.totals.weight > LEAST_REST * whole.totals.weight
                && most().is_some_and(|most| parent.side * most < MOST_GAP_IN_REST * parent.side * off.mean_gap())
        })
    }
}
