//! `compare`: judge models against each other and against the logged prediction, on rows that none was fitted on.

use levelset_cluster::ClusterSummary;
use levelset_engine::{Dataset, DatasetSpec, RowCounts};
use levelset_methods::{
    Method, Tolerance,
    compare::{Comparison, ComparisonReport, Contender, Outcome},
};
use levelset_model::{Fitted, PropertyName};
use levelset_store::{Error, Places, Result};
use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
use crate::config::parse;
use crate::{
    comparable::{check_classes, check_properties, taken_as_unseen},
    config::{
        check::{location, refuse_if},
        classes::ClassConfig,
        groups::{GroupConfig, with_groups_of},
        input::InputConfig,
        missing,
        roles::RoleConfig,
        time::PeriodConfig,
    },
    input_summary::InputSummary,
    job::{Context, Job},
    model_file::{load_fitted, seen_periods},
};

const MAX_MODELS: usize = 20;

/// What [`Job::compare`] compares. It needs `input` and a `model`; the last model supplies the columns and the groups.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct CompareConfig {
    /// The rows to read.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// A model that fit wrote. Repeatable; the last is judged against the one before it, or the logged prediction.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", required = true))]
    pub model: Vec<String>,
    /// The label, the prediction and the weight.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub roles: RoleConfig,
    /// The logged second part of a pair [default: the fit's]
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub risk_prediction: Option<String>,
    /// Class probabilities, in place of those that the models were fitted on.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub classes: ClassConfig,
    /// The groups to look at.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub groups: GroupConfig,
    /// Each row's period. By default it is that of the last model that was fitted with one.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub time: PeriodConfig,
    /// Exit with 1 if the last model is significantly worse than the one before it.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch(), help_heading = "Result"))]
    pub gate: bool,
    /// With --gate: also fail if more than this share of the rows is skipped.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SHARE", help_heading = "Result"))]
    pub max_missing: Option<f64>,
}

/// What [`Job::compare`] found.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct CompareSummary {
    /// What the models predict.
    pub property: PropertyName,
    /// How many files were read, after pruning.
    pub files: usize,
    /// How many rows were read, used and skipped.
    pub rows: RowCounts,
    /// The losses, the outcome and the groups.
    #[serde(flatten)]
    pub report: ComparisonReport,
    /// Whether `gate` was set and did not pass. The program then exits with 1.
    #[serde(skip)]
    pub gate_failed: bool,
    /// The versions of tables, what a query gave, and what was not read.
    #[serde(flatten)]
    pub input: InputSummary,
    /// What the workers did, if the session has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<ClusterSummary>,
}

impl Job<'_> {
    /// Compares the losses of models and of the logged prediction on the same rows, overall and by group.
    pub fn compare(self, config: &CompareConfig) -> std::result::Result<CompareSummary, crate::error::Error> {
        self.run(|context| compare(config, context))
    }
}

fn compare(config: &CompareConfig, context: &Context) -> Result<CompareSummary> {
    missing::check(config.max_missing)?;
    let models = config.load()?;
    let spec = config.resolve(&models)?;
    let files = spec.source.prune(context.list(&spec.source, Places::default())?)?;
    let (dataset, _) = Dataset::open(&spec, &files, None, &context.runner)?;

    let unrecorded = models.iter().filter(|(_, model)| model.periods().is_none());
    let mut notes: Vec<String> = unrecorded.map(|(name, _)| taken_as_unseen(name, "records no periods")).collect();
    let seen = models.iter().filter_map(|(name, model)| seen_periods(name, model, &dataset.resolved).transpose());
    let seen = seen.collect::<Result<_>>()?;
    let contenders = models.into_iter().map(|(name, model)| Contender::of(name, model)).collect();
    let mut report = dataset.compare(Comparison::new(dataset.resolved.clone(), contenders).without_periods(seen))?;
    context.runner.interrupt.check()?;

    if report.compared_rows == 0 && report.seen_rows == 0 {
        return Err(Error::invalid("there are no rows to use: none has the prediction of every model"));
    }
    if report.compared_rows == 0 {
        notes.push("Every row is of a period that some model was fitted on, so there is nothing to judge on.".into());
    }
    let excess = missing::excess(config.max_missing, dataset.rows.skipped_share());
    let gate_failed = config.gate && (report.outcome == Outcome::Worse || excess.is_some());
    report.notes.extend(excess.into_iter().chain(notes));
    Ok(CompareSummary {
        property: spec.property,
        files: files.len(),
        rows: dataset.rows,
        gate_failed,
        report,
        input: context.input_summary(),
        workers: context.workers(),
    })
}

impl CompareConfig {
    /// Each model with its name, reading the predictions that this config names.
    fn load(&self) -> Result<Vec<(String, Fitted)>> {
        refuse_if(self.model.is_empty(), "--model is needed")?;
        refuse_if(self.model.len() > MAX_MODELS, &format!("compare takes at most {MAX_MODELS} models"))?;
        let load = |url: &String| {
            let url = location("--model", url)?;
            let mut model = load_fitted(&url)?;
            match &mut model {
                Fitted::Classes(model) => self.classes.redirect(&mut model.classes, &self.roles.prediction)?,
                Fitted::Values(model) => {
                    refuse_if(
                        self.classes.resolve(&None)?.is_some(),
                        &format!("{url} is not a model of class probabilities"),
                    )?;
                    let own = &mut model.roles;
                    own.prediction = self.roles.prediction.clone().unwrap_or(own.prediction.clone());
                    own.risk_prediction =
                        own.risk_prediction.take().map(|own| self.risk_prediction.clone().unwrap_or(own));
                }
            }
            Ok((url.to_string(), model))
        };
        self.model.iter().map(load).collect()
    }

    fn resolve(&self, models: &[(String, Fitted)]) -> Result<DatasetSpec> {
        let (last_name, last) = &models[models.len() - 1];
        for (name, model) in models {
            check_properties((name.as_str(), &model.property()), (last_name.as_str(), &last.property()))?;
        }
        for (name, model) in models {
            check_classes((name.as_str(), model.classes()), (last_name.as_str(), last.classes()))?;
        }
        let is_stray = self.risk_prediction.is_some() && last.property().risk().is_none();
        refuse_if(is_stray, "--risk-prediction needs models of a pair")?;
        let mut roles = self.roles.resolve(Some(&last.roles()))?;
        roles.risk_prediction = self.risk_prediction.clone().or(roles.risk_prediction);
        // The rows are profiled as for an audit, which has the same groups.
        let method = Method::Audit { tolerance: Tolerance::default() };
        let spec = self.groups.dataset(&self.input, last.property(), roles, method)?;
        let mut spec = with_groups_of(spec, last.columns(), last.embedding());
        // No rows are shown, so none need be sampled.
        (spec.vectors.classes, spec.vectors.examples) = (last.classes().cloned(), Some(Default::default()));
        let recorded = models.iter().rev().find_map(|(_, model)| model.periods());
        let periods = PeriodConfig {
            time: self.time.time.clone().or(recorded.map(|seen| seen.time.clone())),
            period: self.time.period.or(recorded.map(|seen| seen.period)),
            ..self.time.clone()
        };
        spec.time = periods.resolve(None)?;
        Ok(spec)
    }
}
