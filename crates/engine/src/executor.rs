//! Where a driver's work runs. Without workers, the same plan runs in this process.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::{execution::TaskContext, physical_plan::execute_stream, prelude::SessionConfig};
use levelset_store::{Error, Result};

use crate::{AnswerExec, Host, Task, read_answer};

/// A request to stop soon.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(Error::transient("stopped by a signal")) } else { Ok(()) }
    }

    pub async fn raised(&self) -> Error {
        loop {
            match self.check() {
                Ok(()) => tokio::time::sleep(Duration::from_millis(20)).await,
                Err(error) => return error,
            }
        }
    }
}

/// One request, for every item of a job.
pub struct Work<'a> {
    pub job: &'a str,
    pub log: &'a [Bytes],
    pub request: Bytes,
    /// How large each item is, in any one unit.
    pub sizes: &'a [u64],
    /// For progress only: a lost attempt's items are reported again.
    pub item_done: &'a (dyn Fn(u32) + Sync),
    /// Takes a reply, and fails if the reply is an error.
    pub accept: &'a (dyn Fn(Bytes) -> Result<()> + Sync),
}

#[async_trait]
pub trait Executor: Send + Sync {
    /// On success, the accepted replies cover each item exactly once.
    async fn run(&self, work: Work<'_>) -> Result<()>;

    /// Frees what the job holds.
    async fn release(&self, job: &str);
}

pub struct Embedded {
    host: Arc<Host>,
    context: Arc<TaskContext>,
}

impl Embedded {
    pub fn new(host: Arc<Host>) -> Self {
        let context = TaskContext::default().with_session_config(SessionConfig::new().with_extension(host.clone()));
        Self { host, context: Arc::new(context) }
    }
}

#[async_trait]
impl Executor for Embedded {
    async fn run(&self, work: Work<'_>) -> Result<()> {
        let version = self.host.sync(work.job, 0, work.log)?;
        let task = Task {
            job: work.job.to_owned(),
            version,
            request: work.request,
            items: (0..work.sizes.len() as u32).collect(),
        };
        let batches = execute_stream(AnswerExec::new(task), self.context.clone()).map_err(Error::transient)?;
        (work.accept)(read_answer(batches, work.item_done, async {}).await.map_err(Error::transient)?.0)
    }

    async fn release(&self, job: &str) {
        self.host.release(job);
    }
}
