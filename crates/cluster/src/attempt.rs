//! One try at some items of a pass: one distributed query, in which the loss of a worker loses only its own task.

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicU64, Ordering},
};

use datafusion::{arrow::array::RecordBatch, execution::TaskContext};
use datafusion_distributed::DistributedExec;
use futures::{StreamExt, future::try_join_all, stream::FuturesUnordered};
use levelset_engine::{
    Batches, Error, ErrorKind, Input, Node, Plan, Reply, Result, STATE_SCHEMA, Task, Work, execute, read_reply,
    state_batch,
};
use tokio::sync::Semaphore;

use crate::{
    members::{Member, Members},
    placement::place,
};

/// Workers, each with its items.
pub(crate) type Shares = Vec<(Arc<Member>, Vec<u32>)>;

pub(crate) struct Attempt {
    work: Work,
    members: Arc<Members>,
    turns: Arc<Semaphore>,
    retries: Arc<AtomicU64>,
    /// The items that must be tried again, and the first cause.
    lost: Mutex<Option<(Vec<u32>, Error)>>,
}

impl Attempt {
    pub fn new(work: Work, members: Arc<Members>, turns: Arc<Semaphore>, retries: Arc<AtomicU64>) -> Arc<Self> {
        Arc::new(Self { work, members, turns, retries, lost: Mutex::default() })
    }

    /// Brings the workers up to date, and gives the result of each that finishes its share.
    pub async fn run(self: &Arc<Self>, shares: Shares) -> Result<Batches> {
        let catch_up = |(member, items): (Arc<Member>, Vec<u32>)| async move {
            let synced =
                self.unless_lost(&member, &items, member.link.catch_up(&self.work.job, &self.work.log)).await?;
            Ok::<_, Error>(synced.map(|()| (member, items)))
        };
        let shares: Shares = try_join_all(shares.into_iter().map(catch_up)).await?.into_iter().flatten().collect();
        let count = shares.len();
        if count == 0 {
            return Ok(futures::stream::empty().boxed());
        }
        let (plan, context) = self.plan(shares).await?;
        let outcomes = execute(&plan, 0, context).take(count);
        Ok(outcomes
            .filter(|outcome| std::future::ready(!outcome.as_ref().is_ok_and(|batch| batch.num_rows() == 0)))
            .boxed())
    }

    /// It gives one batch for each share: its result, or no row if it was lost. It never ends.
    pub async fn plan(self: &Arc<Self>, shares: Shares) -> Result<(Plan, Arc<TaskContext>)> {
        let Work { job, log, request, .. } = &self.work;
        let task = |items: Vec<u32>| Task { job: job.clone(), version: log.len(), request: request.clone(), items };
        let whole = task(shares.iter().flat_map(|(_, items)| items).copied().collect());
        let tasks = shares.iter().map(|(member, items)| (&member.link, task(items.clone()))).collect();
        let (boundary, context) = place(whole, tasks).await.map_err(Error::bug)?;

        let attempt = self.clone();
        let gather = move |_, input: Input| {
            let read = |(task, (member, items)): (usize, &(Arc<Member>, Vec<u32>))| {
                attempt.clone().gather(member.clone(), items.clone(), input.execute(task))
            };
            // At its end a query would wait for its lost workers too, and then fail. So it is dropped instead.
            shares.iter().enumerate().map(read).collect::<FuturesUnordered<_>>().chain(futures::stream::pending())
        };
        let gather = Node::new("GatherExec", STATE_SCHEMA.clone(), 1, gather).over(boundary);
        Ok((Arc::new(DistributedExec::new(gather.into_plan())), context))
    }

    /// The items that were lost, rising, and why. Ask once the results have ended.
    pub fn lost(&self) -> Option<(Vec<u32>, Error)> {
        let (mut items, cause) = self.lost.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        items.sort_unstable();
        Some((items, cause))
    }

    async fn gather(self: Arc<Self>, member: Arc<Member>, items: Vec<u32>, output: Batches) -> Result<RecordBatch> {
        let sent = self.work.request.body.len() + size_of_val(&items[..]);
        member.link.bytes_sent.fetch_add(sent as u64, Ordering::Relaxed);
        let reply = read_reply(output, &self.work.on_done, self.turns.acquire());
        match self.unless_lost(&member, &items, reply).await? {
            Some(Reply::Done(result, _turn)) => {
                member.link.bytes_received.fetch_add(result.len() as u64, Ordering::Relaxed);
                return state_batch(result);
            }
            Some(Reply::Failed(error)) => {
                let error = Error { message: format!("{error} (on worker {})", member.address), ..error };
                // Perhaps only this worker cannot reach the store.
                if error.kind != ErrorKind::Transient || self.members.live().len() <= 1 {
                    return Err(error);
                }
                member.dismiss(error.clone());
                self.lose(&items, error);
            }
            None => {}
        }
        Ok(RecordBatch::new_empty(STATE_SCHEMA.clone()))
    }

    /// None if the worker is lost before the call is done. A worker that refuses us ends the job.
    async fn unless_lost<T>(
        &self,
        member: &Member,
        items: &[u32],
        call: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        let outcome = tokio::select! {
            outcome = call => outcome,
            error = member.lost() => Err(error),
        };
        let place = format!("worker {}", member.address);
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.kind == ErrorKind::Transient => {
                member.mark_down(error.clone());
                self.lose(items, error.at(place));
                Ok(None)
            }
            Err(refusal) => Err(refusal.at(place)),
        }
    }

    fn lose(&self, items: &[u32], cause: Error) {
        self.retries.fetch_add(1, Ordering::Relaxed);
        self.lost.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert((Vec::new(), cause)).0.extend(items);
    }
}
