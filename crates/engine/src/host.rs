//! A process that holds rows: the coordinator itself, or a worker.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use levelset_store::{Connections, Error, Result};

use crate::{
    Interrupt, STACK_BYTES, Task,
    cache::{Budget, Cache},
    job::Job,
    wire::{self, Reply, Request},
};

/// Kept back from the cache: for the program, the sample and the search, and for each thread's batches and sums.
const BASE_BYTES: usize = 160 << 20;
const THREAD_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct Resources {
    pub threads: usize,
    pub memory_limit: usize,
    pub spill_dir: Option<PathBuf>,
}

pub struct Host {
    resources: Resources,
    budget: Arc<Budget>,
    jobs: Mutex<HashMap<String, Held>>,
    connections: Connections,
    pub(crate) counters: Counters,
}

struct Held {
    job: Arc<Mutex<Job>>,
    last_heard: Instant,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub rows_read: AtomicU64,
    items_done: AtomicU64,
    reply_bytes: AtomicU64,
}

pub struct HostStats {
    pub jobs: u64,
    pub cached_bytes: u64,
    /// From input files, and not from the cache.
    pub rows_read: u64,
    pub items_done: u64,
    pub reply_bytes: u64,
}

impl Host {
    pub fn new(mut resources: Resources) -> Result<Arc<Self>> {
        let spare = resources.memory_limit.saturating_sub(BASE_BYTES);
        resources.threads = resources.threads.min(spare / THREAD_BYTES).max(1);
        if let Some(folder) = &resources.spill_dir {
            let usable = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
            usable.map_err(|error| Error::invalid(format!("--spill-dir {}: {error}", folder.display())))?;
        }
        // The allocator's own slack grows with what it holds.
        let budget = Budget::new(spare.saturating_sub(resources.threads * THREAD_BYTES) / 4 * 3);
        Ok(Arc::new(Self {
            resources,
            budget,
            jobs: Mutex::default(),
            connections: Connections::default(),
            counters: Counters::default(),
        }))
    }

    /// As many as were asked for and fit in the memory limit.
    pub fn threads(&self) -> usize {
        self.resources.threads
    }

    /// Any other thread that reads or writes for this host's jobs should enter these too.
    pub fn connections(&self) -> &Connections {
        &self.connections
    }

    fn jobs(&self) -> MutexGuard<'_, HashMap<String, Held>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes those of `entries` that are new, if they follow on, and returns how much of the log it now has.
    /// The first of them is entry `first` of the log. With none, it only keeps the job alive.
    pub fn sync(&self, id: &str, first: usize, entries: &[Bytes]) -> Result<usize> {
        let job = {
            let mut jobs = self.jobs();
            if !jobs.contains_key(id) && (first > 0 || entries.is_empty()) {
                return Ok(0);
            }
            let fresh = || Job::new(Cache::new(self.budget.clone(), self.resources.spill_dir.clone()));
            let held = jobs
                .entry(id.to_owned())
                .or_insert_with(|| Held { job: Arc::new(Mutex::new(fresh())), last_heard: Instant::now() });
            held.last_heard = Instant::now();
            held.job.clone()
        };
        let mut job = job.lock().unwrap_or_else(PoisonError::into_inner);
        for entry in job.version.checked_sub(first).and_then(|known| entries.get(known..)).unwrap_or_default() {
            job.take(wire::decode(entry)?)?;
        }
        Ok(job.version)
    }

    pub fn release(&self, id: &str) {
        let released = self.jobs().remove(id);
        drop(released);
    }

    /// Frees the jobs whose coordinators have been silent for this long.
    pub fn expire(&self, silence: Duration) {
        self.jobs().retain(|_, held| held.last_heard.elapsed() < silence);
    }

    pub fn stats(&self) -> HostStats {
        let count = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
        HostStats {
            jobs: self.jobs().len() as u64,
            cached_bytes: self.budget.used() as u64,
            rows_read: count(&self.counters.rows_read),
            items_done: count(&self.counters.items_done),
            reply_bytes: count(&self.counters.reply_bytes),
        }
    }

    pub(crate) fn output_buffer_bytes(&self) -> usize {
        (self.resources.memory_limit / self.resources.threads / 8).clamp(THREAD_BYTES / 4, 2 * THREAD_BYTES)
    }

    /// The merged reply for all of a task's items, or its error. None if this host lacks the job's state.
    pub(crate) fn answer(&self, task: &Task, interrupt: &Interrupt, item_done: &(dyn Fn(u32) + Sync)) -> Option<Bytes> {
        let job = self.jobs().get(&task.job)?.job.clone();
        let job = Some(job.lock().unwrap_or_else(PoisonError::into_inner).clone())
            .filter(|job| job.version >= task.version)?;
        let reply = wire::encode(
            &wire::decode(&task.request)
                .and_then(|request| self.work(&job, &request, &task.items, interrupt, item_done)),
        );
        self.counters.reply_bytes.fetch_add(reply.len() as u64, Ordering::Relaxed);
        Some(reply)
    }

    fn work(
        &self,
        job: &Job,
        request: &Request,
        items: &[u32],
        interrupt: &Interrupt,
        item_done: &(dyn Fn(u32) + Sync),
    ) -> Result<Reply> {
        let next = AtomicUsize::new(0);
        let share = || -> std::result::Result<Reply, (u32, Error)> {
            let _entered = self.connections.enter();
            let mut reply = job.blank_reply(request).map_err(|error| (0, error))?;
            while let Some(&item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
                interrupt
                    .check()
                    .and_then(|()| job.work(request, item as usize, &mut reply, self, interrupt))
                    .map_err(|error| {
                        next.store(items.len(), Ordering::Relaxed);
                        (item, error)
                    })?;
                self.counters.items_done.fetch_add(1, Ordering::Relaxed);
                item_done(item);
            }
            Ok(reply)
        };
        let mut shares: Vec<_> = std::thread::scope(|scope| {
            let spawn = |_| {
                std::thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, share)
                    .expect("threads can be started")
            };
            let threads: Vec<_> = (0..self.resources.threads.min(items.len()).max(1)).map(spawn).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        // Whatever the threads, the first bad item is the one reported.
        shares.sort_by_key(|share| share.as_ref().err().map_or(u32::MAX, |(item, _)| *item));
        let mut shares = shares.into_iter().map(|share| share.map_err(|(_, error)| error));
        let mut reply = shares.next().expect("there is at least one thread")?;
        shares.try_for_each(|share| share.map(|other| reply.merge(other)))?;
        if let Reply::Profile(profiled) = &mut reply {
            profiled.1.settle();
        }
        Ok(reply)
    }
}
