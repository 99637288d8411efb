//! The model of class probabilities, and its JSON file. `docs/model-format.md` describes the format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{network::Network, patch::ClassPatch, predict::ClassPredictor, quantized::Quantized, tree::Tree};
use crate::{
    Column, FORMAT_VERSION_WITH_VECTORS, ModelError, Roles, WeightKind, conformal::MAX_CLASSES, embedding::Embedding,
    file::check_inputs, lanes::Affine, period::SeenPeriods,
};

const KIND: &str = "classes";

/// The classes, and where a row's probabilities of them are found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Classes {
    /// As labels spell them.
    pub names: Vec<String>,
    /// Where the probabilities are logged.
    pub probabilities: ClassSource,
}

/// Each text is a column's name, or SQL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ClassSource {
    /// One number for each class.
    Columns(Vec<String>),
    /// One list, map or Spark vector.
    Vector(String),
}

impl ClassSource {
    /// The one column or SQL, if there is only one.
    pub fn vector_mut(&mut self) -> Option<&mut String> {
        if let Self::Vector(text) = self { Some(text) } else { None }
    }
}

impl Classes {
    /// The columns and SQL that are read.
    pub fn inputs(&self) -> &[String] {
        match &self.probabilities {
            ClassSource::Columns(columns) => columns,
            ClassSource::Vector(vector) => std::slice::from_ref(vector),
        }
    }

    /// The names of the columns that `apply` adds.
    pub fn outputs(&self) -> Vec<String> {
        match self.probabilities {
            ClassSource::Columns(_) => self.names.iter().map(|name| format!("calibrated_{name}")).collect(),
            ClassSource::Vector(_) => vec!["calibrated".to_owned()],
        }
    }

    /// What a report calls them.
    pub fn describe(&self) -> String {
        match self.inputs() {
            [first, _, .., last] => format!("{first} to {last}"),
            few => few.join(" and "),
        }
    }

    /// Whether there are from 2 to 1,000, each with its probability.
    pub fn is_sound(&self) -> bool {
        let is_listed = matches!(self.probabilities, ClassSource::Vector(_)) || self.inputs().len() == self.names.len();
        (2..=MAX_CLASSES).contains(&self.names.len()) && is_listed
    }
}

/// Where the fit found each value beside the probabilities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClassRoles {
    pub label: String,
    pub weight: Option<String>,
    pub weights_are: WeightKind,
    pub split_by: Option<String>,
}

impl From<Roles> for ClassRoles {
    fn from(Roles { label, weight, weights_are, split_by, .. }: Roles) -> Self {
        Self { label, weight, weights_are, split_by }
    }
}

/// One change to the log-probabilities of all rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    /// Temperature scaling. This is one over the temperature.
    Scale(f64),
    /// Mixes in this share of the uniform distribution, so that the map which follows sees no extreme logits.
    Mix(f64),
    /// Vector scaling: each class has its own scale and offset.
    Vector { scales: Vec<f64>, offsets: Vec<f64> },
    /// Matrix scaling.
    Matrix(Affine),
    /// A round of patches, which all see a row as it was before the round.
    Patches(Vec<ClassPatch>),
    /// The trees of `boost`.
    Trees(Vec<Tree>),
    /// The network of `local`.
    Network(Network),
    /// The map of `quantized`.
    Quantized(Quantized),
}

impl Step {
    /// Its patches, if it is a round of them.
    pub fn patches(&self) -> &[ClassPatch] {
        if let Step::Patches(patches) = self { patches } else { &[] }
    }

    /// A tree's leaves count as patches, and a map for all rows as one.
    pub fn patch_count(&self) -> usize {
        match self {
            Step::Patches(patches) => patches.len(),
            Step::Trees(trees) => trees.iter().map(|tree| tree.shifts.len()).sum(),
            _ => 1,
        }
    }
}

/// A fitted model of class probabilities. Run it with a [`ClassPredictor`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClassModel {
    pub classes: Classes,
    pub roles: ClassRoles,
    /// The periods that it was fitted on, if the fit had `--time`.
    pub periods: Option<SeenPeriods>,
    /// It gives some of the columns, and the components that `local` and `quantized` read.
    pub embedding: Option<Arc<Embedding>>,
    pub columns: Vec<Column>,
    pub steps: Vec<Step>,
}

impl ClassModel {
    /// Its roles, with a description of the probabilities as the prediction.
    pub fn all_roles(&self) -> Roles {
        let ClassRoles { label, weight, weights_are, split_by } = self.roles.clone();
        Roles { prediction: self.classes.describe(), risk_prediction: None, label, weight, weights_are, split_by }
    }

    /// Whether a file says that it is a model of this kind.
    pub fn is_kind_of(bytes: &[u8]) -> bool {
        #[derive(Deserialize)]
        struct Head {
            kind: String,
        }
        serde_json::from_slice(bytes).is_ok_and(|head: Head| head.kind == KIND)
    }

    /// Reads and checks a model's file.
    pub fn from_json(bytes: &[u8]) -> Result<Self, ModelError> {
        let damaged = |error: serde_json::Error| ModelError::Damaged(error.to_string());
        let mut file: serde_json::Map<String, Value> = serde_json::from_slice(bytes).map_err(damaged)?;
        match (file.remove("format_version").and_then(|version| version.as_u64()), file.remove("kind")) {
            (Some(FORMAT_VERSION_WITH_VECTORS), Some(kind)) if kind == KIND => {}
            (Some(newer), _) if newer > FORMAT_VERSION_WITH_VECTORS => return Err(ModelError::Newer(newer)),
            _ => return Err(ModelError::Damaged("its format version and kind are not those of classes".to_owned())),
        }
        let model: Self = serde_json::from_value(file.into()).map_err(damaged)?;
        if !model.classes.is_sound() {
            return Err(ModelError::Damaged("its classes and their probabilities do not agree".to_owned()));
        }
        check_inputs(&model.columns, model.embedding.as_deref(), model.periods.as_ref())?;
        ClassPredictor::new(&model).map(|_| model)
    }

    /// JSON with one line for each field, column and step.
    pub fn to_json(&self) -> String {
        let field = |(key, value): (&String, &Value)| match value.as_array().filter(|items| !items.is_empty()) {
            Some(items) => {
                let lines: Vec<String> = items.iter().map(Value::to_string).collect();
                format!(",\n  \"{key}\": [\n    {}\n  ]", lines.join(",\n    "))
            }
            None => format!(",\n  \"{key}\": {value}"),
        };
        let fields: String = json!(self).as_object().into_iter().flatten().map(field).collect();
        format!("{{\n  \"format_version\": {FORMAT_VERSION_WITH_VECTORS},\n  \"kind\": \"{KIND}\"{fields}\n}}\n")
    }
}
