//! Parquet's rows.

use std::{ops::Range, sync::Arc};

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use parquet::{
    DecodeResult,
    arrow::{
        ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
        push_decoder::ParquetPushDecoderBuilder,
    },
};

use super::{
    batches::{BATCH_ROWS, Batches, Wanted, batches, decoding},
    contents::Contents,
    footer::{Footer, Footers},
};
use crate::{
    error::Result,
    object::{connections::Connections, location::Entry},
};

pub fn survey(entry: &Entry, footers: &Footers) -> Result<Contents> {
    let Footer { metadata, repeated } = footers.load(entry)?;
    let group_rows = metadata.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as u64).collect();
    Ok(Contents { ambiguous: repeated, ..Contents::new(metadata.schema().clone(), group_rows) })
}

pub fn read(entry: &Entry, groups: Range<usize>, wanted: &[Wanted], footers: &Footers) -> Result<Batches> {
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
    let mut decoder = decoding(|| {
        ParquetPushDecoderBuilder::new_with_metadata(ArrowReaderMetadata::try_new(footer.metadata().clone(), options)?)
            .with_projection(ProjectionMask::roots(footer.parquet_schema(), roots))
            .with_row_groups(groups.collect())
            .with_batch_size(BATCH_ROWS)
            .build()
    })?;
    let (entry, connections) = (entry.clone(), Connections::current());
    Ok(batches(move || {
        loop {
            match decoding(|| decoder.try_decode())? {
                DecodeResult::NeedsData(ranges) => {
                    let _entered = connections.enter();
                    let data = entry.read_ranges(&ranges)?;
                    decoder.push_ranges(ranges, data)?;
                }
                DecodeResult::Data(batch) => return Ok(Some(batch)),
                DecodeResult::Finished => return Ok(None),
            }
        }
    }))
}
