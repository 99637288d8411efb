//! What all commands that read rows share: a summary, a plan, workers and pipes.

use clap::{Args, builder::BoolishValueParser};
use levelset::{ClusterConfig, Error, InputConfig, Job, OutputConfig, Session};

use crate::{
    config,
    ending::Outcome,
    piped::PipedOutput,
    process::ProcessFlags,
    run::{Host, Run},
    text::printable,
};

/// The config of a command that reads rows.
pub trait JobCommand: Args + Clone {
    fn input(&mut self) -> &mut InputConfig;

    /// Where its rows go, if that may be standard output.
    fn output(&mut self) -> Option<&mut OutputConfig> {
        None
    }

    /// What it reads and writes beside its input. The summary may replace none of them.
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
    fn run(&self, host: &dyn Host) -> Result<Outcome, Error> {
        let (mut command, resources) = (self.command.clone(), self.process.session_config());
        command.input().batches = host.batches();
        // A variable's value is seen by no other user of the machine. A flag comes later, and so wins.
        command.input().catalog_option.splice(..0, config::catalog_secrets());
        let piped = command
            .output()
            .and_then(|output| PipedOutput::open(output, &resources, self.summary.as_deref()).transpose());
        let piped = piped.transpose()?;
        // Workers could not write to this machine's disk.
        let alone = piped.as_ref().map(|_| ClusterConfig::default());
        let session = Session::on_workers(resources, alone.as_ref().unwrap_or(&self.cluster))?;
        let job = host.watch(session.job())?;
        if self.explain {
            let plan = job.plan(|job| command.run(job))?;
            let lines: String = plan.lines().map(|line| printable(line) + "\n").collect();
            return Ok(Outcome::new(&serde_json::json!({ "plan": plan }), lines, false));
        }
        let outcome = command.run(job)?;
        match piped {
            Some(piped) => piped.deliver(outcome),
            None => Ok(outcome),
        }
    }

    fn process(&self) -> Option<&ProcessFlags> {
        Some(&self.process)
    }

    fn summary(&self) -> Option<&String> {
        self.summary.as_ref()
    }

    fn urls(&self) -> Vec<String> {
        let InputConfig { input, source, .. } = std::mem::take(self.command.clone().input());
        let sources = source.iter().filter_map(|source| Some(source.split_once('=')?.1.to_owned()));
        input
            .into_iter()
            .chain(sources)
            .chain(self.command.urls().into_iter().cloned())
            .filter(|url| url != "-")
            .collect()
    }
}
