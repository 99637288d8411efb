//! A fixed piece of the input, read as Arrow batches.

use std::{ops::Range, sync::Arc};

use ::parquet::{arrow::arrow_reader::ArrowReaderMetadata, file::metadata::RowGroupMetaData};
use arrow::{
    array::{ArrayRef, DictionaryArray, Int32Array, RecordBatch, StringArray, new_null_array},
    datatypes::DataType,
};
use serde::{Deserialize, Serialize};

use super::input_file::InputFile;
use crate::{
    error::{Error, Result},
    format::{
        batches::{Batches, Wanted},
        contents::{LargeReads, Piece},
        delimited,
        dialect::Dialect,
        footer::Footers,
        ipc, json,
        parquet::ParquetChunk,
        pieces,
    },
    object::location::Location,
};

/// Smaller row groups, on average, are better merged than copied.
pub(crate) const LEAST_GROUP_ROWS: u64 = 1 << 15;

/// A file's format, with what its survey found that reading it needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Format {
    Parquet,
    Ipc {
        is_stream: bool,
    },
    Delimited(Dialect),
    JsonLines(json::Layout),
    /// Rows that a program handed over. They never leave its process.
    #[serde(skip)]
    Memory(Arc<[RecordBatch]>),
    /// A part of a query's result. The engine has its rows.
    Computed,
}

/// A fixed piece of work: a file, or a range of its row groups or lines.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub file: InputFile,
    pub(crate) format: Format,
    pub(crate) groups: Range<usize>,
    /// Empty unless it is a part of a delimited file.
    pub(crate) pieces: Vec<Piece>,
    pub(crate) large_reads: Option<Arc<LargeReads>>,
    pub first_row: u64,
    pub rows: u64,
}

/// A chunk that is ready to be read.
pub enum Opened {
    /// For DataFusion to decode.
    Parquet(ParquetChunk),
    /// Every row once, in order. Delimited files give text.
    Batches(Batches),
    /// For the engine to compute: the part of the query's result that has this number.
    Computed(usize),
}

impl Format {
    pub fn decimal_commas(&self) -> bool {
        matches!(self, Format::Delimited(dialect) if dialect.decimal_commas)
    }
}

impl Chunk {
    /// One part of a query's result.
    pub fn computed(part: usize, rows: u64) -> Self {
        let file = InputFile { name: format!("part {part} of the query"), ..InputFile::in_memory("--query") };
        Self {
            file,
            format: Format::Computed,
            groups: part..part + 1,
            pieces: Vec::new(),
            large_reads: None,
            first_row: 0,
            rows,
        }
    }

    /// Its rows, less those that its table has deleted.
    pub fn live_rows(&self) -> u64 {
        self.rows - self.file.deleted.count()
    }

    pub fn decimal_commas(&self) -> bool {
        self.format.decimal_commas()
    }

    /// Whether it is CSV or TSV.
    pub fn is_delimited(&self) -> bool {
        matches!(self.format, Format::Delimited(_))
    }

    /// Whether it is Parquet in an object store, where each request takes a while.
    pub fn is_remote_parquet(&self) -> bool {
        matches!((&self.format, &self.file.entry.location), (Format::Parquet, Location::Cloud { .. }))
    }

    /// The bytes that reading these columns holds at once, or zero if they are few.
    pub fn large_read_bytes(&self, wanted: &[Wanted]) -> u64 {
        match self.large_reads.as_deref() {
            None => 0,
            Some(LargeReads::Whole(bytes)) => *bytes,
            Some(LargeReads::ByColumn(bytes)) => {
                wanted.iter().filter_map(|wanted| bytes.get(&wanted.name)).copied().fold(0, u64::saturating_add)
            }
        }
        .min(self.file.entry.size)
    }

    /// How many row groups it adds to Parquet output, at the least.
    pub(crate) fn groups_when_copied(&self) -> usize {
        let is_copied =
            matches!(self.format, Format::Parquet) && self.rows >= LEAST_GROUP_ROWS * self.groups.len() as u64;
        if is_copied { self.groups.len() } else { 1 }
    }

    /// For Parquet without deleted rows, the footer and the row groups that have rows. No batch spans two of
    /// them.
    pub(crate) fn row_groups(&self, footers: &Footers) -> Result<Option<(ArrowReaderMetadata, Vec<RowGroupMetaData>)>> {
        if !matches!(self.format, Format::Parquet) || !self.file.deleted.is_empty() {
            return Ok(None);
        }
        let footer = footers.get(&self.file.entry)?;
        let groups = self.groups.clone().map(|group| footer.metadata().row_group(group));
        let groups = groups.filter(|group| group.num_rows() > 0).cloned().collect();
        Ok(Some((footer, groups)))
    }

    /// Opens those of the wanted columns that the file itself has. Find them with [`Self::column`].
    pub fn open(&self, wanted: &[Wanted], footers: &Footers) -> Result<Opened> {
        let (entry, groups) = (&self.file.entry, self.groups.clone());
        Ok(Opened::Batches(match &self.format {
            Format::Parquet => return ParquetChunk::new(entry, groups, wanted, footers).map(Opened::Parquet),
            Format::Computed => return Ok(Opened::Computed(groups.start)),
            Format::Ipc { is_stream } => ipc::read(entry, *is_stream, wanted)?,
            Format::Delimited(dialect) if self.pieces.is_empty() => delimited::read(entry, dialect, wanted)?,
            Format::Delimited(dialect) => pieces::read(entry, dialect, &self.pieces, wanted),
            Format::JsonLines(layout) => json::read(entry, layout, wanted)?,
            Format::Memory(batches) => Box::new(Vec::from(&batches[groups]).into_iter().map(Ok)),
        }))
    }

    /// Fails unless a reading of the whole chunk gave as many rows as the survey counted.
    pub fn check_rows(&self, rows: u64) -> Result<()> {
        match self.rows {
            declared if declared == rows => Ok(()),
            declared => {
                Err(Error::invalid(format!("it is damaged: {rows} rows were read where {declared} were declared")))
            }
        }
    }

    /// A column of one of the chunk's batches, in its file's own type; or else from its folders' names, or else nulls.
    pub fn column(&self, batch: &RecordBatch, wanted: &Wanted) -> ArrayRef {
        batch.column_by_name(&wanted.name).cloned().unwrap_or_else(|| self.partition_column(wanted, batch.num_rows()))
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
