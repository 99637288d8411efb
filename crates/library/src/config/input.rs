//! Which rows a job reads.

use arrow::array::RecordBatch;
use levelset_engine::SourceOptions;
use levelset_store::Result;
use serde::{Deserialize, Serialize};

use super::check::refuse_if;
#[cfg(feature = "clap")]
use super::parse;

/// The rows that a job reads. `InputConfig::from("logs/")` is all the rows at one URL, and a `Vec` of
/// Arrow batches converts too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(next_help_heading = "Input"))]
pub struct InputConfig {
    /// A file, folder or glob, or @FILE for a list of them: a path, s3://, gs:// or az://. Repeatable.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", required = true))]
    pub input: Vec<String>,
    /// Rows in memory, in place of `input`. They are not copied, and are worked on in this process, whatever the workers.
    #[cfg_attr(feature = "clap", arg(skip))]
    #[serde(skip)]
    pub batches: Vec<RecordBatch>,
    /// Keep only the rows that meet this SQL predicate.
    #[cfg_attr(feature = "clap", arg(long = "where", value_name = "SQL", allow_hyphen_values = true))]
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// Skip and count the rows with a value that cannot be right, instead of stopping.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch()))]
    pub skip_invalid: bool,
}

impl From<&str> for InputConfig {
    fn from(url: &str) -> Self {
        Self { input: vec![url.to_owned()], ..Self::default() }
    }
}

impl From<Vec<RecordBatch>> for InputConfig {
    fn from(batches: Vec<RecordBatch>) -> Self {
        Self { batches, ..Self::default() }
    }
}

impl InputConfig {
    pub(crate) fn is_given(&self) -> bool {
        !self.input.is_empty() || !self.batches.is_empty()
    }

    pub(crate) fn resolve(&self) -> Result<SourceOptions> {
        refuse_if(!self.is_given(), "--input is needed")?;
        let batches = (!self.batches.is_empty()).then(|| self.batches[..].into());
        refuse_if(batches.is_some() && !self.input.is_empty(), "give the input as URLs or as batches, not both")?;
        Ok(SourceOptions {
            input: self.input.clone(),
            batches,
            filter: self.filter.clone(),
            skip_invalid: self.skip_invalid,
        })
    }
}
