//! What is asked of a table, and what it answers, whatever its format.

use std::{fmt, str::FromStr};

use arrow::{array::timezone::Tz, compute::kernels::cast_utils::string_to_datetime, datatypes::Schema};
use levelset_store::{Entry, Error, InputFile, Location, Result};
use serde::{Deserialize, Serialize};

/// Which version of a table to read, and which of its files can be left out.
pub struct Request<'a> {
    /// None is the latest.
    pub as_of: Option<AsOf>,
    pub catalog: &'a Catalog,
    /// Given the table's columns, something that is true of every wanted row.
    pub filter: &'a dyn Fn(&Schema) -> Option<Predicate>,
}

/// An Iceberg REST catalog. Its options may hold secrets, so they are never shown.
#[derive(Clone, Default)]
pub struct Catalog {
    pub url: Option<String>,
    pub options: Vec<(String, String)>,
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Catalog").finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AsOf {
    /// A Delta table's version, or an Iceberg table's snapshot id.
    Version(i64),
    /// Milliseconds since 1970.
    Time(i64),
}

impl FromStr for AsOf {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (text, utc) = (text.trim(), "+00:00".parse::<Tz>()?);
        let time = || string_to_datetime(&utc, text).map(|time| AsOf::Time(time.timestamp_millis()));
        text.parse().map(AsOf::Version).or_else(|_| time()).map_err(|_| {
            Error::invalid(format!("--as-of `{text}` is no version, snapshot id or time such as 2025-03-01T06:00:00Z"))
        })
    }
}

/// The part of a filter that a table's partitions and statistics can judge.
#[derive(Debug)]
pub enum Predicate {
    Compare(String, Comparison, Value),
    And(Vec<Predicate>),
    Or(Vec<Predicate>),
}

#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    Less,
    AtMost,
    Equal,
    AtLeast,
    Greater,
}

/// A constant of the same type as the column that it is compared with.
#[derive(Debug)]
pub enum Value {
    /// A whole number, days since 1970, or microseconds since then.
    Integer(i64),
    Text(String),
}

impl Predicate {
    /// In a format's own terms. A comparison that has none is left out, so the result may be true of more rows.
    pub(crate) fn translate<P>(
        &self,
        compare: &impl Fn(&str, Comparison, &Value) -> Option<P>,
        [and, or]: [fn(P, P) -> P; 2],
    ) -> Option<P> {
        let part = |part: &Predicate| part.translate(compare, [and, or]);
        match self {
            Predicate::Compare(column, comparison, value) => compare(column, *comparison, value),
            Predicate::And(parts) => parts.iter().filter_map(part).reduce(and),
            Predicate::Or(parts) => parts.iter().map(part).collect::<Option<Vec<_>>>()?.into_iter().reduce(or),
        }
    }
}

/// One version of a table.
pub struct Snapshot {
    pub version: TableVersion,
    /// In order of name.
    pub files: Vec<InputFile>,
}

/// The version of a Delta or Iceberg table that a job read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TableVersion {
    /// Its name in `--source`, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The table's folder.
    pub location: String,
    /// `delta` or `iceberg`.
    pub format: String,
    /// The version or snapshot id, as `--as-of` takes it. It is text, since a snapshot id has more digits than many
    /// readers of JSON keep.
    pub version: String,
}

impl Snapshot {
    pub(crate) fn new(format: &str, root: &Location, version: impl ToString, mut files: Vec<InputFile>) -> Self {
        files.sort_by(|a, b| a.name.cmp(&b.name));
        let (location, format, version) = (root.to_string(), format.to_owned(), version.to_string());
        Self { version: TableVersion { name: None, location, format, version }, files }
    }
}

pub(crate) fn immutable(location: Location, size: u64) -> Entry {
    Entry { location, size, version: Entry::IMMUTABLE.to_owned() }
}

/// Named by its path within the table, as it would be if the folder were read as plain files.
pub(crate) fn data_file(root: &Location, entry: Entry) -> InputFile {
    let segments = entry.location.segments();
    let name = segments.strip_prefix(&root.segments()[..]).unwrap_or(&segments).join("/");
    InputFile::named(entry, name)
}
