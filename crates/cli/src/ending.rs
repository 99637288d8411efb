//! How a process ends: its output, its summary and its exit status, all in one place.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use levelset_engine::{Error, ErrorKind, Location, Result};
use serde_json::{Value, json};

use crate::text::printable;

const DONE: u8 = 0;
const GATE_FAILED: u8 = 1;
const WRONG: u8 = 2;
pub const TRY_AGAIN: u8 = 75;

/// Kubernetes keeps 4,096 bytes of a termination message.
const TERMINATION_CHARS: usize = 1000;

#[derive(Default)]
pub struct Outcome {
    pub summary: Value,
    pub text: String,
    pub gate_failed: bool,
}

#[derive(Clone, Default)]
pub struct Ending {
    pub summary: Option<String>,
    pub termination_log: Option<PathBuf>,
    pub has_json_logs: bool,
}

impl Ending {
    pub fn report(&self, result: Result<Outcome>) -> u8 {
        let delivered = result.and_then(|outcome| {
            self.write_summary(&outcome.summary)?;
            if self.summary.as_deref() != Some("-") {
                print(&outcome.text)?;
            }
            Ok(outcome)
        });
        match delivered {
            Ok(outcome) => {
                self.write_termination(outcome.text.lines().last().unwrap_or("done"));
                if outcome.gate_failed { GATE_FAILED } else { DONE }
            }
            Err(error) => {
                self.complain(&error);
                self.record_failure(&error)
            }
        }
    }

    /// Forgets a summary that would replace one of the job's own files, and says so.
    pub fn spare<'a>(&mut self, mut urls: impl Iterator<Item = &'a String>) -> Result<()> {
        let Some(summary) =
            self.summary.as_deref().filter(|&url| url != "-").and_then(|url| url.parse::<Location>().ok())
        else {
            return Ok(());
        };
        let is_data = [".parquet", ".csv", ".tsv", ".jsonl", ".arrow"]
            .iter()
            .any(|end| summary.name().to_lowercase().ends_with(end));
        if !is_data && !urls.any(|url| url.trim_start_matches('@').parse().is_ok_and(|other| summary.holds(&other))) {
            return Ok(());
        }
        self.summary = None;
        Err(Error::invalid(format!(
            "--summary {summary} would replace data or the model; give it a .json file of its own"
        )))
    }

    /// For a failure that has already been shown.
    pub fn record_failure(&self, error: &Error) -> u8 {
        let status = if error.kind == ErrorKind::Invalid { WRONG } else { TRY_AGAIN };
        self.write_termination(&error.message);
        match self.write_summary(&json!({"error": error.message, "exit_status": status})) {
            Err(unwritten) if unwritten.message != error.message => self.complain(&unwritten),
            _ => {}
        }
        status
    }

    fn complain(&self, error: &Error) {
        if self.has_json_logs {
            tracing::error!("{error}");
        } else {
            let lines: Vec<String> = error.message.lines().map(printable).collect();
            _ = writeln!(std::io::stderr(), "error: {}", lines.join("\n"));
        }
    }

    fn write_summary(&self, summary: &Value) -> Result<()> {
        let text = format!("{summary:#}\n");
        match self.summary.as_deref() {
            None => Ok(()),
            Some("-") => print(&text),
            Some(url) => url
                .parse::<Location>()
                .and_then(|target| target.put(text.into()))
                .map_err(|error| error.at("--summary")),
        }
    }

    fn write_termination(&self, line: &str) {
        // Written in place: the kubelet mounts this very file.
        let write = |path: &Path| std::fs::write(path, format!("{line:.TERMINATION_CHARS$}\n"));
        if let Some(Err(error)) = self.termination_log.as_deref().map(write) {
            tracing::warn!("--termination-log could not be written: {error}");
        }
    }
}

/// A closed pipe is quiet.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::transient(format!("standard output: {error}")))
        }
        _ => Ok(()),
    }
}
