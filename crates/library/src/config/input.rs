//! Which rows a job reads.

use levelset_engine::SourceOptions;
use levelset_store::Result;
use serde::{Deserialize, Serialize};

use super::check::refuse_if;
#[cfg(feature = "clap")]
use super::parse;

/// The rows that a job reads. `InputConfig::from("logs/")` is all the rows at one URL.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(next_help_heading = "Input"))]
pub struct InputConfig {
    /// A file, folder or glob, or @FILE for a list of them: a path, s3://, gs:// or az://. Repeatable.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", required = true))]
    pub input: Vec<String>,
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

impl InputConfig {
    pub(crate) fn is_given(&self) -> bool {
        !self.input.is_empty()
    }

    pub(crate) fn resolve(&self) -> Result<SourceOptions> {
        refuse_if(!self.is_given(), "--input is needed")?;
        Ok(SourceOptions { input: self.input.clone(), filter: self.filter.clone(), skip_invalid: self.skip_invalid })
    }
}
