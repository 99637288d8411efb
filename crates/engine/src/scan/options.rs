//! Which rows a job reads.

use std::sync::Arc;

use arrow::array::RecordBatch;
use levelset_lakehouse::Catalog;
use levelset_store::{Error, InputFile, Result};
use serde::Serialize;

use super::partitions::prune_partitions;

const MAX_FILES: usize = 1_000_000;
/// As an input's URL.
pub const STANDARD_INPUT: &str = "-";

/// A job's input, and which of its rows count. Checkpoints store it as JSON, under the names of the flags.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SourceOptions {
    pub input: Vec<String>,
    /// Rows in memory, in place of `input`.
    #[serde(skip)]
    pub batches: Option<Arc<[RecordBatch]>>,
    /// SQL over `source`, in place of `input`.
    pub query: Option<String>,
    /// Names, each with its URLs.
    pub source: Vec<(String, Vec<String>)>,
    /// Versions or times, each for one source or for all.
    pub as_of: Vec<(Option<String>, String)>,
    #[serde(skip)]
    pub catalog: Catalog,
    pub row_id: Option<String>,
    #[serde(rename = "where")]
    pub filter: Option<String>,
    pub skip_invalid: bool,
}

impl SourceOptions {
    /// Drops the files whose folder names already fail `--where`.
    pub fn prune(&self, files: Vec<InputFile>) -> Result<Vec<InputFile>> {
        // After a query, `--where` is about the query's columns.
        let files = match self.filter.as_ref().filter(|_| self.query.is_none()) {
            Some(filter) => prune_partitions(files, filter)?,
            None => files,
        };
        match files.len() {
            0 => Err(self.no_rows()),
            1..=MAX_FILES => Ok(files),
            _ => Err(Error::invalid(format!("the input has more than {MAX_FILES} files; compact them or name fewer"))),
        }
    }

    /// Whether the rows are in this process alone, so that workers could not read them.
    pub(crate) fn is_local(&self) -> bool {
        let mut urls = self.input.iter().chain(self.source.iter().flat_map(|(_, urls)| urls));
        self.batches.is_some() || urls.any(|url| url == STANDARD_INPUT)
    }

    pub fn no_rows(&self) -> Error {
        Error::invalid(match &self.filter {
            Some(filter) => format!("there are no rows: none meets --where `{filter}`"),
            None => "there are no rows in the input".to_owned(),
        })
    }
}
