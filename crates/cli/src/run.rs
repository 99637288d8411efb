//! What a command and the program that runs it need of each other.

use levelset::{Error, Job, RecordBatch};

use crate::{ending::Outcome, process::ProcessFlags};

/// Where a command runs: in a process of its own, or within Python.
pub trait Host {
    /// The job, once the host can show its progress and cancel it.
    fn watch<'s>(&self, job: Job<'s>) -> Result<Job<'s>, Error>;

    /// For a command that has no log.
    fn warn(&self, text: &str);

    /// Rows in memory, in place of `--input`.
    fn batches(&self) -> Vec<RecordBatch> {
        Vec::new()
    }
}

pub trait Run {
    fn run(&self, host: &dyn Host) -> Result<Outcome, Error>;

    /// None for a command that only prints.
    fn process(&self) -> Option<&ProcessFlags> {
        None
    }

    fn summary(&self) -> Option<&String> {
        None
    }

    /// What it reads and writes, which the summary may not replace.
    fn urls(&self) -> Vec<String> {
        Vec::new()
    }
}
