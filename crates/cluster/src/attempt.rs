//! Some tasks of a pass as a distributed query, in which a worker that is lost or slow holds up only its own task.

use std::{
    sync::{Arc, LazyLock, Mutex, PoisonError, atomic::Ordering},
    time::Duration,
};

use datafusion::{
    arrow::{
        array::{AsArray, RecordBatch, UInt64Array},
        datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type},
    },
    execution::TaskContext,
};
use datafusion_distributed::DistributedExec;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream, FuturesUnordered},
};
use levelset_engine::{
    Batches, Error, ErrorKind, Input, Node, OnDone, Plan, Reply, Result, Task, Work, execute, read_reply, state_batch,
};
use tokio::sync::{Notify, Semaphore};

use crate::{
    members::{Member, Members},
    placement::place,
};

/// Workers that are brought up to date within this of each other share a query. A slower one gets its own.
const WAVE: Duration = Duration::from_millis(5);

/// `GatherExec` gives a row for each task that has ended: its position among the query's.
static ENDED: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("task", DataType::UInt64, false)])));

/// One worker's task.
pub(crate) struct Share {
    /// The task's number within the pass.
    pub number: usize,
    pub member: Arc<Member>,
    pub items: Vec<u32>,
    pub on_done: OnDone,
    /// Notify it to give the task up.
    pub void: Notify,
    outcome: Mutex<Option<Outcome>>,
}

pub(crate) enum Outcome {
    /// Its result, as a row for the final aggregate.
    Done(RecordBatch),
    /// Another worker could do it.
    Lost(Error),
}

impl Share {
    pub fn new(number: usize, member: Arc<Member>, items: Vec<u32>, on_done: OnDone) -> Arc<Self> {
        Arc::new(Self { number, member, items, on_done, void: Notify::new(), outcome: Mutex::default() })
    }

    /// None if the task was given up.
    pub fn take_outcome(&self) -> Option<Outcome> {
        self.outcome.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn end(&self, outcome: Outcome) {
        *self.outcome.lock().unwrap_or_else(PoisonError::into_inner) = Some(outcome);
    }

    /// None if the task is lost or given up before the call is done. A worker that refuses us ends the job.
    async fn unless_ended<T>(&self, call: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        let outcome = tokio::select! {
            outcome = call => outcome,
            error = self.member.lost() => Err(error),
            () = self.void.notified() => return Ok(None),
        };
        let place = format!("worker {}", self.member.address);
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.kind == ErrorKind::Transient => {
                self.member.mark_down(error.clone());
                self.end(Outcome::Lost(error.at(place)));
                Ok(None)
            }
            Err(refusal) => Err(refusal.at(place)),
        }
    }
}

pub(crate) struct Attempt {
    pub work: Work,
    pub members: Arc<Members>,
    pub turns: Arc<Semaphore>,
}

impl Attempt {
    /// Brings the workers up to date and runs their tasks. It gives each share once it has ended.
    pub fn run(self: Arc<Self>, shares: Vec<Arc<Share>>) -> BoxStream<'static, Result<Arc<Share>>> {
        let catch_up = |share: Arc<Share>| {
            let attempt = self.clone();
            async move {
                let Work { job, log, .. } = &attempt.work;
                let synced = share.unless_ended(share.member.link.catch_up(job, log)).await?;
                Ok::<_, Error>((share, synced.is_some()))
            }
        };
        let waves =
            stream::try_unfold(FuturesUnordered::from_iter(shares.into_iter().map(catch_up)), |mut syncs| async {
                let Some(first) = syncs.try_next().await? else { return Ok::<_, Error>(None) };
                let mut wave = vec![first];
                let others = syncs.by_ref().take_until(tokio::time::sleep(WAVE));
                wave.extend(others.try_collect::<Vec<_>>().await?);
                Ok(Some((wave, syncs)))
            });
        let start = move |wave| stream::once(self.clone().start(wave)).try_flatten().boxed();
        waves.map(start).boxed().flatten_unordered(None).boxed()
    }

    /// `wave` has shares, each with whether its worker is ready for it.
    async fn start(
        self: Arc<Self>,
        wave: Result<Vec<(Arc<Share>, bool)>>,
    ) -> Result<BoxStream<'static, Result<Arc<Share>>>> {
        let wave = wave?;
        let those = |wanted: bool| wave.iter().filter(move |(_, is)| *is == wanted).map(|(share, _)| share.clone());
        let (ready, ended) = (Vec::from_iter(those(true)), stream::iter(Vec::from_iter(those(false).map(Ok))));
        if ready.is_empty() {
            return Ok(ended.boxed());
        }
        let (plan, context) = self.plan(ready.clone()).await?;
        let rows = execute(&plan, 0, context).take(ready.len());
        let share = move |row: RecordBatch| ready[row.column(0).as_primitive::<UInt64Type>().value(0) as usize].clone();
        Ok(ended.chain(rows.map_ok(share)).boxed())
    }

    /// It gives one batch for each share, and never ends.
    pub async fn plan(self: &Arc<Self>, shares: Vec<Arc<Share>>) -> Result<(Plan, Arc<TaskContext>)> {
        let Work { job, log, request, .. } = &self.work;
        let task = |items: Vec<u32>| Task { job: job.clone(), version: log.len(), request: request.clone(), items };
        let whole = task(shares.iter().flat_map(|share| &share.items).copied().collect());
        let tasks = shares.iter().map(|share| (&share.member.link, task(share.items.clone()))).collect();
        let (boundary, context) = place(whole, tasks).await.map_err(Error::bug)?;

        let attempt = self.clone();
        let gather = move |_, input: Input| {
            let read =
                |(task, share): (usize, &Arc<Share>)| attempt.clone().gather(task, share.clone(), input.execute(task));
            // At its end a query would wait for its lost workers too, and then fail. So it is dropped instead.
            shares.iter().enumerate().map(read).collect::<FuturesUnordered<_>>().chain(stream::pending())
        };
        let gather = Node::new("GatherExec", ENDED.clone(), 1, gather).over(boundary);
        Ok((Arc::new(DistributedExec::new(gather.into_plan())), context))
    }

    async fn gather(self: Arc<Self>, task: usize, share: Arc<Share>, output: Batches) -> Result<RecordBatch> {
        let (member, sent) = (&share.member, self.work.request.body.len() + size_of_val(&share.items[..]));
        member.link.bytes_sent.fetch_add(sent as u64, Ordering::Relaxed);
        match share.unless_ended(read_reply(output, &share.on_done, self.turns.acquire())).await? {
            Some(Reply::Done(result, _turn)) => {
                member.link.bytes_received.fetch_add(result.len() as u64, Ordering::Relaxed);
                share.end(Outcome::Done(state_batch(result)?));
            }
            Some(Reply::Failed(error)) => {
                let error = Error { message: format!("{error} (on worker {})", member.address), ..error };
                // Perhaps only this worker cannot reach the store.
                if error.kind != ErrorKind::Transient || self.members.live().len() <= 1 {
                    return Err(error);
                }
                member.dismiss(error.clone());
                share.end(Outcome::Lost(error));
            }
            None => {}
        }
        Ok(RecordBatch::try_new(ENDED.clone(), vec![Arc::new(UInt64Array::from(vec![task as u64]))])?)
    }
}
