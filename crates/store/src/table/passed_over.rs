//! What lies among the input and is not read, and why.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    format::text_stream::extension,
    object::{
        backend::is_hidden,
        location::{Entry, Location},
    },
};

/// How many files are named for each reason.
const MOST_NAMED: usize = 20;

const DATA_EXTENSIONS: [&str; 11] =
    ["parquet", "pq", "csv", "tsv", "json", "jsonl", "ndjson", "arrow", "arrows", "feather", "ipc"];

const MARKER_STARTS: [&str; 6] =
    ["_SUCCESS", "_manifest.json", "_metadata", "_common_metadata", "_started_", "_committed_"];
const MARKER_ENDS: [&str; 6] = [".crc", ".md5", ".sha256", ".checksum", ".metadata", "$folder$"];

/// The extensions of files that people keep beside data.
const SIDE_FILES: [&str; 14] =
    ["dvc", "md", "html", "pdf", "png", "jpg", "svg", "ipynb", "py", "sh", "sql", "toml", "yaml", "yml"];

/// Why a file or folder was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// It is a marker or a checksum that a writer left, such as `_SUCCESS`.
    Marker,
    /// Its name begins with `.` or `_`, as that of unfinished work does.
    Hidden,
    /// It has no bytes.
    Empty,
    /// It is a note, a picture, code or a warehouse's manifest.
    NotData,
    /// It is also reached by another path, and is read there.
    Duplicate,
    /// No URL can name its key, such as `a/../b`.
    Unaddressable,
}

/// The files and folders that were not read for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PassedOver {
    /// Why they were not read.
    pub reason: Reason,
    /// How many there are.
    pub count: usize,
    /// The first twenty.
    pub files: Vec<String>,
}

impl Reason {
    /// As it follows "passed over as".
    fn words(self) -> &'static str {
        match self {
            Reason::Marker => "a marker",
            Reason::Hidden => "hidden",
            Reason::Empty => "empty",
            Reason::NotData => "not data",
            Reason::Duplicate => "already read by another path",
            Reason::Unaddressable => "having a key that no URL can name",
        }
    }
}

impl fmt::Display for PassedOver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.files[..self.files.len().min(3)];
        write!(f, "Passed over as {}: {}", self.reason.words(), shown.join(", "))?;
        if self.count > shown.len() { write!(f, " and {} more", self.count - shown.len()) } else { Ok(()) }
    }
}

pub(super) fn record(passed_over: &mut Vec<PassedOver>, reason: Reason, location: &Location) {
    let position = passed_over.iter().position(|known| known.reason == reason).unwrap_or_else(|| {
        passed_over.push(PassedOver { reason, count: 0, files: Vec::new() });
        passed_over.len() - 1
    });
    let PassedOver { count, files, .. } = &mut passed_over[position];
    *count += 1;
    if files.len() < MOST_NAMED {
        files.push(location.to_string());
    }
}

/// Why a file of this name, found in a folder, would not be read.
pub(super) fn reason_in_name(name: &str) -> Option<Reason> {
    if MARKER_STARTS.iter().any(|start| name.starts_with(start)) || MARKER_ENDS.iter().any(|end| name.ends_with(end)) {
        return Some(Reason::Marker);
    }
    if is_hidden(name) {
        return Some(Reason::Hidden);
    }
    let name = name.to_lowercase();
    // `license_renewals.parquet` is data, and so is `license_0000_part_00`, as warehouses name their parts.
    let is_note = ["readme", "license", "licence"].iter().any(|start| name.starts_with(start))
        && match extension(&name).as_str() {
            "" => !name.contains(|c: char| c.is_ascii_digit()),
            other => !DATA_EXTENSIONS.contains(&other),
        };
    // Athena lists the files that a query wrote in one named by the query's id.
    let is_manifest = name.strip_suffix("-manifest.csv").is_some_and(|id| uuid::Uuid::try_parse(id).is_ok());
    let is_side_file = name.rsplit_once('.').is_some_and(|(_, end)| SIDE_FILES.contains(&end))
        || ["thumbs.db", "desktop.ini"].contains(&name.as_str());
    (is_note || is_manifest || is_side_file).then_some(Reason::NotData)
}

/// Why this file, found in a folder, is not read.
pub(super) fn reason(entry: &Entry) -> Result<Option<Reason>> {
    let name = entry.location.name();
    Ok(match reason_in_name(&name) {
        None if entry.size == 0 => Some(Reason::Empty),
        None if name.contains("manifest") && is_redshift_manifest(entry)? => Some(Reason::NotData),
        reason => reason,
    })
}

/// Its name is not enough, since SageMaker's manifests are rows.
fn is_redshift_manifest(entry: &Entry) -> Result<bool> {
    let head = entry.read_range(0..entry.size.min(64))?;
    let head: Vec<u8> = head.into_iter().filter(|byte| !byte.is_ascii_whitespace()).collect();
    Ok(head.starts_with(br#"{"entries":["#))
}
