//! `audit`: say whether predictions are right for every group.

use levelset_cluster::ClusterSummary;
use levelset_engine::{DatasetSpec, RowCounts};
use levelset_methods::{
    Method, Tolerance,
    audit::{AuditReport, Shortage, Verdict},
};
use levelset_model::{AnyModel, PropertyName};
use levelset_store::{Location, Places, Result};
use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
use crate::config::parse;
use crate::{
    audits::{self, Audited},
    config::{
        check,
        classes::ClassConfig,
        groups::GroupConfig,
        input::InputConfig,
        judged::Judged,
        missing,
        roles::{PropertyConfig, RoleConfig},
        time::PeriodConfig,
        tolerance,
    },
    input_summary::InputSummary,
    job::{Context, Job},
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
    /// Class probabilities, in place of the prediction.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub classes: ClassConfig,
    /// The groups to look at.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub groups: GroupConfig,
    /// A list of numbers for each row, in which groups are found: a column, or a SQL expression.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Groups"))]
    pub embedding: Option<String>,
    /// With a time, only a gap that lasts through the periods' luck fails.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub time: PeriodConfig,

    /// The largest gap to ignore, as 0.002 or as a share of the observed mean [default: 1%]
    #[cfg_attr(feature = "clap", arg(long, value_name = "T", help_heading = "Result"))]
    #[serde(with = "tolerance")]
    pub tolerance: Option<Tolerance>,
    /// Exit with 1 unless the verdict is pass.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch(), help_heading = "Result"))]
    pub gate: bool,
    /// Do not pass if more than this share of the rows is skipped.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SHARE", help_heading = "Result"))]
    pub max_missing: Option<f64>,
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
            classes: ClassConfig::default(),
            groups: GroupConfig::default(),
            embedding: None,
            time: PeriodConfig::default(),
            tolerance: None,
            gate: false,
            max_missing: None,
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
    /// The versions of tables, what a query gave, and what was not read.
    #[serde(flatten)]
    pub input: InputSummary,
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
    let mut audited = audits::audit(&spec, &files, model.as_ref(), config.max_groups as usize, &context.runner)?;
    if let Some(note) = missing::excess(config.max_missing, audited.rows.skipped_share()) {
        audited.report.verdict = audited.report.verdict.max(Verdict::InsufficientData);
        audited.report.shortage = Some(Shortage::Rows(audited.rows.skipped_share()));
        audited.report.notes.insert(0, note);
    }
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
        input: context.input_summary(),
        workers: context.workers(),
    })
}

impl AuditConfig {
    fn resolve(&self) -> Result<(DatasetSpec, Option<AnyModel>)> {
        check::within("--max-groups", Some(self.max_groups), 1..=100_000)?;
        missing::check(self.max_missing)?;
        let Self { input, model, roles, property, classes, groups, embedding, .. } = self;
        let judged = Judged { input, model, roles, property, classes, groups, embedding };
        let (mut spec, model) = judged.resolve(Method::Audit { tolerance: tolerance::resolve(self.tolerance)? })?;
        (spec.time, spec.seed) = (self.time.resolve(None)?, self.seed);
        Ok((spec, model))
    }
}
