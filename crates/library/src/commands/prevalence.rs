//! `prevalence`: the mean calibrated probability of unlabelled rows.

use levelset_cluster::ClusterSummary;
use levelset_engine::{PrevalencePass, RowCounts};
use levelset_methods::prevalence::{Estimate, ValueEstimate};
use levelset_model::WeightKind;
use levelset_store::{Error, Places, Result};
use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
use crate::config::parse;
use crate::{
    config::{check::location, input::InputConfig, roles::check_weights},
    input_summary::InputSummary,
    job::{Context, Job},
    model_file::load_model,
};

/// What [`Job::prevalence`] counts. It needs `input` and `model`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct PrevalenceConfig {
    /// The rows to read.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// A model of probabilities that fit wrote.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL"))]
    pub model: String,
    /// Also estimate for each value of this column or SQL expression.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub per: Option<String>,
    /// The prediction to calibrate: a column, or a SQL expression [default: the fit's]
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub prediction: Option<String>,
    /// Each row's weight: a column, or a SQL expression. The fit's is not used.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub weight: Option<String>,
    /// Whether rescaling the weights changes nothing, or a weight of 3 stands for three rows [default: sampling]
    #[cfg_attr(feature = "clap", arg(long, value_name = "KIND", value_parser = parse::weight_kind()))]
    pub weights_are: Option<WeightKind>,
}

/// What [`Job::prevalence`] estimated.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct PrevalenceSummary {
    /// How many files were read, after pruning.
    pub files: usize,
    /// How many rows were read, used and skipped.
    pub rows: RowCounts,
    /// The estimate for all rows.
    #[serde(flatten)]
    pub overall: Estimate,
    /// The estimate for each value of `per`. It is empty without that.
    pub per: Vec<ValueEstimate>,
    /// Sentences for people.
    pub notes: Vec<String>,
    /// The versions of tables, what a query gave, and what was not read.
    #[serde(flatten)]
    pub input: InputSummary,
    /// What the workers did, if the session has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<ClusterSummary>,
}

impl Job<'_> {
    /// Estimates the rate of an event among rows that have no label.
    pub fn prevalence(self, config: &PrevalenceConfig) -> std::result::Result<PrevalenceSummary, crate::error::Error> {
        self.run(|context| prevalence(config, context))
    }
}

fn prevalence(config: &PrevalenceConfig, context: &Context) -> Result<PrevalenceSummary> {
    let weights_are = check_weights(config.weights_are.unwrap_or_default(), &config.weight)?;
    let (source, model_url) = (config.input.resolve()?, location("--model", &config.model)?);
    let mut model = load_model(&model_url)?;
    if !model.property.is_probability() {
        return Err(Error::invalid(format!(
            "--model {model_url} does not calibrate a probability, so it has no prevalence; fit one with --property probability"
        )));
    }
    model.roles.prediction = config.prediction.clone().unwrap_or(model.roles.prediction);
    let files = source.prune(context.list(&source, Places::default())?)?;
    let (weight, per) = (config.weight.clone(), config.per.clone());
    let pass = PrevalencePass { source: &source, model: &model, weight, weights_are, per };
    let (rows, tallies, weighting) = pass.run(&files, &context.runner)?;
    match rows {
        RowCounts { read: 0, .. } => return Err(source.no_rows()),
        RowCounts { used: 0, missing, zero_weight, invalid, .. } => {
            return Err(Error::invalid(format!(
                "there are no rows to use: {missing} lack a prediction or weight, {zero_weight} have zero weight, and {invalid} are invalid"
            )));
        }
        _ => {}
    }
    let support = model.support.as_ref();
    let overall = tallies.overall(support, weighting);
    let per = if config.per.is_some() { tallies.by_value(support, weighting) } else { Vec::new() };
    let unchanged = (model.patch_count() == 0).then(|| "The model has no patch, so it corrects nothing.".to_owned());
    let notes = note(&overall).into_iter().chain(unchanged).collect();
    Ok(PrevalenceSummary {
        files: files.len(),
        rows,
        overall,
        per,
        notes,
        input: context.input_summary(),
        workers: context.workers(),
    })
}

fn note(overall: &Estimate) -> Option<String> {
    const MANY_UNSEEN: f64 = 0.01;
    match overall.unseen_share {
        None => Some("The model keeps nothing of its fitting rows, so there is no interval; fit it again.".to_owned()),
        Some(share) => (share >= MANY_UNSEEN).then(|| {
            "Nothing vouches for the predictions in groups that the fit never saw; label some of those rows and fit again."
                .to_owned()
        }),
    }
}
