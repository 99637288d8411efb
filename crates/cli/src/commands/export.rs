//! `levelset export`.

use clap::Args;
use levelset_engine::{Error, Result, load_any_model};
use levelset_export::{Dialect, Options};
use levelset_model::{AnyModel, conformal::Score};
use serde_json::json;

use super::Run;
use crate::ending::Outcome;
use crate::process::Process;

pub const EXAMPLES: &str = "\
Examples:
  levelset export --model model.json --sql duckdb --table logs > calibrated.sql
  levelset export --model model.json --sql bigquery --table my-project.ads.clicks --output-prefix ctr_";

#[derive(Args)]
pub struct Flags {
    /// The model that fit or conformal wrote
    #[arg(long, value_name = "URL")]
    model: String,
    /// duckdb, postgres, bigquery, snowflake or spark
    #[arg(long, value_name = "DIALECT")]
    sql: Dialect,
    /// The table or view to select from, such as analytics.logs
    #[arg(long, value_name = "NAME")]
    table: String,
    /// A column as the table spells it, where the model's name for it differs in case or looks like SQL. Repeatable
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    column: Vec<String>,
    /// The prediction to calibrate: a column, or a SQL expression [default: the fit's]
    #[arg(long, value_name = "X")]
    prediction: Option<String>,
    /// The logged second part of a pair [default: the fit's]
    #[arg(long, value_name = "X")]
    risk_prediction: Option<String>,
    /// Put this before the names of the new columns
    #[arg(long, value_name = "TEXT")]
    output_prefix: Option<String>,
    /// Write the result as JSON, on failure too; - is standard output
    #[arg(long, value_name = "URL")]
    summary: Option<String>,
    /// A TOML file of flags: common keys, and a table per command
    #[arg(long, value_name = "FILE")]
    config: Option<std::path::PathBuf>,
}

impl Flags {
    /// With the flags' predictions in place of its own.
    fn model(&self) -> Result<AnyModel> {
        let mut model = load_any_model(&self.model.parse()?)?;
        let (prediction, risk) = match &mut model {
            AnyModel::Fitted(model) => (Some(&mut model.roles.prediction), model.roles.risk_prediction.as_mut()),
            AnyModel::Conformal(model) => match &mut model.score {
                Score::Distance { prediction, .. } => (Some(prediction), None),
                _ => (None, None),
            },
        };
        for (flag, own, given) in
            [("--prediction", prediction, &self.prediction), ("--risk-prediction", risk, &self.risk_prediction)]
        {
            if let Some(given) = given {
                let lacks_it = || Error::invalid(format!("{flag} needs a model that was fitted with one"));
                own.ok_or_else(lacks_it)?.clone_from(given);
            }
        }
        Ok(model)
    }
}

impl Run for Flags {
    fn run(&self, _: &Process) -> Result<Outcome> {
        let model = self.model()?;
        let options = Options {
            dialect: self.sql,
            table: self.table.clone(),
            columns: self.column.clone(),
            output_prefix: self.output_prefix.clone().unwrap_or_default(),
        };
        let exported = levelset_export::export(&model, &options).map_err(Error::invalid)?;
        exported.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        let summary = json!({
            "dialect": self.sql.to_string(),
            "columns": exported.columns,
            "rounds": exported.rounds,
            "notes": exported.warnings,
            "sql": exported.sql,
        });
        Ok(Outcome { summary, text: exported.sql, gate_failed: false })
    }

    fn summary(&self) -> Option<&String> {
        self.summary.as_ref()
    }

    fn urls(&self) -> Vec<&String> {
        vec![&self.model]
    }
}
