//! Flags, progress and exit status. This crate knows no statistics and no defaults, and nothing below it prints or exits.
//!
//! It is a part of the `levelset` program and of its Python package, not a stable API.

mod commands;
mod comparison;
mod config;
mod decision;
mod ending;
mod job;
mod piped;
mod process;
mod progress;
mod run;
mod signals;
mod sparing;
mod subcommands;
mod terminal;
mod text;

use std::ffi::OsString;

use levelset::Error;

use crate::{commands::Command, ending::Ending, process::LogFormat, terminal::Terminal};
pub use crate::{
    commands::Flags,
    ending::Outcome,
    run::Host,
    subcommands::{map_flags, runnable},
};

/// The whole life of a process, up to its exit status. The first argument is the program's name.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let command = match config::parse(arguments) {
        Ok(flags) => flags.command,
        Err(error) => return refuse(&error),
    };
    let (flags, process) = (command.flags(), command.flags().process());
    if let Some(process) = process {
        process.simd.into_iter().for_each(levelset_model::simd::limit);
        progress::start_logs(process, matches!(command, Command::Worker(_)));
    }
    let mut ending = Ending {
        summary: flags.summary().cloned(),
        termination_log: process.and_then(|process| process.termination_log.clone()),
        has_json_logs: process.is_some_and(|process| process.log_format == LogFormat::Json),
    };
    if let Err(error) = ending.spare(&flags.urls()) {
        return ending.report(Err(error));
    }
    let is_worker = matches!(command, Command::Worker(_));
    ending.report(flags.run(&Terminal { ending: &ending, process: process.filter(|_| !is_worker) }))
}

impl Flags {
    /// Runs the command within another program. It writes its `--summary`, and leaves the rest to the caller.
    pub fn run(&self, host: &dyn Host) -> Result<Outcome, Error> {
        let flags = self.command.flags();
        let mut ending = Ending { summary: flags.summary().cloned(), ..Ending::default() };
        ending.spare(&flags.urls())?;
        let outcome = flags.run(host).inspect_err(|error| _ = ending.record_failure(error))?;
        ending.write_summary(&outcome.summary).map(|()| outcome)
    }
}

/// Help and the version come this way too.
fn refuse(error: &clap::Error) -> u8 {
    _ = error.print();
    if !error.use_stderr() {
        return 0;
    }
    let mut ending = Ending {
        summary: config::early_value("summary").map(|url| url.to_string_lossy().into_owned()),
        termination_log: config::early_value("termination-log").map(Into::into),
        has_json_logs: false,
    };
    let urls: Vec<String> = ["input", "model", "against", "state"]
        .into_iter()
        .filter_map(config::early_value)
        .filter_map(|url| url.into_string().ok())
        .collect();
    _ = ending.spare(&urls);
    let text = error.to_string();
    ending.record_failure(&Error::Invalid(
        text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().trim().to_owned(),
    ))
}
