//! `apply`: write every row with its calibrated prediction, interval or set, and publish all or nothing.

use std::collections::BTreeMap;

use levelset_cluster::ClusterSummary;
use levelset_engine::{RowCounts, WritePass};
use levelset_store::{Error, PartitionCounts, Places, Result};
use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
use crate::config::parse;
use crate::{
    config::{check::location, input::InputConfig, output::OutputConfig},
    input_summary::InputSummary,
    job::{Context, Job},
    model_file::{load_stored, redirect_stored},
};

/// What [`Job::apply`] reads and writes. It needs `input`, `model` and `output`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct ApplyConfig {
    /// The rows to read.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// The model that fit, conformal, decide, anomaly or match wrote.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL"))]
    pub model: String,
    /// The prediction to calibrate: a column, or a SQL expression [default: the fit's]
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub prediction: Option<String>,
    /// The logged second part of a pair [default: the fit's]
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub risk_prediction: Option<String>,
    /// Where the rows go.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub output: OutputConfig,
    /// With --partition-by: replace the partitions that this run has rows for, and keep the others.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch(), help_heading = "Result"))]
    pub replace_partitions: bool,
    /// Leave _manifest.json out of an output folder, as polars needs to scan the folder without a glob.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch(), help_heading = "Result"))]
    pub no_manifest: bool,
}

/// What [`Job::apply`] wrote. A skipped row is written too, with a null.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ApplySummary {
    /// How many files were read, after pruning.
    pub files: usize,
    /// How many rows were read, used and skipped.
    pub rows: RowCounts,
    /// The names of the new columns.
    pub columns: Vec<String>,
    /// How many predictions were brought inside the model's clamp before they moved.
    pub clamped: u64,
    /// For each column, how many rows had a category that the model does not list.
    pub unseen: BTreeMap<String, u64>,
    /// With `replace_partitions`, how many partitions were added, replaced and kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<PartitionCounts>,
    /// The versions of tables, what a query gave, and what was not read.
    #[serde(flatten)]
    pub input: InputSummary,
    /// What the workers did, if the session has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<ClusterSummary>,
}

impl Job<'_> {
    /// Writes every input row with the columns that a model adds.
    pub fn apply(self, config: &ApplyConfig) -> std::result::Result<ApplySummary, crate::error::Error> {
        self.run(|context| apply(config, context))
    }
}

fn apply(config: &ApplyConfig, context: &Context) -> Result<ApplySummary> {
    let (source, mut options, runner) = (config.input.resolve()?, config.output.resolve()?, &context.runner);
    if config.replace_partitions && options.partition_by.is_empty() {
        return Err(Error::invalid("--replace-partitions needs --partition-by"));
    }
    options.overwrite |= config.replace_partitions;
    let model_url = location("--model", &config.model)?;
    let mut model = load_stored(&model_url)?;
    redirect_stored(&mut model, &config.prediction, &config.risk_prediction)?;
    let names = model.counted_columns();
    let listed =
        context.list(&source, Places::default().reads("the model", [&model_url]).writes_rows(&options.target))?;
    let mut output = options.open(listed.iter().map(|file| &file.entry.location).chain([&model_url]))?;
    if config.replace_partitions {
        output = output.replacing_partitions(&options.partition_by)?;
    }
    if config.no_manifest {
        output = output.without_manifest();
    }
    let files = source.prune(listed)?;

    let pass = WritePass { source: &source, options: &options, output: &output };
    let published = pass.run(model, &files, runner).and_then(|staged| {
        runner.interrupt.check()?;
        runner.observer.begin("publishing", 1);
        output.publish(&staged.parts, &staged.schema).map(|partitions| (staged, partitions))
    });
    let (staged, partitions) = published.inspect_err(|_| output.abandon())?;
    Ok(ApplySummary {
        files: files.len(),
        rows: staged.rows,
        columns: staged.columns,
        clamped: staged.clamped,
        unseen: names.into_iter().zip(staged.unseen).filter(|(_, rows)| *rows > 0).collect(),
        partitions,
        input: context.input_summary(),
        workers: context.workers(),
    })
}
