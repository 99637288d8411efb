//! What an audit or a monitor judges: logged predictions, a model's output, or a conformal model's coverage.

use levelset_engine::{DatasetSpec, Vectors};
use levelset_methods::Method;
use levelset_model::{
    AnyModel, Model, PropertyName, Roles,
    conformal::{ConformalModel, ConformalRoles, Score},
};
use levelset_store::{Error, Result};

use super::{
    classes::ClassConfig,
    groups::{GroupConfig, with_groups_of},
    input::InputConfig,
    roles::{PropertyConfig, RoleConfig},
};
use crate::model_file::{Calibration, load_calibration};

/// The fields of a config that say what is judged, and in which groups.
pub(crate) struct Judged<'a> {
    pub input: &'a InputConfig,
    pub model: &'a Option<String>,
    pub roles: &'a RoleConfig,
    pub property: &'a PropertyConfig,
    pub classes: &'a ClassConfig,
    pub groups: &'a GroupConfig,
    pub embedding: &'a Option<String>,
}

impl Judged<'_> {
    /// Loads the model, if there is one, and takes from it what is not given. One of classes goes into the spec.
    pub fn resolve(&self, method: Method) -> Result<(DatasetSpec, Option<AnyModel>)> {
        let Self { roles: given, property: asked, .. } = *self;
        let mut vectors = Vectors { embedding: self.embedding.clone(), ..Vectors::default() };
        let mut model = None;
        match self.model.as_ref().map(|url| load_calibration(&url.parse()?)).transpose()? {
            Some(Calibration::Classes(mut own)) => {
                self.classes.redirect(&mut own.classes, &given.prediction)?;
                (vectors.classes, vectors.through) = (Some(own.classes.clone()), Some(*own));
            }
            Some(Calibration::Other(own)) if self.classes.resolve(&None)?.is_none() => model = Some(own),
            Some(_) => return Err(Error::invalid("this model is not one that `fit` made of class probabilities")),
            None => vectors.classes = self.classes.resolve(&given.prediction)?,
        }
        let (property, roles) = match (&mut model, &vectors.classes) {
            (_, Some(classes)) => {
                asked.check_for_classes()?;
                let known = vectors.through.as_ref().map(|own| own.all_roles());
                asked.resolve(given.with_classes(Some(classes)).resolve(known.as_ref())?, None)?
            }
            (Some(AnyModel::Conformal(model)), _) => of_coverage(given, asked, model)?,
            (Some(AnyModel::Fitted(model)), _) => of_predictions(given, asked, Some(model))?,
            (None, None) => of_predictions(given, asked, None)?,
        };
        let (columns, embedding) = match (&model, &vectors.through) {
            (Some(AnyModel::Fitted(own)), _) => (own.columns.clone(), own.embedding.clone()),
            (_, Some(own)) => (own.columns.clone(), own.embedding.clone()),
            _ => (model.iter().flat_map(AnyModel::columns).cloned().collect(), None),
        };
        let spec = DatasetSpec { vectors, ..self.groups.dataset(self.input, property, roles, method)? };
        Ok((with_groups_of(spec, &columns, embedding.as_ref()), model))
    }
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
