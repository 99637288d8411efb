//! `fit`: list, profile, rounds, check, publish.

pub(crate) mod config;
mod promotion;

use levelset_cluster::ClusterSummary;
use levelset_engine::{
    Dataset, RowCounts, Runner, SourceOptions,
    checkpoint::{self, State},
};
use levelset_methods::{
    FitReport, Fitter, Method, Profile, Progress, classes,
    compare::{ComparisonReport, Outcome},
};
use levelset_model::{Fitted, Model, PropertyName, classes::ClassModel};
use levelset_store::{Error, ErrorKind, InputFile, Location, Places, Result};
use serde::Serialize;

use self::{config::FitConfig, promotion::Serving};
use crate::{
    config::{check::location, missing},
    input_summary::InputSummary,
    job::{Context, Job},
    model_file::publishable,
    report::{AFTER_THE_MODEL, Page, fit_page},
};

/// What [`Job::fit`] found, and the model that it made.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct FitSummary {
    /// What the predictions were taken to be.
    pub property: PropertyName,
    /// The classes in the model's order, if it is for class probabilities.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<String>,
    /// How many files were read, after pruning.
    pub files: usize,
    /// How many rows were read, used and skipped.
    pub rows: RowCounts,
    /// It is false if `gate` kept the model from being written. The program then exits with 1.
    pub model_written: bool,
    /// How many rounds a checkpoint supplied. It is `None` for a new run.
    pub resumed_rounds: Option<usize>,
    /// The losses, the worst groups and the rounds.
    #[serde(flatten)]
    pub report: FitReport,
    /// How the new model fared against the one that `against` names, if there was anything to judge on.
    pub against: Option<ComparisonReport>,
    /// The model, whether or not it was written.
    #[serde(skip)]
    pub model: Fitted,
    /// The versions of tables, what a query gave, and what was not read.
    #[serde(flatten)]
    pub input: InputSummary,
    /// What the workers did, if the session has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<ClusterSummary>,
}

impl FitSummary {
    /// The fit as an HTML page. It is that of `report` without the audits, for which the rows would be read again.
    pub fn page(&self) -> String {
        fit_page(self.files, self.rows, &self.model, &self.report)
    }
}

impl Job<'_> {
    /// Finds the groups and levels where predictions are off, patches them, and writes a model.
    pub fn fit(self, config: &FitConfig) -> std::result::Result<FitSummary, crate::error::Error> {
        self.run(|context| fit(config, context))
    }
}

fn fit(config: &FitConfig, context: &Context) -> Result<FitSummary> {
    let (mut spec, runner) = (config.resolve()?, &context.runner);
    let target = location("--model", &config.model)?;
    let folder: Option<Location> = config.state.as_deref().map(str::parse).transpose()?;
    let archive: Option<Location> = config.archive.as_deref().map(str::parse).transpose()?;
    let mut serving = config.against.as_ref().map(|url| Serving::load(url, &spec)).transpose()?;
    let page = Page::open(&config.report)?;
    let places = Places::default()
        .reads("the serving model", serving.as_ref().map(|serving| &serving.url).filter(|url| !target.holds(url)))
        .writes("--model", [&target])
        .writes("--archive", &archive)
        .writes("--report", page.as_ref().map(Page::location));
    let places = places.keeps_state(folder.as_ref(), checkpoint::is_record);
    let listed = context.list(&spec.source, places.clone())?;
    // A fit of classes makes few passes, and keeps no checkpoint between them.
    let mut state = State::open(folder.as_ref().filter(|_| spec.vectors.classes.is_none()), &spec, config.restart)?;
    let files = resumed_files(&mut state, &listed, &spec.source, places, context)?;
    let files = files.map_or_else(|| spec.source.prune(listed), Ok)?;
    if let Method::Span(shifts) | Method::Boost(shifts) = &mut spec.method {
        shifts.cross_validation &= !state.predates_cross_validation();
    }
    let (mut dataset, profile) = Dataset::open(&spec, &files, None, runner)?;
    serving.iter_mut().try_for_each(|serving| serving.meet(&dataset))?;
    let resumed = state.begin(&files, context.input_summary().tables, &dataset.resolved)?;
    let resumed_rounds = resumed.as_ref().map(|progress| progress.round_count());
    spec.vectors = dataset.vectors.clone();
    let (model, mut report) = match spec.vectors.classes.clone() {
        Some(classes) => {
            let (roles, embedding) = (spec.roles.clone().into(), spec.vectors.cells.clone());
            let blank = ClassModel { classes, roles, periods: None, embedding, columns: Vec::new(), steps: Vec::new() };
            let (model, report) =
                classes::fit(blank, config.class_method(), (dataset.resolved.clone(), &profile), &dataset)?;
            (Fitted::Classes(Box::new(model)), report)
        }
        None => fit_values(&mut dataset, (profile, resumed.unwrap_or_default()), &mut state, runner)?,
    };
    if let Some(examples) = &spec.vectors.examples {
        report.worst_groups.iter_mut().for_each(|group| group.examples = examples.of(&group.name));
    }
    if report.improved && spec.time.is_none() {
        report.notes.push(scope_of_gain(dataset.date_column.as_deref()));
    }
    let against = serving.map(|serving| serving.judge(&model, &mut report, &dataset)).transpose()?.flatten();
    let rows = dataset.rows;
    drop(dataset);

    runner.interrupt.check()?;
    let is_worse = against.as_ref().is_some_and(|against| against.outcome == Outcome::Worse);
    let excess = missing::excess(config.max_missing, rows.skipped_share());
    let model_written = !config.gate || (report.passes_gate() && !is_worse && excess.is_none());
    report.notes.splice(..0, excess);
    let json = model_written.then(|| publishable(model.to_json())).transpose()?;
    // The archive comes first, so that no model serves without being in it.
    if let Some((archive, json)) = archive.zip(json.as_ref()) {
        archive.put(json.clone().into()).map_err(|error| error.at("--archive"))?;
    }
    state.finish(json.map(|json| (&target, json.into())))?;
    if let Some(page) = page {
        let place = if model_written { AFTER_THE_MODEL } else { "--report" };
        page.write_fit(&spec, &files, rows, (&model, &report), runner).map_err(|error| error.at(place))?;
    }
    Ok(FitSummary {
        property: spec.property,
        classes: spec.vectors.classes.map(|classes| classes.names).unwrap_or_default(),
        files: files.len(),
        rows,
        model_written,
        resumed_rounds,
        report,
        against,
        model,
        input: context.input_summary(),
        workers: context.workers(),
    })
}

/// Fits a single prediction or a pair, round by round, with a checkpoint after each.
fn fit_values(
    dataset: &mut Dataset,
    (profile, progress): (Profile, Progress),
    state: &mut State,
    runner: &Runner,
) -> Result<(Fitted, FitReport)> {
    let mut fitter = Fitter::new(dataset.resolved.clone(), &profile, progress);
    drop(profile);
    while !fitter.is_over() {
        runner.interrupt.check()?;
        fitter.step(dataset)?;
        state.save(fitter.progress())?;
    }
    let (model, mut report) = fitter.finish().map_err(Error::invalid)?;
    let with_cells = |model: Model| Model { embedding: dataset.vectors.cells.clone(), ..model }.with_least_version();
    for step in &mut report.forward_models {
        if let Fitted::Values(model) = &mut step.model {
            **model = with_cells((**model).clone());
        }
    }
    Ok((with_cells(model).into(), report))
}

/// The files of the unfinished run, if it can be resumed. Its tables are read at the versions that it began with.
fn resumed_files(
    state: &mut State,
    listed: &[InputFile],
    source: &SourceOptions,
    places: Places,
    context: &Context,
) -> Result<Option<Vec<InputFile>>> {
    let latest = context.input_summary();
    if state.tables().is_empty() || state.tables() == latest.tables {
        return Ok(state.files(listed));
    }
    match context.list_at(source, places, state.tables()) {
        Ok(pinned) => {
            if let Some(files) = state.files(&pinned) {
                return Ok(Some(files));
            }
        }
        Err(gone) if gone.kind == ErrorKind::Invalid => {
            state.forget(format!("the unfinished run's version is gone: {gone}"))
        }
        Err(other) => return Err(other),
    }
    context.record(latest);
    Ok(None)
}

/// A random holdout shares each day's luck with the fitting rows, so it says little of the days to come.
fn scope_of_gain(date_column: Option<&str>) -> String {
    let advice = date_column.map(|name| {
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let flag = if is_plain { format!("--time {name}") } else { "it as --time".to_owned() };
        format!(" If `{name}` says when each row happened, give {flag} to fit and check for the days to come.")
    });
    format!("The gain holds for rows like these; later ones may differ.{}", advice.unwrap_or_default())
}
