//! `decide`: which rows to act on, and which to pass to a person.

use levelset_engine::{Dataset, DatasetSpec, Deciding, DecisionModel, Failure};
use levelset_methods::{
    Fitter, Method, Progress, ShiftConfig, Tolerance,
    decide::{self, Answers, Confidence, Costs, DecideReport, GroupFit, Request, Target},
};
use levelset_model::{Model, Roles};
use levelset_store::{Error, InputFile, Places, Result};
use serde::{Deserialize, Serialize};

use super::{
    flags,
    summary::{DecisionSummary, Fitted},
};
#[cfg(feature = "clap")]
use crate::config::parse;
use crate::{
    commands::fit::config::DEFAULT_HOLDOUT,
    config::{
        check::{self, location, refuse_if},
        classes::ClassConfig,
        groups::GroupConfig,
        input::InputConfig,
    },
    job::{Context, Job},
};

const MOST_CONFIDENCES: usize = 32;

/// What [`Job::decide`] fits. It needs `input`, a prediction or class probabilities, one target, and `model`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct DecideConfig {
    /// The rows to read.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// The probability that the answer is 1, and not 0: a column, or a SQL expression.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Columns"))]
    pub prediction: Option<String>,
    /// The right answer. --accept and --costs can do without it.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Columns"))]
    pub label: Option<String>,
    /// Ranks the rows, with the surest highest. Repeatable; the best is kept [default: the largest probability]
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", allow_hyphen_values = true, help_heading = "Columns"))]
    pub confidence: Vec<String>,
    /// The same with the strangest highest. Repeatable.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", allow_hyphen_values = true, help_heading = "Columns"))]
    pub novelty: Vec<String>,
    /// Class probabilities, in place of the prediction.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub classes: ClassConfig,
    /// The groups to treat alike, and to report on.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub groups: GroupConfig,

    /// Answer for this share of the rows, in every group.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SHARE", value_parser = parse::number(accepted_share)))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Target"))]
    pub accept: Option<f64>,
    /// Answer for as many rows as keep the error under this, with 95% confidence.
    #[cfg_attr(feature = "clap", arg(long, value_name = "E", value_parser = parse::number(check::chance)))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Target"))]
    pub max_error: Option<f64>,
    /// Flag as many rows as keep the precision over this, with 95% confidence.
    #[cfg_attr(feature = "clap", arg(long, value_name = "P", value_parser = parse::number(check::chance)))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Target"))]
    pub min_precision: Option<f64>,
    /// Flag as few rows as keep the recall over this, with 95% confidence.
    #[cfg_attr(feature = "clap", arg(long, value_name = "R", value_parser = parse::number(check::chance)))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Target"))]
    pub min_recall: Option<f64>,
    /// Take the least expected cost, given those of a false positive, a false negative and, if it is allowed, abstaining.
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "FP,FN[,ABSTAIN]", value_delimiter = ',', help_heading = "Target")
    )]
    pub costs: Vec<f64>,

    /// Where to write the model.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub model: String,
    /// If the target cannot be reached, write no model and exit with 1.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch(), help_heading = "Result"))]
    pub gate: bool,
    /// Decides which rows fit, and which judge.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = 0, help_heading = "Result"))]
    pub seed: u64,
}

fn accepted_share(share: f64) -> std::result::Result<(), &'static str> {
    if share > 0.0 && share <= 1.0 { Ok(()) } else { Err("give a share above 0 and at most 1, such as 0.8") }
}

impl Job<'_> {
    /// Writes a model that answers for some rows and abstains on the others, or flags some, so as to meet a target.
    pub fn decide(
        self,
        config: &DecideConfig,
    ) -> std::result::Result<DecisionSummary<DecideReport>, crate::error::Error> {
        self.run(|context| decide(config, context))
    }
}

fn decide(config: &DecideConfig, context: &Context) -> Result<DecisionSummary<DecideReport>> {
    let (target, deciding) = config.resolve()?;
    let roles = Roles { label: "right".to_owned(), prediction: "confidence".to_owned(), ..Roles::default() };
    let (property, method) =
        ("probability".parse().map_err(Error::invalid)?, Method::Audit { tolerance: Tolerance::default() });
    let mut spec = config.groups.dataset(&config.input, property, roles, method)?;
    (spec.vectors.deciding, spec.seed) = (Some(deciding), config.seed);
    let model_url = location("--model", &config.model)?;
    let files = spec.source.prune(context.list(&spec.source, Places::default().writes("--model", [&model_url]))?)?;

    let (dataset, _) = Dataset::open(&spec, &files, None, &context.runner)?;
    spec.vectors = dataset.vectors.clone();
    let Deciding { answers, confidences, .. } = spec.vectors.deciding.clone().expect("it was just set");
    let fit_groups = |fit| fit_groups(spec, fit, &files, context).map_err(Failure);
    let (model, report, notes) =
        decide::fit(Request { answers, target, confidences }, dataset.resolved.clone(), &dataset, fit_groups)?;
    let (model, is_withheld) = (DecisionModel::Decision(Box::new(model)), config.gate && !report.reached);
    let summary =
        Fitted { model, report, notes, files: files.len(), rows: dataset.rows, sampled_rows: 0 }.summary(context)?;
    if is_withheld { Ok(summary) } else { summary.published(&model_url) }
}

/// A usual fit with `span`, of the confidence as a probability or of its quantile.
fn fit_groups(mut spec: DatasetSpec, fit: GroupFit, files: &[InputFile], context: &Context) -> Result<Model> {
    (spec.property, spec.holdout) = (fit.property(), DEFAULT_HOLDOUT);
    spec.method = Method::Span(ShiftConfig { cross_validation: true, ..ShiftConfig::default() });
    spec.vectors.deciding.iter_mut().for_each(|deciding| deciding.group_fit = Some(fit.clone()));
    let (mut dataset, profile) = Dataset::open(&spec, files, None, &context.runner)?;
    let mut fitter = Fitter::new(dataset.resolved.clone(), &profile, Progress::default());
    while !fitter.is_over() {
        fitter.step(&mut dataset)?;
    }
    Ok(Model { support: None, ..fitter.finish().map_err(Error::invalid)?.0 })
}

impl DecideConfig {
    fn target(&self) -> Result<Target> {
        check::value("--accept", self.accept, accepted_share)?;
        check::value("--max-error", self.max_error, check::chance)?;
        check::value("--min-precision", self.min_precision, check::chance)?;
        check::value("--min-recall", self.min_recall, check::chance)?;
        let given = flags::costs(&self.costs, 0.0)?;
        let abstention = self.costs.get(2).copied();
        let costs = Costs { false_positive: given.false_positive, false_negative: given.false_negative, abstention };
        let targets = [
            self.accept.map(Target::Accept),
            self.max_error.map(Target::MaxError),
            self.min_precision.map(Target::MinPrecision),
            self.min_recall.map(Target::MinRecall),
            (!self.costs.is_empty()).then_some(Target::Costs(costs)),
        ];
        match Vec::from_iter(targets.into_iter().flatten())[..] {
            [target] => Ok(target),
            _ => Err(Error::invalid(
                "give exactly one of --accept, --max-error, --min-precision, --min-recall and --costs",
            )),
        }
    }

    fn resolve(&self) -> Result<(Target, Deciding)> {
        let target = self.target()?;
        let answers = self
            .classes
            .resolve(&self.prediction)?
            .map(Answers::Classes)
            .or(self.prediction.clone().map(Answers::Prediction));
        let answers = answers.ok_or_else(|| Error::invalid("--prediction is needed, or class probabilities"))?;
        let given = self.confidence.iter().cloned().map(Confidence::Column);
        let mut confidences: Vec<Confidence> =
            given.chain(self.novelty.iter().cloned().map(Confidence::Novelty)).collect();
        refuse_if(
            confidences.len() > MOST_CONFIDENCES,
            &format!("decide tries at most {MOST_CONFIDENCES} confidences"),
        )?;
        if let Target::Costs(costs) = target {
            refuse_if(
                !confidences.is_empty(),
                "--costs goes by the probabilities, so leave out --confidence and --novelty",
            )?;
            refuse_if(
                matches!(answers, Answers::Classes(_)) && costs.false_positive != costs.false_negative,
                "with classes a mistake has one cost, so give it twice, as in --costs 1,1,0.2",
            )?;
        }
        let needs_label = !matches!(target, Target::Accept(_) | Target::Costs(_));
        refuse_if(needs_label && self.label.is_none(), "--label is needed")?;
        refuse_if(confidences.len() > 1 && self.label.is_none(), "--label is needed to choose among confidences")?;
        if confidences.is_empty() {
            confidences.push(if target.flags(&answers) {
                Confidence::Prediction
            } else {
                Confidence::LargestProbability
            });
        }
        Ok((target, Deciding { answers, confidences, label: self.label.clone(), needs_label, group_fit: None }))
    }
}
