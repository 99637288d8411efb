//! A fixed piece of the input, read as Arrow batches.

use std::{ops::Range, sync::Arc};

use ::parquet::{arrow::arrow_reader::ArrowReaderMetadata, file::metadata::RowGroupMetaData};
use arrow::{
    array::{ArrayRef, DictionaryArray, Int32Array, StringArray, new_null_array},
    datatypes::DataType,
};
use serde::{Deserialize, Serialize};

use super::input_file::InputFile;
use crate::{
    error::{Error, Result},
    format::{
        batches::{BATCH_ROWS, Batches, Wanted, batches},
        delimited,
        dialect::Dialect,
        footer::Footers,
        ipc, json, parquet,
    },
};

/// Smaller row groups, on average, are better merged than copied.
pub(crate) const LEAST_GROUP_ROWS: u64 = 1 << 15;

/// A file's format, with what its survey found that reading it needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Format {
    Parquet,
    Ipc { is_stream: bool },
    Delimited(Dialect),
    JsonLines(json::Layout),
}

/// A fixed piece of work: a file, or a range of its row groups.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub file: InputFile,
    pub(crate) format: Format,
    pub(crate) groups: Range<usize>,
    pub first_row: u64,
    pub rows: u64,
}

/// The wanted columns of some rows, each in its file's own type; delimited files give text.
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    /// Within the file, from 0.
    pub first_row: u64,
    pub rows: usize,
}

impl Format {
    pub fn decimal_commas(&self) -> bool {
        matches!(self, Format::Delimited(dialect) if dialect.decimal_commas)
    }
}

impl Chunk {
    pub fn decimal_commas(&self) -> bool {
        self.format.decimal_commas()
    }

    /// Whether it is CSV or TSV.
    pub fn is_delimited(&self) -> bool {
        matches!(self.format, Format::Delimited(_))
    }

    /// How many row groups it adds to Parquet output, at the least.
    pub(crate) fn groups_when_copied(&self) -> usize {
        if self.rows < LEAST_GROUP_ROWS * self.groups.len() as u64 { 1 } else { self.groups.len() }
    }

    /// For Parquet, the footer and the row groups that have rows. No batch spans two of them.
    pub(crate) fn row_groups(&self, footers: &Footers) -> Result<Option<(ArrowReaderMetadata, Vec<RowGroupMetaData>)>> {
        let Format::Parquet = self.format else { return Ok(None) };
        let footer = footers.get(&self.file.entry)?;
        let groups = self.groups.clone().map(|group| footer.metadata().row_group(group));
        let groups = groups.filter(|group| group.num_rows() > 0).cloned().collect();
        Ok(Some((footer, groups)))
    }

    /// Every row once, in order, with those of the wanted columns that the file itself has. Find them by name: there
    /// may be others. It fails if the count of rows is not the survey's, and its errors name the file.
    pub fn batches(&self, wanted: &[Wanted], footers: &Footers) -> Result<Batches> {
        let (entry, location) = (&self.file.entry, self.file.entry.location.clone());
        let opened = match &self.format {
            Format::Parquet => parquet::read(entry, self.groups.clone(), wanted, footers),
            Format::Ipc { is_stream } => ipc::read(entry, *is_stream, wanted),
            Format::Delimited(dialect) => delimited::read(entry, dialect, wanted),
            Format::JsonLines(layout) => json::read(entry, layout, wanted),
        };
        let (mut decoded, mut rows, declared) = (opened.map_err(|error| error.at(&location))?, 0, self.rows);
        Ok(batches(move || {
            let batch = decoded.next().transpose().map_err(|error| error.at(&location))?;
            rows += batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
            if rows > declared || (batch.is_none() && rows < declared) {
                let why = format!("it is damaged: {rows} rows were read where {declared} were declared");
                return Err(Error::invalid(why).at(&location));
            }
            Ok(batch)
        }))
    }

    /// Visits [`Self::batches`] in small pieces, with a column for each that is wanted.
    pub fn read(&self, wanted: &[Wanted], footers: &Footers, visit: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()> {
        let mut first_row = self.first_row;
        for batch in self.batches(wanted, footers)? {
            let batch = batch?;
            for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
                let rows = BATCH_ROWS.min(batch.num_rows() - start);
                let column = |wanted: &Wanted| match batch.column_by_name(&wanted.name) {
                    Some(column) => column.slice(start, rows),
                    None => self.partition_column(wanted, rows),
                };
                let piece = Batch { columns: wanted.iter().map(column).collect(), first_row, rows };
                visit(piece).map_err(|error| error.at(&self.file.entry.location))?;
                first_row += rows as u64;
            }
        }
        Ok(())
    }

    fn partition_column(&self, wanted: &Wanted, rows: usize) -> ArrayRef {
        match self.file.partitions.iter().find(|(key, _)| *key == wanted.name) {
            Some((_, Some(value))) if wanted.keep_dictionary => Arc::new(DictionaryArray::new(
                Int32Array::from(vec![0; rows]),
                Arc::new(StringArray::from(vec![value.as_str()])),
            )),
            Some((_, Some(value))) => Arc::new(StringArray::from_iter_values(std::iter::repeat_n(value, rows))),
            _ => new_null_array(&DataType::Null, rows),
        }
    }
}
