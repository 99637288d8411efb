//! What a row must meet to be in a patch's group, in the data's own names and units.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{Code, Column, NULL_CODE};

/// A test of one column, such as `origin = JFK` or `hour >= 17`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Condition {
    /// One of these values; `None` is null.
    Values {
        column: String,
        #[serde(rename = "in")]
        values: Vec<Option<String>>,
    },
    /// None of these values. A value that the column does not list meets it.
    Except {
        column: String,
        #[serde(rename = "not_in")]
        values: Vec<Option<String>>,
    },
    /// `from ≤ value < below`. `None` leaves that end open.
    Interval {
        column: String,
        #[serde(deserialize_with = "Option::deserialize")]
        from: Option<f64>,
        #[serde(deserialize_with = "Option::deserialize")]
        below: Option<f64>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        or_null: bool,
    },
    Member {
        group: String,
    },
    Outsider {
        #[serde(rename = "not_group")]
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
                or_null: false,
            },
        }
    }

    /// The condition that holds where `is_met` does, which has an entry per code. Buckets must be adjacent.
    pub fn for_set(of: &Column, is_met: &[bool]) -> Self {
        let column = of.name().to_owned();
        match of {
            Column::Group { .. } if is_met[1] => Condition::Member { group: column },
            Column::Group { .. } => Condition::Outsider { group: column },
            Column::Categorical { values, .. } => {
                let has_others = is_met[values.len() + 1];
                let named = std::iter::once(None).chain(values.iter().map(Some)).zip(is_met);
                let values = named.filter(|(_, met)| **met != has_others).map(|(value, _)| value.cloned()).collect();
                if has_others { Condition::Except { column, values } } else { Condition::Values { column, values } }
            }
            Column::Numeric { .. } => {
                let mut buckets = (1..is_met.len() as Code).filter(|&code| is_met[usize::from(code)]);
                let first = buckets.next().unwrap_or(NULL_CODE);
                let mut condition = Self::for_codes(of, first..=buckets.next_back().unwrap_or(first));
                if let Condition::Interval { or_null, .. } = &mut condition {
                    *or_null = is_met[0];
                }
                condition
            }
        }
    }

    /// The position of the column that this is about, and the codes that meet it.
    pub fn resolve(&self, columns: &[Column]) -> Result<(usize, Vec<Code>), String> {
        let index = self.position(columns).ok_or_else(|| format!("a patch names an unknown column: {self:?}"))?;
        let codes = match (self, &columns[index]) {
            (Condition::Member { .. }, _) => Some(vec![1]),
            (Condition::Outsider { .. }, _) => Some(vec![NULL_CODE]),
            (Condition::Values { values, .. } | Condition::Except { values, .. }, column) => {
                let code = |value: &Option<String>| match (value, column) {
                    (None, _) => Some(NULL_CODE),
                    (Some(value), Column::Categorical { values, .. }) => {
                        values.iter().position(|known| known == value).map(|index| index as Code + 1)
                    }
                    _ => None,
                };
                let listed: Option<Vec<Code>> = values.iter().map(code).collect();
                match self {
                    Condition::Except { .. } => listed.map(|listed| {
                        let mut is_met = vec![true; column.code_count()];
                        listed.into_iter().for_each(|code| is_met[usize::from(code)] = false);
                        (0..).zip(is_met).filter_map(|(code, is_met)| is_met.then_some(code)).collect()
                    }),
                    _ => listed,
                }
            }
            (Condition::Interval { from, below, or_null, .. }, Column::Numeric { edges, .. }) => {
                let bucket_under = |edge: f64| edges.iter().position(|&known| known == edge).map(|i| i as Code + 1);
                let first = from.map_or(Some(1), |edge| bucket_under(edge).map(|code| code + 1));
                let last = below.map_or(Some(edges.len() as Code + 1), bucket_under);
                first
                    .zip(last)
                    .map(|(first, last)| or_null.then_some(NULL_CODE).into_iter().chain(first..=last).collect())
            }
            _ => None,
        };
        Ok((index, codes.ok_or_else(|| format!("a patch names a value or edge that its column lacks: {self:?}"))?))
    }

    /// None for a named group.
    pub(crate) fn column_mut(&mut self) -> Option<&mut String> {
        match self {
            Condition::Values { column, .. }
            | Condition::Except { column, .. }
            | Condition::Interval { column, .. } => Some(column),
            Condition::Member { .. } | Condition::Outsider { .. } => None,
        }
    }

    fn position(&self, columns: &[Column]) -> Option<usize> {
        let (name, is_group) = match self {
            Condition::Values { column, .. }
            | Condition::Except { column, .. }
            | Condition::Interval { column, .. } => (column, false),
            Condition::Member { group } | Condition::Outsider { group } => (group, true),
        };
        columns.iter().position(|column| column.name() == name && matches!(column, Column::Group { .. }) == is_group)
    }

    fn describe(&self, columns: &[Column]) -> String {
        let whole = self.position(columns).is_some_and(|i| matches!(columns[i], Column::Numeric { whole: true, .. }));
        let any_of = |column: &str, values: &[Option<String>]| {
            let one = |value: &Option<String>| match value.as_deref() {
                None => format!("{column} is null"),
                Some("") => format!("{column} is empty"),
                Some(value) => format!("{column} = {value}"),
            };
            values.iter().map(one).collect::<Vec<_>>().join(" or ")
        };
        match self {
            Condition::Member { group } => group.clone(),
            Condition::Outsider { group } => format!("not {group}"),
            Condition::Values { column, values } if values.len() == 1 => any_of(column, values),
            Condition::Values { column, values } => format!("({})", any_of(column, values)),
            Condition::Except { column, values } => format!("not ({})", any_of(column, values)),
            Condition::Interval { column, from, below, or_null } => {
                let interval = match (*from, *below) {
                    (Some(from), Some(below)) if whole && below - from == 1.0 => format!("{column} = {from}"),
                    (Some(from), Some(below)) => format!("{from} <= {column} < {below}"),
                    (Some(from), None) => format!("{column} >= {from}"),
                    (None, Some(below)) => format!("{column} < {below}"),
                    (None, None) => format!("{column} is not null"),
                };
                if *or_null { format!("({interval} or null)") } else { interval }
            }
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
