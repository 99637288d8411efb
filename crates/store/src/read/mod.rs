//! Surveying a file, cutting it into chunks, and reading a chunk as Arrow batches.

mod delimited;
mod ipc;
mod json;
mod parquet;
mod stream;

use std::{io::BufRead, ops::Range, sync::Arc};

use ::parquet::{arrow::arrow_reader::ArrowReaderMetadata, file::metadata::RowGroupMetaData};
use arrow::{
    array::{ArrayRef, DictionaryArray, Int32Array, RecordBatch, StringArray, new_null_array},
    datatypes::{DataType, Schema},
};
use serde::{Deserialize, Serialize};

pub use self::parquet::Footers;
use self::stream::{extensions, open_text};
use crate::{Entry, Error, InputFile, Result, TextFacts, WireSchema};

const BATCH_ROWS: usize = 1 << 13;

/// Row groups are joined into a chunk until it has this many rows.
const CHUNK_ROWS: u64 = 1 << 19;
const MAX_COLUMNS: usize = 20_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Format {
    Parquet,
    Ipc { is_stream: bool },
    Delimited(delimited::Dialect),
    JsonLines(WireSchema),
}

/// What one look at a file found.
#[derive(Debug, Serialize, Deserialize)]
pub struct Survey {
    format: Format,
    pub(crate) schema: WireSchema,
    /// One per column of a text file.
    pub(crate) text_facts: Vec<TextFacts>,
    /// A file of another format is one group.
    group_rows: Vec<u64>,
}

/// A fixed piece of work: a file, or a range of its row groups.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub file: InputFile,
    format: Format,
    groups: Range<usize>,
    pub first_row: u64,
    pub rows: u64,
}

/// A column to read. Text that is only grouped by may stay in its dictionary.
#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub name: String,
    pub keep_dictionary: bool,
}

/// The wanted columns of some rows, each in its file's own type; delimited files give text.
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    /// Within the file, from 0.
    pub first_row: u64,
    pub rows: usize,
}

type Visit<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

impl Survey {
    pub fn of(file: &InputFile, footers: &Footers) -> Result<Survey> {
        let entry = &file.entry;
        let survey = guard(entry, || {
            let magic = entry.read_range(0..entry.size.min(8))?;
            let extension = extensions(entry).0;
            match &magic[..] {
                [b'P', b'A', b'R', b'1', ..] => parquet::survey(entry, footers),
                [b'A', b'R', b'R', b'O', b'W', b'1', ..] => ipc::survey(entry, false),
                [0xff, 0xff, 0xff, 0xff, ..] => ipc::survey(entry, true),
                [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                    Err(Error::invalid("it is a workbook or a zip archive; save the table as CSV or Parquet"))
                }
                _ if ["parquet", "pq", "arrow", "feather", "ipc", "orc", "avro"].contains(&extension.as_str()) => {
                    Err(Error::invalid("it is not a readable Parquet or Arrow IPC file"))
                }
                _ if open_text(entry)?.fill_buf()?.trim_ascii_start().starts_with(b"{") => json::survey(entry),
                _ if ["json", "jsonl", "ndjson"].contains(&extension.as_str()) => json::survey(entry),
                _ => delimited::survey(entry),
            }
        })?;
        check_names(&survey.schema.0).map_err(|error| error.at(&entry.location))?;
        Ok(survey)
    }

    pub fn rows(&self) -> u64 {
        self.group_rows.iter().sum()
    }

    pub(crate) fn decimal_commas(&self) -> bool {
        self.format.decimal_commas()
    }

    pub(crate) fn is_parquet(&self) -> bool {
        matches!(self.format, Format::Parquet)
    }

    /// JSON writers leave out a key whose value is null.
    pub(crate) fn omits_nulls(&self) -> bool {
        matches!(self.format, Format::JsonLines(_))
    }

    pub fn chunks(&self, file: &InputFile) -> Vec<Chunk> {
        let mut chunks: Vec<Chunk> = Vec::new();
        for (group, &rows) in self.group_rows.iter().enumerate() {
            match chunks.last_mut() {
                Some(last) if last.rows < CHUNK_ROWS => (last.groups.end, last.rows) = (group + 1, last.rows + rows),
                last => {
                    let first_row = last.map_or(0, |last| last.first_row + last.rows);
                    chunks.push(Chunk {
                        file: file.clone(),
                        format: self.format.clone(),
                        groups: group..group + 1,
                        first_row,
                        rows,
                    });
                }
            }
        }
        chunks.retain(|chunk| chunk.rows > 0);
        chunks
    }
}

impl Format {
    fn decimal_commas(&self) -> bool {
        matches!(self, Format::Delimited(dialect) if dialect.decimal_commas)
    }
}

impl Chunk {
    pub fn decimal_commas(&self) -> bool {
        self.format.decimal_commas()
    }

    /// For Parquet, the footer and the row groups that have rows. No batch spans two of them.
    pub(crate) fn row_groups(&self, footers: &Footers) -> Result<Option<(ArrowReaderMetadata, Vec<RowGroupMetaData>)>> {
        let Format::Parquet = self.format else { return Ok(None) };
        let footer = guard(&self.file.entry, || footers.get(&self.file.entry))?;
        let groups = self.groups.clone().map(|group| footer.metadata().row_group(group));
        let groups = groups.filter(|group| group.num_rows() > 0).cloned().collect();
        Ok(Some((footer, groups)))
    }

    /// Reads every row once, in order, and fails if the count is not the survey's.
    pub fn read(&self, wanted: &[Wanted], footers: &Footers, visit: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()> {
        let entry = &self.file.entry;
        let mut next_row = self.first_row;
        let mut bind = |batch: RecordBatch| {
            for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
                let rows = BATCH_ROWS.min(batch.num_rows() - start);
                let column = |wanted: &Wanted| match batch.column_by_name(&wanted.name) {
                    Some(column) => column.slice(start, rows),
                    None => self.partition_column(wanted, rows),
                };
                visit(Batch { columns: wanted.iter().map(column).collect(), first_row: next_row, rows })?;
                next_row += rows as u64;
            }
            Ok(())
        };
        guard(entry, || match &self.format {
            Format::Parquet => parquet::read(entry, self.groups.clone(), wanted, footers, &mut bind),
            Format::Ipc { is_stream } => ipc::read(entry, *is_stream, &mut bind).map(drop),
            Format::Delimited(dialect) => delimited::read(entry, dialect, wanted, &mut bind),
            Format::JsonLines(schema) => json::read(entry, &schema.0, wanted, &mut bind),
        })?;
        match next_row - self.first_row {
            rows if rows == self.rows => Ok(()),
            rows => {
                Err(Error::invalid(format!("it is damaged: {rows} rows were read where {} were declared", self.rows))
                    .at(&entry.location))
            }
        }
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

/// Names the file in an error. Decoders can also panic on damaged bytes, which is no fault of the job.
fn guard<T>(entry: &Entry, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(Error::invalid("its rows could not be decoded; the file may be damaged")))
        .map_err(|error| error.at(&entry.location))
}

fn check_names(schema: &Schema) -> Result<()> {
    if schema.fields().len() > MAX_COLUMNS {
        return Err(Error::invalid(format!("it has more than {MAX_COLUMNS} columns")));
    }
    let mut seen = std::collections::HashSet::new();
    match schema.fields().iter().find(|field| !seen.insert(field.name())) {
        Some(field) => Err(Error::invalid(format!("two columns are named `{}`; rename one", field.name()))),
        None => Ok(()),
    }
}
