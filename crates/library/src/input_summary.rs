//! What every summary says of the job's input.

use levelset_engine::QuerySummary;
use levelset_lakehouse::TableVersion;
use levelset_store::PassedOver;
use serde::{Deserialize, Serialize};

/// What a job found as it opened its input.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct InputSummary {
    /// The version of each Delta or Iceberg table that was read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<TableVersion>,
    /// What the query gave, if there was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<QuerySummary>,
    /// What lay among the input and was not read, by reason.
    pub passed_over: Vec<PassedOver>,
}
