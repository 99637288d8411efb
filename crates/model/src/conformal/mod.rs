//! Models of intervals, class sets and thresholds, and their file. `docs/model-format.md` describes the format.

mod adaptive;
mod coverage;
mod predict;
mod score;
mod strata;

pub use adaptive::{Adaptive, Selected, Stratum, Variant};
pub use coverage::Coverage;
pub use predict::{Answers, ConformalInputs, ConformalOutput, ConformalPredictor};
pub use score::{Class, ClassRule, MAX_CLASSES, SUM_SLACK, Score};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use strata::{MAX_STRATA, Strata};

use crate::{Column, FORMAT_VERSION, Kind, Model, Roles, Round, Scale, WeightKind};

/// A model that gives each row an interval, a set of classes or a threshold, with a guarantee of coverage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConformalModel {
    pub format_version: u64,
    pub kind: ConformalKind,
    pub coverage: Coverage,
    pub roles: ConformalRoles,
    pub score: Score,
    pub columns: Vec<Column>,
    pub method: Thresholds,
}

/// The `kind` in a file, which tells a conformal model from a fitted one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ConformalKind {
    Conformal,
}

/// Where the calibration found each value: a column's name, or SQL.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConformalRoles {
    /// A given score needs none.
    pub label: Option<String>,
    pub weight: Option<String>,
    pub weights_are: WeightKind,
    pub split_by: Option<String>,
}

/// How each row's threshold on the score is found. Each method of `conformal` has its own way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Thresholds {
    Multivalid(Patched),
    Split { threshold: f64 },
    Replicable { threshold: f64, fingerprint: String },
    Adaptive(Adaptive),
}

/// A threshold that begins at `start` for every row, and is moved as a prediction is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patched {
    pub start: f64,
    /// What a row gets instead if one of the `complete` columns does not list its category.
    pub marginal: f64,
    /// Positions among the columns: the categorical ones that pool no values.
    pub complete: Vec<usize>,
    pub scale: Scale,
    pub rounds: Vec<Round>,
}

impl Patched {
    /// The model whose output, for the prediction `start`, is the threshold.
    pub fn as_model(&self, coverage: Coverage, columns: &[Column]) -> Model {
        Model {
            format_version: FORMAT_VERSION,
            kind: Kind::Span,
            monotone: false,
            property: coverage.quantile(),
            roles: Roles::default(),
            periods: None,
            scale: self.scale.clone(),
            risk: None,
            embedding: None,
            columns: columns.to_vec(),
            rounds: self.rounds.clone(),
            support: None,
        }
    }
}

impl ConformalModel {
    /// The method's name, as `--method` spells it.
    pub fn method_name(&self) -> &'static str {
        match self.method {
            Thresholds::Multivalid(_) => "multivalid",
            Thresholds::Split { .. } => "split",
            Thresholds::Replicable { .. } => "replicable",
            Thresholds::Adaptive(_) => "adaptive",
        }
    }

    /// Whether it gives each row a p-value, and not an interval or a set.
    pub fn tests_outliers(&self) -> bool {
        matches!(&self.method, Thresholds::Adaptive(adaptive) if adaptive.variant.outliers)
    }

    /// The columns that `apply` adds.
    pub fn outputs(&self) -> Vec<&'static str> {
        let answer: &[&str] = match self.score {
            _ if self.tests_outliers() => &["p_value", "outlier"],
            Score::Distance { .. } => &["lower", "upper"],
            Score::Classes { .. } => &["prediction_set"],
            Score::Given { .. } => &["threshold"],
        };
        let selection = matches!(self.method, Thresholds::Adaptive(_)).then_some("selected_attribute");
        answer.iter().copied().chain(selection).collect()
    }

    /// Indented JSON with one line per column, class, patch and stratum.
    pub fn to_json(&self) -> String {
        laid_out(&serde_json::to_value(self).expect("plain data serialises"), "\n") + "\n"
    }
}

/// A value takes several lines only if it holds a list of objects.
fn laid_out(value: &Value, newline: &str) -> String {
    fn is_long(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(Value::is_object),
            Value::Object(fields) => {
                fields.contains_key("kind") && fields.contains_key("method")
                    || !fields.contains_key("when") && fields.values().any(is_long)
            }
            _ => false,
        }
    }
    let inner = format!("{newline}  ");
    let (open, close, lines): (_, _, Vec<String>) = match value {
        Value::Array(items) if is_long(value) => ('[', ']', items.iter().map(|item| laid_out(item, &inner)).collect()),
        Value::Object(fields) if is_long(value) => {
            ('{', '}', fields.iter().map(|(key, field)| format!("\"{key}\": {}", laid_out(field, &inner))).collect())
        }
        _ => return value.to_string(),
    };
    format!("{open}{inner}{}{newline}{close}", lines.join(&format!(",{inner}")))
}
