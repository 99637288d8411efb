//! `anomaly rank`: which synthetic anomalies are worth training on.

use levelset_anomaly::rank::{RankModel, RankReport, SAMPLE_ROWS};
use levelset_engine::{DecisionModel, FieldInput, Role, Sampling};
use levelset_store::{Error, Places, Result};
use serde::{Deserialize, Serialize};

use super::{
    flags::{self, MOST_FEATURES},
    summary::{DecisionSummary, Fitted, numbers},
};
use crate::{
    config::{check::location, input::InputConfig},
    job::{Context, Job},
};

/// What [`Job::anomaly_rank`] fits. It needs all of these.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct AnomalyRankConfig {
    /// The real training rows.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// The numeric columns in which rows are near or far.
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "A,B", value_delimiter = ',', required = true, help_heading = "Columns")
    )]
    pub features: Vec<String>,
    /// 1 for an anomaly and 0 for a normal row: a column, or a SQL expression.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Columns"))]
    pub label: String,
    /// A detector's probability that a candidate is an anomaly. Only apply reads it.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Columns"))]
    pub prediction: String,
    /// Where to write the model.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub model: String,
}

impl Job<'_> {
    /// Writes a model that scores candidate anomalies: high if they are realistic, and unlike normal rows.
    pub fn anomaly_rank(
        self,
        config: &AnomalyRankConfig,
    ) -> std::result::Result<DecisionSummary<RankReport>, crate::error::Error> {
        self.run(|context| fit(config, context))
    }
}

fn fit(config: &AnomalyRankConfig, context: &Context) -> Result<DecisionSummary<RankReport>> {
    let features = flags::columns("--features", &config.features, MOST_FEATURES)?;
    let (label, prediction) =
        (flags::needed("--label", &config.label)?, flags::needed("--prediction", &config.prediction)?);
    let (source, target) = (config.input.resolve()?, location("--model", &config.model)?);
    let files = source.prune(context.list(&source, Places::default().writes("--model", [&target]))?)?;
    let input = FieldInput::open(&source, &files, &context.runner)?;
    let fields = features.iter().map(|name| Role::Feature.of(name)).chain([Role::Label.of(label)]);
    let (rows, [normal, anomalies]) = input.sample(fields.collect(), Sampling::ByLabel, SAMPLE_ROWS)?;
    input.check_rows(&rows)?;

    context.runner.observer.begin("fitting", 1);
    let contamination = anomalies.population() as f64 / rows.used as f64;
    let columns = [numbers(&normal, 0..features.len())?, numbers(&anomalies, 0..features.len())?];
    let (model, report) =
        RankModel::fit(&features, prediction, [&columns[0], &columns[1]], contamination).map_err(Error::invalid)?;
    let (model, sampled_rows) = (DecisionModel::AnomalyRank(model), normal.len() + anomalies.len());
    Fitted { model, report, notes: Vec::new(), files: files.len(), rows, sampled_rows }
        .summary(context)?
        .published(&target)
}
