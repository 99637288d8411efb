//! What a model does: by column, by group, and to single rows.

mod effects;
mod patches;
mod sample;
mod trace;

use levelset_model::{Model, ModelError};
use serde::Serialize;

use self::patches::PatchedGroups;
pub use self::{
    effects::{ColumnEffect, GroupEffect, LevelShift, ValueRange},
    sample::{RowSample, RowSampler},
    trace::{Cause, RowPath, Step},
};

/// What a model does.
#[derive(Debug, Serialize)]
pub struct Explanation {
    /// The model's columns and named groups, those that move predictions most coming first.
    pub columns: Vec<ColumnEffect>,
    /// How many groups have a patch.
    pub group_count: usize,
    /// Those groups, the broad and large effects coming first.
    pub groups: Vec<GroupEffect>,
    /// The first rows of the input, each with its way from prediction to output.
    pub explained: Vec<RowPath>,
}

/// Explains a model, and lists up to `most_groups` of its groups. Rows, if there are any, show how much each matters.
pub fn explain(model: &Model, rows: Option<RowSample>, most_groups: usize) -> Result<Explanation, ModelError> {
    let patched = PatchedGroups::of(model);
    let (usage, explained) = match rows {
        Some(rows) => (Some(trace::usage(model, &patched, &rows.random)?), trace::paths(model, &patched, rows.first)?),
        None => (None, Vec::new()),
    };
    let (columns, mut groups) = effects::of(model, &patched, usage.as_ref())?;
    groups.truncate(most_groups);
    Ok(Explanation { columns, group_count: patched.groups.len(), groups, explained })
}
