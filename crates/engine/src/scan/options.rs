//! Which rows a job reads.

use std::sync::Arc;

use arrow::array::RecordBatch;
use levelset_store::{Error, InputFile, Result};
use serde::{Deserialize, Serialize};

use super::partitions::prune_partitions;

const MAX_FILES: usize = 1_000_000;

/// A job's input, and which of its rows count. Checkpoints store it as JSON, under the names of the flags.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceOptions {
    pub input: Vec<String>,
    /// Rows in memory, in place of `input`.
    #[serde(skip)]
    pub batches: Option<Arc<[RecordBatch]>>,
    #[serde(rename = "where")]
    pub filter: Option<String>,
    pub skip_invalid: bool,
}

impl SourceOptions {
    /// Drops the files whose folder names already fail `--where`.
    pub fn prune(&self, files: Vec<InputFile>) -> Result<Vec<InputFile>> {
        let files = match &self.filter {
            Some(filter) => prune_partitions(files, filter)?,
            None => files,
        };
        match files.len() {
            0 => Err(self.no_rows()),
            1..=MAX_FILES => Ok(files),
            _ => Err(Error::invalid(format!("the input has more than {MAX_FILES} files; compact them or name fewer"))),
        }
    }

    pub fn no_rows(&self) -> Error {
        Error::invalid(match &self.filter {
            Some(filter) => format!("there are no rows: none meets --where `{filter}`"),
            None => "there are no rows in the input".to_owned(),
        })
    }
}
