//! `audit`: say whether predictions are right for every group.

use levelset_cluster::ClusterSummary;
use levelset_engine::{DatasetSpec, RowCounts};
use levelset_methods::{
    Method, Tolerance,
    audit::{AuditReport, Verdict},
};
use levelset_model::{
    AnyModel, Model, PropertyName, Roles,
    conformal::{ConformalModel, ConformalRoles, Score},
};
use levelset_store::{Error, Location, PassedOver, Places, Result};
use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
use crate::config::parse;
use crate::{
    audits::{self, Audited},
    config::{
        check,
        groups::{GroupConfig, with_groups_of},
        input::InputConfig,
        roles::{PropertyConfig, RoleConfig},
        tolerance,
    },
    job::{Context, Job},
    model_file::load_any_model,
    report::Page,
};

/// What [`Job::audit`] examines. It needs `input`, and either a `model` or a label and a prediction.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct AuditConfig {
    /// The rows to read.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// Audit this model's output beside its input, or a conformal model's coverage. It supplies the
    /// columns, the property and the groups.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL"))]
    pub model: Option<String>,
    /// The label, the prediction and the weight.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub roles: RoleConfig,
    /// What the prediction is meant to be.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub property: PropertyConfig,
    /// The groups to look at.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub groups: GroupConfig,

    /// The largest gap to ignore, as 0.002 or as a share of the observed mean [default: 1%]
    #[cfg_attr(feature = "clap", arg(long, value_name = "T", help_heading = "Result"))]
    #[serde(with = "tolerance")]
    pub tolerance: Option<Tolerance>,
    /// Exit with 1 unless the verdict is pass.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch(), help_heading = "Result"))]
    pub gate: bool,
    /// How many groups the summary lists; all are tested.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().max_groups))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Result"))]
    pub max_groups: u32,
    /// Decides the sample that places buckets and bands in a large input.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().seed))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Result"))]
    pub seed: u64,
    /// Write one HTML page that needs no network.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub report: Option<String>,
}

impl Default for AuditConfig {
    fn default() -> Self {
        Self {
            input: InputConfig::default(),
            model: None,
            roles: RoleConfig::default(),
            property: PropertyConfig::default(),
            groups: GroupConfig::default(),
            tolerance: None,
            gate: false,
            max_groups: 1000,
            seed: 0,
            report: None,
        }
    }
}

/// What [`Job::audit`] found.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct AuditSummary {
    /// What the predictions were taken to be.
    pub property: PropertyName,
    /// How many files were read, after pruning.
    pub files: usize,
    /// How many rows were read, used and skipped.
    pub rows: RowCounts,
    /// The verdict and the groups. With a model, they are of its output.
    #[serde(flatten)]
    pub report: AuditReport,
    /// The audit of a model's input; for a conformal model, of one threshold for all rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<AuditReport>,
    /// Whether `gate` was set and did not pass. The program then exits with 1.
    #[serde(skip)]
    pub gate_failed: bool,
    /// What lay among the input and was not read, by reason.
    pub passed_over: Vec<PassedOver>,
    /// What the workers did, if the session has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<ClusterSummary>,
}

impl Job<'_> {
    /// Says whether predictions are right for every group, and where they are not.
    pub fn audit(self, config: &AuditConfig) -> std::result::Result<AuditSummary, crate::error::Error> {
        self.run(|context| audit(config, context))
    }
}

fn audit(config: &AuditConfig, context: &Context) -> Result<AuditSummary> {
    let (spec, model) = config.resolve()?;
    let page = Page::open(&config.report)?;
    let model_url: Option<Location> = config.model.as_deref().map(str::parse).transpose()?;
    let places = Places::default().reads("the model", &model_url).writes("--report", page.as_ref().map(Page::location));
    let files = spec.source.prune(context.list(&spec.source, places)?)?;
    let audited = audits::audit(&spec, &files, model.as_ref(), config.max_groups as usize, &context.runner)?;
    if let Some(page) = page {
        page.write_audit(&spec, model.as_ref(), &audited, false).map_err(|error| error.at("--report"))?;
    }
    let Audited { files, rows, report, before } = audited;
    let gate_failed = config.gate && report.verdict != Verdict::Pass;
    Ok(AuditSummary {
        property: spec.property,
        files,
        rows,
        report,
        before,
        gate_failed,
        passed_over: context.passed_over(),
        workers: context.workers(),
    })
}

impl AuditConfig {
    fn resolve(&self) -> Result<(DatasetSpec, Option<AnyModel>)> {
        check::within("--max-groups", Some(self.max_groups), 1..=100_000)?;
        let mut model = self.model.as_ref().map(|url| load_any_model(&url.parse()?)).transpose()?;
        let (property, roles) = match &mut model {
            Some(AnyModel::Conformal(model)) => self.of_coverage(model)?,
            Some(AnyModel::Fitted(model)) => self.of_predictions(Some(model))?,
            None => self.of_predictions(None)?,
        };
        let method = Method::Audit { tolerance: tolerance::resolve(self.tolerance)? };
        let mut spec = self.groups.dataset(&self.input, property, roles, method)?;
        spec.seed = self.seed;
        let spec = model.iter().fold(spec, |spec, model| with_groups_of(spec, model.columns()));
        Ok((spec, model))
    }

    /// Fields that name other columns change the model's own.
    fn of_coverage(&self, model: &mut ConformalModel) -> Result<(PropertyName, Roles)> {
        let PropertyConfig { property, risk_prediction, identification, risk_score } = &self.property;
        if [property, risk_prediction, identification, risk_score].iter().any(|flag| flag.is_some()) {
            return Err(Error::invalid(
                "a conformal model is audited for coverage; leave out --property and its flags",
            ));
        }
        match (&mut model.score, &self.roles.prediction, &self.roles.label) {
            (Score::Given { .. }, _, Some(_)) => {
                return Err(Error::invalid("this model reads a score, and no label; leave out --label"));
            }
            (Score::Distance { prediction, .. }, Some(given), _) => prediction.clone_from(given),
            (_, Some(_), _) => {
                return Err(Error::invalid("--prediction needs a model of intervals, and this one is not"));
            }
            _ => {}
        }
        model.roles.label = self.roles.label.clone().or(model.roles.label.take());
        let ConformalRoles { weight, weights_are, split_by, .. } = model.roles.clone();
        let known = Roles { weight, weights_are, split_by, ..Roles::default() };
        Ok((model.coverage.quantile(), self.roles.resolve(Some(&known))?))
    }

    fn of_predictions(&self, model: Option<&Model>) -> Result<(PropertyName, Roles)> {
        let (property, roles) = self.property.resolve(self.roles.resolve(model.map(|model| &model.roles))?, model)?;
        match (model, property.risk()) {
            (Some(model), _) if model.property != property => Err(Error::invalid(format!(
                "the model is for `{}`, not `{property}`; leave out --property",
                model.property
            ))),
            (None, Some(risk)) if roles.risk_prediction.is_none() => {
                Err(Error::invalid(format!("there is no {} to audit; give --risk-prediction or --model", risk.name())))
            }
            _ => Ok((property, roles)),
        }
    }
}
