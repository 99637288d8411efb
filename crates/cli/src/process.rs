//! The flags of the process, which jobs and workers share.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use levelset::SessionConfig;

#[derive(Args)]
#[command(next_help_heading = "Process")]
pub struct ProcessFlags {
    /// A TOML file of flags: common keys, and a table per command
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    session: SessionConfig,
    /// The widest vector instructions to use: baseline, avx2 or avx512. Results are the same [default: the processor's]
    #[arg(long, value_name = "WIDTH")]
    pub simd: Option<levelset_model::simd::Width>,
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// error, warn, info or debug [default: warn for a job with text logs, else info]
    #[arg(long, value_name = "LEVEL")]
    pub log_level: Option<tracing::Level>,
    /// Write one line on how the process ended to this file, such as /dev/termination-log
    #[arg(long, value_name = "FILE")]
    pub termination_log: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl ProcessFlags {
    pub fn session_config(&self) -> SessionConfig {
        let token = std::env::var("LEVELSET_TOKEN").ok().filter(|secret| !secret.is_empty());
        SessionConfig { token, ..self.session.clone() }
    }
}
