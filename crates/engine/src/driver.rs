//! The one driver, whatever the executor: it keeps a job's log, sends requests and merges the replies.

use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use levelset_store::{Error, Result};
use tokio::runtime::Handle;

use crate::{
    Executor, Interrupt, Work,
    wire::{self, Reply, Request, Update},
};

/// Told how far a job is.
pub trait Observer: Send + Sync {
    fn begin(&self, stage: &str, total: u64);
    fn advance(&self, amount: u64);
}

/// What a command needs to run. Commands block, so call them from outside the runtime.
pub struct Runner {
    pub executor: Arc<dyn Executor>,
    pub runtime: Handle,
    pub interrupt: Interrupt,
    pub observer: Arc<dyn Observer>,
}

pub(crate) struct Driver<'a> {
    runner: &'a Runner,
    job: String,
    log: Vec<Bytes>,
}

impl<'a> Driver<'a> {
    pub fn new(runner: &'a Runner) -> Self {
        Self { runner, job: uuid::Uuid::new_v4().simple().to_string(), log: Vec::new() }
    }

    pub fn push(&mut self, update: &Update) {
        self.log.push(wire::encode_update(update));
    }

    /// The merged reply for all items, of which there is at least one.
    pub fn run(&self, stage: &str, request: &Request, sizes: &[u64]) -> Result<Reply> {
        let Runner { executor, runtime, interrupt, observer } = self.runner;
        interrupt.check()?;
        observer.begin(stage, sizes.iter().sum());
        let merged: Mutex<Option<Reply>> = Mutex::default();
        let accept = |bytes: Bytes| {
            let reply = wire::decode::<Result<Reply>>(&bytes)??;
            drop(bytes);
            match &mut *merged.lock().unwrap_or_else(PoisonError::into_inner) {
                Some(merged) => merged.merge(reply),
                empty => *empty = Some(reply),
            }
            Ok(())
        };
        let item_done = |item: u32| observer.advance(sizes.get(item as usize).copied().unwrap_or(0));
        let work = Work {
            job: &self.job,
            log: &self.log,
            request: wire::encode(request),
            sizes,
            item_done: &item_done,
            accept: &accept,
        };
        runtime.block_on(async {
            tokio::select! {
                result = executor.run(work) => result,
                error = interrupt.raised() => Err(error),
            }
        })?;
        merged.into_inner().unwrap_or_else(PoisonError::into_inner).ok_or_else(|| Error::transient("no reply came"))
    }
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        self.runner.runtime.block_on(self.runner.executor.release(&self.job));
    }
}
