//! `anomaly threshold`: how many rows are anomalous, which, and how sure each flag is.

use levelset_anomaly::threshold::{self, Contamination, Prior, SAMPLE_ROWS, ScoreRange, ThresholdReport};
use levelset_engine::{DecisionModel, FieldInput, Role, Sampling};
use levelset_store::{Error, Places, Result};
use serde::{Deserialize, Serialize};

use super::{
    flags,
    summary::{DecisionSummary, Fitted, numbers},
};
#[cfg(feature = "clap")]
use crate::config::parse;
use crate::{
    config::{
        check::{self, location, refuse_if},
        input::InputConfig,
    },
    job::{Context, Job},
};

/// The estimate's time grows with the square of their number.
const MOST_SCORES: usize = 16;

/// What [`Job::anomaly_threshold`] fits. It needs `input`, `score` and `model`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct AnomalyThresholdConfig {
    /// The rows to read.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// A detector's score, higher for anomalies: a column, or a SQL expression. Repeatable: the first is thresholded,
    /// and all serve to estimate the contamination.
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "X", required = true, allow_hyphen_values = true, help_heading = "Method")
    )]
    pub score: Vec<String>,
    /// The share of rows that are anomalies [default: estimated]
    #[cfg_attr(feature = "clap", arg(long, value_name = "G", value_parser = parse::number(flags::contamination), help_heading = "Method"))]
    pub contamination: Option<f64>,
    /// For the estimate: the chance, before the scores are seen, that there is no anomaly.
    #[cfg_attr(feature = "clap", arg(long, value_name = "P", default_value_t = Self::default().prior_zero, help_heading = "Method"))]
    pub prior_zero: f64,
    /// The same, that over 15% of rows are anomalies.
    #[cfg_attr(feature = "clap", arg(long, value_name = "P", default_value_t = Self::default().prior_high, help_heading = "Method"))]
    pub prior_high: f64,
    /// Abstain unless the confidence is higher [default: 1 - 2 exp(-32), or 0.95 if the contamination is estimated]
    #[cfg_attr(feature = "clap", arg(long, value_name = "C", help_heading = "Method"))]
    pub min_confidence: Option<f64>,
    /// For the cost bound: the costs of a false flag, a missed anomaly and an abstention [default: 1, 1, and the
    /// contamination times the second]
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "FP,FN[,ABSTAIN]", value_delimiter = ',', help_heading = "Method")
    )]
    pub costs: Vec<f64>,
    /// Where to write the model.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub model: String,
}

impl Default for AnomalyThresholdConfig {
    fn default() -> Self {
        Self {
            input: InputConfig::default(),
            score: Vec::new(),
            contamination: None,
            prior_zero: 0.01,
            prior_high: 0.01,
            min_confidence: None,
            costs: Vec::new(),
            model: String::new(),
        }
    }
}

impl Job<'_> {
    /// Writes a model that flags high anomaly scores, each with a confidence, and abstains where that is low.
    pub fn anomaly_threshold(
        self,
        config: &AnomalyThresholdConfig,
    ) -> std::result::Result<DecisionSummary<ThresholdReport>, crate::error::Error> {
        self.run(|context| fit(config, context))
    }
}

impl AnomalyThresholdConfig {
    fn check(&self) -> Result<()> {
        refuse_if(self.score.is_empty(), "--score is needed")?;
        refuse_if(self.score.len() > MOST_SCORES, &format!("--score may be given at most {MOST_SCORES} times"))?;
        check::value("--contamination", self.contamination, flags::contamination)?;
        check::value("--prior-zero", self.prior_zero, check::chance)?;
        check::value("--prior-high", self.prior_high, check::chance)?;
        refuse_if(
            self.prior_zero + self.prior_high >= 1.0,
            "--prior-zero and --prior-high must add up to less than 1",
        )?;
        check::value("--min-confidence", self.min_confidence, check::chance)?;
        flags::costs(&self.costs, 0.0).map(drop)
    }
}

fn fit(config: &AnomalyThresholdConfig, context: &Context) -> Result<DecisionSummary<ThresholdReport>> {
    config.check()?;
    let (source, target, score) = (config.input.resolve()?, location("--model", &config.model)?, &config.score[0]);
    let files = source.prune(context.list(&source, Places::default().writes("--model", [&target]))?)?;
    let input = FieldInput::open(&source, &files, &context.runner)?;
    let scores = || config.score.iter().map(|score| Role::Score.of(score)).collect();
    input.check(scores())?;
    let (rows, histogram) = input.count_scores(score, ScoreRange::ALL)?;
    input.check_rows(&rows)?;
    refuse_if(histogram.is_constant(), &format!("--score `{score}` is constant, so no threshold parts the rows"))?;

    let (contamination, sampled_rows) = match config.contamination {
        Some(share) => (Contamination::given(share), 0),
        None => {
            let (_, [sample, _]) = input.sample(scores(), Sampling::Rows, SAMPLE_ROWS)?;
            context.runner.observer.begin("estimating the contamination", 1);
            let prior = Prior { zero: config.prior_zero, high: config.prior_high };
            let estimate = Contamination::estimate(&numbers(&sample, 0..config.score.len())?, prior);
            (estimate.map_err(Error::invalid)?, sample.len())
        }
    };
    let share = contamination.mean();
    refuse_if(
        share * (rows.used as f64) < 1.0,
        &format!(
            "a contamination of {share} is under one of the {} rows, so there is nothing to set a threshold by",
            rows.used
        ),
    )?;
    let costs = flags::costs(&config.costs, share)?;
    let count = |range| input.count_scores(score, range).map(|(_, histogram)| histogram);
    let (model, mut report) = threshold::fit(score, histogram, &contamination, config.min_confidence, costs, count)?
        .ok_or_else(|| {
            Error::invalid("a second pass found other scores than the first; is --score or --where random?")
        })?;
    let mut notes = std::mem::take(&mut report.notes);
    if config.contamination.is_some() && config.score.len() > 1 {
        notes.push("With --contamination, only the first --score is used.".to_owned());
    }
    if config.contamination.is_none() && config.score.len() == 1 {
        notes.push("An estimate from one --score can be far off, even outside its interval; give more.".to_owned());
    }
    let model = DecisionModel::AnomalyThreshold(model);
    Fitted { model, report, notes, files: files.len(), rows, sampled_rows }.summary(context)?.published(&target)
}
