//! Parquet's rows. DataFusion decodes them, from a footer that is cut down here to what one chunk needs.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use parquet::{
    DecodeResult,
    arrow::{ProjectionMask, arrow_reader::ArrowReaderMetadata, push_decoder::ParquetPushDecoderBuilder},
    basic::{ColumnOrder, Encoding, SortOrder, Type as PhysicalType},
    file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData, RowGroupMetaData},
    schema::types::{SchemaDescriptor, Type},
};

use super::{
    batches::{BATCH_ROWS, Batches, Wanted, batch_rows, batches, decoding},
    contents::{Contents, LargeReads},
    footer::{Footer, Footers},
};
use crate::{error::Result, object::location::Entry};

pub fn survey(entry: &Entry, footers: &Footers) -> Result<Contents> {
    let Footer { metadata, repeated } = footers.load(entry)?;
    let group_rows = metadata.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as u64).collect();
    let large_reads = large_reads(&metadata).map(Arc::new);
    Ok(Contents { ambiguous: repeated, large_reads, ..Contents::new(metadata.schema().clone(), group_rows) })
}

/// The decoder holds a row group's wanted columns whole, as they are stored.
fn large_reads(footer: &ArrowReaderMetadata) -> Option<LargeReads> {
    let (groups, layout) = (footer.metadata().row_groups(), footer.parquet_schema());
    let largest = |leaf: usize| groups.iter().map(|group| group.column(leaf).compressed_size().max(0) as u64).max();
    let sizes: Vec<u64> = (0..layout.num_columns()).filter_map(largest).collect();
    (sizes.iter().copied().fold(0, u64::saturating_add) > LargeReads::LEAST_BYTES).then(|| {
        let mut by_column = HashMap::<String, u64>::new();
        for (leaf, size) in sizes.into_iter().enumerate() {
            let bytes = by_column.entry(layout.get_column_root(leaf).name().to_owned()).or_default();
            *bytes = bytes.saturating_add(size);
        }
        LargeReads::ByColumn(by_column)
    })
}

/// Some columns of a whole file, outside any plan. Those that the file lacks are left out.
pub fn read_columns(entry: &Entry, names: &[String], footers: &Footers) -> Result<Batches> {
    let footer = footers.get(entry)?;
    let roots = names.iter().filter_map(|name| footer.schema().index_of(name).ok());
    let columns = ProjectionMask::roots(footer.parquet_schema(), roots);
    let builder = ParquetPushDecoderBuilder::new_with_metadata(footer).with_projection(columns);
    let (mut decoder, entry) = (builder.with_batch_size(BATCH_ROWS).build()?, entry.clone());
    Ok(batches(move || {
        loop {
            match decoding(|| decoder.try_decode()).map_err(|error| error.at(&entry.location))? {
                DecodeResult::NeedsData(ranges) => decoder.push_ranges(ranges.clone(), entry.read_ranges(&ranges)?)?,
                DecodeResult::Data(batch) => return Ok(Some(batch)),
                DecodeResult::Finished => return Ok(None),
            }
        }
    }))
}

/// Some columns of some row groups, as if they were a whole file. A reader's work then does not grow with the rest of
/// the file, and no other column can stop it.
#[derive(Debug)]
pub struct ParquetChunk {
    pub footer: Arc<ParquetMetaData>,
    /// The types to decode the columns in.
    pub schema: SchemaRef,
    entry: Entry,
    /// What [`Self::fetch`] has read, with where each part starts.
    fetched: Vec<(u64, Bytes)>,
}

impl ParquetChunk {
    pub(crate) fn new(entry: &Entry, groups: Range<usize>, wanted: &[Wanted], footers: &Footers) -> Result<Self> {
        let whole = footers.get(entry)?;
        let (stored, file) = (whole.parquet_schema(), whole.metadata().file_metadata());
        let wishes: HashMap<&String, &Wanted> = wanted.iter().map(|wanted| (&wanted.name, wanted)).collect();
        let wish = |root: usize| wishes.get(whole.schema().field(root).name());
        let roots = || (0..whole.schema().fields().len()).filter_map(|root| Some((root, *wish(root)?)));
        let leaves: Vec<usize> =
            (0..stored.num_columns()).filter(|&leaf| wish(stored.get_column_root_idx(leaf)).is_some()).collect();

        let columns = roots().map(|(root, _)| stored.root_schema().get_fields()[root].clone()).collect();
        let root = Type::group_type_builder(stored.root_schema().name()).with_fields(columns).build()?;
        let layout = Arc::new(SchemaDescriptor::new(Arc::new(root)));
        // Rows are numbered by their groups' ordinals, which not every writer fills in rightly.
        let cut = |(ordinal, group): (usize, &RowGroupMetaData)| {
            let columns = leaves.iter().map(|&leaf| group.column(leaf).clone()).collect();
            let builder = RowGroupMetaData::builder(layout.clone()).set_ordinal(ordinal as i16);
            builder.set_num_rows(group.num_rows()).set_column_metadata(columns).build()
        };
        let groups = whole.metadata().row_groups()[groups].iter().filter(|group| group.num_rows() > 0);
        let groups = groups.enumerate().map(cut).collect::<std::result::Result<Vec<_>, _>>()?;

        let rows = groups.iter().fold(0, |rows: i64, group| rows.saturating_add(group.num_rows()));
        let orders = leaves.iter().map(|&leaf| file.column_orders()?.get(leaf).copied()).collect();
        let file = FileMetaData::new(file.version(), rows, file.created_by().map(Into::into), None, layout, orders);
        // Text of unknown length stays in its dictionary, where a few long values cannot make a huge batch.
        let is_unsized = |at: usize| groups.iter().any(|group| hides_its_size(group.column(at)));
        let unsized_roots =
            (0..leaves.len()).filter(|&at| is_unsized(at)).map(|at| stored.get_column_root_idx(leaves[at]));
        let unsized_roots: HashSet<usize> = unsized_roots.collect();
        let field = |(root, wanted): (usize, &Wanted)| {
            let field = whole.schema().field(root);
            let is_unsized = *field.data_type() == DataType::Utf8 && unsized_roots.contains(&root);
            decoded_as(field, wanted.keep_dictionary || is_unsized)
        };
        let fields: Vec<Field> = roots().map(field).collect();
        Ok(Self {
            footer: Arc::new(ParquetMetaData::new(file, groups)),
            schema: Arc::new(Schema::new(fields)),
            entry: entry.clone(),
            fetched: Vec::new(),
        })
    }

    /// The size of the whole file.
    pub fn file_bytes(&self) -> u64 {
        self.entry.size
    }

    /// Blocks, and fails if the file has changed since it was listed.
    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let fetched = |range: &Range<u64>| {
            let part = self.fetched.partition_point(|(start, _)| *start <= range.start).checked_sub(1)?;
            let (start, bytes) = &self.fetched[part];
            let within = (range.start - start) as usize..range.end.checked_sub(*start)? as usize;
            bytes.get(within.clone()).map(|_| bytes.slice(within))
        };
        ranges.iter().map(fetched).collect::<Option<_>>().map_or_else(|| self.entry.read_ranges(ranges), Ok)
    }

    /// The size of all its columns, as they are stored.
    pub fn stored_bytes(&self) -> u64 {
        self.column_ranges().map(|range| range.end - range.start).fold(0, u64::saturating_add)
    }

    /// Reads all its columns now, side by side, so that the decoder will not wait for each row group.
    pub fn fetch(&mut self) -> Result<()> {
        let mut ranges: Vec<Range<u64>> = self.column_ranges().collect();
        ranges.sort_by_key(|range| range.start);
        self.fetched = ranges.iter().map(|range| range.start).zip(self.entry.read_ranges(&ranges)?).collect();
        Ok(())
    }

    /// Without those that a damaged footer puts at a negative place.
    fn column_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.footer.row_groups().iter().flat_map(RowGroupMetaData::columns).filter_map(|column| {
            let start = u64::try_from(column.dictionary_page_offset().unwrap_or(column.data_page_offset())).ok()?;
            Some(start..start + u64::try_from(column.compressed_size()).ok()?)
        })
    }

    /// How many rows to decode at a time, by their mean size in the row group where they are largest.
    pub fn batch_rows(&self) -> usize {
        let row_bytes = |group: &RowGroupMetaData| {
            group.columns().iter().map(decoded_bytes).fold(0, i64::saturating_add) / group.num_rows().max(1)
        };
        batch_rows(self.footer.row_groups().iter().map(row_bytes).max().unwrap_or(0).max(0) as usize)
    }

    /// Whether rows may be skipped on the word of a column's statistics.
    ///
    /// Those of floats say nothing of NaN, which is null to us. Old writers ordered text and unsigned numbers as if
    /// they were signed, and some leave out the count of nulls.
    pub fn has_sound_statistics(&self, column: usize) -> bool {
        let (file, groups) = (self.footer.file_metadata(), self.footer.row_groups());
        let layout = file.schema_descr();
        let leaf = (0..layout.num_columns()).find(|&leaf| layout.get_column_root_idx(leaf) == column);
        let Some(leaf) = leaf.filter(|&leaf| layout.get_column_root(leaf).is_primitive()) else { return false };
        let (stored, data_type) = (layout.column(leaf), self.schema.field(column).data_type());
        let is_plain_integer = matches!(stored.physical_type(), PhysicalType::INT32 | PhysicalType::INT64)
            && stored.sort_order() == SortOrder::SIGNED;
        let declares_order =
            matches!(file.column_order(leaf), ColumnOrder::TYPE_DEFINED_ORDER(order) if order != SortOrder::UNDEFINED);
        let is_sound = |group: &RowGroupMetaData| {
            group.column(leaf).statistics().is_some_and(|known| {
                known.null_count_opt().is_some()
                    && (is_plain_integer || (declares_order && !known.is_min_max_deprecated()))
            })
        };
        !super::values::plain_type(data_type).is_floating()
            && stored.max_rep_level() == 0
            && groups.len() <= i16::MAX as usize
            && groups.iter().all(is_sound)
    }
}

/// Not every writer says how long a dictionary's text is once it is spelt out for each row.
fn hides_its_size(column: &ColumnChunkMetaData) -> bool {
    let is_keyed = |encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
    column.unencoded_byte_array_data_bytes().is_none() && column.encodings().any(is_keyed)
}

fn decoded_bytes(column: &ColumnChunkMetaData) -> i64 {
    let width = match column.column_type() {
        PhysicalType::BOOLEAN => 1,
        PhysicalType::INT32 | PhysicalType::FLOAT | PhysicalType::BYTE_ARRAY => 4,
        PhysicalType::INT64 | PhysicalType::INT96 | PhysicalType::DOUBLE => 8,
        PhysicalType::FIXED_LEN_BYTE_ARRAY => i64::from(column.column_descr().type_length()),
    };
    let texts = column.unencoded_byte_array_data_bytes().unwrap_or(0);
    column.num_values().saturating_mul(width).saturating_add(texts).max(column.uncompressed_size())
}

fn decoded_as(field: &Field, as_dictionary: bool) -> Field {
    match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View if as_dictionary => {
            field.clone().with_data_type(DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8)))
        }
        _ => field.clone(),
    }
}
