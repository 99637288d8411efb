//! One data file of the input, and what its folders or its table say of it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::deleted::DeletedRows;
use crate::{
    format::mapping::MappedColumn,
    object::location::{Entry, Location},
};

pub(crate) const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// The column and value that a `key=value` folder names. None for any other folder.
pub(crate) fn partition_of(folder: &str) -> Option<(String, Option<String>)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (key, value) = folder.split_once('=')?;
    Some((decode(key), (value != NULL_PARTITION && value != "NULL").then(|| decode(value))))
}

/// A data file of the input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputFile {
    pub entry: Entry,
    /// Its path within its input, made unique. Folds follow it, so moving the whole input changes nothing.
    pub name: String,
    /// The values of columns that the file itself lacks, from `key=value` folders or from its table's log.
    pub partitions: Vec<(String, Option<String>)>,
    #[serde(default, skip_serializing_if = "DeletedRows::is_empty")]
    pub deleted: DeletedRows,
    /// The columns of the Delta or Iceberg table that it belongs to. Only the process that listed it has them.
    #[serde(skip)]
    pub declared: Option<Arc<DeclaredColumns>>,
    /// The position of the `--source` that it belongs to, for the same process.
    #[serde(skip)]
    pub source: usize,
}

/// What a Delta or Iceberg table says of its columns. It is believed over its files.
#[derive(Debug, PartialEq)]
pub struct DeclaredColumns {
    pub schema: SchemaRef,
    pub mapping: Arc<[MappedColumn]>,
    /// The columns whose value in a file's `partitions` is that of all its rows.
    pub partition_keys: Vec<String>,
}

impl InputFile {
    /// A file without partitions or a table.
    pub fn named(entry: Entry, name: String) -> Self {
        Self { entry, name, partitions: Vec::new(), deleted: DeletedRows::default(), declared: None, source: 0 }
    }

    /// What stands for rows that are in no file, such as "Arrow batches". Its version is new each time, so no checkpoint
    /// is resumed with other rows.
    pub fn in_memory(name: &str) -> Self {
        let entry =
            Entry { location: Location::Local(name.into()), size: 0, version: uuid::Uuid::new_v4().to_string() };
        Self::named(entry, name.to_owned())
    }

    /// The first `root_depth` segments of the file's path are the folder that was given as input.
    pub(super) fn new(entry: Entry, root_depth: usize) -> Self {
        let segments = entry.location.segments();
        let named_in_root = segments[..root_depth].iter().rev().take_while(|segment| segment.contains('=')).count();
        let partition = |segment: &String| partition_of(segment).filter(|(key, _)| !key.is_empty());
        let partitions =
            segments[root_depth - named_in_root..segments.len() - 1].iter().filter_map(partition).collect();
        Self { partitions, ..Self::named(entry, segments[root_depth..].join("/")) }
    }
}
