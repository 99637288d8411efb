//! Either kind of model that `fit` writes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    AnyModel, Column, Model, ModelError, PropertyName, Roles,
    classes::{ClassModel, Classes},
    embedding::Embedding,
    period::SeenPeriods,
};

/// A model of `fit`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fitted {
    /// For one prediction, or a pair.
    Values(Box<Model>),
    /// For class probabilities.
    Classes(Box<ClassModel>),
}

impl From<Model> for Fitted {
    fn from(model: Model) -> Self {
        Self::Values(Box::new(model))
    }
}

impl Fitted {
    /// Reads and checks a model's file.
    pub fn from_json(bytes: &[u8]) -> Result<Self, ModelError> {
        AnyModel::from_json_or_classes(
            bytes,
            |model| model.into_fitted().map(Self::Values),
            |model| Ok(Self::Classes(model)),
        )?
    }

    /// The text of its file.
    pub fn to_json(&self) -> String {
        match self {
            Self::Values(model) => model.to_json(),
            Self::Classes(model) => model.to_json(),
        }
    }

    /// The columns that make its groups.
    pub fn columns(&self) -> &[Column] {
        match self {
            Self::Values(model) => &model.columns,
            Self::Classes(model) => &model.columns,
        }
    }

    /// What gives some of those columns, if it was fitted with `--embedding`.
    pub fn embedding(&self) -> Option<&Arc<Embedding>> {
        match self {
            Self::Values(model) => model.embedding.as_ref(),
            Self::Classes(model) => model.embedding.as_ref(),
        }
    }

    /// The periods that it was fitted on, if it was fitted with `--time`.
    pub fn periods(&self) -> Option<&SeenPeriods> {
        match self {
            Self::Values(model) => model.periods.as_ref(),
            Self::Classes(model) => model.periods.as_ref(),
        }
    }

    /// None unless it is for class probabilities.
    pub fn classes(&self) -> Option<&Classes> {
        if let Self::Classes(model) = self { Some(&model.classes) } else { None }
    }

    /// Where the fit found each value.
    pub fn roles(&self) -> Roles {
        match self {
            Self::Values(model) => model.roles.clone(),
            Self::Classes(model) => model.all_roles(),
        }
    }

    /// What it predicts. Each of the classes has a probability.
    pub fn property(&self) -> PropertyName {
        match self {
            Self::Values(model) => model.property.clone(),
            Self::Classes(_) => "probability".parse().expect("it is a property"),
        }
    }
}
