//! `ShuffleExec`: repartitioning by hash, through the disk.
//!
//! DataFusion's `RepartitionExec` needs all its outputs to run at once, so a join would hold all of one side in memory.
//! This one stores its input first. Its partitions can then run one at a time, in any order, and on any worker.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
};

use arrow::{array::RecordBatch, compute::concat_batches};
use datafusion::{
    common::runtime::SpawnedTask,
    physical_expr::Partitioning,
    physical_plan::{ExecutionPlanProperties, execution_plan::reset_plan_states, repartition::BatchPartitioner},
};
use futures::{StreamExt, TryStreamExt};
use levelset_store::{Error, Result};

use crate::{
    error::from_datafusion,
    exec::{
        node::{Batches, Input, Node, Plan},
        spill::SpillSpace,
        spilled_batches::SpilledBatches,
    },
};

/// Rows are gathered up to this size before they are dealt out, so that each partition's piece is worth a write.
const BUFFER_BYTES: usize = 16 << 20;

/// The partitions that this process is about to compute. None is all of them.
pub(super) type Wanted = Arc<Mutex<Option<BTreeSet<usize>>>>;
/// None where a partition is not kept.
type Buckets = Vec<Option<Mutex<SpilledBatches>>>;

struct Shuffle {
    partitioning: Partitioning,
    spill: SpillSpace,
    threads: usize,
    wanted: Wanted,
    /// A partition is here from when the input is read until it is read itself.
    stored: tokio::sync::Mutex<Vec<Option<SpilledBatches>>>,
}

/// Stands in for `repartition`, over the same input.
pub(super) fn shuffle(repartition: &Plan, spill: SpillSpace, threads: usize, wanted: Wanted) -> Plan {
    let partitioning = repartition.output_partitioning().clone();
    let (details, stored) =
        (partitioning.to_string(), Vec::from_iter((0..partitioning.partition_count()).map(|_| None)));
    let shuffle = Arc::new(Shuffle { partitioning, spill, threads, wanted, stored: tokio::sync::Mutex::new(stored) });
    let operator = move |partition, input| futures::stream::once(shuffle.clone().take(partition, input)).try_flatten();
    let node = Node::in_place_of("ShuffleExec", repartition, operator);
    node.over(repartition.children()[0].clone()).described(details).into_plan()
}

impl Shuffle {
    async fn take(self: Arc<Self>, partition: usize, input: Input) -> Result<Batches> {
        let mut stored = self.stored.lock().await;
        if stored[partition].is_none() {
            let wanted = self.wanted.lock().unwrap_or_else(PoisonError::into_inner).clone();
            let is_kept = |at: usize| at == partition || wanted.as_ref().is_none_or(|wanted| wanted.contains(&at));
            let bucket =
                |at: usize| (stored[at].is_none() && is_kept(at)).then(|| Mutex::new(SpilledBatches::new(&self.spill)));
            let buckets = self.fill((0..stored.len()).map(bucket).collect(), input).await?;
            for (slot, bucket) in stored.iter_mut().zip(buckets).filter(|(_, bucket)| bucket.is_some()) {
                *slot = bucket.map(|bucket| bucket.into_inner().unwrap_or_else(PoisonError::into_inner));
            }
        }
        Ok(Arc::new(stored[partition].take().expect("it was just stored")).read())
    }

    /// Reads all of the input, on all threads.
    async fn fill(self: &Arc<Self>, buckets: Buckets, input: Input) -> Result<Buckets> {
        let (buckets, plan) = (Arc::new(buckets), reset_plan_states(input.plan().clone()).map_err(from_datafusion)?);
        let (sources, input) = (0..plan.output_partitioning().partition_count(), input.replaced(plan));
        let start = |source| SpawnedTask::spawn(self.clone().deal(source, input.execute(source), buckets.clone()));
        let mut tasks = futures::stream::iter(sources).map(start).buffered(self.threads);
        while let Some(ended) = tasks.next().await {
            ended.map_err(|ended| ended.try_into_panic().map_or_else(Error::transient, Error::from_panic))??;
        }
        drop(tasks);
        Arc::into_inner(buckets).ok_or_else(|| Error::bug("a shuffle outlived its input"))
    }

    async fn deal(self: Arc<Self>, source: usize, mut batches: Batches, buckets: Arc<Buckets>) -> Result<()> {
        let (mut held, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            bytes += batch
                .columns()
                .iter()
                .map(|column| column.to_data().get_slice_memory_size())
                .sum::<std::result::Result<usize, _>>()?;
            held.push(batch);
            if bytes >= BUFFER_BYTES {
                self.store(source, std::mem::take(&mut held), &buckets)?;
                bytes = 0;
            }
            // A job that is cancelled stops here.
            tokio::task::yield_now().await;
        }
        self.store(source, held, &buckets)
    }

    fn store(&self, source: usize, held: Vec<RecordBatch>, buckets: &Buckets) -> Result<()> {
        let Some(first) = held.first() else { return Ok(()) };
        let whole = concat_batches(first.schema_ref(), &held)?;
        drop(held);
        let partitioner = BatchPartitioner::try_new(self.partitioning.clone(), Default::default(), 0, 1);
        for piece in partitioner.map_err(from_datafusion)?.partition_iter(whole).map_err(from_datafusion)? {
            let (partition, rows) = piece.map_err(from_datafusion)?;
            if let Some(bucket) = &buckets[partition] {
                bucket.lock().unwrap_or_else(PoisonError::into_inner).push(source, &rows)?;
            }
        }
        Ok(())
    }
}
