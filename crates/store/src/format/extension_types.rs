//! UUIDs and pandas' periods and intervals, which Arrow stores as bare bytes and numbers, named as people know them.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, StringArray},
    compute::cast,
    datatypes::{DataType, Field, Int64Type},
    temporal_conversions::timestamp_s_to_datetime,
};
use serde_json::Value;

use super::values::{plain_type, texts};
use crate::error::{Error, Result};

const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/// A column whose values are categories with names of their own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExtensionType {
    /// Periods are counted from the one that holds 1970-01-01, but for weeks.
    Years,
    Quarters,
    Months,
    /// They end this many days after a Sunday. Week 0 of those that end on a Sunday ends on 1969-12-28.
    Weeks(i64),
    /// Periods of so many seconds, named by their start in this format.
    Seconds(i64, &'static str),
    /// A struct of `left` and `right`, with these brackets.
    Interval(char, char),
    Uuid,
}

impl ExtensionType {
    /// None for any other column, and for periods of a rarer frequency, which stay numbers.
    pub fn of(field: &Field) -> Option<Self> {
        if field.extension_type_name()? == "arrow.uuid" {
            return Some(Self::Uuid);
        }
        let settings: Value = serde_json::from_str(field.extension_type_metadata()?).ok()?;
        match (field.extension_type_name()?, plain_type(field.data_type())) {
            ("pandas.interval", DataType::Struct(ends)) if ends.len() == 2 => {
                let closed = settings["closed"].as_str()?;
                let bracket = |side, shut, open| if closed == side || closed == "both" { shut } else { open };
                Some(Self::Interval(bracket("left", '[', '('), bracket("right", ']', ')')))
            }
            ("pandas.period", DataType::Int64) => {
                let frequency = settings["freq"].as_str()?;
                match frequency.split_once('-').unwrap_or((frequency, "")) {
                    ("Y" | "A", _) => Some(Self::Years),
                    ("Q", _) => Some(Self::Quarters),
                    ("M", _) => Some(Self::Months),
                    ("W", day) => WEEKDAYS.iter().position(|&own| own == day).map(|days| Self::Weeks(days as i64)),
                    ("D", _) => Some(Self::Seconds(86_400, "%Y-%m-%d")),
                    ("h" | "H", _) => Some(Self::Seconds(3600, "%Y-%m-%d %H:00")),
                    ("min" | "T", _) => Some(Self::Seconds(60, "%Y-%m-%d %H:%M")),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// Whether these categories of a model are the values as they are stored, and not their names.
    pub fn are_stored_values(self, categories: &[String]) -> bool {
        if self == Self::Uuid {
            return categories.iter().any(|category| !category.contains('-'));
        }
        let is_stored = |number: i64| self != Self::Years || number < 1000;
        categories.iter().any(|category| category.parse().is_ok_and(is_stored))
    }

    /// Each value's name, as `Utf8`.
    pub fn names(self, array: &ArrayRef) -> Result<ArrayRef> {
        let array = cast(array, plain_type(array.data_type()))?;
        if self == Self::Uuid {
            let name = |digits: &str| uuid::Uuid::try_parse(digits).map_or(digits.to_owned(), |id| id.to_string());
            return Ok(Arc::new(StringArray::from_iter(
                texts(&array)?.as_string::<i32>().iter().map(|own| own.map(name)),
            )));
        }
        let Self::Interval(open, close) = self else {
            // A column has few periods, so each is named once.
            let keyed = cast(&array, &DataType::Dictionary(DataType::Int32.into(), DataType::Int64.into()))?;
            let keyed = keyed.as_any_dictionary();
            let names = keyed.values().as_primitive::<Int64Type>().iter().map(|period| self.period_name(period?));
            return texts(&keyed.with_values(Arc::new(names.collect::<StringArray>())));
        };
        let ends = array.as_struct_opt().ok_or_else(|| Error::invalid("it holds no intervals in this file"))?;
        let (left, right) = (texts(ends.column(0))?, texts(ends.column(1))?);
        let name = |(row, (left, right)): (usize, (Option<&str>, Option<&str>))| {
            Some(format!("{open}{}, {}{close}", left?, right?)).filter(|_| ends.is_valid(row))
        };
        let rows = left.as_string::<i32>().iter().zip(right.as_string::<i32>()).enumerate();
        Ok(Arc::new(rows.map(name).collect::<StringArray>()))
    }

    fn period_name(self, period: i64) -> Option<String> {
        let period = i64::from(i32::try_from(period).ok()?);
        let start = |seconds, format| Some(timestamp_s_to_datetime(seconds)?.format(format).to_string());
        let day = |day: i64| start(day * 86_400, "%Y-%m-%d");
        match self {
            Self::Years => Some((1970 + period).to_string()),
            Self::Quarters => Some(format!("{}Q{}", 1970 + period.div_euclid(4), period.rem_euclid(4) + 1)),
            Self::Months => Some(format!("{}-{:02}", 1970 + period.div_euclid(12), period.rem_euclid(12) + 1)),
            Self::Weeks(shift) => Some(format!("{}/{}", day(7 * period + shift - 10)?, day(7 * period + shift - 4)?)),
            Self::Seconds(len, format) => start(period * len, format),
            Self::Interval(..) | Self::Uuid => None,
        }
    }
}
