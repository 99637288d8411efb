//! What all commands that read rows share: a summary, workers, a progress bar and signals.

use clap::{Args, builder::BoolishValueParser};
use levelset::{ClusterConfig, Error, Job, Session};

use crate::{
    ending::{Ending, Outcome},
    process::ProcessFlags,
    progress::Progress,
    run::Run,
    signals::cancel_on_signal,
    text::printable,
};

/// The config of a command that reads rows.
pub trait JobCommand: Args {
    /// What it reads and writes, which the summary may not replace.
    fn urls(&self) -> Vec<&String>;

    /// Calls the library, and words the result for people.
    fn run(&self, job: Job) -> Result<Outcome, Error>;
}

#[derive(Args)]
pub struct JobFlags<C: JobCommand> {
    #[command(flatten)]
    command: C,
    /// Write the result as JSON, on failure too; - is standard output
    #[arg(long, value_name = "URL", help_heading = "Result")]
    summary: Option<String>,
    /// Print the plan of a pass over the rows, and stop
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Result")]
    explain: bool,
    #[command(flatten)]
    cluster: ClusterConfig,
    #[command(flatten)]
    process: ProcessFlags,
}

impl<C: JobCommand> Run for JobFlags<C> {
    fn run(&self, ending: &Ending) -> Result<Outcome, Error> {
        let session = Session::on_workers(self.process.session_config(), &self.cluster)?;
        let job = session.job().with_observer(Progress::new(&self.process));
        cancel_on_signal(job.canceller(), ending)?;
        if self.explain {
            let plan = job.plan(|job| self.command.run(job))?;
            let lines: String = plan.lines().map(|line| printable(line) + "\n").collect();
            return Ok(Outcome::new(&serde_json::json!({ "plan": plan }), lines, false));
        }
        self.command.run(job)
    }

    fn process(&self) -> Option<&ProcessFlags> {
        Some(&self.process)
    }

    fn summary(&self) -> Option<&String> {
        self.summary.as_ref()
    }

    fn urls(&self) -> Vec<&String> {
        self.command.urls()
    }
}
