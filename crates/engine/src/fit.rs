//! `fit`: list, profile, rounds, check, publish.

use std::sync::Arc;

use levelset_methods::{
    Answer, Design, Feature, FeatureKind, FitReport, Fitter, Method, MethodError, Oracle, Profile, Question, Setup,
};
use levelset_model::{PropertyName, Roles, Round};
use levelset_store::{Error, Location, Result, Table, WireSchema, values::plain_type};
use serde::Serialize;

use crate::{
    RowCounts, Runner, SourceOptions,
    binding::{Binder, Use},
    checkpoint::{self, State},
    driver::Driver,
    observe::{Observations, ObserveSpec},
    scan::ScanSpec,
    source::Source,
    wire::{Reply, Request, Update},
};

/// The flags that decide the model.
#[derive(Clone, Debug, Serialize)]
pub struct FitSpec {
    #[serde(flatten)]
    pub source: SourceOptions,
    #[serde(flatten)]
    pub roles: Roles,
    pub property: PropertyName,
    pub method: Method,
    pub by: Vec<String>,
    pub categorical: Vec<String>,
    /// Names, and their SQL.
    pub group: Vec<(String, String)>,
    pub depth: usize,
    pub holdout: f64,
    pub holdout_where: Option<String>,
    pub seed: u64,
}

pub struct FitOptions {
    pub spec: FitSpec,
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
}

pub fn fit(options: &FitOptions, runner: &Runner) -> Result<FitSummary> {
    let spec = &options.spec;
    let mut listed = spec.source.list()?;
    if let Some(state) = &options.state {
        listed.retain(|file| !checkpoint::is_record(state, &file.entry.location));
    }
    if let Some(input) = listed.iter().find(|file| options.model.holds(&file.entry.location)) {
        return Err(Error::invalid(format!(
            "--model would replace {}, which is input; keep the model elsewhere",
            input.entry.location
        )));
    }
    let mut state = State::open(options.state.as_ref(), spec, options.restart, &listed)?;
    let files = state.files().map_or_else(|| spec.source.prune(listed), Ok)?;

    let mut driver = Driver::new(runner);
    let source = spec.source.open(&files, &mut driver)?;
    let (design, rows, profile) = profile(spec, &source, &mut driver)?;
    let setup = Arc::new(Setup::new(&design, &profile).map_err(Error::invalid)?);
    driver.push(&Update::Setup(setup.clone()));

    let resumed = state.begin(&files, &setup)?;
    let resumed_rounds = resumed.as_ref().map(|progress| progress.round_count());
    let mut fitter = Fitter::new(setup, &profile, resumed.unwrap_or_default());
    drop(profile);
    let mut oracle = Rounds { driver, chunk_rows: &source.chunk_rows, sent: 0, stage: String::new() };
    while !fitter.progress().is_over() {
        let progress = fitter.progress();
        oracle.stage = format!("summing after {} rounds, {} patches", progress.round_count(), progress.patch_count());
        fitter.step(&mut oracle).map_err(|Failure(error)| error)?;
        state.save(fitter.progress())?;
    }
    drop(oracle);

    runner.interrupt.check()?;
    let (model, report) = fitter.finish();
    let model_written = report.improved || !options.gate;
    state.finish(model_written.then(|| (&options.model, model.to_json().into())))?;
    Ok(FitSummary { property: spec.property.clone(), files: files.len(), rows, model_written, resumed_rounds, report })
}

fn profile(spec: &FitSpec, source: &Source, driver: &mut Driver) -> Result<(Design, RowCounts, Profile)> {
    let features = features(spec, &source.table)?;
    let scan = ScanSpec {
        schema: WireSchema(source.table.schema.clone()),
        filter: spec.source.filter.clone(),
        skip_invalid: spec.source.skip_invalid,
        prediction: spec.roles.prediction.clone(),
        is_probability: spec.property.is_probability(),
        features: features.clone(),
    };
    let observe =
        ObserveSpec { scan, roles: spec.roles.clone(), holdout_where: spec.holdout_where.clone(), seed: spec.seed };
    Observations::new(&observe, Some(&source.table))?;
    let FitSpec { property, roles, method, depth, holdout, .. } = spec.clone();
    let design = Design { property, roles, method, features, depth, holdout };
    driver.push(&Update::Observe(Box::new((observe, design.clone()))));

    let Reply::Profile(profiled) = driver.run("profiling", &Request::Profile, &source.chunk_rows)? else {
        unreachable!("a reply belongs to its request")
    };
    match *profiled {
        (RowCounts { read: 0, .. }, _) => Err(spec.source.no_rows()),
        (RowCounts { used: 0, missing, zero_weight, invalid, .. }, _) => Err(Error::invalid(format!(
            "there are no rows to use: {missing} lack a label, prediction or weight, {zero_weight} have zero weight, and {invalid} are invalid"
        ))),
        (_, profile) if spec.holdout_where.is_some() && !profile.has_holdout() => {
            Err(Error::invalid("no usable row meets --holdout-where, so the fit could not be checked"))
        }
        (rows, profile) => Ok((design, rows, profile)),
    }
}

fn features(spec: &FitSpec, table: &Table) -> Result<Vec<Feature>> {
    let mut binder = Binder::new(&table.schema, None);
    let mut bind = |flag, names: &[String]| {
        names.iter().map(|name| binder.bind(flag, name, Use::Category)).collect::<Result<Vec<_>>>()
    };
    let (by, categorical) = (bind("--by", &spec.by)?, bind("--categorical", &spec.categorical)?);
    if let Some(stray) = categorical.iter().find(|named| by.iter().all(|bound| bound.text != named.text)) {
        return Err(Error::invalid(format!("--categorical names `{}`, which is not in --by", stray.text)));
    }
    let mut features: Vec<Feature> = Vec::new();
    for bound in by {
        let holds_numbers =
            plain_type(&bound.data_type).is_numeric() || (bound.is_column() && table.is_meant_as_numbers(&bound.text));
        let is_numeric = holds_numbers && categorical.iter().all(|named| named.text != bound.text);
        if features.iter().all(|feature| feature.name != bound.text) {
            features.push(Feature {
                name: bound.text,
                kind: if is_numeric { FeatureKind::Numeric } else { FeatureKind::Categorical },
            });
        }
    }
    features.extend(
        spec.group
            .iter()
            .map(|(name, sql)| Feature { name: name.clone(), kind: FeatureKind::Group { sql: sql.clone() } }),
    );
    Ok(features)
}

/// Answers a fitter's questions through the driver.
struct Rounds<'a> {
    driver: Driver<'a>,
    chunk_rows: &'a [u64],
    sent: usize,
    stage: String,
}

struct Failure(Error);

impl From<MethodError> for Failure {
    fn from(error: MethodError) -> Self {
        Self(Error::invalid(error))
    }
}

impl Oracle for Rounds<'_> {
    type Error = Failure;

    fn ask(&mut self, rounds: &[Round], question: &Question) -> std::result::Result<Answer, Failure> {
        for round in &rounds[std::mem::replace(&mut self.sent, rounds.len())..] {
            self.driver.push(&Update::Round(round.clone()));
        }
        let request = Request::Ask { rounds: rounds.len(), question: question.clone() };
        match self.driver.run(&self.stage, &request, self.chunk_rows).map_err(Failure)? {
            Reply::Answer(answer) => Ok(answer),
            _ => unreachable!("a reply belongs to its request"),
        }
    }
}
