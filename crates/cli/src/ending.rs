//! How a process ends: its output, its summary and its exit status, all in one place.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use levelset::{Error, FitSummary, InputSummary};
use levelset_store::{Location, Places, Reason};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    config,
    sparing::{check_not_settings, check_spares},
    text::printable,
};

const DONE: u8 = 0;
const GATE_FAILED: u8 = 1;
const WRONG: u8 = 2;
pub const TRY_AGAIN: u8 = 75;

/// The flags that name a file which the process reads.
const SETTINGS: [&str; 5] = ["config", "token-file", "tls-ca", "tls-cert", "tls-key"];

/// Kubernetes keeps 4,096 bytes of a termination message.
const TERMINATION_CHARS: usize = 1000;

/// What a command has to show.
#[derive(Default)]
pub struct Outcome {
    pub summary: Value,
    pub text: String,
    pub gate_failed: bool,
    /// Standard output has rows, so `text` may not go there.
    pub has_used_stdout: bool,
    /// The text of the model's file, for any command but `fit` that made one.
    pub model_text: Option<String>,
    /// All that a fit found, with its model.
    pub fit: Option<Box<FitSummary>>,
}

impl Outcome {
    pub fn new(summary: &impl Serialize, mut text: String, gate_failed: bool) -> Self {
        let summary = json!(summary);
        let InputSummary { tables, query, passed_over, .. } = InputSummary::deserialize(&summary).unwrap_or_default();
        let versions = tables.iter().map(|table| format!("Read version {} of {}.", table.version, table.location));
        let passed_over =
            passed_over.iter().filter(|each| each.reason != Reason::Marker).map(|each| format!("{each}."));
        let remarks = versions.chain(query.into_iter().flat_map(|query| query.notes)).chain(passed_over);
        let remarks: String = remarks.map(|remark| printable(&remark) + "\n").collect();
        // The last line stays last, since it is how the job ended.
        text.insert_str(text.trim_end().rfind('\n').map_or(0, |end| end + 1), &remarks);
        Self { summary, text, gate_failed, ..Self::default() }
    }
}

#[derive(Clone, Default)]
pub struct Ending {
    pub summary: Option<String>,
    pub termination_log: Option<PathBuf>,
    pub has_json_logs: bool,
}

impl Ending {
    pub fn report(&self, result: Result<Outcome, Error>) -> u8 {
        let delivered = result.and_then(|outcome| {
            self.write_summary(&outcome.summary)?;
            if outcome.has_used_stdout {
                _ = std::io::stderr().write_all(outcome.text.as_bytes());
            } else if self.summary.as_deref() != Some("-") {
                print(&outcome.text)?;
            }
            Ok(outcome)
        });
        match delivered {
            Ok(outcome) => {
                self.write_termination(outcome.text.lines().last().unwrap_or("done"));
                if outcome.gate_failed { GATE_FAILED } else { DONE }
            }
            Err(Error::Cancelled) => self.report(Err(Error::Transient("stopped by a signal".to_owned()))),
            Err(error) => {
                self.complain(&error);
                self.record_failure(&error)
            }
        }
    }

    /// Forgets a summary or a log that would replace one of the job's own files, and says so. `urls` are what the job
    /// reads and writes.
    pub fn spare(&mut self, urls: &[String]) -> Result<(), Error> {
        let local = |path: &Path| std::path::absolute(path).ok().map(Location::Local);
        let named = SETTINGS.into_iter().filter_map(config::early_value).filter_map(|path| local(path.as_ref()));
        let named: Vec<Location> = named.collect();
        let settings = Places::default().reads("a file of settings", &named);
        let log = self.termination_log.as_deref().and_then(local);
        let summary = self.summary.as_deref().filter(|&url| url != "-").and_then(|url| url.parse::<Location>().ok());
        let check_log = |log| check_spares("--termination-log", log, urls, &settings);
        let log_is_spared = log.iter().try_for_each(check_log).inspect_err(|_| self.termination_log = None);
        // Both may be a device, such as /dev/null.
        let settings = settings.writes("--termination-log", log.iter().filter(|log| log.stat().is_ok()));
        let check_summary = |summary: &Location| {
            check_spares("--summary", summary, urls, &settings)?;
            Places::check_target(summary).map_err(|error| error.at("--summary"))
        };
        summary.iter().try_for_each(check_summary).inspect_err(|_| self.summary = None)?;
        Ok(log_is_spared.and_then(|()| check_not_settings(urls, &named))?)
    }

    /// For a failure that has already been shown.
    pub fn record_failure(&self, error: &Error) -> u8 {
        let status = if matches!(error, Error::Invalid(_)) { WRONG } else { TRY_AGAIN };
        self.write_termination(&error.to_string());
        match self.write_summary(&json!({"error": error.to_string(), "exit_status": status})) {
            Err(unwritten) if unwritten != *error => self.complain(&unwritten),
            _ => {}
        }
        status
    }

    fn complain(&self, error: &Error) {
        if self.has_json_logs {
            tracing::error!("{error}");
        } else {
            let lines: Vec<String> = error.to_string().lines().map(printable).collect();
            _ = writeln!(std::io::stderr(), "error: {}", lines.join("\n"));
        }
    }

    pub fn write_summary(&self, summary: &Value) -> Result<(), Error> {
        let text = format!("{summary:#}\n");
        match self.summary.as_deref() {
            None => Ok(()),
            Some("-") => print(&text),
            Some(url) => url
                .parse::<Location>()
                .and_then(|target| target.put(text.into()))
                .map_err(|error| error.at("--summary").into()),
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
fn print(text: &str) -> Result<(), Error> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::Transient(format!("standard output: {error}")))
        }
        _ => Ok(()),
    }
}
