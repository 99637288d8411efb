//! Delta and Iceberg tables. One version of a table becomes a list of Parquet files, each with its partition values and
//! its deleted rows, which the engine reads as it reads any others.
//!
//! This crate knows nothing of DataFusion or statistics, and never writes. It is a part of the `levelset` program, not
//! a stable API.

mod delta;
mod iceberg;
mod request;

use levelset_store::{Error, Lakehouse, Location, Result};

pub use crate::request::{AsOf, Catalog, Comparison, Predicate, Request, Snapshot, TableVersion, Value};

const CATALOG_SCHEME: &str = "iceberg://";

/// The live files of the table that `input` names. None if it names no table.
pub fn read_table(input: &str, request: &Request) -> Result<Option<Snapshot>> {
    if let Some(name) = input.strip_prefix(CATALOG_SCHEME) {
        return iceberg::from_catalog(name, request).map(Some).map_err(|error| error.at(input));
    }
    if input.starts_with('@') {
        return Ok(None);
    }
    let place: Location = input.parse()?;
    let snapshot = match place.name() {
        name if name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz") => {
            iceberg::from_metadata_file(&place, request)
        }
        _ => match Lakehouse::at(&place)?.map(|table| table.format) {
            Some(Lakehouse::DELTA) => delta::read(&place, request),
            Some(Lakehouse::ICEBERG) => iceberg::from_folder(&place, request),
            _ => return Ok(None),
        },
    };
    snapshot.map(Some).map_err(|error: Error| error.at(place))
}
