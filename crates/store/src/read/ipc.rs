use std::sync::Arc;

use arrow::{
    array::RecordBatchReader,
    datatypes::{Schema, SchemaRef},
    ipc::reader::{FileReader, StreamReader},
};

use super::{Format, Survey, Visit};
use crate::{Entry, Result, WireSchema};

pub fn survey(entry: &Entry, is_stream: bool) -> Result<Survey> {
    let mut rows = 0;
    let schema = read(entry, is_stream, &mut |batch| {
        rows += batch.num_rows() as u64;
        Ok(())
    })?;
    let schema = WireSchema(Arc::new(Schema::new(schema.fields().clone())));
    Ok(Survey { format: Format::Ipc { is_stream }, schema, text_facts: Vec::new(), group_rows: vec![rows] })
}

pub fn read(entry: &Entry, is_stream: bool, visit: Visit) -> Result<SchemaRef> {
    let mut reader: Box<dyn RecordBatchReader> = match is_stream {
        true => Box::new(StreamReader::try_new(entry.stream(), None)?),
        false => Box::new(FileReader::try_new(entry.stream(), None)?),
    };
    reader.try_for_each(|batch| visit(batch?))?;
    Ok(reader.schema())
}
