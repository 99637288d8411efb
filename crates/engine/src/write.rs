//! The pass that stages every row with its calibrated prediction, interval or set.

use arrow::datatypes::{DataType, Field, SchemaRef};
use levelset_model::{AnyModel, Column, Model};
use levelset_store::{InputFile, Output, Part, Result, Table, read::Chunk};

use crate::{
    append::OutputOptions,
    calibrate::{ApplySpec, Calibrator},
    conformal,
    driver::{Driver, Runner},
    observe::RowCounts,
    scan::ScanSpec,
    source::SourceOptions,
    wire::{Reply, Request, Update},
};

/// MySQL, Hive and Snowflake write null to CSV as `\N`. Among names that stays text, which true nulls do not match.
pub fn warn_of_null_markers(columns: &[Column]) {
    for column in columns {
        if let Column::Categorical { name, values } = column
            && values.iter().any(|value| value == "\\N")
        {
            tracing::warn!(
                "the model has the text `\\N` as a category of `{name}`, and nulls will not get its patches; \
                 if it stands for null, fit with --by \"nullif({}, '\\N')\"",
                crate::sql::quoted(name)
            );
        }
    }
}

/// Which rows to read, and where they go.
pub struct WritePass<'a> {
    pub source: &'a SourceOptions,
    pub options: &'a OutputOptions,
    pub output: &'a Output,
}

/// Output that is written, and that the caller must publish or abandon.
pub struct Staged {
    /// In the input's order.
    pub parts: Vec<Part>,
    pub schema: SchemaRef,
    /// The names of the new columns.
    pub columns: Vec<String>,
    pub rows: RowCounts,
    /// Rows whose prediction was brought inside the model's clamp before it moved.
    pub clamped: u64,
    /// For each of the model's columns, the rows with a category that it does not list.
    pub unseen: Vec<u64>,
}

impl WritePass<'_> {
    /// Stages the rows of `files`, with the columns that `model` adds.
    pub fn run(&self, model: AnyModel, files: &[InputFile], runner: &Runner) -> Result<Staged> {
        let mut driver = Driver::new(runner);
        let source = self.source.open(files, &mut driver)?;
        self.output.check_capacity(&source.chunks, self.source.filter.is_some())?;
        if !source.chunks.iter().all(Chunk::is_delimited) {
            warn_of_null_markers(model.columns());
        }
        let spec = match model {
            AnyModel::Fitted(model) => self.spec(model, &source.table)?,
            AnyModel::Conformal(model) => {
                conformal::apply_spec(self.source, self.options, model, &source.table, self.output)?
            }
        };
        Calibrator::new(&spec, Some(&source.table))?;
        let (schema, columns) = (spec.append.schema.0.clone(), spec.append.added_names());
        driver.push(&Update::Apply(Box::new(spec)));

        let Reply::Applied(counts, mut chunks) = driver.run("writing", &Request::Apply, &source.chunk_rows)? else {
            unreachable!("a reply belongs to its request")
        };
        if counts.rows.read == 0 {
            return Err(self.source.no_rows());
        }
        chunks.sort_by_key(|(chunk, _)| *chunk);
        let parts = chunks.into_iter().flat_map(|(_, parts)| parts).collect();
        Ok(Staged { parts, schema, columns, rows: counts.rows, clamped: counts.clamped, unseen: counts.unseen })
    }

    fn spec(&self, model: Box<Model>, table: &Table) -> Result<ApplySpec> {
        let scan = ScanSpec::for_model(&model, self.source, table);
        let names = ["calibrated"].into_iter().chain(model.risk.as_ref().map(|_| "calibrated_risk"));
        let added = names.map(|name| Field::new(name, DataType::Float64, true));
        Ok(ApplySpec { scan, append: self.options.spec(table, self.output, added)?, model: AnyModel::Fitted(model) })
    }
}
