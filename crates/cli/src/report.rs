//! `--report`.

use clap::Args;
use levelset_engine::{FitOptions, FitSummary, Result, Runner};

#[derive(Args)]
pub struct ReportFlags {}

impl ReportFlags {
    /// Before any work; `urls` are the job's own files.
    pub fn check(&self, _urls: Vec<&String>) -> Result<()> {
        Ok(())
    }

    pub fn write_fit(&self, _summary: &FitSummary, _options: &FitOptions, _runner: &Runner) -> Result<()> {
        Ok(())
    }
}
