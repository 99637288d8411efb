//! `_manifest.json`: each file of an output folder, and its rows.

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    rows: u64,
    pub files: Vec<Listed>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Listed {
    /// Within the folder.
    pub path: String,
    pub rows: u64,
}

impl Manifest {
    pub(super) fn of(files: Vec<Listed>) -> Self {
        Self { rows: files.iter().map(|file| file.rows).sum(), files }
    }

    pub(super) fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::json!(self))
    }
}

/// The name of a run's part. No other run gives a file this name, so a manifest's count for it cannot go stale.
pub(super) fn part_name(index: usize, run: &str) -> String {
    format!("part-{index:06}-{run}.parquet")
}

/// Whether [`part_name`] could have made the path's last segment.
pub(super) fn is_part(path: &str) -> bool {
    let middle = path.rsplit('/').next().and_then(|name| name.strip_prefix("part-")?.strip_suffix(".parquet"));
    middle.and_then(|middle| middle.split_once('-')).is_some_and(|(index, run)| index.len() >= 6 && run.len() == 12)
}
