//! `levelset export`.

use clap::Args;
use levelset::{Error, ExportConfig, Session, SessionConfig};

use crate::{
    ending::{Ending, Outcome},
    run::Run,
};

pub const EXAMPLES: &str = "\
Examples:
  levelset export --model model.json --sql duckdb --table logs > calibrated.sql
  levelset export --model model.json --sql bigquery --table my-project.ads.clicks --output-prefix ctr_";

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    export: ExportConfig,
    /// Write the result as JSON, on failure too; - is standard output
    #[arg(long, value_name = "URL")]
    summary: Option<String>,
    /// A TOML file of flags: common keys, and a table per command
    #[arg(long, value_name = "FILE")]
    config: Option<std::path::PathBuf>,
}

impl Run for Flags {
    fn run(&self, _: &Ending) -> Result<Outcome, Error> {
        let summary = Session::new(SessionConfig::default())?.job().export(&self.export)?;
        summary.notes.iter().for_each(|note| eprintln!("warning: {note}"));
        Ok(Outcome::new(&summary, summary.sql.clone(), false))
    }

    fn summary(&self) -> Option<&String> {
        self.summary.as_ref()
    }

    fn urls(&self) -> Vec<String> {
        vec![self.export.model.clone()]
    }
}
