//! A chunk of a Parquet file, decoded and pruned by DataFusion's own source.

use std::{ops::Range, panic::AssertUnwindSafe, sync::Arc};

use arrow::datatypes::{DataType, Field};
use bytes::Bytes;
use datafusion::{
    datasource::{
        listing::PartitionedFile,
        object_store::ObjectStoreUrl,
        physical_plan::{FileScanConfigBuilder, ParquetFileReaderFactory, ParquetSource},
        source::DataSource,
        table_schema::TableSchema,
    },
    execution::TaskContext,
    parquet::{
        arrow::{RowNumber, arrow_reader::ArrowReaderOptions, async_reader::AsyncFileReader},
        errors::{ParquetError, Result as ParquetResult},
        file::metadata::ParquetMetaData,
    },
    physical_expr::PhysicalExpr,
    physical_plan::metrics::ExecutionPlanMetricsSet,
};
use futures::{FutureExt, StreamExt, future::BoxFuture};
use levelset_store::{Error, Result, read::ParquetChunk};

use crate::{error::from_datafusion, exec::node::Batches};

/// The chunk's batches, none of which spans two row groups. With a predicate rows may be left out, so a last column
/// has each row's number within the chunk.
pub(super) fn read(
    chunk: ParquetChunk,
    predicate: Option<Arc<dyn PhysicalExpr>>,
    context: Arc<TaskContext>,
) -> Result<Batches> {
    let source = match predicate {
        None => ParquetSource::new(chunk.schema.clone()),
        Some(predicate) => {
            let mut name = "row".to_owned();
            while chunk.schema.index_of(&name).is_ok() {
                name.push('_');
            }
            let number = Field::new(name, DataType::Int64, false).with_extension_type(RowNumber);
            let schema = TableSchema::builder(chunk.schema.clone()).with_virtual_columns(vec![number]).build();
            ParquetSource::new(schema).with_predicate(predicate).with_bloom_filter_on_read(false)
        }
    };
    // The reader has the file, so DataFusion is given no path, and never calls the store that it is given.
    let file = PartitionedFile::new("chunk", chunk.file_bytes()).with_arrow_schema(chunk.schema.clone());
    let batch_rows = chunk.batch_rows();
    let source = source.with_parquet_file_reader_factory(Arc::new(Reader(Arc::new(chunk))));
    let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
        .with_file(file)
        .with_batch_size(Some(batch_rows))
        .build();
    let batches = AssertUnwindSafe(config.open(0, context).map_err(from_datafusion)?).catch_unwind();
    Ok(batches.map(|batch| batch.map_err(Error::from_decoder_panic)?.map_err(from_datafusion)).boxed())
}

/// Reads through `store`, which fails if the file has changed since it was listed, and has the footer already.
#[derive(Clone, Debug)]
struct Reader(Arc<ParquetChunk>);

impl ParquetFileReaderFactory for Reader {
    fn create_reader(
        &self,
        _partition: usize,
        _: PartitionedFile,
        _footer_bytes: Option<usize>,
        _: &ExecutionPlanMetricsSet,
    ) -> datafusion::error::Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(self.clone()))
    }
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range]).map(|read| Ok(read?.remove(0))).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        async move { self.0.read_ranges(&ranges).map_err(|error| ParquetError::External(Box::new(error))) }.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        std::future::ready(Ok(self.0.footer.clone())).boxed()
    }
}
