//! One process's parts of a query's result.

use std::sync::{Arc, Mutex, PoisonError, atomic::AtomicU64};

use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    datatypes::SchemaRef,
};
use datafusion::{
    common::tree_node::TreeNode,
    execution::{TaskContext, disk_manager::DiskManager, memory_pool::FairSpillPool, runtime_env::RuntimeEnvBuilder},
    physical_plan::execution_plan::reset_plan_states,
};
use futures::{StreamExt, TryStreamExt};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::{
    caveats::Caveats,
    joins::{Counters, JoinCounts, JoinRows, needs_all_partitions},
    lineage::Lineage,
    plan::{Planned, QuerySpec},
    shuffle::Wanted,
    stages::{Stages, concatenated, partitions},
};
use crate::{
    error::from_datafusion,
    exec::{
        node::{Batches, Plan, describe, execute},
        spill::SpillSpace,
        spilled_batches::SpilledBatches,
    },
};

/// What a process lets a query use.
#[derive(Clone)]
pub(crate) struct QueryResources {
    pub threads: usize,
    pub memory_bytes: usize,
    pub spill: SpillSpace,
}

/// A planned query. A part of its result is computed when it is first asked for, and then kept on disk.
pub(crate) struct Query {
    pub schema: SchemaRef,
    pub lineage: Lineage,
    plan: Mutex<Plan>,
    context: Arc<TaskContext>,
    parts: Vec<OnceCell<Arc<SpilledBatches>>>,
    spill: SpillSpace,
    wanted: Wanted,
    counters: Counters,
    caveats: Caveats,
}

/// What `--query` gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct QuerySummary {
    /// The rows of its result, before `--where`.
    pub rows: u64,
    /// Its joins on equal keys, the innermost first. They are not counted in a query with `LIMIT`.
    pub joins: Vec<JoinRows>,
    /// False if its result depends on the order of rows or on chance, so that two runs may differ.
    pub reproducible: bool,
    /// Remarks on both, for people.
    pub notes: Vec<String>,
}

impl Query {
    pub fn new(spec: &QuerySpec, resources: &QueryResources, rows_read: &Arc<AtomicU64>) -> Result<Self> {
        let QueryResources { threads, memory_bytes, spill } = resources.clone();
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(FairSpillPool::new(memory_bytes)))
            .with_disk_manager_builder(DiskManager::builder().with_temp_file_factory(Arc::new(spill.clone())));
        let Planned { state, plan, schema, caveats, lineage } =
            spec.plan(runtime.build_arc().map_err(from_datafusion)?, rows_read)?;
        // Such a plan is run by one thread of one process, partition after partition.
        let is_serial = caveats.is_random || plan.exists(|node| Ok(needs_all_partitions(node))).unwrap_or(true);
        let mut stages = Stages {
            spill: spill.clone(),
            threads: if is_serial { 1 } else { threads },
            wanted: Wanted::default(),
            counters: (!caveats.stops_early).then(Counters::default),
        };
        let plan = stages.rewrite(plan, !is_serial).map_err(from_datafusion)?;
        let plan = if is_serial { concatenated(plan) } else { plan };
        Ok(Self {
            schema,
            lineage,
            parts: (0..partitions(&plan)).map(|_| OnceCell::new()).collect(),
            plan: Mutex::new(plan),
            context: state.task_ctx(),
            spill,
            wanted: stages.wanted,
            counters: stages.counters.unwrap_or_default(),
            caveats,
        })
    }

    pub fn part_count(&self) -> usize {
        self.parts.len()
    }

    pub fn describe(&self) -> String {
        describe(&self.plan())
    }

    fn plan(&self) -> Plan {
        self.plan.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Says which parts a pass will read here, so that shuffles keep no other rows.
    pub fn expect(&self, parts: &[u32]) -> Result<()> {
        let is_missing = |part: &usize| self.parts.get(*part).is_some_and(|part| !part.initialized());
        let missing = parts.iter().map(|&part| part as usize).filter(is_missing).collect();
        *self.wanted.lock().unwrap_or_else(PoisonError::into_inner) = Some(missing);
        // An attempt that was given up has left its joins half done.
        let fresh = reset_plan_states(self.plan()).map_err(from_datafusion)?;
        *self.plan.lock().unwrap_or_else(PoisonError::into_inner) = fresh;
        Ok(())
    }

    pub async fn part(&self, part: usize) -> Result<Arc<SpilledBatches>> {
        let compute = || async {
            let (mut batches, mut kept) =
                (execute(&self.plan(), part, self.context.clone()), SpilledBatches::new(&self.spill));
            while let Some(batch) = batches.try_next().await? {
                let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
                kept.push(0, &RecordBatch::try_new_with_options(self.schema.clone(), batch.into_parts().1, &rows)?)?;
                // A job that is cancelled stops here.
                tokio::task::yield_now().await;
            }
            Ok(Arc::new(kept))
        };
        self.parts[part].get_or_try_init(compute).await.cloned()
    }

    /// The batches of a part that had this many `rows` when it was first computed, which may have been elsewhere.
    pub fn read(self: Arc<Self>, part: usize, rows: u64) -> Batches {
        let open = async move {
            match self.part(part).await? {
                kept if kept.rows == rows => Ok(kept.read()),
                _ => Err(Error::transient("it gave other rows when a lost worker's share was computed again")),
            }
        };
        futures::stream::once(open).try_flatten().boxed()
    }

    pub fn join_counts(&self) -> JoinCounts {
        self.counters.counts().clone()
    }

    pub fn summary(&self, rows: u64, counts: &JoinCounts) -> QuerySummary {
        let (joins, remarks): (Vec<_>, Vec<_>) = self.counters.report(counts).into_iter().unzip();
        let causes = Vec::from_iter(self.caveats.causes.iter().cloned());
        let caveat = (!causes.is_empty()).then(|| {
            format!(
                "The query has {}, so it depends on order or chance, and another run may not give the same result.",
                causes.join(", ")
            )
        });
        QuerySummary {
            rows,
            joins,
            reproducible: causes.is_empty(),
            notes: remarks.into_iter().flatten().chain(caveat).collect(),
        }
    }
}
