//! What a command needs to run its passes, wherever they run.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use levelset_store::{Error, Result};
use tokio::runtime::Handle;

use super::executor::Executor;
use crate::{
    aggregate::registry::Request,
    exec::{node::Batches, queue::OnDone},
    query::result::QuerySummary,
};

/// The means of one command. Passes block, so start them from outside `runtime`.
pub struct Runner {
    pub executor: Arc<Executor>,
    /// Without them, passes run on `executor`.
    pub workers: Option<Arc<dyn Workers>>,
    /// For timers and the network.
    pub runtime: Handle,
    pub interrupt: Interrupt,
    pub observer: Arc<dyn Observer>,
    /// With this, the first pass over rows is not run: its plan is put here, and the command ends with an error.
    pub explained: Option<Arc<OnceLock<String>>>,
    /// What the job's query gave, once it is computed.
    pub query: OnceLock<QuerySummary>,
}

/// Told how far a job is.
pub trait Observer: Send + Sync {
    /// A stage begins, with this much to do.
    fn begin(&self, stage: &str, total: u64);
    /// So much more of the stage is done.
    fn advance(&self, amount: u64);
}

/// Other processes that can run a pass.
#[async_trait]
pub trait Workers: Send + Sync {
    /// Partial results, as rows made by [`crate::state_batch`]. Unless it fails, they cover each item exactly once.
    fn run(self: Arc<Self>, work: Work) -> Batches;

    /// The plan that would place the pass on the workers.
    async fn explain(self: Arc<Self>, work: Work) -> Result<String>;

    /// Frees what the job holds.
    async fn release(&self, job: &str);
}

/// One pass, over every item of a job.
#[derive(Clone)]
pub struct Work {
    pub job: String,
    pub log: Vec<Bytes>,
    pub request: Request,
    /// How large each item is, in any one unit.
    pub sizes: Arc<[u64]>,
    /// Whether the items of a slow worker may be run by another at the same time.
    pub is_repeatable: bool,
    /// For progress only: an item that is reported may yet be lost and run again.
    pub on_done: OnDone,
}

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

    /// Resolves once it is raised.
    pub async fn raised(&self) -> Error {
        loop {
            match self.check() {
                Ok(()) => tokio::time::sleep(Duration::from_millis(20)).await,
                Err(error) => return error,
            }
        }
    }
}

impl Runner {
    /// The same runner without its workers.
    pub fn alone(&self) -> Self {
        Self {
            executor: self.executor.clone(),
            workers: None,
            runtime: self.runtime.clone(),
            interrupt: self.interrupt.clone(),
            observer: self.observer.clone(),
            explained: self.explained.clone(),
            query: OnceLock::new(),
        }
    }

    /// Waits for `work`, or drops it when the interrupt is raised.
    pub(crate) fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.interrupt.check()?;
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                result = work => result,
                error = self.interrupt.raised() => Err(error),
            }
        })
    }

    /// Leaves the plan in `explained`, and returns the error that ends the command.
    pub(crate) fn end_with_plan(&self, plan: String) -> Error {
        _ = self.explained.as_ref().map(|explained| explained.set(plan));
        Error::invalid("only the plan was asked for")
    }
}
