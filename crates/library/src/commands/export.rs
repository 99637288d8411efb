//! `export`: a model as a SQL query.

use levelset_export::{Dialect, Options};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::{
    config::check::{self, location},
    job::Job,
    model_file::{load_any_model, redirect},
};

/// What [`Job::export`] translates. It needs `model`, `sql` and `table`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct ExportConfig {
    /// The model that fit or conformal wrote.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL"))]
    pub model: String,
    /// duckdb, postgres, bigquery, snowflake or spark.
    #[cfg_attr(feature = "clap", arg(long, value_name = "DIALECT"))]
    pub sql: String,
    /// The table or view to select from, such as analytics.logs.
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    pub table: String,
    /// A column as the table spells it, where the model's name for it differs in case or looks like SQL. Repeatable.
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME", allow_hyphen_values = true))]
    pub column: Vec<String>,
    /// The prediction to calibrate: a column, or a SQL expression [default: the fit's]
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub prediction: Option<String>,
    /// The logged second part of a pair [default: the fit's]
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub risk_prediction: Option<String>,
    /// Put this before the names of the new columns.
    #[cfg_attr(feature = "clap", arg(long, value_name = "TEXT"))]
    pub output_prefix: Option<String>,
}

/// The query that [`Job::export`] made.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ExportSummary {
    /// The dialect that it is in.
    pub dialect: String,
    /// The names of the columns that it adds.
    pub columns: Vec<String>,
    /// The model's rounds, after those that do not depend on each other were merged.
    pub rounds: usize,
    /// What to know before running it.
    pub notes: Vec<String>,
    /// The query.
    pub sql: String,
}

impl Job<'_> {
    /// Returns a model as one `SELECT` that adds the columns that [`Job::apply`] adds.
    pub fn export(self, config: &ExportConfig) -> std::result::Result<ExportSummary, crate::error::Error> {
        self.run(|_| export(config))
    }
}

fn export(config: &ExportConfig) -> Result<ExportSummary> {
    let dialect: Dialect = config.sql.parse().map_err(|hint| check::invalid("--sql", &config.sql, hint))?;
    let mut model = load_any_model(&location("--model", &config.model)?)?;
    redirect(&mut model, &config.prediction, &config.risk_prediction)?;
    let options = Options {
        dialect,
        table: config.table.clone(),
        columns: config.column.clone(),
        output_prefix: config.output_prefix.clone().unwrap_or_default(),
    };
    let exported = levelset_export::export(&model, &options).map_err(Error::invalid)?;
    Ok(ExportSummary {
        dialect: dialect.to_string(),
        columns: exported.columns,
        rounds: exported.rounds,
        notes: exported.warnings,
        sql: exported.sql,
    })
}
