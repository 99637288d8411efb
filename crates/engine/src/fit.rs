//! `fit`: list, profile, rounds, check, publish.

use levelset_methods::{FitReport, Fitter};
use levelset_model::{Model, PropertyName};
use levelset_store::{Error, InputFile, Location, Result};
use serde::Serialize;

use crate::{
    RowCounts, Runner, Subject,
    checkpoint::{self, State},
    study::Study,
};

pub struct FitOptions {
    pub spec: Subject,
    pub model: Location,
    /// Leave the old model unless the new one improves on the input.
    pub gate: bool,
    pub state: Option<Location>,
    pub restart: bool,
}

#[derive(Debug, Serialize)]
pub struct FitSummary {
    pub property: PropertyName,
    pub files: usize,
    pub rows: RowCounts,
    pub model_written: bool,
    /// The rounds that a checkpoint supplied.
    pub resumed_rounds: Option<usize>,
    #[serde(flatten)]
    pub report: FitReport,
    #[serde(skip)]
    pub model: Model,
    /// The files that were fitted on.
    #[serde(skip)]
    pub listing: Vec<InputFile>,
}

pub fn fit(options: &FitOptions, runner: &Runner) -> Result<FitSummary> {
    let spec = &options.spec;
    let mut listed = spec.source.list()?;
    if let Some(state) = &options.state {
        listed.retain(|file| !checkpoint::is_record(state, &file.entry.location));
    }
    crate::model_file::check_apart(&options.model, &listed)?;
    let mut state = State::open(options.state.as_ref(), spec, options.restart, &listed)?;
    let files = state.files().map_or_else(|| spec.source.prune(listed), Ok)?;

    let (mut study, profile) = Study::open(spec, &files, None, runner)?;
    let resumed = state.begin(&files, &study.setup)?;
    let resumed_rounds = resumed.as_ref().map(|progress| progress.round_count());
    let mut fitter = Fitter::new(study.setup.clone(), &profile, resumed.unwrap_or_default());
    drop(profile);
    while !fitter.progress().is_over() {
        fitter.step(&mut study)?;
        state.save(fitter.progress())?;
    }
    let rows = study.rows;
    drop(study);

    runner.interrupt.check()?;
    let (model, report) = fitter.finish().map_err(Error::invalid)?;
    let model_written = report.improved || !options.gate;
    state.finish(model_written.then(|| (&options.model, model.to_json().into())))?;
    let property = spec.property.clone();
    Ok(FitSummary { property, files: files.len(), rows, model_written, resumed_rounds, report, model, listing: files })
}
