//! Output that has every input column, and some new ones.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Float64Array, RecordBatch},
    buffer::NullBuffer,
    datatypes::{Field, FieldRef, Schema},
};
use levelset_store::{
    ColumnChunkCopier, Error, Location, Output, PartFormat, PartWriter, Result, Table, WireSchema,
    read::{Chunk, Footers},
    values,
};
use serde::{Deserialize, Serialize};

use crate::expr::sql;

pub struct OutputOptions {
    pub target: Location,
    pub overwrite: bool,
    pub partition_by: Vec<String>,
    /// Goes before the names of the new columns.
    pub prefix: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AppendSpec {
    /// The input's columns, and then the new ones.
    pub schema: WireSchema,
    pub input_columns: usize,
    staging: Location,
    pub format: PartFormat,
    partition_by: Vec<usize>,
}

/// The input's columns, and then the new ones under their prefix.
pub(crate) fn appended(input: &Schema, added: impl IntoIterator<Item = Field>, prefix: &str) -> Result<Vec<FieldRef>> {
    let prefixed = |field: Field| Arc::new(field.clone().with_name(format!("{prefix}{}", field.name())));
    let added: Vec<_> = added.into_iter().map(prefixed).collect();
    // Most engines would not tell two names apart by case.
    let clashes = |field: &&FieldRef| added.iter().any(|new| new.name().eq_ignore_ascii_case(field.name()));
    match input.fields().iter().find(clashes) {
        Some(clash) => {
            Err(Error::invalid(format!("the input already has a column `{}`; give --output-prefix", clash.name())))
        }
        None => Ok(input.fields().iter().cloned().chain(added).collect()),
    }
}

impl OutputOptions {
    /// `read` has the files that the job reads, which the output may not replace.
    pub fn open<'a>(&self, read: impl Iterator<Item = &'a Location>) -> Result<Output> {
        Output::new(self.target.clone(), self.overwrite, read)
    }

    pub(crate) fn spec(
        &self,
        table: &Table,
        output: &Output,
        added: impl IntoIterator<Item = Field>,
    ) -> Result<AppendSpec> {
        let (input, format) = (&table.schema, output.part_format());
        let position = |name: &String| {
            sql::find_column(name, input).ok_or_else(|| sql::unknown_column(name, input).at("--partition-by"))
        };
        let partition_by: Vec<usize> = self.partition_by.iter().map(position).collect::<Result<_>>()?;
        if !partition_by.is_empty() && !output.is_folder() {
            return Err(Error::invalid("--partition-by needs a folder as --output"));
        }
        let fields = appended(input, added, &self.prefix)?;
        if let Some(nested) = fields.iter().find(|field| format == PartFormat::Csv && field.data_type().is_nested()) {
            return Err(Error::invalid(format!(
                "column `{}` is nested, which CSV cannot hold; write Parquet",
                nested.name()
            )));
        }
        Ok(AppendSpec {
            schema: WireSchema(Arc::new(Schema::new_with_metadata(fields, input.metadata().clone()))),
            input_columns: input.fields().len(),
            staging: output.staging(),
            format,
            partition_by,
        })
    }
}

impl AppendSpec {
    pub fn added_names(&self) -> Vec<String> {
        self.schema.0.fields()[self.input_columns..].iter().map(|field| field.name().clone()).collect()
    }

    pub fn writer(&self, buffer_bytes: usize) -> PartWriter {
        PartWriter::new(&self.staging, self.format, &self.partition_by, buffer_bytes)
    }

    /// For output that has all the rows of a chunk, where their encoded columns can be copied.
    pub fn copier(&self, chunk: &Chunk, footers: &Footers, buffer_bytes: usize) -> Result<Option<ColumnChunkCopier>> {
        if self.format != PartFormat::Parquet || !self.partition_by.is_empty() {
            return Ok(None);
        }
        ColumnChunkCopier::new(chunk, footers, &self.schema.0, self.writer(buffer_bytes))
    }

    /// One of the scan's columns or of the new ones, in the output's type.
    pub fn typed(&self, position: usize, column: &ArrayRef) -> Result<ArrayRef> {
        let field = self.schema.0.field(position);
        values::conform(column, field.data_type(), false)
            .map_err(|error| error.at(format_args!("column `{}`", field.name())))
    }

    /// `columns` are the input's, as the scan gives them for this format, and then the new ones.
    pub fn batch(&self, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        if self.format == PartFormat::Csv {
            return Ok(RecordBatch::try_from_iter(
                self.schema.0.fields().iter().map(|field| field.name()).zip(columns),
            )?);
        }
        let typed = columns.iter().enumerate().map(|(position, column)| self.typed(position, column));
        Ok(RecordBatch::try_new(self.schema.0.clone(), typed.collect::<Result<_>>()?)?)
    }
}

/// NaN becomes null.
pub(crate) fn nullable(values: Vec<f64>) -> ArrayRef {
    let has_nan = values.iter().fold(false, |any, value| any | value.is_nan());
    let present: Option<NullBuffer> = has_nan.then(|| values.iter().map(|value| !value.is_nan()).collect());
    Arc::new(Float64Array::new(values.into(), present))
}
