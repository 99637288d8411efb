//! Runs a driver's passes on workers. A lost worker's items go to the others, and only whole results count.

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicU64, Ordering},
};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::execution::async_try_stream;
use futures::{StreamExt, TryStreamExt, future::join_all};
use levelset_engine::{Batches, Error, Result, Work, Workers, describe};
use serde::Serialize;
use tokio::{sync::Semaphore, task::JoinSet};

use crate::{
    assignment::Assignment,
    attempt::{Attempt, Shares},
    link::Link,
    members::Members,
    metrics::Metric,
    options::ClusterOptions,
};

/// Work that kills every worker it reaches must not go round for ever.
const MAX_FRUITLESS_ATTEMPTS: usize = 8;

/// A result can hold a whole sample, so the coordinator's memory would otherwise grow with its workers.
const CONCURRENT_REPLIES: usize = 3;

/// A worker that misses the release frees the job when the heartbeats stop.
const RELEASE_WAIT: Duration = Duration::from_secs(1);

/// How a job went on its workers.
#[derive(Debug, Serialize)]
pub struct ClusterSummary {
    /// Those that gave a result.
    pub used: usize,
    /// Tasks that were lost with their worker, and run again.
    pub retries: u64,
    /// The bytes of logs and requests.
    pub bytes_sent: u64,
    /// The bytes of results.
    pub bytes_received: u64,
}

/// One job's view of its workers.
pub struct Cluster {
    members: Arc<Members>,
    assignment: Mutex<Assignment>,
    turns: Arc<Semaphore>,
    retries: Arc<AtomicU64>,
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
            turns: Arc::new(Semaphore::new(CONCURRENT_REPLIES)),
            retries: Arc::default(),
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

    /// Shares the `pending` items among the workers that are live.
    async fn attempt(&self, work: &Work, pending: &[u32]) -> Result<(Arc<Attempt>, Shares)> {
        self.members.set_job(&work.job);
        let live = self.members.wait_for_live().await?;
        let addresses: Vec<_> = live.iter().map(|member| member.address).collect();
        let shares =
            self.assignment.lock().unwrap_or_else(PoisonError::into_inner).share(&work.sizes, &addresses, pending);
        let attempt = Attempt::new(work.clone(), self.members.clone(), self.turns.clone(), self.retries.clone());
        Ok((attempt, live.into_iter().zip(shares).filter(|(_, items)| !items.is_empty()).collect()))
    }
}

fn all_items(work: &Work) -> Vec<u32> {
    (0..work.sizes.len() as u32).collect()
}

#[async_trait]
impl Workers for Cluster {
    fn run(self: Arc<Self>, work: Work) -> Batches {
        async_try_stream(move |mut output| async move {
            let (mut pending, mut fruitless) = (all_items(&work), 0);
            loop {
                let (attempt, shares) = self.attempt(&work, &pending).await?;
                let mut results = attempt.run(shares).await?;
                while let Some(result) = results.try_next().await? {
                    output.emit(result).await;
                }
                let Some((lost, cause)) = attempt.lost() else { return Ok(()) };
                fruitless = if lost.len() == pending.len() { fruitless + 1 } else { 0 };
                if fruitless == MAX_FRUITLESS_ATTEMPTS {
                    return Err(Error::transient(format!(
                        "the same work was lost {fruitless} times in a row; {cause}"
                    )));
                }
                pending = lost;
            }
        })
        .boxed()
    }

    async fn explain(self: Arc<Self>, work: Work) -> Result<String> {
        let (attempt, shares) = self.attempt(&work, &all_items(&work)).await?;
        Ok(describe(&attempt.plan(shares).await?.0))
    }

    async fn release(&self, job: &str) {
        self.members.set_job("");
        let live = self.members.live();
        _ = tokio::time::timeout(RELEASE_WAIT, join_all(live.iter().map(|member| member.link.release(job)))).await;
    }
}
