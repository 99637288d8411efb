//! What an audit or a monitor judges: logged predictions, a model's output, or a conformal model's coverage.

use levelset_model::{
    AnyModel, Model, PropertyName, Roles,
    conformal::{ConformalModel, ConformalRoles, Score},
};
use levelset_store::{Error, Result};

use super::roles::{PropertyConfig, RoleConfig};
use crate::model_file::load_any_model;

/// Loads the model, if there is one, and takes from it what is not given.
pub(crate) fn resolve(
    url: Option<&str>,
    given: &RoleConfig,
    asked: &PropertyConfig,
) -> Result<(PropertyName, Roles, Option<AnyModel>)> {
    let mut model = url.map(|url| load_any_model(&url.parse()?)).transpose()?;
    let (property, roles) = match &mut model {
        Some(AnyModel::Conformal(model)) => of_coverage(given, asked, model)?,
        Some(AnyModel::Fitted(model)) => of_predictions(given, asked, Some(model))?,
        None => of_predictions(given, asked, None)?,
    };
    Ok((property, roles, model))
}

/// Fields that name other columns change the model's own.
fn of_coverage(
    given: &RoleConfig,
    asked: &PropertyConfig,
    model: &mut ConformalModel,
) -> Result<(PropertyName, Roles)> {
    let PropertyConfig { property, risk_prediction, identification, risk_score } = asked;
    if [property, risk_prediction, identification, risk_score].iter().any(|flag| flag.is_some()) {
        return Err(Error::invalid("a conformal model is audited for coverage; leave out --property and its flags"));
    }
    match (&mut model.score, &given.prediction, &given.label) {
        (Score::Given { .. }, _, Some(_)) => {
            return Err(Error::invalid("this model reads a score, and no label; leave out --label"));
        }
        (Score::Distance { prediction, .. }, Some(other), _) => prediction.clone_from(other),
        (_, Some(_), _) => {
            return Err(Error::invalid("--prediction needs a model of intervals, and this one is not"));
        }
        _ => {}
    }
    model.roles.label = given.label.clone().or(model.roles.label.take());
    let ConformalRoles { weight, weights_are, split_by, .. } = model.roles.clone();
    let known = Roles { weight, weights_are, split_by, ..Roles::default() };
    Ok((model.coverage.quantile(), given.resolve(Some(&known))?))
}

fn of_predictions(given: &RoleConfig, asked: &PropertyConfig, model: Option<&Model>) -> Result<(PropertyName, Roles)> {
    let (property, roles) = asked.resolve(given.resolve(model.map(|model| &model.roles))?, model)?;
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
