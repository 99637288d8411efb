use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::object::location::{Entry, Location};

pub(crate) const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// A data file of the input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputFile {
    pub entry: Entry,
    /// Its path within its input, made unique. Folds follow it, so moving the whole input changes nothing.
    pub name: String,
    /// From `key=value` folders.
    pub partitions: Vec<(String, Option<String>)>,
}

impl InputFile {
    /// What stands for rows in memory. Its version is new each time, so no checkpoint is resumed with other rows.
    pub fn in_memory() -> Self {
        let name = "Arrow batches".to_owned();
        let entry = Entry {
            location: Location::Local(name.clone().into()),
            size: 0,
            version: uuid::Uuid::new_v4().to_string(),
        };
        Self { entry, name, partitions: Vec::new() }
    }

    /// The first `root_depth` segments of the file's path are the folder that was given as input.
    pub(super) fn new(entry: Entry, root_depth: usize) -> Self {
        let segments = entry.location.segments();
        let named_in_root = segments[..root_depth].iter().rev().take_while(|segment| segment.contains('=')).count();
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let partition = |segment: &String| {
            let (key, value) = segment.split_once('=').filter(|(key, _)| !key.is_empty())?;
            Some((decode(key), (value != NULL_PARTITION && value != "NULL").then(|| decode(value))))
        };
        let partitions =
            segments[root_depth - named_in_root..segments.len() - 1].iter().filter_map(partition).collect();
        Self { name: segments[root_depth..].join("/"), partitions, entry }
    }
}
