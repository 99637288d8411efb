//! Output rows as staged part files, and parts joined into one file.

use std::{collections::BTreeMap, io::Write};

use arrow::{
    array::{AsArray, RecordBatch, UInt32Array},
    compute::take_record_batch,
    datatypes::SchemaRef,
};
use parquet::{
    column::writer::ColumnCloseResult,
    file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader, RowGroupMetaData},
};
use serde::{Deserialize, Serialize};

use super::{parquet_writer::parquet_writer, partition::folder_name};
use crate::{
    error::{Error, Result},
    format::values,
    object::location::Location,
};

const MAX_PARTITIONS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartFormat {
    Parquet,
    /// Without a header.
    Csv,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub staged: Location,
    /// Its partition folders, each ending in a slash.
    pub folder: String,
    pub rows: u64,
}

/// Writes one attempt at one chunk. Its names are its own, so a second attempt cannot touch its files.
pub struct PartWriter {
    prefix: Location,
    format: PartFormat,
    partition_by: Vec<usize>,
    pub(crate) most_bytes: usize,
    pending: BTreeMap<String, Vec<RecordBatch>>,
    pending_bytes: usize,
    parts: Vec<Part>,
    has_warned: bool,
}

impl PartWriter {
    /// Holds about `most_bytes` of rows at a time.
    pub fn new(staging: &Location, format: PartFormat, partition_by: &[usize], most_bytes: usize) -> Self {
        Self {
            prefix: staging.join(&uuid::Uuid::new_v4().simple().to_string()),
            format,
            partition_by: partition_by.to_vec(),
            most_bytes,
            pending: BTreeMap::new(),
            pending_bytes: 0,
            parts: Vec::new(),
            has_warned: false,
        }
    }

    pub fn write(&mut self, batch: RecordBatch) -> Result<()> {
        for (folder, rows) in self.partition(batch)? {
            let sizes = rows.columns().iter().map(|column| column.to_data().get_slice_memory_size());
            self.pending_bytes += sizes.sum::<std::result::Result<usize, _>>()?;
            self.pending.entry(folder).or_default().push(rows);
        }
        if self.pending.len() > MAX_PARTITIONS {
            return Err(Error::invalid(format!(
                "--partition-by makes more than {MAX_PARTITIONS} folders; name coarser columns"
            )));
        }
        if self.pending_bytes >= self.most_bytes { self.flush() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Vec<Part>> {
        self.flush()?;
        Ok(self.parts)
    }

    fn partition(&mut self, batch: RecordBatch) -> Result<Vec<(String, RecordBatch)>> {
        if self.partition_by.is_empty() {
            return Ok(Vec::from_iter((batch.num_rows() > 0).then(|| (String::new(), batch))));
        }
        let keys =
            self.partition_by.iter().map(|&column| values::texts(batch.column(column))).collect::<Result<Vec<_>>>()?;
        let mut members: BTreeMap<Vec<Option<&str>>, Vec<u32>> = BTreeMap::new();
        for row in 0..batch.num_rows() {
            let values = keys.iter().map(|key| key.is_valid(row).then(|| key.as_string::<i32>().value(row)));
            members.entry(values.collect()).or_default().push(row as u32);
        }
        if !self.has_warned && members.keys().flatten().any(|value| *value == Some("")) {
            self.has_warned = true;
            tracing::warn!("--partition-by writes the empty string as null, since Spark cannot read a folder for it");
        }
        let kept: Vec<usize> = (0..batch.num_columns()).filter(|column| !self.partition_by.contains(column)).collect();
        let (schema, rest) = (batch.schema(), batch.project(&kept)?);
        let segment = |(&column, value): (&usize, Option<&str>)| folder_name(schema.field(column).name(), value);
        let split = |(values, rows): (Vec<Option<&str>>, Vec<u32>)| {
            Ok((
                self.partition_by.iter().zip(values).map(segment).collect(),
                take_record_batch(&rest, &UInt32Array::from(rows))?,
            ))
        };
        members.into_iter().map(split).collect()
    }

    fn flush(&mut self) -> Result<()> {
        for (folder, batches) in std::mem::take(&mut self.pending) {
            let mut bytes = Vec::new();
            match self.format {
                PartFormat::Parquet => {
                    let mut writer = parquet_writer(&mut bytes, batches[0].schema())?;
                    batches.iter().try_for_each(|batch| writer.write(batch))?;
                    writer.close()?;
                }
                PartFormat::Csv => {
                    let mut writer = arrow::csv::WriterBuilder::new().with_header(false).build(&mut bytes);
                    batches.iter().try_for_each(|batch| writer.write(batch))?;
                }
            }
            self.stage(folder, bytes, batches.iter().map(|batch| batch.num_rows() as u64).sum())?;
        }
        self.pending_bytes = 0;
        Ok(())
    }

    pub(crate) fn stage(&mut self, folder: String, bytes: Vec<u8>, rows: u64) -> Result<()> {
        let staged = self.prefix.join(&format!("{}.staged", self.parts.len()));
        staged.put(bytes.into())?;
        self.parts.push(Part { staged, folder, rows });
        Ok(())
    }
}

pub(crate) fn as_written(column: ColumnChunkMetaData, group: &RowGroupMetaData) -> ColumnCloseResult {
    ColumnCloseResult {
        bytes_written: column.compressed_size() as u64,
        rows_written: group.num_rows() as u64,
        metadata: column,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    }
}

/// Copies the parts' encoded bytes, in order, without decoding them.
pub(crate) fn join(parts: &[Part], format: PartFormat, schema: &SchemaRef, target: &Location) -> Result<()> {
    let mut upload = target.upload()?;
    match format {
        PartFormat::Csv => {
            arrow::csv::Writer::new(&mut upload).write(&RecordBatch::new_empty(schema.clone()))?;
            parts.iter().try_for_each(|part| Ok::<_, Error>(upload.write_all(&part.staged.read()?)?))?;
        }
        PartFormat::Parquet => {
            let (mut writer, _) = parquet_writer(&mut upload, schema.clone())?.into_serialized_writer()?;
            for part in parts {
                let bytes = part.staged.read()?;
                for group in ParquetMetaDataReader::new().parse_and_finish(&bytes)?.row_groups() {
                    let mut group_writer = writer.next_row_group()?;
                    for column in group.columns() {
                        group_writer.append_column(&bytes, as_written(column.clone(), group))?;
                    }
                    group_writer.close()?;
                }
            }
            writer.close()?;
        }
    }
    upload.finish()
}
