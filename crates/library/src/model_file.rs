//! Reading a stored model, and pointing it at other columns.

use levelset_engine::warn_of_null_markers;
use levelset_model::{AnyModel, Model, ModelError, conformal::Score};
use levelset_store::{Error, Location, Result};

const MAX_MODEL_BYTES: u64 = 256 << 20;

pub(crate) fn load_model(location: &Location) -> Result<Model> {
    load(location, Model::from_json)
}

pub(crate) fn load_any_model(location: &Location) -> Result<AnyModel> {
    load(location, AnyModel::from_json)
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
    warn_of_null_markers(AnyModel::from_json(json.as_bytes()).map_err(|error| refuse(&error))?.columns());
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
        (own_risk, risk, "--risk-prediction needs a model that was fitted with one"),
        (own_prediction, prediction, "--prediction needs a model of intervals, and this one is not"),
    ] {
        if let Some(given) = given {
            own.ok_or_else(|| Error::invalid(refusal))?.clone_from(given);
        }
    }
    Ok(())
}

fn load<T>(location: &Location, parse: fn(&[u8]) -> std::result::Result<T, ModelError>) -> Result<T> {
    let place = format!("--model {location}");
    if location.stat()?.is_some_and(|entry| entry.size > MAX_MODEL_BYTES) {
        return Err(Error::invalid(format!("it is over {} MiB, so it is no model", MAX_MODEL_BYTES >> 20)).at(place));
    }
    parse(&location.read()?).map_err(|error| Error::invalid(error).at(place))
}
