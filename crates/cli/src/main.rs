//! Flags, progress and exit status. This crate knows no statistics, and nothing below it prints or exits.

mod closing;
mod commands;
mod config;
mod ending;
mod flags;
mod options;
mod progress;

use std::process::ExitCode;

use levelset_engine::{Error, STACK_BYTES};

use crate::{
    ending::Ending,
    flags::{Command, LogFormat},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = match config::parse() {
        Ok(flags) => flags.command,
        Err(error) => return ExitCode::from(refuse(&error)),
    };
    let (summary, process, urls): (_, _, Vec<&String>) = match &command {
        Command::Fit(fit) => {
            (fit.job.summary.clone(), &fit.job.process, fit.input.input.iter().chain([&fit.model]).collect())
        }
        Command::Apply(apply) => (
            apply.job.summary.clone(),
            &apply.job.process,
            apply.input.input.iter().chain([&apply.model, &apply.output]).collect(),
        ),
        Command::Worker(worker) => (None, &worker.process, Vec::new()),
    };
    progress::start_logs(process, matches!(command, Command::Worker(_)));
    let mut ending = Ending {
        summary,
        termination_log: process.termination_log.clone(),
        has_json_logs: process.log_format == LogFormat::Json,
    };
    if let Err(error) = ending.spare(urls.into_iter()) {
        return ExitCode::from(ending.report(Err(error)));
    }
    let result = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || commands::run(&command, &ending));
        thread.map_err(Error::transient)?.join().unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Error::invalid(format!("this is a bug in levelset: {}", message.unwrap_or("it panicked"))))
        })
    });
    ExitCode::from(ending.report(result))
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
    let urls: Vec<String> = ["input", "model"]
        .into_iter()
        .filter_map(config::early_value)
        .filter_map(|url| url.into_string().ok())
        .collect();
    _ = ending.spare(urls.iter());
    let text = error.to_string();
    ending.record_failure(&Error::invalid(
        text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().trim(),
    ))
}
