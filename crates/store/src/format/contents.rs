//! What one look at a file found, whatever its format.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

use super::{text::TextFacts, wire_schema::WireSchema};
use crate::error::{Error, Result};

const MAX_COLUMNS: usize = 20_000;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Contents {
    /// No two of its columns have one name.
    pub schema: WireSchema,
    /// The rows of each row group, or of each of `pieces`. Any other file is one group.
    pub group_rows: Vec<u64>,
    /// Empty unless it is a delimited file that was cut up.
    pub pieces: Vec<Piece>,
    pub large_reads: Option<Arc<LargeReads>>,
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

/// Whole records of a delimited file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub bytes: Range<u64>,
    /// Whether [`super::plain_lines`] can read it.
    pub is_plain: bool,
}

/// The bytes that a reader must hold at once, for a file in which they are many.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum LargeReads {
    /// Of an Arrow file's largest batch, whichever columns are wanted.
    Whole(u64),
    /// Of each column in the Parquet row group where it is largest.
    ByColumn(HashMap<String, u64>),
}

impl LargeReads {
    /// Less is covered by the allowance that every thread has.
    pub const LEAST_BYTES: u64 = 16 << 20;
}

impl Contents {
    pub fn new(schema: SchemaRef, group_rows: Vec<u64>) -> Self {
        Self {
            schema: WireSchema(schema),
            group_rows,
            pieces: Vec::new(),
            large_reads: None,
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
