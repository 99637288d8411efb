//! Rows that a node hands to the aggregate function above it, beside the plan's batches.
//!
//! A statistic takes its rows as vectors of its own, and would have to copy them out of Arrow's shared arrays. So the
//! node's batches only count the rows that wait here.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{RecordBatch, UInt64Array},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use datafusion::execution::TryEmitter;
use levelset_store::{Error, Result};

use super::cache::ByChunk;

pub(crate) type Output = TryEmitter<RecordBatch, Error>;

/// Of such a node's batches.
pub(crate) static COUNT_SCHEMA: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("rows", DataType::UInt64, false)])));

/// Each chunk's waiting items, and how many rows they have.
pub(crate) struct Handover<T>(ByChunk<(Vec<T>, usize)>);

impl<T> Handover<T> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(ByChunk::default()))
    }

    pub fn push(&self, chunk: usize, rows: usize, item: T) {
        let (mut items, waiting) = self.0.take(chunk).unwrap_or_default();
        items.push(item);
        self.0.put(chunk, Some((items, waiting + rows)));
    }

    /// Gives a batch if at least so many rows wait.
    pub async fn announce(&self, chunk: usize, least_rows: usize, output: &mut Output) -> Result<()> {
        let waiting = self.0.take(chunk);
        let rows = waiting.as_ref().map_or(0, |(_, rows)| *rows);
        self.0.put(chunk, waiting);
        if rows >= least_rows {
            let count = Arc::new(UInt64Array::from(vec![rows as u64]));
            output.emit(RecordBatch::try_new(COUNT_SCHEMA.clone(), vec![count])?).await;
        }
        Ok(())
    }

    pub fn take(&self, chunk: usize) -> Vec<T> {
        self.0.take(chunk).unwrap_or_default().0
    }
}
