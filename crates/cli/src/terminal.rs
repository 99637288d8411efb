//! The host of a command that has a process of its own.

use levelset::{Error, Job};

use crate::{ending::Ending, process::ProcessFlags, progress::Progress, run::Host, signals::cancel_on_signal};

pub struct Terminal<'a> {
    pub ending: &'a Ending,
    /// None for a command that has no progress to show.
    pub process: Option<&'a ProcessFlags>,
}

impl Host for Terminal<'_> {
    fn watch<'s>(&self, job: Job<'s>) -> Result<Job<'s>, Error> {
        cancel_on_signal(job.canceller(), self.ending)?;
        Ok(self.process.into_iter().fold(job, |job, process| job.with_observer(Progress::new(process))))
    }

    fn warn(&self, text: &str) {
        eprintln!("warning: {text}");
    }
}
