//! Where a job writes rows.

use levelset_engine::OutputOptions;
use levelset_store::Result;
use serde::{Deserialize, Serialize};

use super::check::{location, names};
#[cfg(feature = "clap")]
use super::parse;

/// Where the rows go, with their new columns. Output is published whole or not at all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct OutputConfig {
    /// A .parquet or .csv file, or else a folder of Parquet.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub output: String,
    /// Replace existing output.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch(), help_heading = "Result"))]
    pub overwrite: bool,
    /// Write a key=value folder for each value of these columns.
    #[cfg_attr(feature = "clap", arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Result"))]
    pub partition_by: Vec<String>,
    /// Put this before the names of the new columns.
    #[cfg_attr(feature = "clap", arg(long, value_name = "TEXT", help_heading = "Result"))]
    pub output_prefix: Option<String>,
}

impl OutputConfig {
    pub(crate) fn resolve(&self) -> Result<OutputOptions> {
        Ok(OutputOptions {
            target: location("--output", &self.output)?,
            overwrite: self.overwrite,
            partition_by: names(&self.partition_by),
            prefix: self.output_prefix.clone().unwrap_or_default(),
        })
    }
}
