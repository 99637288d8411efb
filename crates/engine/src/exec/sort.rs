//! Sorting records of a fixed number of words with DataFusion's `SortExec`, which spills what does not fit.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
};

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, UInt64Array},
    datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type},
};
use datafusion::{
    execution::{TaskContext, disk_manager::DiskManager, runtime_env::RuntimeEnvBuilder},
    physical_expr::{LexOrdering, PhysicalSortExpr, expressions::Column},
    physical_plan::{sorts::sort::SortExec, stream::RecordBatchReceiverStreamBuilder},
    prelude::SessionConfig,
};
use futures::{StreamExt, TryStreamExt};
use levelset_store::{Error, Result};
use tokio::{runtime::Handle, sync::mpsc};

use super::{
    node::{Batches, Node, Plan},
    spill::SpillSpace,
};
use crate::error::from_datafusion;

const WORD_BYTES: usize = size_of::<u64>();

/// A merge needs room for a few batches of each run.
const LEAST_BYTES: usize = 1 << 20;
const BATCHES_IN_MEMORY: usize = 64;
const MOST_BATCH_ROWS: usize = 1 << 13;

/// Takes records one by one, while the sort runs beside the caller.
pub struct Sorter {
    width: usize,
    /// Records sort by this many first words, in which no two may be equal.
    keys: usize,
    memory_bytes: usize,
    batch_rows: usize,
    spill: SpillSpace,
    threads: Handle,
    /// Batches of records, each after the other. Logs are mostly in order already, and then they need no sort.
    held: VecDeque<Vec<u64>>,
    last_key: Vec<u64>,
    sort: Option<(mpsc::Sender<RecordBatch>, SchemaRef, Plan, Batches)>,
}

/// Gives the records back in order.
pub struct Sorted {
    width: usize,
    held: VecDeque<Vec<u64>>,
    sort: Option<(Plan, Batches, Handle)>,
    words: Vec<u64>,
    taken: usize,
}

impl Sorter {
    pub(crate) fn new(width: usize, keys: usize, memory_bytes: usize, spill: SpillSpace, threads: Handle) -> Self {
        // Arrow's own bookkeeping takes some hundred bytes for each column of a batch.
        let memory_bytes = memory_bytes.max(LEAST_BYTES).max(width << 15);
        let batch_rows = (memory_bytes / BATCHES_IN_MEMORY / (width * WORD_BYTES)).min(MOST_BATCH_ROWS);
        let (held, last_key) = (VecDeque::new(), vec![0; keys]);
        Self { width, keys, memory_bytes, batch_rows, spill, threads, held, last_key, sort: None }
    }

    pub fn push(&mut self, record: &[u64]) -> Result<()> {
        let batch_words = self.batch_rows * self.width;
        if self.held.back().is_none_or(|words| words.len() == batch_words) {
            if self.held.len() * batch_words * WORD_BYTES >= self.memory_bytes / 2 {
                self.start()?;
            }
            self.hand_over()?;
            self.held.push_back(Vec::with_capacity(batch_words));
        }
        self.held.back_mut().expect("there is a batch with room").extend_from_slice(record);
        if self.sort.is_none() {
            if record[..self.keys] < self.last_key[..] {
                return self.start();
            }
            self.last_key.copy_from_slice(&record[..self.keys]);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        self.hand_over()?;
        let sort = self.sort.map(|(_, _, plan, batches)| (plan, batches, self.threads));
        Ok(Sorted { width: self.width, held: self.held, sort, words: Vec::new(), taken: 0 })
    }

    fn start(&mut self) -> Result<()> {
        if self.sort.is_some() {
            return Ok(());
        }
        let field = |word| Field::new(format!("word_{word}"), DataType::UInt64, false);
        let schema = Arc::new(Schema::new((0..self.width).map(field).collect::<Vec<_>>()));
        let (sender, receiver) = mpsc::channel(2);
        let receiver = Mutex::new(Some(receiver));
        let records = Node::new("RecordsExec", schema.clone(), 1, move |_, _| {
            let mut receiver = receiver.lock().unwrap_or_else(PoisonError::into_inner).take().expect("it runs once");
            futures::stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok)
        });
        let key = |word| PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(word).name(), word)));
        let order = LexOrdering::new((0..self.keys).map(key)).expect("there is a key");
        let plan: Plan = Arc::new(SortExec::new(order, records.into_plan()));

        let mut output = RecordBatchReceiverStreamBuilder::new(schema.clone(), 2);
        let (to_output, sort, context) = (output.tx(), plan.clone(), self.context()?);
        let forward = async move {
            let mut batches = sort.execute(0, context)?;
            while let Some(batch) = batches.try_next().await? {
                _ = to_output.send(Ok(batch)).await;
            }
            Ok(())
        };
        output.spawn_on(forward, &self.threads);
        self.sort = Some((sender, schema, plan, output.build().map_err(from_datafusion).boxed()));
        Ok(())
    }

    fn context(&self) -> Result<Arc<TaskContext>> {
        let disk = DiskManager::builder().with_temp_file_factory(Arc::new(self.spill.clone()));
        let runtime =
            RuntimeEnvBuilder::new().with_memory_limit(self.memory_bytes, 1.0).with_disk_manager_builder(disk);
        let config = SessionConfig::new()
            .with_batch_size(self.batch_rows)
            .with_sort_spill_reservation_bytes(self.memory_bytes / 4)
            .with_sort_in_place_threshold_bytes((self.memory_bytes / 8).min(LEAST_BYTES));
        let runtime = runtime.build_arc().map_err(from_datafusion)?;
        Ok(Arc::new(TaskContext::default().with_session_config(config).with_runtime(runtime)))
    }

    /// Gives what is held to the sort, once there is one.
    fn hand_over(&mut self) -> Result<()> {
        let Some((sender, schema, _, output)) = &mut self.sort else { return Ok(()) };
        while let Some(words) = self.held.pop_front() {
            let column = |word: usize| -> ArrayRef {
                Arc::new(UInt64Array::from(
                    words.chunks_exact(self.width).map(|record| record[word]).collect::<Vec<_>>(),
                ))
            };
            let batch = RecordBatch::try_new(schema.clone(), (0..self.width).map(column).collect())?;
            if self.threads.block_on(sender.send(batch)).is_err() {
                self.threads.block_on(output.try_next())?;
                return Err(Error::bug("a sort ended before its input"));
            }
        }
        Ok(())
    }
}

impl Sorted {
    pub fn take(&mut self) -> Result<Option<&[u64]>> {
        while self.taken == self.words.len() {
            let next = match &mut self.sort {
                Some((_, batches, threads)) => threads.block_on(batches.try_next())?.map(|batch| records(&batch)),
                None => self.held.pop_front(),
            };
            let Some(words) = next else { return Ok(None) };
            (self.words, self.taken) = (words, 0);
        }
        self.taken += self.width;
        Ok(Some(&self.words[self.taken - self.width..self.taken]))
    }

    /// What the sort has put on disk so far. That is all of it once the last record is taken.
    pub fn spilled_bytes(&self) -> u64 {
        self.sort.as_ref().and_then(|(plan, ..)| plan.metrics()?.spilled_bytes()).unwrap_or(0) as u64
    }
}

fn records(batch: &RecordBatch) -> Vec<u64> {
    let mut words = vec![0; batch.num_rows() * batch.num_columns()];
    for (word, column) in batch.columns().iter().enumerate() {
        let slots = words.iter_mut().skip(word).step_by(batch.num_columns());
        slots.zip(column.as_primitive::<UInt64Type>().values()).for_each(|(slot, &value)| *slot = value);
    }
    words
}
