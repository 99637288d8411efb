//! Which rows a job reads.

use std::{collections::BTreeMap, fmt};

use arrow::array::RecordBatch;
use levelset_engine::SourceOptions;
use levelset_lakehouse::{AsOf, Catalog};
use levelset_store::{Error, Result};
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
    /// A file, folder or glob, or @FILE for a list of them: a path, s3://, gs:// or az://. Repeatable. Or else one
    /// Delta or Iceberg table, or - for standard input.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", required = true))]
    pub input: Vec<String>,
    /// Rows in memory, in place of `input`. They are not copied, and are worked on in this process, whatever the workers.
    #[cfg_attr(feature = "clap", arg(skip))]
    #[serde(skip)]
    pub batches: Vec<RecordBatch>,
    /// In place of --input: the rows of this SQL query over the sources.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SQL", allow_hyphen_values = true))]
    pub query: Option<String>,
    /// An input that --query reads as the table NAME. Repeatable.
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME=URL"))]
    pub source: Vec<String>,
    /// A table's version, snapshot id or time; NAME=V for one source. Repeatable [default: the latest]
    #[cfg_attr(feature = "clap", arg(long, value_name = "V", allow_negative_numbers = true))]
    pub as_of: Vec<String>,
    /// The Iceberg REST catalog in which iceberg://NAMESPACE.TABLE is looked up.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL"))]
    pub catalog: Option<String>,
    /// One of the catalog's properties, such as warehouse, prefix, token or credential. Repeatable.
    #[cfg_attr(feature = "clap", arg(long, value_name = "KEY=VALUE"))]
    #[serde(skip_serializing)]
    pub catalog_option: Vec<CatalogOption>,
    /// Identifies a row in place of its file and number, as for folds, samples and late labels.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub row_id: Option<String>,
    /// Keep only the rows that meet this SQL predicate.
    #[cfg_attr(feature = "clap", arg(long = "where", value_name = "SQL", allow_hyphen_values = true))]
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// Skip and count the rows with a value that cannot be right, instead of stopping.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch()))]
    pub skip_invalid: bool,
}

/// A catalog's property, as `KEY=VALUE`. It may be a secret, so `Debug` does not show it.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct CatalogOption(String);

impl From<String> for CatalogOption {
    fn from(option: String) -> Self {
        Self(option)
    }
}

impl fmt::Debug for CatalogOption {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("CatalogOption").finish_non_exhaustive()
    }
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
        !self.input.is_empty() || !self.batches.is_empty() || self.query.is_some()
    }

    pub(crate) fn resolve(&self) -> Result<SourceOptions> {
        refuse_if(
            self.query.is_none() && !self.source.is_empty(),
            "--source needs --query, to say which rows are meant",
        )?;
        refuse_if(!self.is_given(), "--input is needed")?;
        let batches = (!self.batches.is_empty()).then(|| self.batches[..].into());
        refuse_if(batches.is_some() && !self.input.is_empty(), "give the input as URLs or as batches, not both")?;
        if self.query.is_some() {
            refuse_if(batches.is_some() || !self.input.is_empty(), "give --input or --query, not both")?;
            refuse_if(self.source.is_empty(), "--query needs a --source NAME=URL for each table that it reads")?;
        }
        Ok(SourceOptions {
            input: self.input.clone(),
            batches,
            query: self.query.clone(),
            source: self.sources()?,
            as_of: self.versions()?,
            catalog: self.catalog()?,
            row_id: self.row_id.clone(),
            filter: self.filter.clone(),
            skip_invalid: self.skip_invalid,
        })
    }

    /// In order of name. A name that is given twice has both URLs, as `--input` would.
    fn sources(&self) -> Result<Vec<(String, Vec<String>)>> {
        let mut sources: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for source in &self.source {
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            let named = source.split_once('=').filter(|(name, url)| is_name(name.trim()) && !url.is_empty());
            let (name, url) =
                named.ok_or_else(|| Error::invalid("--source takes NAME=URL, with a name of letters, digits and _"))?;
            sources.entry(name.trim().to_lowercase()).or_default().push(url.to_owned());
        }
        Ok(sources.into_iter().collect())
    }

    fn versions(&self) -> Result<Vec<(Option<String>, String)>> {
        let mut versions = BTreeMap::new();
        for given in &self.as_of {
            let (name, version) =
                given.split_once('=').map_or((None, &given[..]), |(name, version)| (Some(name), version));
            version.parse::<AsOf>()?;
            let earlier = versions.insert(name.map(|name| name.trim().to_lowercase()), version.to_owned());
            refuse_if(earlier.is_some(), "--as-of is given twice for one table")?;
        }
        Ok(versions.into_iter().collect())
    }

    fn catalog(&self) -> Result<Catalog> {
        let split = |CatalogOption(option): &CatalogOption| {
            let (key, value) =
                option.split_once('=').ok_or_else(|| Error::invalid("--catalog-option takes KEY=VALUE"))?;
            Ok((key.trim().to_owned(), value.to_owned()))
        };
        Ok(Catalog {
            url: self.catalog.clone(),
            options: self.catalog_option.iter().map(split).collect::<Result<_>>()?,
        })
    }
}
