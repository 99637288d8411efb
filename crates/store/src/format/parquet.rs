//! Parquet's rows. DataFusion decodes them, from a footer that is cut down here to what one chunk needs.

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use parquet::{
    DecodeResult,
    arrow::{ProjectionMask, push_decoder::ParquetPushDecoderBuilder},
    basic::{ColumnOrder, SortOrder, Type as PhysicalType},
    file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData},
    schema::types::{SchemaDescriptor, Type},
};

use super::{
    batches::{BATCH_ROWS, Batches, Wanted, batches, decoding},
    contents::Contents,
    footer::{Footer, Footers},
};
use crate::{error::Result, object::location::Entry};

pub fn survey(entry: &Entry, footers: &Footers) -> Result<Contents> {
    let Footer { metadata, repeated } = footers.load(entry)?;
    let group_rows = metadata.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as u64).collect();
    Ok(Contents { ambiguous: repeated, ..Contents::new(metadata.schema().clone(), group_rows) })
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
        let fields: Vec<Field> = roots().map(|(root, wanted)| decoded_as(whole.schema().field(root), wanted)).collect();
        Ok(Self {
            footer: Arc::new(ParquetMetaData::new(file, groups)),
            schema: Arc::new(Schema::new(fields)),
            entry: entry.clone(),
        })
    }

    /// The size of the whole file.
    pub fn file_bytes(&self) -> u64 {
        self.entry.size
    }

    /// Blocks, and fails if the file has changed since it was listed.
    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.entry.read_ranges(ranges)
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

fn decoded_as(field: &Field, wanted: &Wanted) -> Field {
    match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View if wanted.keep_dictionary => {
            field.clone().with_data_type(DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8)))
        }
        _ => field.clone(),
    }
}
