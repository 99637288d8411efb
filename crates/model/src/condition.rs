//! What a row must meet to be in a patch's group, in the data's own names and units.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{Code, Column, NULL_CODE};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Condition {
    /// One of these values; `None` is null.
    Values {
        column: String,
        #[serde(rename = "in")]
        values: Vec<Option<String>>,
    },
    /// `from ≤ value < below`, and not null. `None` leaves that end open.
    Interval {
        column: String,
        #[serde(deserialize_with = "Option::deserialize")]
        from: Option<f64>,
        #[serde(deserialize_with = "Option::deserialize")]
        below: Option<f64>,
    },
    Member {
        group: String,
    },
}

impl Condition {
    /// The condition that holds for these codes. In a numeric column, null stands alone.
    pub fn for_codes(of: &Column, codes: RangeInclusive<Code>) -> Self {
        let column = of.name().to_owned();
        let (first, last) = (usize::from(*codes.start()), usize::from(*codes.end()));
        match of {
            Column::Group { .. } => Condition::Member { group: column },
            Column::Categorical { values, .. } => {
                let value = |code: usize| code.checked_sub(1).map(|index| values[index].clone());
                Condition::Values { column, values: (first..=last).map(value).collect() }
            }
            Column::Numeric { .. } if *codes.end() == NULL_CODE => Condition::Values { column, values: vec![None] },
            Column::Numeric { edges, .. } => Condition::Interval {
                column,
                from: first.checked_sub(2).map(|index| edges[index]),
                below: edges.get(last - 1).copied(),
            },
        }
    }

    /// The position of the column that this is about, and the codes that meet it.
    pub(crate) fn resolve(&self, columns: &[Column]) -> Result<(usize, Vec<Code>), String> {
        let index = self.position(columns).ok_or_else(|| format!("a patch names an unknown column: {self:?}"))?;
        let codes = match (self, &columns[index]) {
            (Condition::Member { .. }, _) => Some(vec![1]),
            (Condition::Values { values, .. }, column) => {
                let code = |value: &Option<String>| match (value, column) {
                    (None, _) => Some(NULL_CODE),
                    (Some(value), Column::Categorical { values, .. }) => {
                        values.iter().position(|known| known == value).map(|index| index as Code + 1)
                    }
                    _ => None,
                };
                values.iter().map(code).collect()
            }
            (Condition::Interval { from, below, .. }, Column::Numeric { edges, .. }) => {
                let bucket_under = |edge: f64| edges.iter().position(|&known| known == edge).map(|i| i as Code + 1);
                let first = from.map_or(Some(1), |edge| bucket_under(edge).map(|code| code + 1));
                let last = below.map_or(Some(edges.len() as Code + 1), bucket_under);
                first.zip(last).map(|(first, last)| (first..=last).collect())
            }
            _ => None,
        };
        Ok((index, codes.ok_or_else(|| format!("a patch names a value or edge that its column lacks: {self:?}"))?))
    }

    fn position(&self, columns: &[Column]) -> Option<usize> {
        let (name, is_group) = match self {
            Condition::Values { column, .. } | Condition::Interval { column, .. } => (column, false),
            Condition::Member { group } => (group, true),
        };
        columns.iter().position(|column| column.name() == name && matches!(column, Column::Group { .. }) == is_group)
    }

    fn describe(&self, columns: &[Column]) -> String {
        let whole = self.position(columns).is_some_and(|i| matches!(columns[i], Column::Numeric { whole: true, .. }));
        match self {
            Condition::Member { group } => group.clone(),
            Condition::Values { column, values } => {
                let one = |value: &Option<String>| match value.as_deref() {
                    None => format!("{column} is null"),
                    Some("") => format!("{column} is empty"),
                    Some(value) => format!("{column} = {value}"),
                };
                values.iter().map(one).collect::<Vec<_>>().join(" or ")
            }
            Condition::Interval { column, from, below } => match (*from, *below) {
                (Some(from), Some(below)) if whole && below - from == 1.0 => format!("{column} = {from}"),
                (Some(from), Some(below)) => format!("{from} <= {column} < {below}"),
                (Some(from), None) => format!("{column} >= {from}"),
                (None, Some(below)) => format!("{column} < {below}"),
                (None, None) => format!("{column} is not null"),
            },
        }
    }
}

/// A group's name for people, such as `origin = JFK and hour >= 17`.
pub fn describe_group(conditions: &[Condition], columns: &[Column]) -> String {
    match conditions {
        [] => "all rows".to_owned(),
        _ => conditions.iter().map(|condition| condition.describe(columns)).collect::<Vec<_>>().join(" and "),
    }
}
