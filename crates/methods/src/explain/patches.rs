//! A model's patches, gathered by the group that they move.

use std::collections::HashMap;

use levelset_model::{Code, Model, ModelError, Part, Patch, describe_group};

pub(super) struct PatchedGroups<'a> {
    pub groups: Vec<PatchedGroup<'a>>,
    /// For each round and patch, its position in `groups`.
    pub group_of: Vec<Vec<usize>>,
}

/// The patches of all rounds that have the same conditions and move the same part.
pub(super) struct PatchedGroup<'a> {
    pub name: String,
    pub part: Part,
    pub patches: Vec<&'a Patch>,
}

impl<'a> PatchedGroups<'a> {
    pub fn of(model: &'a Model) -> Self {
        let mut groups: Vec<PatchedGroup> = Vec::new();
        let mut known: HashMap<_, usize> = HashMap::new();
        let mut place = |part: Part, patch: &'a Patch| {
            // Two groups could share a name, through values that are spelt like conditions.
            let key = (format!("{:?}", patch.when), part.is_first(), patch.other_levels);
            let at = *known.entry(key).or_insert(groups.len());
            if at == groups.len() {
                groups.push(PatchedGroup {
                    name: describe_group(&patch.when, &model.columns),
                    part,
                    patches: Vec::new(),
                });
            }
            groups[at].patches.push(patch);
            at
        };
        let rounds = model.rounds.iter();
        let group_of =
            rounds.map(|round| round.patches.iter().map(|patch| place(round.part, patch)).collect()).collect();
        Self { groups, group_of }
    }
}

/// For each condition of a patch, the position of its column and the codes that meet it.
pub(super) fn codes_of(patch: &Patch, model: &Model) -> Result<Vec<(usize, Vec<Code>)>, ModelError> {
    patch.when.iter().map(|condition| condition.resolve(&model.columns).map_err(ModelError::Damaged)).collect()
}
