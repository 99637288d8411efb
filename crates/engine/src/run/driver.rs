//! The one driver, alone or on workers: it keeps a job's state and log, and runs each pass's plan.

use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use levelset_store::{Error, Result};

use super::runner::{Runner, Work, Workers};
use crate::{
    aggregate::{
        aggregation::{Aggregation, Share, partials},
        job::{Job, Update},
        registry::Request,
    },
    exec::{
        function::{STATE_SCHEMA, Stages},
        node::{Node, Plan, describe},
        queue::OnDone,
        wire,
    },
};

pub(crate) struct Driver<'a> {
    runner: &'a Runner,
    workers: Option<&'a Arc<dyn Workers>>,
    id: String,
    /// This process's copy. With workers it has no rounds, and holds no rows.
    pub job: Job,
    /// Empty without workers.
    log: Vec<Bytes>,
}

impl<'a> Driver<'a> {
    /// A job that `is_local` stays in this process, even if there are workers.
    pub fn new(runner: &'a Runner, is_local: bool) -> Self {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let workers = runner.workers.as_ref().filter(|_| !is_local);
        Self { runner, workers, job: runner.executor.begin(&id), id, log: Vec::new() }
    }

    pub fn push(&mut self, update: Update) -> Result<()> {
        if self.workers.is_some() {
            self.log.push(wire::encode_named(&update));
            if let Update::Round(_) = update {
                return Ok(());
            }
        }
        self.job.take(update)
    }

    /// Runs a pass over all chunks. `stage` is what the progress bar says.
    pub fn run<A: Aggregation>(&self, stage: &str, request: A) -> Result<A::Partial> {
        // A query's parts were dealt out before their sizes were known, and must stay where they were computed.
        let size = |rows| if self.job.query().is_ok() { 1 } else { rows };
        let sizes: Arc<[u64]> = self.job.table()?.chunks.iter().map(|chunk| size(chunk.rows)).collect();
        if self.runner.explained.is_some() {
            return Err(self.runner.end_with_plan(self.explain(request, sizes)?));
        }
        self.run_items(stage, request, sizes)
    }

    /// The same over the first chunk alone. A query's parts cannot be told apart so, and are all read.
    pub fn run_on_first_chunk<A: Aggregation>(&self, stage: &str, request: A) -> Result<A::Partial> {
        match self.job.query() {
            Ok(_) => self.run(stage, request),
            Err(_) => self.run_items(stage, request, [self.job.table()?.chunks[0].rows].into()),
        }
    }

    /// Runs a pass over items of these sizes, of which there is at least one.
    pub fn run_items<A: Aggregation>(&self, stage: &str, request: A, sizes: Arc<[u64]>) -> Result<A::Partial> {
        let Runner { executor, observer, .. } = self.runner;
        observer.begin(stage, sizes.iter().sum());
        let stages = Stages::<A>::new(A::name());
        let output = match self.workers {
            None => {
                let (job, share, stages) = (self.job.clone(), self.share(sizes), stages.clone());
                self.runner.wait(executor.run(move || stages.finish(partials(request, &job, share, &stages)?)))?
            }
            Some(workers) => {
                let plan = stages.finish(retrying(workers, self.work(&request, sizes)))?;
                let output = self.runner.wait(async { executor.execute(&plan, 0).try_next().await })?;
                output.ok_or_else(|| Error::bug("a plan gave no result"))?
            }
        };
        stages.result(&output)
    }

    fn explain<A: Aggregation>(&self, request: A, sizes: Arc<[u64]>) -> Result<String> {
        let (stages, share) = (Stages::<A>::new(A::name()), self.share(sizes.clone()));
        let Some(workers) = self.workers else {
            return Ok(describe(&stages.finish(partials(request, &self.job, share, &stages)?)?));
        };
        let work = self.work(&request, sizes);
        let head = describe(&stages.finish(retrying(workers, work.clone()))?);
        let task = describe(&work.request.plan(&self.job, share)?);
        let placed = self.runner.wait(workers.clone().explain(work))?;
        let placed: String = placed.lines().map(|line| format!("    {line}\n")).collect();
        Ok(format!("{head}{placed}\nEach TaskExec runs this, on its own chunks and its worker's threads:\n{task}"))
    }

    fn share(&self, sizes: Arc<[u64]>) -> Share {
        self.runner.executor.share((0..sizes.len() as u32).collect(), self.progress(sizes))
    }

    fn work<A: Aggregation>(&self, request: &A, sizes: Arc<[u64]>) -> Work {
        let on_done = self.progress(sizes.clone());
        // A query's parts would have to be computed again, from all its sources.
        let is_repeatable = A::IS_REPEATABLE && self.job.query().is_err();
        Work {
            job: self.id.clone(),
            log: self.log.clone(),
            request: Request::new(request),
            sizes,
            is_repeatable,
            on_done,
        }
    }

    fn progress(&self, sizes: Arc<[u64]>) -> OnDone {
        let observer = self.runner.observer.clone();
        Arc::new(move |item| observer.advance(sizes.get(item as usize).copied().unwrap_or(0)))
    }
}

/// Gives the workers' partial results. It plans the pass again for the chunks of any that it loses.
fn retrying(workers: &Arc<dyn Workers>, work: Work) -> Plan {
    let workers = workers.clone();
    Node::new("RetryExec", STATE_SCHEMA.clone(), 1, move |_, _| workers.clone().run(work.clone())).into_plan()
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        self.runner.executor.release(&self.id);
        if let Some(workers) = self.workers {
            self.runner.runtime.block_on(workers.release(&self.id));
        }
    }
}
