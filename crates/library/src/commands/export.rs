//! `export`: a model as a SQL query or an ONNX graph.

use levelset_export::{Dialect, Exportable, Exported, OnnxInput, Options, export_onnx};
use levelset_store::{Error, Listing, Places, Result};
use serde::{Deserialize, Serialize};

use crate::{
    config::{
        check::{self, location, refuse_if},
        classes::ClassConfig,
    },
    job::Job,
    model_file::{Calibration, load_calibration, redirect},
};

/// What [`Job::export`] translates. It needs `model`, and `sql` with `table`, or `onnx`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct ExportConfig {
    /// The model that fit or conformal wrote.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL"))]
    pub model: String,
    /// duckdb, postgres, bigquery, snowflake or spark.
    #[cfg_attr(feature = "clap", arg(long, value_name = "DIALECT", default_value = "", hide_default_value = true))]
    pub sql: String,
    /// The table or view to select from, such as analytics.logs.
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME", default_value = "", hide_default_value = true))]
    pub table: String,
    /// Write the model here as an ONNX graph.
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub onnx: Option<String>,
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

/// What [`Job::export`] made.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ExportSummary {
    /// The query's dialect.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub dialect: String,
    /// The names of the columns that it adds.
    pub columns: Vec<String>,
    /// The model's rounds, after those that do not depend on each other were merged.
    pub rounds: usize,
    /// What to know before running it.
    pub notes: Vec<String>,
    /// The inputs of the ONNX graph.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Vec<OnnxInput>>,
    /// The query.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub sql: String,
}

impl Job<'_> {
    /// Returns a model as one `SELECT` that adds the columns that [`Job::apply`] adds, or writes it as ONNX.
    pub fn export(self, config: &ExportConfig) -> std::result::Result<ExportSummary, crate::error::Error> {
        self.run(|_| export(config))
    }
}

fn export(config: &ExportConfig) -> Result<ExportSummary> {
    refuse_if(config.sql.is_empty() && config.onnx.is_none(), "give --sql and a dialect, or --onnx and a file")?;
    refuse_if(!config.sql.is_empty() && config.table.is_empty(), "--sql needs --table")?;
    let dialect = (!config.sql.is_empty()).then(|| config.sql.parse::<Dialect>());
    let dialect = dialect.transpose().map_err(|hint| check::invalid("--sql", &config.sql, hint))?;
    let url = location("--model", &config.model)?;
    let mut loaded = load_calibration(&url)?;
    let model = match &mut loaded {
        Calibration::Classes(model) => {
            refuse_if(config.risk_prediction.is_some(), "a model of class probabilities takes no --risk-prediction")?;
            ClassConfig::default().redirect(&mut model.classes, &config.prediction)?;
            Exportable::Classes(model)
        }
        Calibration::Other(model) => {
            redirect(model, &config.prediction, &config.risk_prediction)?;
            Exportable::from(&*model)
        }
    };
    let (columns, output_prefix) = (config.column.clone(), config.output_prefix.clone().unwrap_or_default());

    let mut summary = ExportSummary::default();
    if let Some(dialect) = dialect {
        let options = Options { dialect, table: config.table.clone(), columns, output_prefix: output_prefix.clone() };
        let Exported { sql, columns, rounds, warnings } =
            levelset_export::export(model, &options).map_err(Error::invalid)?;
        summary = ExportSummary { dialect: dialect.to_string(), columns, rounds, notes: warnings, sql, ..summary };
    }
    if let Some(target) = &config.onnx {
        let target = location("--onnx", target)?;
        Places::default()
            .reads("the model", [&url])
            .writes("--onnx", [&target])
            .check_against(&mut Listing::default())?;
        let onnx = export_onnx(model, &config.column, &output_prefix).map_err(Error::invalid)?;
        target.put(onnx.bytes.into()).map_err(|error| error.at("--onnx"))?;
        summary.notes.extend(onnx.notes);
        summary = ExportSummary { columns: onnx.columns, rounds: onnx.rounds, inputs: Some(onnx.inputs), ..summary };
    }
    Ok(summary)
}
