//! `explain`: say what a model does, and why a row moved.

use levelset_cluster::ClusterSummary;
use levelset_engine::{RowCounts, sample_rows};
use levelset_methods::explain::{self, Explanation};
use levelset_model::{AnyModel, Kind, Link, PropertyName};
use levelset_store::{Error, Places, Result};
use serde::{Deserialize, Serialize};

use crate::{
    config::{
        check::{self, location, refuse_if},
        input::InputConfig,
    },
    input_summary::InputSummary,
    job::{Context, Job},
    model_file::{load_any_model, redirect},
};

/// What [`Job::explain`] explains. It needs `model`; with `input`, it explains rows too.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(mut_arg("input", |flag| flag.required(false))))]
pub struct ExplainConfig {
    /// The rows to explain, if any. They need no label.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// A model that fit wrote.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL"))]
    pub model: String,
    /// The prediction to calibrate: a column, or a SQL expression [default: the fit's]
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub prediction: Option<String>,
    /// The logged second part of a pair [default: the fit's]
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub risk_prediction: Option<String>,
    /// How many groups the summary lists.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().max_groups))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Result"))]
    pub max_groups: u32,
    /// How many rows the summary explains, from the first on; choose them with --where.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().max_rows))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Result"))]
    pub max_rows: u32,
}

impl Default for ExplainConfig {
    fn default() -> Self {
        Self {
            input: InputConfig::default(),
            model: String::new(),
            prediction: None,
            risk_prediction: None,
            max_groups: 1000,
            max_rows: 1000,
        }
    }
}

/// What [`Job::explain`] says of a model.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ExplainSummary {
    /// What the model predicts.
    pub property: PropertyName,
    /// The method that made it.
    pub kind: Kind,
    /// The scale that its shifts are on.
    pub link: Link,
    /// The same for the second part of a pair.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk_link: Option<Link>,
    /// How many rounds it has.
    pub rounds: usize,
    /// How many patches those have.
    pub patches: usize,
    /// How many files were read, after pruning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<usize>,
    /// How many rows were read, used and skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<RowCounts>,
    /// The columns, the groups and the rows' paths.
    #[serde(flatten)]
    pub explanation: Explanation,
    /// The versions of tables, what a query gave, and what was not read.
    #[serde(flatten)]
    pub input: InputSummary,
    /// What the workers did, if the session has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<ClusterSummary>,
}

impl Job<'_> {
    /// Says what a model does by column and group, and traces rows from their prediction to their output.
    pub fn explain(self, config: &ExplainConfig) -> std::result::Result<ExplainSummary, crate::error::Error> {
        self.run(|context| explain(config, context))
    }
}

fn explain(config: &ExplainConfig, context: &Context) -> Result<ExplainSummary> {
    check::within("--max-groups", Some(config.max_groups), 1..=100_000)?;
    check::within("--max-rows", Some(config.max_rows), 0..=100_000)?;
    let url = location("--model", &config.model)?;
    let mut model = load_any_model(&url)?;
    redirect(&mut model, &config.prediction, &config.risk_prediction)?;
    let AnyModel::Fitted(model) = model else {
        return Err(Error::invalid(format!(
            "--model {url} is a model of `conformal`, and explain needs one of `fit`; `audit` shows its coverage and widths by group"
        )));
    };

    let (mut files, mut rows, mut sample) = (None, None, None);
    if config.input.is_given() {
        let source = config.input.resolve()?;
        let listed = source.prune(context.list(&source, Places::default())?)?;
        let (counts, sampled) = sample_rows(&source, &model, config.max_rows as usize, &listed, &context.runner)?;
        if counts.read == 0 {
            return Err(source.no_rows());
        }
        refuse_if(counts.used == 0, "there are no rows to use: each lacks a prediction, or is invalid")?;
        (files, rows, sample) = (Some(listed.len()), Some(counts), Some(sampled));
    }
    let explanation = explain::explain(&model, sample, config.max_groups as usize).map_err(Error::invalid)?;
    context.runner.interrupt.check()?;
    Ok(ExplainSummary {
        property: model.property.clone(),
        kind: model.kind,
        link: model.scale.link,
        risk_link: model.risk.as_ref().map(|risk| risk.scale.link),
        rounds: model.rounds.len(),
        patches: model.patch_count(),
        files,
        rows,
        explanation,
        input: context.input_summary(),
        workers: context.workers(),
    })
}
