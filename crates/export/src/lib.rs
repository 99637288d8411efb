//! A model as one `SELECT`, or as an ONNX graph, that gives the columns that `apply` adds.
//!
//! This crate knows nothing of I/O, nor of the table's types. It is a part of the `levelset` program, not a stable API.

mod arithmetic;
mod branches;
mod categories;
mod classes;
mod coding;
mod conformal;
mod dialect;
mod embedding;
mod expression;
mod functions;
mod merging;
mod names;
mod onnx;
mod outputs;
mod query;
mod ranges;
mod rounds;
mod tracks;
mod vectors;

pub use dialect::Dialect;
use levelset_model::{AnyModel, Model, classes::ClassModel, conformal::ConformalModel};
pub use onnx::{Onnx, OnnxInput, export_onnx};

use crate::{outputs::Added, query::Query};

/// BigQuery refuses a longer statement, and Snowflake cannot retry one.
const MEGABYTE: usize = 1 << 20;

/// BigQuery refuses a view whose query has more characters.
const VIEW_CHARACTERS: usize = 256 << 10;

/// BigQuery documents no limit on nesting, but gives up planning at some depth.
const MANY_STEPS: usize = 100;

/// A model that can be exported.
#[derive(Clone, Copy)]
pub enum Exportable<'a> {
    Fitted(&'a Model),
    Conformal(&'a ConformalModel),
    Classes(&'a ClassModel),
}

impl<'a> From<&'a AnyModel> for Exportable<'a> {
    fn from(model: &'a AnyModel) -> Self {
        match model {
            AnyModel::Fitted(model) => Self::Fitted(model),
            AnyModel::Conformal(model) => Self::Conformal(model),
        }
    }
}

pub struct Options {
    pub dialect: Dialect,
    /// Up to three names joined by dots, each plain or quoted.
    pub table: String,
    /// Columns that the table is known to have, as it spells them.
    pub columns: Vec<String>,
    pub output_prefix: String,
}

#[derive(Debug)]
pub struct Exported {
    pub sql: String,
    /// The names of the added columns.
    pub columns: Vec<String>,
    /// The model's rounds, after those that do not depend on each other were merged.
    pub rounds: usize,
    pub warnings: Vec<String>,
}

const TIME_ZONE: &str = "The model reads timestamps. If their column has a time zone, the SQL equals `apply` only in a \
    session that is set to the zone which the fit's files had.";

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ExportError(String);

impl ExportError {
    /// For a model that was fitted with `flag`.
    fn refusal(flag: &str, why: &str, instead: &str) -> Self {
        Self(format!("a model of {flag} cannot be exported: {why}. Use `levelset apply`, or {instead}"))
    }

    fn at(self, flag: &str, text: &str) -> Self {
        Self(format!("{flag} `{text:.200}`: {}", self.0))
    }
}

type Result<T> = std::result::Result<T, ExportError>;

/// Users' SQL is translated by recursion, so call this on a thread with a large stack.
pub fn export(model: Exportable, options: &Options) -> Result<Exported> {
    let mut query = Query::new(options)?;
    let Added { columns: outputs, rounds } = match model {
        Exportable::Fitted(model) => outputs::columns(model, &mut query)?,
        Exportable::Conformal(model) => conformal::columns(model, &mut query)?,
        Exportable::Classes(model) => classes::columns(model, &mut query)?,
    };
    let prefixed = |(name, sql): (String, String)| (format!("{}{name}", options.output_prefix), sql);
    let (columns, expressions): (Vec<_>, Vec<_>) = outputs.into_iter().map(prefixed).unzip();
    let sql = query.render(&columns, &expressions)?;
    let zone = query.needs_time_zone.then(|| TIME_ZONE.to_owned());
    let warnings = check_size(options.dialect, &sql, query.step_count())?.into_iter().chain(zone).collect();
    Ok(Exported { sql, columns, rounds, warnings })
}

fn check_size(dialect: Dialect, sql: &str, steps: usize) -> Result<Vec<String>> {
    let bytes = sql.len();
    let mend = "Fit fewer patches, or use `levelset apply`";
    let size = format!("{:.2} MB", bytes as f64 / MEGABYTE as f64);
    if dialect == Dialect::BigQuery && bytes > MEGABYTE {
        return Err(ExportError(format!("the SQL is {size}, and BigQuery's limit on a query is 1 MB. {mend}")));
    }
    let warnings = [
        (
            dialect == Dialect::BigQuery && sql.chars().count() > VIEW_CHARACTERS,
            format!(
                "The SQL is {size}, and a BigQuery view holds 256 K characters. Make it a table, as with dbt's materialized='table'."
            ),
        ),
        (
            dialect == Dialect::BigQuery && steps > MANY_STEPS,
            format!("The SQL has {steps} steps, which BigQuery may find too complex to plan. {mend}."),
        ),
        (
            dialect == Dialect::Snowflake && bytes > MEGABYTE,
            format!("The SQL is {size}. Snowflake runs a statement over 1 MB, but cannot retry it. {mend}."),
        ),
        (
            dialect == Dialect::Postgres && bytes > MEGABYTE / 10,
            format!("The SQL is {size}. Run `SET jit = off` first, or PostgreSQL may compile it for minutes."),
        ),
    ];
    Ok(warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect())
}
