//! `QueueExec`: deals chunks to threads.
//!
//! Under it a plan has one partition for each chunk, since the cache, retries and messages all go by chunk. Above it
//! there is one for each thread, and a thread that is done with a chunk takes the next.

use std::sync::{
    Arc, Mutex, MutexGuard, PoisonError,
    atomic::{AtomicUsize, Ordering},
};

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, UInt32Array},
    datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type},
};
use datafusion::{
    execution::{TryEmitter, async_try_stream},
    physical_plan::execution_plan::reset_plan_states,
};
use futures::TryStreamExt;
use levelset_store::{Error, Result};
use tokio::sync::RwLock;

use super::node::{Input, Node, Plan};
use crate::error::from_datafusion;

/// Told the position of each item that is done.
pub type OnDone = Arc<dyn Fn(u32) + Send + Sync>;

/// Makes an item's error say which file it is about.
pub(crate) type Locate = Box<dyn Fn(u32, Error) -> Error + Send + Sync>;

/// The items of one pass in one process: positions in the job's list of chunks, or for a survey its list of files.
pub(crate) struct Queue {
    items: Vec<u32>,
    next: AtomicUsize,
    on_done: OnDone,
    locate: Locate,
    /// Each thread holds it for reading while it has an item.
    in_flight: RwLock<()>,
    first_failure: Mutex<Option<(u32, Error)>>,
}

impl Queue {
    /// `items` must be rising.
    pub fn new(items: Vec<u32>, on_done: OnDone, locate: Locate) -> Arc<Self> {
        let (next, in_flight) = (AtomicUsize::new(0), RwLock::new(()));
        Arc::new(Self { items, next, on_done, locate, in_flight, first_failure: Mutex::default() })
    }

    /// Runs the partitions of `input` that are the items, and adds a last column with each row's item.
    pub fn plan(self: Arc<Self>, input: Plan, threads: usize) -> Plan {
        let (count, threads) = (self.items.len(), threads.min(self.items.len()).max(1));
        let item = Arc::new(Field::new("chunk", DataType::UInt32, false));
        let schema = Arc::new(Schema::new([&input.schema().fields()[..], &[item]].concat()));
        let output = schema.clone();
        let operator = move |_, input| {
            let (queue, schema) = (self.clone(), output.clone());
            async_try_stream(move |output| queue.drain(input, schema, output))
        };
        let node = Node::new("QueueExec", schema, threads, operator).over(input);
        node.described(format_args!("chunks={count}, threads={threads}")).into_plan()
    }

    /// Hands `consume` the item and the other columns of one of the plan's batches. If it fails, the plan does.
    pub fn consume(&self, columns: &[ArrayRef], consume: impl FnOnce(usize, &[ArrayRef]) -> Result<()>) {
        let (items, columns) = columns.split_last().expect("the queue adds a column");
        let item = items.as_primitive::<UInt32Type>().value(0);
        consume(item as usize, columns).unwrap_or_else(|error| self.fail(item, error));
    }

    fn first_failure(&self) -> MutexGuard<'_, Option<(u32, Error)>> {
        self.first_failure.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fail(&self, item: u32, error: Error) {
        let mut first = self.first_failure();
        first.take_if(|(earliest, _)| *earliest > item);
        first.get_or_insert((item, (self.locate)(item, error)));
    }

    fn has_failed_by(&self, item: u32) -> bool {
        self.first_failure().as_ref().is_some_and(|(earliest, _)| *earliest <= item)
    }

    async fn drain(
        self: Arc<Self>,
        input: Input,
        schema: SchemaRef,
        mut output: TryEmitter<RecordBatch, Error>,
    ) -> Result<()> {
        let in_flight = self.in_flight.read().await;
        while let Some(&item) = self.items.get(self.next.fetch_add(1, Ordering::Relaxed)) {
            self.run(item, &input, &schema, &mut output).await.unwrap_or_else(|error| self.fail(item, error));
            if self.has_failed_by(item) {
                // Whatever the threads, the first bad item is the one reported, so the earlier ones must end first.
                drop(in_flight);
                drop(self.in_flight.write().await);
                return Err(self.first_failure().clone().expect("an item has failed").1);
            }
            (self.on_done)(item);
        }
        Ok(())
    }

    async fn run(
        &self,
        item: u32,
        input: &Input,
        schema: &SchemaRef,
        output: &mut TryEmitter<RecordBatch, Error>,
    ) -> Result<()> {
        // DataFusion's nodes keep metrics for each partition that they ever ran, which would grow with the chunks.
        let fresh = reset_plan_states(input.plan().clone()).map_err(from_datafusion)?;
        let mut batches = input.replaced(fresh).execute(item as usize);
        let mut items = UInt32Array::from_value(item, 0);
        while !self.has_failed_by(item)
            && let Some(batch) = batches.try_next().await?
        {
            let (_, mut columns, rows @ 1..) = batch.into_parts() else { continue };
            if items.len() < rows {
                items = UInt32Array::from_value(item, rows);
            }
            columns.push(Arc::new(items.slice(0, rows)));
            output.emit(RecordBatch::try_new(schema.clone(), columns)?).await;
            // Batches are always ready, so without this a job could not be cancelled, nor share its threads.
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}
