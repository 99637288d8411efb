//! `levelset export`.

use clap::Args;
use levelset::{Error, ExportConfig, Session, SessionConfig};

use crate::{
    ending::Outcome,
    run::{Host, Run},
    text::{place, printable},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset export --model model.json --sql duckdb --table logs > calibrated.sql
  levelset export --model model.json --sql bigquery --table my-project.ads.clicks --output-prefix ctr_
  levelset export --model model.json --onnx model.onnx";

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
    fn run(&self, host: &dyn Host) -> Result<Outcome, Error> {
        let summary = Session::new(SessionConfig::default())?.job().export(&self.export)?;
        summary.notes.iter().for_each(|note| host.warn(&printable(note)));
        let text = match (&summary.inputs, &self.export.onnx) {
            (Some(inputs), Some(url)) if summary.sql.is_empty() => {
                let inputs = inputs.iter().map(|input| format!("  {} ({})\n", printable(&input.name), input.element));
                let outputs = printable(&summary.columns.join("`, `"));
                format!("Inputs:\n{}Wrote {}, which gives `{outputs}`.\n", inputs.collect::<String>(), place(url))
            }
            _ => summary.sql.clone(),
        };
        Ok(Outcome::new(&summary, text, false))
    }

    fn summary(&self) -> Option<&String> {
        self.summary.as_ref()
    }

    fn urls(&self) -> Vec<String> {
        [&self.export.model].into_iter().chain(&self.export.onnx).cloned().collect()
    }
}
