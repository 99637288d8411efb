//! Parquet output that takes the input's columns as they are encoded, and encodes only the others.

use std::collections::{HashMap, VecDeque};

use arrow::{array::ArrayRef, datatypes::SchemaRef};
use bytes::Bytes;
use parquet::{
    arrow::{
        arrow_reader::ArrowReaderMetadata,
        arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves},
        parquet_to_arrow_schema,
    },
    file::{
        metadata::{ColumnChunkMetaData, RowGroupMetaData},
        writer::SerializedFileWriter,
    },
    schema::types::{ColumnDescPtr, SchemaDescriptor},
};

use super::{
    parquet_writer::{parquet_schema, parquet_writer},
    parts::{Part, PartWriter, as_written},
};
use crate::{
    error::{Error, Result},
    format::footer::Footers,
    object::location::Entry,
    table::chunk::{Chunk, LEAST_GROUP_ROWS},
};

/// Writes all the rows of one chunk, in the same row groups.
pub struct ColumnChunkCopier {
    entry: Entry,
    schema: SchemaRef,
    /// For each leaf of the output, the input's leaf that it copies.
    sources: Vec<Option<usize>>,
    layout: SchemaDescriptor,
    /// Those not yet written.
    groups: VecDeque<RowGroupMetaData>,
    file: Option<(SerializedFileWriter<Vec<u8>>, ArrowRowGroupWriterFactory)>,
    /// Of the first of `groups`: a writer per leaf, and the rows that they have.
    encoders: Vec<ArrowColumnWriter>,
    encoded_rows: usize,
    parts: PartWriter,
}

impl ColumnChunkCopier {
    /// None unless the chunk is Parquet, with row groups that are worth keeping and that fit in the writer's buffer.
    pub fn new(chunk: &Chunk, footers: &Footers, schema: &SchemaRef, parts: PartWriter) -> Result<Option<Self>> {
        let Some((footer, groups)) = chunk.row_groups(footers)? else { return Ok(None) };
        let fits = |group: &RowGroupMetaData| (0..=parts.most_bytes as i64).contains(&group.compressed_size());
        let are_small = groups.len() > 1 && chunk.rows < LEAST_GROUP_ROWS * groups.len() as u64;
        if are_small || !groups.iter().all(fits) {
            return Ok(None);
        }
        let layout = parquet_schema(schema)?;
        let is_sound = |&leaf: &usize| groups.iter().all(|group| is_whole(group.column(leaf), group.num_rows()));
        let sources = like_leaves(&footer, schema, &layout)?.into_iter().map(|leaf| leaf.filter(is_sound)).collect();
        Ok(Some(Self {
            entry: chunk.file.entry.clone(),
            schema: schema.clone(),
            sources,
            layout,
            groups: groups.into(),
            file: None,
            encoders: Vec::new(),
            encoded_rows: 0,
            parts,
        }))
    }

    /// For each field, whether it is copied.
    pub fn copied(&self) -> Vec<bool> {
        let mut copied = vec![false; self.schema.fields().len()];
        for (leaf, source) in self.sources.iter().enumerate() {
            copied[self.layout.get_column_root_idx(leaf)] = source.is_some();
        }
        copied
    }

    /// The next rows of one row group: none for each field that is copied, and a column for each other.
    pub fn write(&mut self, rows: usize, columns: &[Option<ArrayRef>]) -> Result<()> {
        let (file, factory) = match &mut self.file {
            Some(open) => open,
            closed => closed.insert(parquet_writer(Vec::new(), self.schema.clone())?.into_serialized_writer()?),
        };
        if self.encoders.is_empty() {
            self.encoders = factory.create_column_writers(file.flushed_row_groups().len())?;
        }
        let leaves = self.encoders.iter_mut().zip(&self.sources);
        let mut encoders = leaves.filter(|(_, source)| source.is_none()).map(|(encoder, _)| encoder);
        for (field, column) in self.schema.fields().iter().zip(columns) {
            let Some(column) = column else { continue };
            compute_leaves(field, column)?.iter().zip(&mut encoders).try_for_each(|(leaf, to)| to.write(leaf))?;
        }
        self.encoded_rows += rows;
        let Some(group) = self.groups.pop_front_if(|group| group.num_rows() == self.encoded_rows as i64) else {
            return Ok(());
        };

        let stored = self.sources.iter().flatten().map(|&leaf| group.column(leaf).byte_range());
        let ranges: Vec<_> = stored.map(|(start, len)| start..start + len).collect();
        let mut stored = self.entry.read_ranges(&ranges)?.into_iter();
        let mut writer = file.next_row_group()?;
        for ((encoder, source), leaf) in self.encoders.drain(..).zip(&self.sources).zip(self.layout.columns()) {
            match source {
                None => encoder.close()?.append_to_row_group(&mut writer)?,
                Some(source) => {
                    let bytes: Bytes = stored.next().unwrap_or_default();
                    writer.append_column(&bytes, as_written(rebased(group.column(*source), leaf)?, &group))?
                }
            }
        }
        writer.close()?;
        self.encoded_rows = 0;
        if file.bytes_written() >= self.parts.most_bytes / 2 { self.stage() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Vec<Part>> {
        if !self.groups.is_empty() {
            return Err(Error::invalid("it is damaged: a row group lacks its declared rows").at(&self.entry.location));
        }
        self.stage()?;
        self.parts.finish()
    }

    fn stage(&mut self) -> Result<()> {
        let Some((file, _)) = self.file.take() else { return Ok(()) };
        let rows = file.flushed_row_groups().iter().map(|group| group.num_rows() as u64).sum();
        self.parts.stage(String::new(), file.into_inner()?, rows)
    }
}

/// For each leaf of the output, the input's flat column of that name, if its values are stored the same way.
fn like_leaves(
    input: &ArrowReaderMetadata,
    schema: &SchemaRef,
    layout: &SchemaDescriptor,
) -> Result<Vec<Option<usize>>> {
    let stored = input.parquet_schema();
    // Writers spell one type in several ways, so types are compared as a reader without hints takes them.
    let (theirs, ours) = (parquet_to_arrow_schema(stored, None)?, parquet_to_arrow_schema(layout, None)?);
    let flat = (0..stored.num_columns()).filter(|&leaf| stored.get_column_root(leaf).is_primitive());
    let by_name: HashMap<&str, usize> = flat.map(|leaf| (stored.columns()[leaf].name(), leaf)).collect();
    let shape = |leaf: &ColumnDescPtr| {
        (leaf.physical_type(), leaf.type_length().max(0), leaf.max_def_level(), leaf.max_rep_level())
    };
    let like = |(at, leaf): (usize, &ColumnDescPtr)| {
        let source = *by_name.get(leaf.name()).filter(|_| layout.get_column_root(at).is_primitive())?;
        let (from, to) = (stored.get_column_root_idx(source), layout.get_column_root_idx(at));
        let is_alike = shape(&stored.columns()[source]) == shape(leaf)
            && theirs.field(from).data_type() == ours.field(to).data_type()
            && input.schema().field(from).data_type() == schema.field(to).data_type();
        is_alike.then_some(source)
    };
    Ok(layout.columns().iter().enumerate().map(like).collect())
}

/// Whether the footer's account of a column's bytes can be taken at its word.
fn is_whole(column: &ColumnChunkMetaData, rows: i64) -> bool {
    let data = column.data_page_offset();
    let start = column.dictionary_page_offset().unwrap_or(data);
    column.num_values() == rows
        && column.file_path().is_none()
        && (1..=data).contains(&start)
        && data - start < column.compressed_size()
}

/// The same column under the output's description, with its bytes starting at zero.
fn rebased(column: &ColumnChunkMetaData, leaf: &ColumnDescPtr) -> Result<ColumnChunkMetaData> {
    let start = column.byte_range().0 as i64;
    let builder = ColumnChunkMetaData::builder(leaf.clone())
        .set_compression_codec(column.compression_codec())
        .set_encodings_mask(*column.encodings_mask())
        .set_total_compressed_size(column.compressed_size())
        .set_total_uncompressed_size(column.uncompressed_size())
        .set_num_values(column.num_values())
        .set_data_page_offset(column.data_page_offset() - start)
        .set_dictionary_page_offset(column.dictionary_page_offset().map(|_| 0));
    // Old writers took the least and greatest value in a wrong order.
    let builder = match column.statistics().filter(|known| !known.is_min_max_deprecated()) {
        Some(known) => builder.set_statistics(known.clone()),
        None => builder,
    };
    Ok(builder.build()?)
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::{DataType, Field, Schema};
    use parquet::file::statistics::Statistics;

    use super::*;

    #[test]
    fn bounds_are_copied_unless_an_old_writer_took_them() {
        let schema = Schema::new(vec![Field::new("shop", DataType::Utf8, true)]);
        let leaf = parquet_schema(&schema).unwrap().column(0);
        for is_old in [false, true] {
            let bounds = Statistics::byte_array(Some("a".into()), Some("z".into()), None, Some(0), is_old);
            let column = ColumnChunkMetaData::builder(leaf.clone()).set_statistics(bounds.clone()).build().unwrap();
            assert_eq!(rebased(&column, &leaf).unwrap().statistics(), (!is_old).then_some(&bounds));
        }
    }
}
