//! Flags, progress and exit status. This crate knows no statistics and no defaults, and nothing below it prints or exits.

mod commands;
mod comparison;
mod config;
mod ending;
mod job;
mod piped;
mod process;
mod progress;
mod run;
mod signals;
mod sparing;
mod text;

use std::process::ExitCode;

use levelset::Error;

use crate::{commands::Command, ending::Ending, process::LogFormat};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = match config::parse() {
        Ok(flags) => flags.command,
        Err(error) => return ExitCode::from(refuse(&error)),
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
        return ExitCode::from(ending.report(Err(error)));
    }
    ExitCode::from(ending.report(flags.run(&ending)))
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
