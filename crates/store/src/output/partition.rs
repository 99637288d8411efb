//! The names of partition folders, which Spark, DuckDB, pyarrow and polars must all read back.

use std::fmt::Write;

use crate::table::input_file::{NULL_PARTITION, partition_of};

/// What Spark escapes. DuckDB and polars do not unescape a column's name, so nothing more is escaped there.
const RESERVED: &str = "\"#%'*/:=?\\{[]^";

/// `column=value/`. The empty string is written as null, as Spark and Hive write it: Spark refuses `column=/`.
pub(crate) fn folder_name(column: &str, value: Option<&str>) -> String {
    let value = match value.filter(|value| !value.is_empty()) {
        None => NULL_PARTITION.to_owned(),
        Some(value) => {
            // DuckDB takes a bare NULL, in any case, for null.
            let looks_null = value.eq_ignore_ascii_case("null") || value == NULL_PARTITION;
            escaped(value, |position, c| {
                !(c.is_ascii_alphanumeric() || "-_.".contains(c)) || (looks_null && position == 0)
            })
        }
    };
    format!("{}={value}/", escaped(column, |_, c| c.is_ascii_control() || RESERVED.contains(c)))
}

/// Characters outside ASCII stay as they are, since Spark would read each escaped byte as a character.
fn escaped(text: &str, needs_it: impl Fn(usize, char) -> bool) -> String {
    let mut name = String::new();
    for (position, character) in text.char_indices() {
        if character.is_ascii() && needs_it(position, character) {
            _ = write!(name, "%{:02X}", u32::from(character));
        } else {
            name.push(character);
        }
    }
    name
}

/// The columns and values that a relative path's folders name, however a writer escaped them. Null is the empty string.
/// None if a folder is no `column=value`.
pub(crate) fn parse(path: &str) -> Option<Vec<(String, String)>> {
    let pair = |folder: &str| partition_of(folder).map(|(column, value)| (column, value.unwrap_or_default()));
    path.rsplit_once('/').map_or(Some(Vec::new()), |(folders, _)| folders.split('/').map(pair).collect())
}
