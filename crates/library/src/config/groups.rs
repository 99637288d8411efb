//! Which groups a job looks at.

use std::{collections::HashSet, sync::Arc};

use levelset_engine::{DatasetSpec, Vectors};
use levelset_methods::Method;
use levelset_model::{Column, PropertyName, Roles, embedding::Embedding};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
use super::parse;
use super::{
    check::{self, names},
    input::InputConfig,
};

const MAX_NAMED_GROUPS: usize = 2000;

/// The groups to look at: the values of some columns, their intersections, and groups that are named in SQL.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(next_help_heading = "Groups"))]
pub struct GroupConfig {
    /// Columns whose values make groups; numeric ones are bucketed.
    #[cfg_attr(feature = "clap", arg(long, value_name = "A,B", value_delimiter = ','))]
    pub by: Vec<String>,
    /// Columns of --by whose numbers are codes.
    #[cfg_attr(feature = "clap", arg(long, value_name = "A,B", value_delimiter = ','))]
    pub categorical: Vec<String>,
    /// Intersect up to this many columns, from 1 to 3.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().depth))]
    pub depth: u8,
    /// A group, as its name and a SQL predicate. Repeatable.
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME=SQL", value_parser = parse::named_sql))]
    pub group: Vec<(String, String)>,
}

impl Default for GroupConfig {
    fn default() -> Self {
        Self { by: Vec::new(), categorical: Vec::new(), depth: 2, group: Vec::new() }
    }
}

impl GroupConfig {
    pub(crate) fn check(&self) -> Result<()> {
        check::within("--depth", Some(self.depth), 1..=3)?;
        if self.group.len() > MAX_NAMED_GROUPS {
            return Err(Error::invalid(format!(
                "there may be at most {MAX_NAMED_GROUPS} named groups; use --by for a column's values"
            )));
        }
        let mut seen = HashSet::new();
        if let Some((name, _)) = self.group.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(Error::invalid(format!("two groups are named `{name}`")));
        }
        Ok(())
    }

    /// The rows of `input` in these groups, with nothing held out and the default seed.
    pub(crate) fn dataset(
        &self,
        input: &InputConfig,
        property: PropertyName,
        roles: Roles,
        method: Method,
    ) -> Result<DatasetSpec> {
        self.check()?;
        Ok(DatasetSpec {
            source: input.resolve()?,
            roles,
            property,
            method,
            by: names(&self.by),
            categorical: names(&self.categorical),
            group: self.group.clone(),
            depth: usize::from(self.depth),
            holdout: 0.0,
            holdout_where: None,
            time: None,
            seed: 0,
            vectors: Vectors::default(),
        })
    }
}

/// Takes a model's `--by` columns and embedding unless `spec` has its own, and the named groups that it does not define
/// itself. An embedding that both have keeps the model's cells.
pub(crate) fn with_groups_of(
    mut spec: DatasetSpec,
    columns: &[Column],
    embedding: Option<&Arc<Embedding>>,
) -> DatasetSpec {
    let has_own_columns = !spec.by.is_empty();
    if let Some(cells) = embedding
        && spec.vectors.embedding.as_ref().map_or(!has_own_columns, |own| *own == cells.source)
    {
        (spec.vectors.embedding, spec.vectors.cells) = (Some(cells.source.clone()), Some(cells.clone()));
    }
    for column in columns {
        let name = column.name().to_owned();
        match column {
            Column::Group { .. } if spec.group.iter().any(|(own, _)| *own == name) => {}
            Column::Group { sql, .. } => spec.group.push((name, sql.clone())),
            _ if embedding.is_some_and(|embedding| embedding.derived(&name).is_some()) => {}
            _ if has_own_columns && !spec.by.contains(&name) => {}
            _ => {
                spec.categorical.extend(matches!(column, Column::Categorical { .. }).then(|| name.clone()));
                spec.by.extend((!has_own_columns).then_some(name));
            }
        }
    }
    spec
}
