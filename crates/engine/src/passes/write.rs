//! The pass that stages every row with its calibrated prediction, interval or set.

use arrow::datatypes::SchemaRef;
use levelset_model::Column;
use levelset_store::{InputFile, Output, Part, Result, Table, read::Chunk};

use super::{decision::matching::MatchingPass, source::Source};
use crate::{
    aggregate::write::WriteRows,
    expr::sql,
    rows::{
        append::OutputOptions,
        calibrate::{ApplySpec, added_fields, scan_for},
        counts::RowCounts,
        decision::{
            fields::FieldSpec,
            model::{DecisionModel, StoredModel},
        },
    },
    run::runner::Runner,
    scan::options::SourceOptions,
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
                sql::quoted(name)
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
    pub fn run(&self, model: StoredModel, files: &[InputFile], runner: &Runner) -> Result<Staged> {
        let (source, driver) = Source::open(self.source, files, runner)?;
        self.output.check_capacity(&source.chunks, self.source.filter.is_some())?;
        if !source.chunks.iter().all(Chunk::is_delimited) {
            warn_of_null_markers(model.columns());
        }
        let spec = self.spec(model, &source.table)?;
        let (schema, columns) = (spec.append.schema.0.clone(), spec.append.added_names());
        let (counts, parts) = if let StoredModel::Decision(decision) = &spec.model
            && let DecisionModel::Matching(model) = &**decision
        {
            let fields = FieldSpec::new(self.source, &source.table, decision.fields());
            MatchingPass { model, spec: fields, append: &spec.append, table: &source.table, runner }.run(&driver)?
        } else {
            spec.calibrator(Some(&source.table))?;
            let (counts, chunks) = driver.run("writing", WriteRows(spec))?;
            (counts, chunks.into_iter().flat_map(|(_, parts)| parts).collect())
        };
        if counts.rows.read == 0 {
            return Err(self.source.no_rows());
        }
        Ok(Staged { parts, schema, columns, rows: counts.rows, clamped: counts.clamped, unseen: counts.unseen })
    }

    fn spec(&self, model: StoredModel, table: &Table) -> Result<ApplySpec> {
        let append = self.options.spec(table, self.output, added_fields(&model, self.output.part_format()))?;
        Ok(ApplySpec { scan: scan_for(&model, self.source, table), append, model })
    }
}
