//! What one look at a file found, whatever its format.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

use super::{text::TextFacts, wire_schema::WireSchema};
use crate::error::{Error, Result};

const MAX_COLUMNS: usize = 20_000;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Contents {
    /// No two of its columns have one name.
    pub schema: WireSchema,
    /// The rows of each row group. A file that is not Parquet is one group.
    pub group_rows: Vec<u64>,
    /// One per column of a text file.
    pub text_facts: Vec<TextFacts>,
    /// Columns whose values cannot be read, each with the reason. They stop only a job that needs them.
    pub unreadable: Vec<(String, String)>,
    /// Names that the file gives to more than one column, where those may differ.
    pub ambiguous: Vec<String>,
    /// Why the columns may not be those that the user expects.
    pub hint: Option<String>,
    /// Why rows may be missing.
    pub warning: Option<String>,
}

impl Contents {
    pub fn new(schema: SchemaRef, group_rows: Vec<u64>) -> Self {
        Self {
            schema: WireSchema(schema),
            group_rows,
            text_facts: Vec::new(),
            unreadable: Vec::new(),
            ambiguous: Vec::new(),
            hint: None,
            warning: None,
        }
    }
}

pub(crate) fn check_column_count(count: usize) -> Result<()> {
    if count > MAX_COLUMNS { Err(Error::invalid(format!("it has more than {MAX_COLUMNS} columns"))) } else { Ok(()) }
}

/// Renames the later columns of one name as DuckDB does: `a`, `a_1`, `a_2`.
/// Returns the position of each that was renamed, after that of the first with its name.
pub(crate) fn rename_repeats(names: &mut [String]) -> Vec<(usize, usize)> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut seen: HashMap<String, (usize, usize)> = HashMap::new();
    let mut repeats = Vec::new();
    for (position, name) in names.iter_mut().enumerate() {
        let (first, count) = seen.entry(name.clone()).or_insert((position, 0));
        if *first == position {
            continue;
        }
        *name = loop {
            *count += 1;
            let numbered = format!("{name}_{count}");
            if taken.insert(numbered.clone()) {
                break numbered;
            }
        };
        repeats.push((*first, position));
    }
    repeats
}
