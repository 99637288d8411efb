//! Runs a driver's work on workers. A lost worker's items go to the others, and only whole answers count.

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use futures::future::{join_all, try_join_all};
use levelset_engine::{Error, ErrorKind, Executor, Result, Work};
use serde::Serialize;
use tokio::{sync::Semaphore, task::JoinSet};

use crate::{
    Access, Metric,
    assignment::Assignment,
    link::Link,
    members::{Member, Members},
};

/// Work that kills every worker it reaches must not go round for ever.
const MAX_FRUITLESS_WAVES: usize = 8;

/// A reply can hold a whole sample, so the coordinator's memory would otherwise grow with its workers.
const CONCURRENT_REPLIES: usize = 3;

/// A worker that misses the release frees the job when the heartbeats stop.
const RELEASE_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct ClusterOptions {
    pub workers: Vec<String>,
    pub access: Access,
    pub tls_ca: Option<PathBuf>,
    pub tls_name: Option<String>,
    /// The silence after which a worker is lost.
    pub timeout: Duration,
    /// How long the job may be without any worker.
    pub wait: Duration,
}

#[derive(Debug, Serialize)]
pub struct ClusterSummary {
    /// Those that gave an answer.
    pub used: usize,
    /// Attempts that were lost with their worker, and made again.
    pub retries: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

pub struct Cluster {
    members: Arc<Members>,
    assignment: Mutex<Assignment>,
    turns: Semaphore,
    retries: AtomicU64,
    _watchers: JoinSet<()>,
}

impl Cluster {
    /// Call it within a Tokio runtime.
    pub fn connect(options: ClusterOptions) -> Result<Self> {
        let mut watchers = JoinSet::new();
        let members = Members::start(options, &mut watchers)?;
        Ok(Self {
            members,
            assignment: Mutex::default(),
            turns: Semaphore::new(CONCURRENT_REPLIES),
            retries: AtomicU64::new(0),
            _watchers: watchers,
        })
    }

    pub fn summary(&self) -> ClusterSummary {
        let members = self.members.all();
        let counts = |counter: fn(&Link) -> &AtomicU64| {
            members.iter().map(move |member| counter(&member.link).load(Ordering::Relaxed))
        };
        ClusterSummary {
            used: counts(|link| &link.bytes_received).filter(|&bytes| bytes > 0).count(),
            retries: self.retries.load(Ordering::Relaxed),
            bytes_sent: counts(|link| &link.bytes_sent).sum(),
            bytes_received: counts(|link| &link.bytes_received).sum(),
        }
    }

    pub fn metrics(&self) -> Vec<Metric> {
        let summary = self.summary();
        vec![
            Metric::Gauge("live_workers", "Workers that answer heartbeats", self.members.live().len() as u64),
            Metric::Counter("retries", "Attempts lost with their worker", summary.retries),
            Metric::Counter("sent_bytes", "Bytes of logs and requests sent to workers", summary.bytes_sent),
            Metric::Counter("received_bytes", "Bytes of replies from workers", summary.bytes_received),
        ]
    }

    /// Returns the items that must be tried again, with the cause.
    async fn attempt(&self, member: &Member, items: Vec<u32>, work: &Work<'_>) -> Result<Option<(Vec<u32>, Error)>> {
        let answer = tokio::select! {
            answer = member.link.answer(work, &items, &self.turns) => answer,
            error = member.lost() => Err(error),
        };
        let place = format!("worker {}", member.address);
        match answer {
            Ok(reply) => match (work.accept)(reply)
                .map_err(|error| Error { message: format!("{error} (on {place})"), ..error })
            {
                // Perhaps only this worker cannot reach the store.
                Err(error) if error.kind == ErrorKind::Transient && self.members.live().len() > 1 => {
                    self.retries.fetch_add(1, Ordering::Relaxed);
                    member.dismiss(error.clone());
                    Ok(Some((items, error)))
                }
                other => other.map(|()| None),
            },
            Err(refusal) if refusal.kind == ErrorKind::Invalid => Err(refusal.at(place)),
            Err(error) => {
                self.retries.fetch_add(1, Ordering::Relaxed);
                member.mark_down(error.clone());
                Ok(Some((items, error.at(place))))
            }
        }
    }
}

#[async_trait]
impl Executor for Cluster {
    async fn run(&self, work: Work<'_>) -> Result<()> {
        self.members.set_job(work.job);
        let mut pending: Vec<u32> = (0..work.sizes.len() as u32).collect();
        let mut fruitless_waves = 0;
        loop {
            let live = self.members.wait_for_live().await?;
            let addresses: Vec<_> = live.iter().map(|member| member.address).collect();
            let shares =
                self.assignment.lock().unwrap_or_else(PoisonError::into_inner).share(work.sizes, &addresses, &pending);
            let attempts = live.iter().zip(shares).filter(|(_, items)| !items.is_empty());
            let outcomes = try_join_all(attempts.map(|(member, items)| self.attempt(member, items, &work))).await?;
            let (lost, causes): (Vec<Vec<u32>>, Vec<Error>) = outcomes.into_iter().flatten().unzip();
            let Some(cause) = causes.first() else { return Ok(()) };

            let lost = lost.concat();
            fruitless_waves = if lost.len() == pending.len() { fruitless_waves + 1 } else { 0 };
            if fruitless_waves == MAX_FRUITLESS_WAVES {
                return Err(Error::transient(format!(
                    "the same work was lost {MAX_FRUITLESS_WAVES} times in a row; {cause}"
                )));
            }
            pending = lost;
            pending.sort_unstable();
        }
    }

    async fn release(&self, job: &str) {
        self.members.set_job("");
        let live = self.members.live();
        _ = tokio::time::timeout(RELEASE_WAIT, join_all(live.iter().map(|member| member.link.release(job)))).await;
    }
}
