//! Reading a stored model, and pointing it at other columns.

use std::ops::RangeInclusive;

use levelset_engine::{DecisionModel, StoredModel, warn_of_null_markers};
use levelset_methods::ResolvedConfig;
use levelset_model::{
    AnyModel, Fitted, Model, ModelError,
    classes::ClassModel,
    conformal::Score,
    period::{Period, is_numbered},
};
use levelset_store::{Error, Location, Result};

use crate::config::classes::{ClassConfig, NO_PREDICTION};

const MAX_MODEL_BYTES: u64 = 256 << 20;
const NO_RISK: &str = "--risk-prediction needs a model that was fitted with one";

pub(crate) fn load_model(location: &Location) -> Result<Model> {
    load("--model", location, Model::from_json)
}

pub(crate) fn load_any_model(location: &Location) -> Result<AnyModel> {
    load("--model", location, AnyModel::from_json)
}

pub(crate) fn load_fitted(location: &Location) -> Result<Fitted> {
    load("--model", location, Fitted::from_json)
}

/// A model of `fit` or of `conformal`.
pub(crate) enum Calibration {
    Classes(Box<ClassModel>),
    Other(AnyModel),
}

pub(crate) fn load_calibration(location: &Location) -> Result<Calibration> {
    load("--model", location, |bytes| AnyModel::from_json_or_classes(bytes, Calibration::Other, Calibration::Classes))
}

/// A model of any command.
pub(crate) fn load_stored(location: &Location) -> Result<StoredModel> {
    read("--model", location, StoredModel::from_json)
}

/// The model that `--against` names. None if there is no such file yet.
pub(crate) fn load_serving(location: &Location) -> Result<Option<Fitted>> {
    let exists = location.stat().map_err(|error| error.at("--against"))?.is_some();
    exists.then(|| load("--against", location, Fitted::from_json)).transpose()
}

/// The periods of a job's rows that a model was fitted on. None if the job has no time, or the model records none.
pub(crate) fn seen_periods(name: &str, model: &Fitted, job: &ResolvedConfig) -> Result<Option<RangeInclusive<Period>>> {
    let Some((seen, time)) = model.periods().zip(job.config.time.as_ref()) else { return Ok(None) };
    let range = seen.range_in(time.period);
    match job.periods.first().filter(|(own, _)| is_numbered(*own) != is_numbered(*range.start())) {
        Some(&(own, _)) => Err(Error::invalid(format!(
            "{name} was fitted on periods such as {}, and --time has {}; dates and numbers do not compare",
            seen.last,
            time.period.name(own)
        ))),
        None => Ok(Some(range)),
    }
}

/// A model's JSON, once it is known to load. A resumed checkpoint that was changed can give one that would not.
pub(crate) fn publishable(json: String) -> Result<String> {
    let refuse = |why: &dyn std::fmt::Display| {
        Error::invalid(format!(
            "the model is not written, since it would not load: {why}. If this run resumed from --state, give --restart"
        ))
    };
    if json.len() as u64 > MAX_MODEL_BYTES {
        return Err(refuse(&format_args!("it is over {} MiB", MAX_MODEL_BYTES >> 20)));
    }
    warn_of_null_markers(StoredModel::from_json(json.as_bytes()).map_err(|error| refuse(&error))?.columns());
    Ok(json)
}

/// Makes a model read these columns in place of those that it was fitted on.
pub(crate) fn redirect(model: &mut AnyModel, prediction: &Option<String>, risk: &Option<String>) -> Result<()> {
    let (own_prediction, own_risk) = match model {
        AnyModel::Fitted(model) => (Some(&mut model.roles.prediction), model.roles.risk_prediction.as_mut()),
        AnyModel::Conformal(model) => match &mut model.score {
            Score::Distance { prediction, .. } => (Some(prediction), None),
            _ => (None, None),
        },
    };
    for (own, given, refusal) in [
        (own_risk, risk, NO_RISK),
        (own_prediction, prediction, "--prediction needs a model of intervals, and this one is not"),
    ] {
        if let Some(given) = given {
            own.ok_or_else(|| Error::invalid(refusal))?.clone_from(given);
        }
    }
    Ok(())
}

/// The same for a model of any command.
pub(crate) fn redirect_stored(
    model: &mut StoredModel,
    prediction: &Option<String>,
    risk: &Option<String>,
) -> Result<()> {
    match model {
        StoredModel::Calibration(model) => redirect(model, prediction, risk),
        _ if risk.is_some() => Err(Error::invalid(NO_RISK)),
        StoredModel::Classes(model) => ClassConfig::default().redirect(&mut model.classes, prediction),
        StoredModel::Decision(model) => prediction.iter().try_for_each(|given| {
            model.logged().map(|own| own.clone_from(given)).ok_or_else(|| Error::invalid(NO_PREDICTION))
        }),
    }
}

fn load<T>(flag: &str, location: &Location, parse: fn(&[u8]) -> std::result::Result<T, ModelError>) -> Result<T> {
    read(flag, location, |bytes| {
        parse(bytes).map_err(|error| match DecisionModel::command_of(bytes) {
            Some(command) => Error::invalid(format!("it is a model of `{command}`, which only `apply` takes")),
            None if ClassModel::from_json(bytes).is_ok() => {
                Error::invalid("it is a model of class probabilities, which this command does not take")
            }
            None => Error::invalid(error),
        })
    })
}

fn read<T>(flag: &str, location: &Location, parse: impl Fn(&[u8]) -> Result<T>) -> Result<T> {
    let place = format!("{flag} {location}");
    if location.stat()?.is_some_and(|entry| entry.size > MAX_MODEL_BYTES) {
        return Err(Error::invalid(format!("it is over {} MiB, so it is no model", MAX_MODEL_BYTES >> 20)).at(place));
    }
    parse(&location.read()?).map_err(|error| error.at(place))
}
