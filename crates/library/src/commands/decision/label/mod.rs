//! `anomaly label`: one round of asking people for labels.

mod labels;
mod record;

use levelset_anomaly::label::{self, Arm, LabelReport, Pool, Reward, SAMPLE_ROWS, Settings};
use levelset_engine::{DecisionModel, FieldInput, OutputOptions, Role, Sample, Sampling};
use levelset_store::{Error, Places, Result, list_inputs};
use serde::{Deserialize, Serialize};

use self::record::Records;
use super::{
    flags::{self, MOST_FEATURES},
    summary::{DecisionSummary, Fitted, numbers},
};
#[cfg(feature = "clap")]
use crate::config::parse;
use crate::{
    config::{
        check::{self, location},
        input::InputConfig,
    },
    job::{Context, Job},
};

const MOST_BATCH: usize = 1000;

/// What [`Job::anomaly_label`] does. It needs `input` with its `row_id`, `features`, `score`, `state`, `model` and
/// `output`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct AnomalyLabelConfig {
    /// The rows to choose from.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// The labels so far, with the columns of --row-id and `label`: 1 for an anomaly, 0 for a normal row. Repeatable.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Input"))]
    pub labels: Vec<String>,
    /// The numeric columns in which rows are near or far.
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "A,B", value_delimiter = ',', required = true, help_heading = "Method")
    )]
    pub features: Vec<String>,
    /// A detector's score, higher for anomalies: a column, or a SQL expression.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", allow_hyphen_values = true, help_heading = "Method"))]
    pub score: String,
    /// How many rows to ask for.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().batch, help_heading = "Method"))]
    pub batch: usize,
    /// The share of rows that the score alone would flag.
    #[cfg_attr(feature = "clap", arg(long, value_name = "G", default_value_t = Self::default().contamination, help_heading = "Method"))]
    pub contamination: f64,
    /// The costs of a false flag, a missed anomaly and an abstention [default: 1, 1, and the contamination times the
    /// second]
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "FP,FN[,ABSTAIN]", value_delimiter = ',', help_heading = "Method")
    )]
    pub costs: Vec<f64>,
    /// What labels are spent on.
    #[cfg_attr(feature = "clap", arg(long, value_enum, value_name = "NAME", default_value_t, help_heading = "Method"))]
    pub strategy: LabelStrategy,
    /// How ballad measures what a batch of labels changed.
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME", value_parser = parse::reward(), default_value = "entropy", help_heading = "Method"))]
    pub reward: Reward,
    /// A folder that keeps the rounds so far.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub state: String,
    /// Where to write the model.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub model: String,
    /// Gets the rows to label next: a .parquet or .csv file, or else a folder of Parquet.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub output: String,
    /// Replace existing output.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch(), help_heading = "Result"))]
    pub overwrite: bool,
}

/// What `anomaly label` spends labels on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum LabelStrategy {
    /// In each round, whichever of the other two last changed more.
    #[default]
    Ballad,
    /// The least confident rows, to improve the detector.
    Active,
    /// Random rows, to learn where to abstain.
    Reject,
}

impl Default for AnomalyLabelConfig {
    fn default() -> Self {
        Self {
            input: InputConfig::default(),
            labels: Vec::new(),
            features: Vec::new(),
            score: String::new(),
            batch: 10,
            contamination: 0.1,
            costs: Vec::new(),
            strategy: LabelStrategy::default(),
            reward: Reward::default(),
            state: String::new(),
            model: String::new(),
            output: String::new(),
            overwrite: false,
        }
    }
}

impl Job<'_> {
    /// Learns from the labels so far, writes a model, and writes the rows to label next.
    pub fn anomaly_label(
        self,
        config: &AnomalyLabelConfig,
    ) -> std::result::Result<DecisionSummary<LabelReport>, crate::error::Error> {
        self.run(|context| round(config, context))
    }
}

impl AnomalyLabelConfig {
    fn settings<'a>(&'a self, features: &'a [String]) -> Result<Settings<'a>> {
        check::within("--batch", Some(self.batch), 1..=MOST_BATCH)?;
        check::value("--contamination", self.contamination, flags::contamination)?;
        Ok(Settings {
            features,
            score: flags::needed("--score", &self.score)?,
            contamination: self.contamination,
            costs: flags::costs(&self.costs, self.contamination)?,
            batch: self.batch,
            arm: match self.strategy {
                LabelStrategy::Ballad => None,
                LabelStrategy::Active => Some(Arm::Active),
                LabelStrategy::Reject => Some(Arm::Reject),
            },
            reward: self.reward,
        })
    }
}

fn round(config: &AnomalyLabelConfig, context: &Context) -> Result<DecisionSummary<LabelReport>> {
    let features = flags::columns("--features", &config.features, MOST_FEATURES)?;
    let (settings, source, runner) = (config.settings(&features)?, config.input.resolve()?, &context.runner);
    let id = flags::needed("--row-id", source.row_id.as_deref().unwrap_or_default())?;
    let (target, folder) = (location("--model", &config.model)?, location("--state", &config.state)?);
    let (rows_target, overwrite) = (location("--output", &config.output)?, config.overwrite);
    let options = OutputOptions { target: rows_target, overwrite, partition_by: Vec::new(), prefix: String::new() };
    let label_files = match &config.labels[..] {
        [] => Vec::new(),
        urls => list_inputs(urls).map_err(|error| error.at("--labels"))?.files,
    };
    let places = Places::default()
        .reads("--labels", label_files.iter().map(|file| &file.entry.location))
        .writes("--model", [&target])
        .writes_rows(&options.target)
        .keeps_state(Some(&folder), record::is_record);
    let listed = context.list(&source, places)?;
    let output = options.open(listed.iter().chain(&label_files).map(|file| &file.entry.location))?;
    let files = source.prune(listed)?;
    let (records, mut state) = Records::open(folder, id)?;
    let given = labels::read(id, &label_files, source.skip_invalid, runner).map_err(|error| error.at("--labels"))?;

    let mut known: Vec<u64> = state.known_rows().chain(given.keys().copied()).collect();
    known.sort_unstable();
    let input = FieldInput::open(&source, &files, runner)?;
    let numeric = features.iter().map(|name| Role::Feature.of(name)).chain([Role::Score.of(settings.score)]);
    let (rows, samples) =
        input.sample(numeric.chain([Role::Id.of(id)]).collect(), Sampling::AndKnown(known), SAMPLE_ROWS)?;
    input.check_rows(&rows)?;
    let pool = pool(&samples, features.len() + 1)?;
    let (model, mut report) = label::play(&mut state, &given, &pool, &settings).map_err(Error::invalid)?;

    let publish = || {
        let (parts, schema) = input.select(state.asked(), &options, &output)?;
        let (model, notes) = (DecisionModel::AnomalyLabel(model), std::mem::take(&mut report.notes));
        let summary =
            Fitted { model, report, notes, files: files.len(), rows, sampled_rows: pool.sampled }.summary(context)?;
        // The state goes first. A run that is killed after it is repeated from it, and no row is shown that it lacks.
        records.save(&state)?;
        let summary = summary.published(&target)?;
        output.publish(&parts, &schema).map(|_| summary)
    };
    publish().inspect_err(|_| output.abandon())
}

/// The samples have `width` fields of numbers, and then the id.
fn pool([sample, known]: &[Sample; 2], width: usize) -> Result<Pool> {
    for own in [sample, known] {
        if let Some(row) = own.hashes().windows(2).position(|pair| pair[0] == pair[1]) {
            let id = own.texts(width)[row].unwrap_or_default();
            return Err(Error::invalid(format!("two rows have the --row-id `{id:.80}`, so a label could mean either")));
        }
    }
    let (mut ids, mut columns) = (sample.hashes(), numbers(sample, 0..width)?);
    // Both rise by hash, so the known rows that the sample lacks are the last.
    let known_ids = known.hashes();
    let start = known_ids.partition_point(|id| Some(id) <= ids.last());
    ids.extend(&known_ids[start..]);
    columns.iter_mut().zip(numbers(known, 0..width)?).for_each(|(column, more)| column.extend(&more[start..]));
    Ok(Pool { ids, columns, sampled: sample.len() })
}
