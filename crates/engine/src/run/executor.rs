//! What runs plans in one process, be it the coordinator or a worker: its threads, memory, disk and jobs.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use arrow::array::RecordBatch;
use bytes::Bytes;
use datafusion::execution::{TaskContext, runtime_env::RuntimeEnvBuilder};
use futures::TryStreamExt;
use levelset_store::{Connections, Error, Result};
use tokio::{
    runtime::{Handle, Runtime},
    task::JoinSet,
};

use crate::{
    aggregate::{aggregation::Share, job::Job},
    error::from_datafusion,
    exec::{
        budget::{BASE_BYTES, Budget, THREAD_BYTES},
        cache::Cache,
        node::{Batches, Plan, execute},
        queue::OnDone,
        sort::Sorter,
        spill::SpillSpace,
        wire,
    },
    query::result::QueryResources,
};

/// Users' SQL is planned and evaluated by recursion.
pub const STACK_BYTES: usize = 64 << 20;

/// What a process may use.
#[derive(Clone, Debug)]
pub struct Resources {
    pub threads: usize,
    pub memory_limit: usize,
    /// Without it, rows that do not fit are read again, and sorts use the system's temporary folder.
    pub spill_dir: Option<PathBuf>,
    pub spill_limit: Option<u64>,
}

/// Runs plans on threads of its own, and holds the jobs that coordinators have given it. All its jobs share its memory.
pub struct Executor {
    resources: Resources,
    /// It is taken only on drop. Nothing else runs on it, so a busy process still answers heartbeats.
    threads: Option<Runtime>,
    context: Arc<TaskContext>,
    spill: SpillSpace,
    connections: Connections,
    jobs: Mutex<HashMap<String, Held>>,
    rows_read: Arc<AtomicU64>,
    items_done: Arc<AtomicU64>,
    reply_bytes: AtomicU64,
}

struct Held {
    /// With how many entries of its log it has taken.
    job: Arc<Mutex<(Job, usize)>>,
    last_heard: Instant,
}

/// The figures that a process gives as metrics.
pub struct ExecutorStats {
    pub jobs: u64,
    pub cached_bytes: u64,
    /// From input files, and not from the cache.
    pub rows_read: u64,
    pub items_done: u64,
    pub reply_bytes: u64,
}

impl Executor {
    pub fn new(mut resources: Resources) -> Result<Arc<Self>> {
        let spare = resources.memory_limit.saturating_sub(BASE_BYTES);
        resources.threads = resources.threads.min(spare / THREAD_BYTES).max(1);
        if let Some(folder) = &resources.spill_dir {
            let usable = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
            usable.map_err(|error| Error::invalid(format!("--spill-dir {}: {error}", folder.display())))?;
        }
        // The allocator's own slack grows with what it holds.
        let pool =
            RuntimeEnvBuilder::new().with_memory_limit(spare.saturating_sub(resources.threads * THREAD_BYTES), 0.75);
        let connections = Connections::default();
        let entered = connections.clone();
        let threads = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(resources.threads)
            .thread_stack_size(STACK_BYTES)
            // The thread uses these connections until it ends.
            .on_thread_start(move || std::mem::forget(entered.enter()))
            .build();
        Ok(Arc::new(Self {
            threads: Some(threads.map_err(Error::transient)?),
            context: Arc::new(TaskContext::default().with_runtime(pool.build_arc().map_err(from_datafusion)?)),
            spill: SpillSpace::new(
                &resources.spill_dir.clone().unwrap_or_else(std::env::temp_dir),
                resources.spill_limit,
            ),
            resources,
            connections,
            jobs: Mutex::default(),
            rows_read: Arc::default(),
            items_done: Arc::default(),
            reply_bytes: AtomicU64::new(0),
        }))
    }

    /// As many as were asked for and fit in the memory limit.
    pub fn threads(&self) -> usize {
        self.resources.threads
    }

    /// The process's connections to object stores. A thread that is not the executor's must enter them.
    pub fn connections(&self) -> &Connections {
        &self.connections
    }

    /// Takes those of `entries` that are new, if they follow on, and returns how much of the log it now has.
    /// The first of them is entry `first` of the log. With none, it only keeps the job alive.
    pub fn sync(&self, id: &str, first: usize, entries: &[Bytes]) -> Result<usize> {
        let held = {
            let mut jobs = self.jobs();
            if !jobs.contains_key(id) && (first > 0 || entries.is_empty()) {
                return Ok(0);
            }
            let fresh = || Held { job: Arc::new(Mutex::new((self.new_job(), 0))), last_heard: Instant::now() };
            let held = jobs.entry(id.to_owned()).or_insert_with(fresh);
            held.last_heard = Instant::now();
            held.job.clone()
        };
        let (job, version) = &mut *held.lock().unwrap_or_else(PoisonError::into_inner);
        for entry in version.checked_sub(first).and_then(|known| entries.get(known..)).unwrap_or_default() {
            job.take(wire::decode(entry)?)?;
            *version += 1;
        }
        Ok(*version)
    }

    /// Frees what a job holds.
    pub fn release(&self, id: &str) {
        let released = self.jobs().remove(id);
        drop(released);
    }

    /// Frees the jobs whose coordinators have been silent for this long.
    pub fn expire(&self, silence: Duration) {
        self.jobs().retain(|_, held| held.last_heard.elapsed() < silence);
    }

    pub fn stats(&self) -> ExecutorStats {
        let count = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
        ExecutorStats {
            jobs: self.jobs().len() as u64,
            cached_bytes: self.context.memory_pool().reserved() as u64,
            rows_read: count(&self.rows_read),
            items_done: count(&self.items_done),
            reply_bytes: count(&self.reply_bytes),
        }
    }

    fn jobs(&self) -> MutexGuard<'_, HashMap<String, Held>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn new_job(&self) -> Job {
        let cache =
            Cache::new(self.context.memory_pool(), self.resources.spill_dir.as_ref().map(|_| self.spill.clone()));
        let buffer_bytes = self.resources.memory_limit / self.resources.threads / 8;
        // A query runs while the cache is still empty, so it can have much of the limit.
        let memory_bytes = (self.resources.memory_limit / 2).max(2 * THREAD_BYTES);
        let query = QueryResources { threads: self.resources.threads, memory_bytes, spill: self.spill.clone() };
        let budget = Budget::new(self.resources.memory_limit, self.resources.threads);
        Job::new(cache, budget, self.rows_read.clone(), buffer_bytes.clamp(THREAD_BYTES / 4, 2 * THREAD_BYTES), query)
    }

    /// A job of this process's own driver, which needs no log. It counts among the jobs until it is released.
    pub(crate) fn begin(&self, id: &str) -> Job {
        let job = self.new_job();
        self.jobs()
            .insert(id.to_owned(), Held { job: Arc::new(Mutex::new((job.clone(), 0))), last_heard: Instant::now() });
        job
    }

    /// None unless it has at least this version of the job.
    pub(crate) fn job(&self, id: &str, version: usize) -> Option<Job> {
        let held = self.jobs().get(id)?.job.clone();
        let (job, known) = &*held.lock().unwrap_or_else(PoisonError::into_inner);
        (*known >= version).then(|| job.clone())
    }

    pub(crate) fn share(&self, items: Vec<u32>, on_done: OnDone) -> Share {
        let items_done = self.items_done.clone();
        let count = move |item| {
            items_done.fetch_add(1, Ordering::Relaxed);
            on_done(item);
        };
        Share { items, on_done: Arc::new(count) }
    }

    pub(crate) fn count_reply(&self, bytes: usize) {
        self.reply_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    /// Makes a plan that gives one batch, and runs it on the executor's threads. Dropping the future stops it.
    pub(crate) async fn run(&self, plan: impl FnOnce() -> Result<Plan> + Send + 'static) -> Result<RecordBatch> {
        let (mut task, context) = (JoinSet::new(), self.context.clone());
        task.spawn_on(async move { execute(&plan()?, 0, context).try_next().await }, self.handle());
        match task.join_next().await.expect("a task was spawned") {
            Ok(batch) => batch?.ok_or_else(|| Error::bug("a plan gave no result")),
            Err(ended) => Err(ended.try_into_panic().map_or_else(Error::transient, Error::from_panic)),
        }
    }

    /// One partition's batches, for the caller to poll on its own thread.
    pub(crate) fn execute(&self, plan: &Plan, partition: usize) -> Batches {
        execute(plan, partition, self.context.clone())
    }

    /// A sort of records of `width` words, by their first `keys`. There is memory for two at a time.
    pub(crate) fn sorter(&self, width: usize, keys: usize) -> Sorter {
        // As much again is left for output and for the allocator's slack.
        let limit = self.resources.memory_limit;
        let bytes = (limit.saturating_sub(BASE_BYTES) / 4).max(limit / 16);
        Sorter::new(width, keys, bytes, self.spill.clone(), self.handle().clone())
    }

    fn handle(&self) -> &Handle {
        self.threads.as_ref().expect("the executor is alive").handle()
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        // A call to a stalled store must not hold up the caller.
        self.threads.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
