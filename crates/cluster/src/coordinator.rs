//! Runs a driver's passes on workers. A lost worker's items go to the others, a slow one's too, and only whole results
//! count.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use async_trait::async_trait;
use datafusion::{
    arrow::array::RecordBatch,
    execution::{TryEmitter, async_try_stream},
};
use futures::{
    StreamExt,
    future::join_all,
    stream::{BoxStream, SelectAll},
};
use levelset_engine::{Batches, Error, Result, Work, Workers, describe};
use serde::Serialize;
use tokio::{sync::Semaphore, task::JoinSet};

use crate::{
    assignment::Assignment,
    attempt::{Attempt, Outcome, Share},
    link::Link,
    members::{Member, Members},
    metrics::Metric,
    options::ClusterOptions,
    schedule::Schedule,
};

/// How often a pass that hears nothing looks for late tasks.
const TICK: Duration = Duration::from_millis(5);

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
    /// Tasks that were started because another worker was slow with their chunks.
    pub backups: u64,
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
    patience: Duration,
    retries: AtomicU64,
    backups: AtomicU64,
    _watchers: JoinSet<()>,
}

impl Cluster {
    /// Call it within a Tokio runtime.
    pub fn connect(options: ClusterOptions) -> Result<Self> {
        let (mut watchers, patience) = (JoinSet::new(), options.patience);
        let members = Members::start(options, &mut watchers)?;
        Ok(Self {
            members,
            assignment: Mutex::default(),
            turns: Arc::new(Semaphore::new(CONCURRENT_REPLIES)),
            patience,
            retries: AtomicU64::new(0),
            backups: AtomicU64::new(0),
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
            backups: self.backups.load(Ordering::Relaxed),
            bytes_sent: counts(|link| &link.bytes_sent).sum(),
            bytes_received: counts(|link| &link.bytes_received).sum(),
        }
    }

    pub fn metrics(&self) -> Vec<Metric> {
        let summary = self.summary();
        vec![
            Metric::Gauge("live_workers", "Workers that answer heartbeats", self.members.live().len() as u64),
            Metric::Counter("retries", "Attempts lost with their worker", summary.retries),
            Metric::Counter("backups", "Tasks that repeated the work of a slow worker", summary.backups),
            Metric::Counter("sent_bytes", "Bytes of logs and requests sent to workers", summary.bytes_sent),
            Metric::Counter("received_bytes", "Bytes of replies from workers", summary.bytes_received),
        ]
    }

    /// Shares the `pending` items among the workers that are live.
    async fn deal(&self, work: &Work, pending: &[u32]) -> Result<Vec<(Arc<Member>, Vec<u32>)>> {
        self.members.set_job(&work.job);
        let live = self.members.wait_for_live().await?;
        let addresses: Vec<_> = live.iter().map(|member| member.address).collect();
        let shares = locked(&self.assignment).share(&work.sizes, &addresses, pending);
        Ok(live.into_iter().zip(shares).filter(|(_, items)| !items.is_empty()).collect())
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One pass under way.
struct Pass {
    cluster: Arc<Cluster>,
    attempt: Arc<Attempt>,
    schedule: Arc<Mutex<Schedule>>,
    /// By number.
    shares: Vec<Arc<Share>>,
    /// The items that the progress bar has been told of.
    reported: Arc<[AtomicBool]>,
}

impl Pass {
    fn new(cluster: Arc<Cluster>, work: Work) -> Self {
        Self {
            schedule: Arc::new(Mutex::new(Schedule::new(work.sizes.clone()))),
            reported: work.sizes.iter().map(|_| AtomicBool::new(false)).collect(),
            attempt: Arc::new(Attempt { work, members: cluster.members.clone(), turns: cluster.turns.clone() }),
            shares: Vec::new(),
            cluster,
        }
    }

    fn enter(&mut self, tasks: Vec<(Arc<Member>, Vec<u32>)>) -> Vec<Arc<Share>> {
        let share = |(member, items): (Arc<Member>, Vec<u32>)| {
            let patience = if member.is_slow.load(Ordering::Relaxed) { Duration::ZERO } else { self.cluster.patience };
            let number = locked(&self.schedule).start(member.address, items.clone(), patience, Instant::now());
            let (schedule, reported, tell) =
                (self.schedule.clone(), self.reported.clone(), self.attempt.work.on_done.clone());
            let on_done = move |item: u32| {
                locked(&schedule).advance(number, item, Instant::now());
                if reported.get(item as usize).is_some_and(|told| !told.swap(true, Ordering::Relaxed)) {
                    tell(item);
                }
            };
            Share::new(number, member, items, Arc::new(on_done))
        };
        let shares: Vec<_> = tasks.into_iter().map(share).collect();
        self.shares.extend(shares.clone());
        shares
    }

    async fn run(mut self, mut output: TryEmitter<RecordBatch, Error>) -> Result<()> {
        let (mut pending, mut fruitless) = (locked(&self.schedule).unfinished(), 0);
        loop {
            let tasks = self.cluster.deal(&self.attempt.work, &pending).await?;
            let cause = self.until_idle(tasks, &mut output).await?;
            let left = locked(&self.schedule).unfinished();
            if left.is_empty() {
                return Ok(());
            }
            fruitless = if left.len() == pending.len() { fruitless + 1 } else { 0 };
            if fruitless == MAX_FRUITLESS_ATTEMPTS {
                let cause = cause.map(|cause| format!("; {cause}")).unwrap_or_default();
                return Err(Error::transient(format!("the same work was lost {fruitless} times in a row{cause}")));
            }
            pending = left;
        }
    }

    /// Runs the tasks, and backups of the late ones, until none is running. It returns why the first was lost, if any was.
    async fn until_idle(
        &mut self,
        tasks: Vec<(Arc<Member>, Vec<u32>)>,
        output: &mut TryEmitter<RecordBatch, Error>,
    ) -> Result<Option<Error>> {
        let (mut ended, mut first_loss) = (SelectAll::<BoxStream<_>>::new(), None);
        ended.push(self.attempt.clone().run(self.enter(tasks)));
        while !locked(&self.schedule).is_idle() {
            let Ok(share) = tokio::time::timeout(TICK, ended.next()).await else {
                let backups = self.backups();
                if !backups.is_empty() {
                    self.cluster.backups.fetch_add(backups.len() as u64, Ordering::Relaxed);
                    ended.push(self.attempt.clone().run(self.enter(backups)));
                }
                continue;
            };
            let share = share.ok_or_else(|| Error::bug("a task vanished"))??;
            match share.take_outcome() {
                Some(Outcome::Done(result)) if self.accept(&share) => output.emit(result).await,
                Some(Outcome::Lost(cause)) if locked(&self.schedule).lose(share.number) => {
                    self.cluster.retries.fetch_add(1, Ordering::Relaxed);
                    first_loss.get_or_insert(cause);
                }
                _ => {}
            }
        }
        Ok(first_loss)
    }

    /// Whether the share's result counts. If so, its rivals are given up.
    fn accept(&self, share: &Share) -> bool {
        let Some(voided) = locked(&self.schedule).finish(share.number, Instant::now()) else { return false };
        share.member.is_slow.store(false, Ordering::Relaxed);
        for (rival, was_overtaken) in voided {
            let Share { member, void, .. } = &*self.shares[rival];
            if was_overtaken && !member.is_slow.swap(true, Ordering::Relaxed) {
                tracing::info!("worker {} is slow, and others have done its share", member.address);
            }
            void.notify_one();
        }
        true
    }

    fn backups(&self) -> Vec<(Arc<Member>, Vec<u32>)> {
        let mut helpers = self.cluster.members.live();
        helpers.retain(|member| self.attempt.work.is_repeatable && !member.is_slow.load(Ordering::Relaxed));
        let addresses: Vec<_> = helpers.iter().map(|member| member.address).collect();
        let backups = locked(&self.schedule).backups(&addresses, Instant::now());
        backups.into_iter().map(|(helper, items)| (helpers[helper].clone(), items)).collect()
    }
}

#[async_trait]
impl Workers for Cluster {
    fn run(self: Arc<Self>, work: Work) -> Batches {
        async_try_stream(move |output| Pass::new(self, work).run(output)).boxed()
    }

    async fn explain(self: Arc<Self>, work: Work) -> Result<String> {
        let tasks = self.deal(&work, &Vec::from_iter(0..work.sizes.len() as u32)).await?;
        let mut pass = Pass::new(self, work);
        let shares = pass.enter(tasks);
        Ok(describe(&pass.attempt.plan(shares).await?.0))
    }

    async fn release(&self, job: &str) {
        self.members.set_job("");
        let live = self.members.live();
        let releases = join_all(live.iter().map(|member| member.link.release(job)));
        _ = tokio::time::timeout(RELEASE_WAIT.min(self.patience), releases).await;
    }
}
