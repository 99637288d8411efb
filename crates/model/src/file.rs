//! The model and its JSON file. `docs/model-format.md` describes the format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::{
    Column, Condition, Level, ModelError, Part, Predictor, PropertyName, Round, Scale, Support,
    classes::ClassModel,
    conformal::{ConformalModel, ConformalPredictor},
    embedding::{Derived, Embedding},
    period::SeenPeriods,
};

/// The format version of a model that needs nothing of a later one.
pub const FORMAT_VERSION: u64 = 1;

/// The format version of a model that has [`Model::periods`].
pub const FORMAT_VERSION_WITH_PERIODS: u64 = 2;

/// The format version of a model that has a patch with a slope, or is [`Model::monotone`].
pub const FORMAT_VERSION_WITH_SLOPES: u64 = 3;

/// The format version of a model that has an embedding, or is of class probabilities. It is the newest.
pub const FORMAT_VERSION_WITH_VECTORS: u64 = 4;

/// The method that made a model, which decides how a row's level becomes its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The output is the input, moved by its patches.
    Span,
    /// The output is the grid point of the last level.
    Cell,
    /// As `Span`; many of its patches are the leaves of trees.
    Boost,
}

/// What a weight means. Sampling weights can be rescaled freely; a count of 3 stands for three rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WeightKind {
    #[default]
    Sampling,
    Counts,
}

/// Where the fit found each value: a column's name, or SQL.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Roles {
    pub prediction: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub risk_prediction: Option<String>,
    pub label: String,
    pub weight: Option<String>,
    pub weights_are: WeightKind,
    pub split_by: Option<String>,
}

/// The second part of a pair. Its levels are those of the risk's [excess](crate::Risk::excess).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RiskPart {
    pub scale: Scale,
    /// The excess of a row that has no usable logged risk.
    pub start: f64,
}

/// A fitted model: rounds of patches, and the columns and scale that they refer to.
///
/// Read one with [`Model::from_json`], and run it with a [`Predictor`]. The type parameters serve only to lay out the
/// file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model<C = Column, R = Round, S = Support, E = Arc<Embedding>> {
    pub format_version: u64,
    pub kind: Kind,
    /// Its rounds keep the order of levels, and `calibrated` is the value of the last level, so that it does too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub monotone: bool,
    pub property: PropertyName,
    pub roles: Roles,
    /// The periods that it was fitted on, if the fit had `--time`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub periods: Option<SeenPeriods>,
    pub scale: Scale,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub risk: Option<RiskPart>,
    /// It gives some of the columns, if the fit had `--embedding`. [`Embedding::arrays`] makes their arrays.
    #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
    pub embedding: Option<E>,
    pub columns: Vec<C>,
    pub rounds: Vec<R>,
    #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
    pub support: Option<S>,
}

#[derive(Serialize)]
struct RoundLines {
    #[serde(skip_serializing_if = "Part::is_first")]
    part: Part,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_shift: Option<Level>,
    patches: Vec<Box<RawValue>>,
}

impl Model {
    /// How many patches all its rounds have.
    pub fn patch_count(&self) -> usize {
        crate::patch_count(&self.rounds)
    }

    /// The same model, marked with the oldest format version that holds it, so that most releases can read it.
    pub fn with_least_version(self) -> Self {
        let has_slopes = self.rounds.iter().flat_map(|round| &round.patches).any(|patch| patch.slope != 0.0);
        let format_version = match self.periods {
            _ if self.embedding.is_some() => FORMAT_VERSION_WITH_VECTORS,
            _ if has_slopes || self.monotone => FORMAT_VERSION_WITH_SLOPES,
            Some(_) => FORMAT_VERSION_WITH_PERIODS,
            None => FORMAT_VERSION,
        };
        Self { format_version, ..self }
    }

    /// The same model with another name for its embedding, so that its columns differ from another model's.
    pub fn with_embedding_named(mut self, name: String) -> Self {
        let Some(embedding) = self.embedding.take() else { return self };
        let conditions = self.rounds.iter_mut().flat_map(|round| &mut round.patches).flat_map(|patch| &mut patch.when);
        for column in conditions.filter_map(Condition::column_mut).chain(self.columns.iter_mut().map(Column::name_mut))
        {
            if let Some(derived) = embedding.derived(column) {
                *column = Derived::name(derived, &name);
            }
        }
        Self { embedding: Some(Arc::new(Embedding { name, ..Arc::unwrap_or_clone(embedding) })), ..self }
    }

    /// Whether a part's output is the value of its last level, brought inside the clamp. `cell` has its own rule.
    pub fn is_rounded(&self, part: Part) -> bool {
        self.monotone && part.is_first()
    }

    /// Indented JSON with one line per column and per patch.
    pub fn to_json(&self) -> String {
        fn lines<T: Serialize>(items: &[T]) -> Vec<Box<RawValue>> {
            items.iter().map(|item| to_raw_value(item).expect("plain data serialises")).collect()
        }
        let round_lines =
            |round: &Round| RoundLines { part: round.part, max_shift: round.max_shift, patches: lines(&round.patches) };
        let laid_out = Model {
            format_version: self.format_version,
            kind: self.kind,
            monotone: self.monotone,
            property: self.property.clone(),
            roles: self.roles.clone(),
            periods: self.periods.clone(),
            scale: self.scale.clone(),
            risk: self.risk.clone(),
            support: lines(self.support.as_slice()).pop(),
            embedding: lines(self.embedding.as_slice()).pop(),
            columns: lines(&self.columns),
            rounds: self.rounds.iter().map(round_lines).collect(),
        };
        serde_json::to_string_pretty(&laid_out).expect("plain data serialises") + "\n"
    }

    /// Reads and checks a model of `fit`. [`AnyModel`] reads those of `conformal` too.
    pub fn from_json(bytes: &[u8]) -> Result<Self, ModelError> {
        AnyModel::from_json(bytes)?.into_fitted().map(|model| *model)
    }

    fn check(&self) -> Result<(), ModelError> {
        if self.risk.is_some() != self.property.risk().is_some() {
            return Err(ModelError::Damaged("its property and its parts do not agree".into()));
        }
        if !self.scale.is_sound() || self.risk.as_ref().is_some_and(|risk| !risk.scale.is_sound()) {
            return Err(ModelError::Damaged("its scale's step, origin and clamp do not agree".into()));
        }
        check_inputs(&self.columns, self.embedding.as_deref(), self.periods.as_ref())?;
        Predictor::for_model(self).map(drop)
    }
}

/// The checks that models of values and of classes share.
pub(crate) fn check_inputs(
    columns: &[Column],
    embedding: Option<&Embedding>,
    periods: Option<&SeenPeriods>,
) -> Result<(), ModelError> {
    if periods.is_some_and(|seen| seen.range_in(seen.period).is_empty()) {
        return Err(ModelError::Damaged("its first and last period are not two periods in order".into()));
    }
    if embedding.is_some_and(|embedding| !embedding.is_sound(columns)) {
        return Err(ModelError::Damaged("its embedding's components, cells and columns do not agree".into()));
    }
    match columns.iter().find(|column| !column.is_sound()) {
        Some(column) => Err(ModelError::Damaged(format!("column `{}` is too long or out of order", column.name()))),
        None => Ok(()),
    }
}

/// A model of `fit` for one prediction or a pair, or a model of `conformal`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AnyModel {
    Fitted(Box<Model>),
    Conformal(Box<ConformalModel>),
}

impl AnyModel {
    /// Reads and checks a model of either kind, and of any format version up to this release's.
    pub fn from_json(bytes: &[u8]) -> Result<Self, ModelError> {
        #[derive(Deserialize)]
        struct Head {
            format_version: u64,
            #[serde(default)]
            kind: serde_json::Value,
        }
        let damaged = |error: serde_json::Error| ModelError::Damaged(error.to_string());
        // A newer file may have any other fields, so its version is read alone.
        let head: Head = serde_json::from_slice(bytes).map_err(damaged)?;
        match head.format_version {
            FORMAT_VERSION if head.kind == "conformal" => {
                let model = serde_json::from_slice(bytes).map_err(damaged)?;
                ConformalPredictor::new(&model).map(|_| AnyModel::Conformal(Box::new(model)))
            }
            FORMAT_VERSION if head.kind.is_string() && Kind::deserialize(&head.kind).is_err() => {
                Err(ModelError::Damaged(format!("its kind is {}, and not one of `fit` or `conformal`", head.kind)))
            }
            FORMAT_VERSION_WITH_VECTORS if head.kind == "classes" => {
                Err(ModelError::Damaged("it is a model of classes, which `ClassModel` and `RowPredictor` read".into()))
            }
            version @ FORMAT_VERSION..=FORMAT_VERSION_WITH_VECTORS => {
                let model: Model = serde_json::from_slice(bytes)
                    .map_err(|error| ModelError::Damaged(format!("{error}, for format version {version}")))?;
                model.check().map(|()| AnyModel::Fitted(Box::new(model)))
            }
            0 => Err(ModelError::Damaged("there is no format version 0".into())),
            newer => Err(ModelError::Newer(newer)),
        }
    }

    /// The same for a caller that takes a model of class probabilities too. One of the two functions is given the model.
    pub fn from_json_or_classes<T>(
        bytes: &[u8],
        of_any: impl FnOnce(Self) -> T,
        of_classes: impl FnOnce(Box<ClassModel>) -> T,
    ) -> Result<T, ModelError> {
        match Self::from_json(bytes) {
            Err(_) if ClassModel::is_kind_of(bytes) => ClassModel::from_json(bytes).map(Box::new).map(of_classes),
            model => model.map(of_any),
        }
    }

    pub(crate) fn into_fitted(self) -> Result<Box<Model>, ModelError> {
        match self {
            AnyModel::Fitted(model) => Ok(model),
            AnyModel::Conformal(_) => Err(ModelError::Conformal),
        }
    }

    /// The text of its file.
    pub fn to_json(&self) -> String {
        match self {
            AnyModel::Fitted(model) => model.to_json(),
            AnyModel::Conformal(model) => model.to_json(),
        }
    }

    /// The names of the columns that `apply` adds.
    pub fn outputs(&self) -> Vec<&'static str> {
        match self {
            AnyModel::Fitted(model) if model.risk.is_some() => vec!["calibrated", "calibrated_risk"],
            AnyModel::Fitted(_) => vec!["calibrated"],
            AnyModel::Conformal(model) => model.outputs(),
        }
    }

    /// The columns that the model reads, in the order in which it wants their arrays.
    pub fn columns(&self) -> &[Column] {
        match self {
            AnyModel::Fitted(model) => &model.columns,
            AnyModel::Conformal(model) => &model.columns,
        }
    }
}
