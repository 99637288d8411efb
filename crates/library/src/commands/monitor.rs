//! `monitor`: say whether the latest periods are unusual for this log.

use levelset_cluster::ClusterSummary;
use levelset_engine::{DatasetSpec, RowCounts};
use levelset_methods::{
    Method, TimeConfig,
    audit::Verdict,
    monitor::{MAX_PERIODS, MonitorOptions, MonitorReport},
};
use levelset_model::{AnyModel, PropertyName, period::PeriodUnit};
use levelset_store::{Error, Location, Places, Result};
use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
use crate::config::parse;
use crate::{
    config::{
        check,
        classes::ClassConfig,
        groups::GroupConfig,
        input::InputConfig,
        judged::Judged,
        missing,
        roles::{PropertyConfig, RoleConfig},
        time::PeriodConfig,
    },
    input_summary::InputSummary,
    job::{Context, Job},
    report::Page,
};

/// What [`Job::monitor`] watches. It needs `input`, a `time`, and either a `model` or a label and a prediction.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct MonitorConfig {
    /// The rows to read: the latest periods, and their history.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// Watch this model's output, or a conformal model's coverage. It supplies the columns, the property and the groups.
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
    /// The groups to watch.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub groups: GroupConfig,
    /// A list of numbers for each row, in which groups are found: a column, or a SQL expression.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Groups"))]
    pub embedding: Option<String>,
    /// How rows fall into periods.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub time: PeriodConfig,
    /// How many of the latest periods to judge.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().recent))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Time"))]
    pub recent: u32,
    /// How many periods before those to compare with [default: 56; for hours, 336]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", help_heading = "Time"))]
    pub history: Option<u32>,
    /// The last period, such as 2025-03-01. It is an alarm if it has no rows, and later rows are left out
    /// [default: the latest in the input]
    #[cfg_attr(feature = "clap", arg(long, value_name = "PERIOD", help_heading = "Time"))]
    pub until: Option<String>,

    /// Exit with 1 unless the verdict is pass.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch(), help_heading = "Result"))]
    pub gate: bool,
    /// Do not pass if more than this share of the rows is skipped, or lacks a label that should have come.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SHARE", help_heading = "Result"))]
    pub max_missing: Option<f64>,
    /// Decides the sample that places buckets and picks the largest groups in a large input.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().seed))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Result"))]
    pub seed: u64,
    /// Write one HTML page that needs no network.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub report: Option<String>,
}

impl Default for MonitorConfig {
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
            recent: 1,
            history: None,
            until: None,
            gate: false,
            max_missing: None,
            seed: 0,
            report: None,
        }
    }
}

/// What [`Job::monitor`] found.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct MonitorSummary {
    /// What the predictions were taken to be.
    pub property: PropertyName,
    /// How many files were read, after pruning.
    pub files: usize,
    /// How many rows were read, used and skipped. A row without a label is used.
    pub rows: RowCounts,
    /// The verdict, the alarms and each period's figures.
    #[serde(flatten)]
    pub report: MonitorReport,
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
    /// Says whether the latest periods are unusual for this log, and in which groups.
    pub fn monitor(self, config: &MonitorConfig) -> std::result::Result<MonitorSummary, crate::error::Error> {
        self.run(|context| monitor(config, context))
    }
}

fn monitor(config: &MonitorConfig, context: &Context) -> Result<MonitorSummary> {
    let (spec, model, options) = config.resolve()?;
    let page = Page::open(&config.report)?;
    let model_url: Option<Location> = config.model.as_deref().map(str::parse).transpose()?;
    let places = Places::default().reads("the model", &model_url).writes("--report", page.as_ref().map(Page::location));
    let files = spec.source.prune(context.list(&spec.source, places)?)?;
    let (rows, mut report) = levelset_engine::monitor(&spec, &files, model.as_ref(), &options, &context.runner)?;
    context.runner.interrupt.check()?;
    // A row without a time is in no period, so only the share of all rows shows it.
    if let Some(note) = missing::excess(config.max_missing, report.missing_share.max(rows.skipped_share())) {
        report.verdict = report.verdict.max(Verdict::InsufficientData);
        report.notes.insert(0, note);
    }
    if let Some(page) = page {
        page.write_monitor(&spec, model.as_ref(), files.len(), rows, &report).map_err(|error| error.at("--report"))?;
    }
    let gate_failed = config.gate && report.verdict != Verdict::Pass;
    Ok(MonitorSummary {
        property: spec.property,
        files: files.len(),
        rows,
        report,
        gate_failed,
        input: context.input_summary(),
        workers: context.workers(),
    })
}

impl MonitorConfig {
    fn resolve(&self) -> Result<(DatasetSpec, Option<AnyModel>, MonitorOptions)> {
        missing::check(self.max_missing)?;
        let time = self.time.resolve(None)?.ok_or_else(|| Error::invalid("--time is needed"))?;
        let Self { input, model, roles, property, classes, groups, embedding, .. } = self;
        let judged = Judged { input, model, roles, property, classes, groups, embedding };
        let (spec, model) = judged.resolve(Method::Audit { tolerance: Default::default() })?;
        let options = self.options(&time, matches!(model, Some(AnyModel::Conformal(_))))?;
        Ok((DatasetSpec { time: Some(time), seed: self.seed, ..spec }, model, options))
    }

    fn options(&self, time: &TimeConfig, is_of_coverage: bool) -> Result<MonitorOptions> {
        let (usual_history, seasons) = match time.period {
            PeriodUnit::Hour => (14 * 24, vec![24, 7 * 24]),
            PeriodUnit::Day => (56, vec![7]),
            PeriodUnit::Week => (56, Vec::new()),
            PeriodUnit::Month => (56, vec![12]),
        };
        check::within("--recent", Some(self.recent), 1..=MAX_PERIODS as u32)?;
        check::within("--history", self.history, 7..=MAX_PERIODS as u32)?;
        let [recent, history, label_delay] =
            [self.recent, self.history.unwrap_or(usual_history), time.label_delay].map(|periods| periods as usize);
        check::refuse_if(
            recent + history + label_delay > MAX_PERIODS,
            &format!("--recent, --history and --label-delay may come to {MAX_PERIODS} periods; use a longer --period"),
        )?;
        let until = self.until.as_ref().map(|name| {
            let hint = "give a date such as 2025-03-01, an hour such as 2025-03-01T14, or a period's number";
            time.period.parse(name.trim()).map(i64::from).ok_or_else(|| check::invalid("--until", name, hint))
        });
        Ok(MonitorOptions { recent, history, label_delay, until: until.transpose()?, seasons, is_of_coverage })
    }
}
