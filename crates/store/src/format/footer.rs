//! A Parquet file's footer, and the Arrow schema that its columns are read in.

use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use parquet::{
    arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
    file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader},
    schema::types::{SchemaDescriptor, Type},
};

use super::{
    batches::decoding,
    contents::{check_column_count, rename_repeats},
    mapping::{MappedColumn, in_table_names, renamed},
    parquet_types::readable_schema,
};
use crate::{
    error::{Error, Result},
    object::location::Entry,
};

const TAIL_BYTES: u64 = 1 << 16;
const FOOTERS_KEPT: usize = 8;

/// The last few footers, so that the chunks of one large file share theirs.
#[derive(Default)]
pub struct Footers {
    kept: Mutex<Vec<(Entry, Footer)>>,
    /// The columns of the Delta or Iceberg table that the files belong to, if they do.
    mapping: Option<Arc<[MappedColumn]>>,
}

#[derive(Clone)]
pub(super) struct Footer {
    pub metadata: ArrowReaderMetadata,
    /// Names that the file gives to more than one column.
    pub repeated: Vec<String>,
}

impl Footers {
    /// With a `mapping`, the footers give each column the name that it has in its table.
    pub fn new(mapping: Option<Arc<[MappedColumn]>>) -> Self {
        Self { kept: Mutex::default(), mapping }
    }

    /// The file's footer, with the Arrow schema to decode it in. In both, no two columns have one name.
    pub fn get(&self, entry: &Entry) -> Result<ArrowReaderMetadata> {
        Ok(self.load(entry)?.metadata)
    }

    pub(super) fn load(&self, entry: &Entry) -> Result<Footer> {
        let kept = || self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, footer)) = kept().iter().find(|(known, _)| known == entry) {
            return Ok(footer.clone());
        }
        let footer = read_footer(entry, self.mapping.as_deref()).map_err(|error| error.at(&entry.location))?;
        let mut kept = kept();
        kept.insert(0, (entry.clone(), footer.clone()));
        kept.truncate(FOOTERS_KEPT);
        Ok(footer)
    }
}

fn read_footer(entry: &Entry, mapping: Option<&[MappedColumn]>) -> Result<Footer> {
    let (metadata, repeated) = decode(&footer_bytes(entry)?, mapping)?;
    let metadata = Arc::new(metadata);
    let open = |options| decoding(|| ArrowReaderMetadata::try_new(metadata.clone(), options));
    // The writer's own Arrow schema is a hint. It may hold a type that ours lacks, such as polars' Int128.
    // In a table it has the old names.
    let hinted = |is_hinted: bool| open(ArrowReaderOptions::new().with_skip_arrow_metadata(!is_hinted));
    let inferred = hinted(mapping.is_none()).or_else(|_| hinted(false))?;
    let schema = readable_schema(&inferred);
    Ok(Footer { metadata: open(ArrowReaderOptions::new().with_schema(Arc::new(schema)))?, repeated })
}

fn footer_bytes(entry: &Entry) -> Result<Bytes> {
    let cut_short =
        || Error::invalid("this Parquet file has no footer: it is cut short, encrypted, or still being written");
    let tail = entry.read_range(entry.size.saturating_sub(TAIL_BYTES)..entry.size)?;
    let (before, last) = tail.split_last_chunk().ok_or_else(cut_short)?;
    let len = FooterTail::try_new(last).map_err(|_| cut_short())?.metadata_length();
    match before.len().checked_sub(len) {
        Some(start) => Ok(tail.slice(start..before.len())),
        None => entry.read_range((entry.size - 8).checked_sub(len as u64).ok_or_else(cut_short)?..entry.size - 8),
    }
}

/// The footer with a name of its own for each column, and the names that were repeated.
fn decode(bytes: &[u8], mapping: Option<&[MappedColumn]>) -> Result<(ParquetMetaData, Vec<String>)> {
    let metadata = decoding(|| ParquetMetaDataReader::decode_metadata(bytes))?;
    let root = metadata.file_metadata().schema();
    let Type::GroupType { fields: columns, .. } = root else { return Err(Error::invalid("it has no columns")) };
    check_column_count(columns.len())?;
    let decode_as = |schema: SchemaDescriptor| {
        let options = ParquetMetaDataOptions::new().with_schema(Arc::new(schema));
        decoding(|| ParquetMetaDataReader::decode_metadata_with_options(bytes, Some(&options)))
    };
    if let Some(mapping) = mapping {
        return Ok((decode_as(in_table_names(root, mapping)?)?, Vec::new()));
    }
    let mut names: Vec<String> = columns.iter().map(|column| column.name().to_owned()).collect();
    let repeats = rename_repeats(&mut names);
    if repeats.is_empty() {
        return Ok((metadata, Vec::new()));
    }
    let columns = columns.iter().zip(&names).map(|(column, name)| renamed(column, name)).collect::<Result<_>>()?;
    let schema = SchemaDescriptor::new(Arc::new(Type::group_type_builder(root.name()).with_fields(columns).build()?));
    Ok((decode_as(schema)?, repeats.into_iter().map(|(first, _)| names[first].clone()).collect()))
}
