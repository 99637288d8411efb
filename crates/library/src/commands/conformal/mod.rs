//! `conformal`: score the rows, calibrate a threshold, publish.

pub(crate) mod config;
pub(crate) mod methods;

use levelset_cluster::ClusterSummary;
use levelset_engine::{Dataset, RowCounts, Scoring};
use levelset_methods::conformal::{ConformalMethod, ConformalReport, Plan, Protocol, calibrate};
use levelset_model::AnyModel;
use levelset_store::{Error, Places, Result};
use serde::Serialize;

use self::config::ConformalConfig;
use crate::{
    config::check::{location, refuse_if},
    input_summary::InputSummary,
    job::{Context, Job},
    model_file::publishable,
    report::{AFTER_THE_MODEL, Page},
};

/// What [`Job::conformal`] calibrated or planned.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ConformalSummary {
    /// How many files were read, after pruning. A plan without a pilot reads none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<usize>,
    /// How many rows were read, used and skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<RowCounts>,
    /// The figures.
    #[serde(flatten)]
    pub outcome: ConformalOutcome,
    /// The model that was written. A plan has none.
    #[serde(skip)]
    pub model: Option<AnyModel>,
    /// The versions of tables, what a query gave, and what was not read.
    #[serde(flatten)]
    pub input: InputSummary,
    /// What the workers did, if the session has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<ClusterSummary>,
}

/// The part of a [`ConformalSummary`] that depends on whether a `plan` was asked for.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum ConformalOutcome {
    /// A model was written.
    Calibrated(Box<ConformalReport>),
    /// No model was written; this says what sites must agree on.
    Planned(Plan),
}

impl Job<'_> {
    /// Writes a model of intervals, sets or thresholds that hold for every group.
    pub fn conformal(self, config: &ConformalConfig) -> std::result::Result<ConformalSummary, crate::error::Error> {
        self.run(|context| conformal(config, context))
    }
}

fn conformal(config: &ConformalConfig, context: &Context) -> Result<ConformalSummary> {
    let (method, runner) = (config.method()?, &context.runner);
    if let (ConformalMethod::Replicable(protocol), true) = (method, config.replicable.plan) {
        return plan(config, protocol, context);
    }
    let page = Page::open(&config.report)?;
    refuse_if(!config.input.is_given(), "--input is needed")?;
    let (calibration, spec) = config.resolve(method)?;
    let target = location("--model", config.model.as_deref().unwrap_or_default())?;
    let places = Places::default().writes("--model", [&target]).writes("--report", page.as_ref().map(Page::location));
    let files = spec.source.prune(context.list(&spec.source, places)?)?;

    let scoring = Some(Scoring::of(&calibration));
    let (mut dataset, profile) =
        Dataset::open_as(&spec, &files, None, scoring, runner, |profile| calibration.start(profile))?;
    let (model, report) = calibrate(&calibration, &dataset.resolved.clone(), &profile, &mut dataset)?;
    let rows = dataset.rows;
    drop((dataset, profile));
    runner.interrupt.check()?;
    target.put(publishable(model.to_json())?.into())?;
    let model = AnyModel::Conformal(Box::new(model));
    if let Some(page) = page {
        page.write_conformal(&spec, &files, &model, runner).map_err(|error| error.at(AFTER_THE_MODEL))?;
    }
    let outcome = ConformalOutcome::Calibrated(Box::new(report));
    Ok(ConformalSummary {
        files: Some(files.len()),
        rows: Some(rows),
        outcome,
        model: Some(model),
        input: context.input_summary(),
        workers: context.workers(),
    })
}

/// The input, if there is any, is the pilot.
fn plan(config: &ConformalConfig, protocol: Protocol, context: &Context) -> Result<ConformalSummary> {
    refuse_if(config.report.is_some(), "--plan makes no model, so it has no --report")?;
    if !config.input.is_given() {
        let outcome = ConformalOutcome::Planned(protocol.plan(config.coverage));
        return Ok(ConformalSummary {
            files: None,
            rows: None,
            outcome,
            model: None,
            input: InputSummary::default(),
            workers: None,
        });
    }
    let (calibration, spec) = config.resolve(ConformalMethod::Replicable(protocol))?;
    let files = spec.source.prune(context.list(&spec.source, Places::default())?)?;
    let (dataset, profile) =
        Dataset::open_as(&spec, &files, None, Some(Scoring::of(&calibration)), &context.runner, |_| None)?;
    let outcome = ConformalOutcome::Planned(calibration.plan(&protocol, &profile).map_err(Error::invalid)?);
    Ok(ConformalSummary {
        files: Some(files.len()),
        rows: Some(dataset.rows),
        outcome,
        model: None,
        input: context.input_summary(),
        workers: context.workers(),
    })
}
