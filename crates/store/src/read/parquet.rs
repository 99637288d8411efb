use std::{
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use parquet::{
    DecodeResult,
    arrow::{
        ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
        push_decoder::ParquetPushDecoderBuilder,
    },
    basic::{LogicalType, Type as PhysicalType},
    file::metadata::{FooterTail, ParquetMetaDataReader},
    schema::types::Type,
};

use super::{BATCH_ROWS, Format, Survey, Visit, Wanted};
use crate::{Entry, Error, Result, WireSchema};

const TAIL_BYTES: u64 = 1 << 16;
const FOOTERS_KEPT: usize = 8;

/// The last few footers, so that the chunks of one large file share theirs.
#[derive(Default)]
pub struct Footers(Mutex<Vec<(Entry, ArrowReaderMetadata)>>);

impl Footers {
    pub(super) fn get(&self, entry: &Entry) -> Result<ArrowReaderMetadata> {
        let kept = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, footer)) = kept().iter().find(|(known, _)| known == entry) {
            return Ok(footer.clone());
        }
        let footer = read_footer(entry)?;
        let mut kept = kept();
        kept.insert(0, (entry.clone(), footer.clone()));
        kept.truncate(FOOTERS_KEPT);
        Ok(footer)
    }
}

fn read_footer(entry: &Entry) -> Result<ArrowReaderMetadata> {
    let cut_short =
        || Error::invalid("this Parquet file has no footer: it is cut short, encrypted, or still being written");
    let tail = entry.read_range(entry.size.saturating_sub(TAIL_BYTES)..entry.size)?;
    let (before, last) = tail.split_last_chunk().ok_or_else(cut_short)?;
    let len = FooterTail::try_new(last).map_err(|_| cut_short())?.metadata_length();
    let bytes = match before.len().checked_sub(len) {
        Some(start) => tail.slice(start..before.len()),
        None => entry.read_range((entry.size - 8).checked_sub(len as u64).ok_or_else(cut_short)?..entry.size - 8)?,
    };
    let metadata = Arc::new(ParquetMetaDataReader::decode_metadata(&bytes)?);
    let inferred = ArrowReaderMetadata::try_new(metadata.clone(), ArrowReaderOptions::new())?;
    let stored = inferred.parquet_schema().root_schema().get_fields();
    let fields: Vec<Field> =
        inferred.schema().fields().iter().zip(stored).map(|(field, stored)| readable(field, stored)).collect();
    let schema = Schema::new_with_metadata(fields, inferred.schema().metadata().clone());
    Ok(ArrowReaderMetadata::try_new(metadata, ArrowReaderOptions::new().with_schema(Arc::new(schema)))?)
}

/// The field, in a type that the decoder gets right.
fn readable(field: &Field, stored: &Type) -> Field {
    let is_stored_as = |physical: PhysicalType| stored.is_primitive() && stored.get_physical_type() == physical;
    let mut field = field.clone();
    // The writer takes this note, which the reader leaves out.
    if matches!(stored.get_basic_info().logical_type_ref(), Some(LogicalType::Time(time)) if time.is_adjusted_to_u_t_c)
    {
        field.metadata_mut().insert("adjusted_to_utc".into(), String::new());
    }
    field.clone().with_data_type(match field.data_type() {
        // In nanoseconds, Spark's 9999-12-31 would wrap around.
        DataType::Timestamp(_, zone) if is_stored_as(PhysicalType::INT96) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        // As milliseconds, it would be written back as a bare integer.
        DataType::Date64 if is_stored_as(PhysicalType::INT32) => DataType::Date32,
        DataType::Dictionary(_, values) if **values == DataType::Boolean => DataType::Boolean,
        other => other.clone(),
    })
}

pub fn survey(entry: &Entry, footers: &Footers) -> Result<Survey> {
    let footer = footers.get(entry)?;
    Ok(Survey {
        format: Format::Parquet,
        schema: WireSchema(footer.schema().clone()),
        text_facts: Vec::new(),
        group_rows: footer.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as u64).collect(),
    })
}

pub fn read(entry: &Entry, groups: Range<usize>, wanted: &[Wanted], footers: &Footers, visit: Visit) -> Result<()> {
    let footer = footers.get(entry)?;
    let fields = footer.schema().fields();
    let wish = |field: &Field| wanted.iter().find(|wanted| wanted.name == *field.name());
    let hint = |field: &FieldRef| match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View
            if wish(field).is_some_and(|wanted| wanted.keep_dictionary) =>
        {
            Field::clone(field)
                .with_data_type(DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8)))
        }
        _ => Field::clone(field),
    };
    let options =
        ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.iter().map(hint).collect::<Vec<_>>())));
    let roots = (0..fields.len()).filter(|&root| wish(&fields[root]).is_some());
    let mut decoder =
        ParquetPushDecoderBuilder::new_with_metadata(ArrowReaderMetadata::try_new(footer.metadata().clone(), options)?)
            .with_projection(ProjectionMask::roots(footer.parquet_schema(), roots))
            .with_row_groups(groups.collect())
            .with_batch_size(BATCH_ROWS)
            .build()?;
    loop {
        match decoder.try_decode()? {
            DecodeResult::NeedsData(ranges) => {
                let data = entry.read_ranges(&ranges)?;
                decoder.push_ranges(ranges, data)?;
            }
            DecodeResult::Data(batch) => visit(batch)?,
            DecodeResult::Finished => return Ok(()),
        }
    }
}
