//! How these commands end: the model is published, and summarised.

use levelset_cluster::ClusterSummary;
use levelset_engine::{DecisionModel, RowCounts, Sample};
use levelset_store::{Error, Location, Result};
use serde::Serialize;

use crate::{input_summary::InputSummary, job::Context};

/// What an `anomaly` command, `match` or `decide` found.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct DecisionSummary<R> {
    /// How many files were read, after pruning.
    pub files: usize,
    /// How many rows were read, used and skipped.
    pub rows: RowCounts,
    /// How many of the used rows were in the fit's sample. It is 0 if the fit needed none.
    pub sampled_rows: usize,
    /// The command's own figures.
    #[serde(flatten)]
    pub report: R,
    /// Sentences for people.
    pub notes: Vec<String>,
    /// The text of the model's file.
    #[serde(skip)]
    pub model: String,
    /// The versions of tables, what a query gave, and what was not read.
    #[serde(flatten)]
    pub input: InputSummary,
    /// What the workers did, if the session has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<ClusterSummary>,
}

/// All that a fit gave.
pub(super) struct Fitted<R> {
    pub model: DecisionModel,
    pub report: R,
    pub notes: Vec<String>,
    pub files: usize,
    pub rows: RowCounts,
    pub sampled_rows: usize,
}

impl<R> Fitted<R> {
    /// Fails if the job was cancelled meanwhile, or if the model would not load.
    pub fn summary(self, context: &Context) -> Result<DecisionSummary<R>> {
        context.runner.interrupt.check()?;
        let Self { model, report, mut notes, files, rows, sampled_rows } = self;
        let model = model.to_json();
        DecisionModel::from_json(model.as_bytes())
            .map_err(|error| Error::invalid(format!("the model is not written, since it would not load: {error}")))?;
        if (1..rows.used).contains(&(sampled_rows as u64)) {
            notes.insert(
                0,
                format!("The fit used a sample of {sampled_rows} of the {} rows; apply scores every row.", rows.used),
            );
        }
        let (input, workers) = (context.input_summary(), context.workers());
        Ok(DecisionSummary { files, rows, sampled_rows, report, notes, model, input, workers })
    }
}

impl<R> DecisionSummary<R> {
    pub(super) fn published(self, target: &Location) -> Result<Self> {
        target.put(self.model.clone().into()).map(|()| self)
    }
}

/// These fields of a sample of rows, which are numbers.
pub(super) fn numbers(sample: &Sample, fields: std::ops::Range<usize>) -> Result<Vec<Vec<f64>>> {
    if sample.is_empty() && sample.population() > 0 {
        return Err(Error::invalid(format!(
            "{} rows share one --row-id, so no sample can be drawn by it",
            sample.first_left_out()
        )));
    }
    Ok(fields.map(|field| sample.numbers(field)).collect())
}
