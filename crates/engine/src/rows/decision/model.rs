//! The model files of the `anomaly` commands, `match` and `decide`, and what each kind reads of a row.

use levelset_anomaly::{context::ContextModel, label::LabelModel, rank::RankModel, threshold::ThresholdModel};
use levelset_matching::{Column, MatchingModel};
use levelset_methods::decide::{Answers, Confidence, Decider};
use levelset_model::{AnyModel, ModelError, classes::ClassModel};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::fields::{Field, Role};

/// Each of these kinds is at its first version.
const FORMAT_VERSION: u64 = 1;

/// Each `kind` of file, with the command that writes it.
const KINDS: [(&str, &str); 6] = [
    ("anomaly_threshold", "anomaly threshold"),
    ("anomaly_context", "anomaly context"),
    ("anomaly_label", "anomaly label"),
    ("anomaly_rank", "anomaly rank"),
    ("matching", "match"),
    ("decision", "decide"),
];

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum DecisionModel {
    AnomalyThreshold(ThresholdModel),
    AnomalyContext(Box<ContextModel>),
    AnomalyLabel(LabelModel),
    AnomalyRank(RankModel),
    Matching(MatchingModel),
    Decision(Box<Decider>),
}

/// Whatever `apply` takes.
#[derive(Clone, Serialize, Deserialize)]
pub enum StoredModel {
    Calibration(AnyModel),
    Classes(Box<ClassModel>),
    Decision(Box<DecisionModel>),
}

impl StoredModel {
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        // Large models of `fit` are parsed only once more, and only if they are refused.
        AnyModel::from_json_or_classes(bytes, Self::Calibration, Self::Classes).or_else(|error| {
            DecisionModel::command_of(bytes).ok_or_else(|| Error::invalid(error))?;
            Ok(Self::Decision(Box::new(DecisionModel::from_json(bytes)?)))
        })
    }

    /// The columns that make its groups, if it has such as `fit` writes.
    pub fn columns(&self) -> &[levelset_model::Column] {
        match self {
            Self::Calibration(model) => model.columns(),
            Self::Classes(model) => &model.columns,
            Self::Decision(model) => {
                if let DecisionModel::Decision(model) = &**model {
                    model.columns()
                } else {
                    &[]
                }
            }
        }
    }

    /// The columns that a pass's counts of unseen categories are for.
    pub fn counted_columns(&self) -> Vec<String> {
        let fields = if let Self::Decision(model) = self { model.fields() } else { Vec::new() };
        let categories = fields.into_iter().filter(|field| field.role == Role::Category).map(|field| field.text);
        self.columns().iter().map(|column| column.name().to_owned()).chain(categories).collect()
    }
}

impl DecisionModel {
    /// The command that wrote this file, if it is one of these kinds.
    pub fn command_of(bytes: &[u8]) -> Option<&'static str> {
        #[derive(Deserialize)]
        struct Head {
            kind: String,
        }
        let Head { kind } = serde_json::from_slice(bytes).ok()?;
        KINDS.into_iter().find(|(own, _)| *own == kind).map(|(_, command)| command)
    }

    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        let damaged = |why: &dyn std::fmt::Display| Error::invalid(ModelError::Damaged(why.to_string()));
        let mut file: Map<String, Value> = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
        match file.remove("format_version").and_then(|version| version.as_u64()) {
            Some(FORMAT_VERSION) => {}
            None | Some(0) => return Err(damaged(&"it has no format version")),
            Some(newer) => {
                return Err(Error::invalid(format!(
                    "it has format version {newer}, and this levelset reads up to {FORMAT_VERSION} for its kind; upgrade levelset"
                )));
            }
        }
        let model: Self = serde_json::from_value(file.into()).map_err(|error| damaged(&error))?;
        let is_sound = match &model {
            Self::AnomalyThreshold(model) => model.is_sound(),
            Self::AnomalyContext(model) => model.is_sound(),
            Self::AnomalyLabel(model) => model.is_sound(),
            Self::AnomalyRank(model) => model.is_sound(),
            Self::Matching(model) => model.is_sound(),
            Self::Decision(model) => model.is_sound(),
        };
        if is_sound { Ok(model) } else { Err(damaged(&"its parts do not agree")) }
    }

    /// JSON with one line for each field.
    pub fn to_json(&self) -> String {
        let file = json!(self);
        let lines: String =
            file.as_object().into_iter().flatten().map(|(key, value)| format!(",\n  \"{key}\": {value}")).collect();
        format!("{{\n  \"format_version\": {FORMAT_VERSION}{lines}\n}}\n")
    }

    /// The columns and SQL that `apply` reads.
    pub fn inputs(&self) -> Vec<String> {
        let Self::Decision(model) = self else { return self.fields().into_iter().map(|field| field.text).collect() };
        let mut inputs = match &model.answers {
            Answers::Prediction(prediction) => vec![prediction.clone()],
            Answers::Classes(classes) => classes.inputs().to_vec(),
        };
        if let Confidence::Column(text) | Confidence::Novelty(text) = &model.confidence {
            inputs.push(text.clone());
        }
        inputs.extend(model.columns().iter().map(|column| match column {
            levelset_model::Column::Group { sql, .. } => sql.clone(),
            _ => column.name().to_owned(),
        }));
        inputs
    }

    /// The same as fields, in the order in which the model wants them. A model of `decide` reads none that way.
    pub fn fields(&self) -> Vec<Field> {
        match self {
            Self::Decision(_) => Vec::new(),
            Self::AnomalyThreshold(model) => vec![Role::Score.of(&model.score)],
            Self::AnomalyContext(model) => {
                let numbers = model.numbers.iter().map(|own| Role::Coordinate.of(&own.name));
                let categories = model.categories.iter().map(|own| Role::Category.of(&own.name));
                numbers.chain([Role::Value.of(&model.value.name)]).chain(categories).collect()
            }
            Self::AnomalyLabel(model) => model
                .features
                .iter()
                .map(|own| Role::Feature.of(&own.name))
                .chain([Role::Score.of(&model.score.name)])
                .collect(),
            Self::AnomalyRank(model) => {
                let features = model.features.iter().map(|own| Role::Feature.of(&own.name));
                features.chain([Role::Probability.of(&model.prediction)]).collect()
            }
            Self::Matching(MatchingModel { roles, rules, columns, .. }) => {
                let keys =
                    [Role::Instance.of(&roles.instance), Role::Left.of(&roles.left), Role::Right.of(&roles.right)];
                let column = |column: &Column| match column {
                    Column::Categorical { name, .. } => Role::Category.of(name),
                    Column::Numeric { name, .. } => Role::Bucketed.of(name),
                };
                let weights = std::iter::once(Role::PredictedWeight.of(&roles.prediction));
                let weights = weights.chain(rules.iter().map(|rule| Role::Rule.of(&rule.sql)));
                keys.into_iter().chain(weights).chain(columns.iter().map(column)).collect()
            }
        }
    }

    /// What `apply --prediction` replaces: the prediction, the score or the value. None for a column for each class.
    pub fn logged(&mut self) -> Option<&mut String> {
        Some(match self {
            Self::Decision(model) => match &mut model.answers {
                Answers::Prediction(prediction) => prediction,
                Answers::Classes(classes) => classes.probabilities.vector_mut()?,
            },
            Self::AnomalyThreshold(model) => &mut model.score,
            Self::AnomalyContext(model) => &mut model.value.name,
            Self::AnomalyLabel(model) => &mut model.score.name,
            Self::AnomalyRank(model) => &mut model.prediction,
            Self::Matching(model) => &mut model.roles.prediction,
        })
    }
}
