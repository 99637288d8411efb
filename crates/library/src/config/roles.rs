//! Which columns are the label, the prediction and the weight, and what the prediction is of.

use levelset_model::{Model, PropertyName, Roles, WeightKind};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
use super::parse;

/// The columns that have a role. Each is a column's name, or else a SQL expression.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct RoleConfig {
    /// The outcome: a column, or a SQL expression.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub label: Option<String>,
    /// The logged prediction: a column, or a SQL expression.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub prediction: Option<String>,
    /// Each row's weight: a column, or a SQL expression.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub weight: Option<String>,
    /// Whether rescaling the weights changes nothing, or a weight of 3 stands for three rows [default: sampling]
    #[cfg_attr(feature = "clap", arg(long, value_name = "KIND", value_parser = parse::weight_kind()))]
    pub weights_are: Option<WeightKind>,
    /// Rows with one value of X (a user, a day) share a fold, and are not independent evidence.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub split_by: Option<String>,
}

/// What the prediction is meant to be. By default it is the probability of an event.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct PropertyConfig {
    /// What the prediction is: probability, mean, quantile:T, expectile:T, huber:D or sql; or a pair: mean-variance,
    /// quantile-cvar:T, median-mad or expectile-variantile:T [default: probability]
    #[cfg_attr(feature = "clap", arg(long, value_name = "P"))]
    pub property: Option<String>,
    /// The logged second part of a pair. A fit can do without it, and then starts from the data.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub risk_prediction: Option<String>,
    /// Your own property: V as SQL in `prediction` and `label`, rising in the first and zero on average when it is
    /// right.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SQL", allow_hyphen_values = true))]
    pub identification: Option<String>,
    /// Makes that a pair, whose risk is the mean of this SQL in `prediction` and `label`.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SQL", allow_hyphen_values = true))]
    pub risk_score: Option<String>,
}

impl RoleConfig {
    /// What is not given comes from the `known` roles of a model.
    pub(crate) fn resolve(&self, known: Option<&Roles>) -> Result<Roles> {
        let needed = |flag: &str, given: &Option<String>, known: Option<&String>| {
            given.as_ref().or(known).cloned().ok_or_else(|| Error::invalid(format!("{flag} is needed")))
        };
        let roles = Roles {
            label: needed("--label", &self.label, known.map(|roles| &roles.label))?,
            prediction: needed("--prediction", &self.prediction, known.map(|roles| &roles.prediction))?,
            risk_prediction: known.and_then(|roles| roles.risk_prediction.clone()),
            weight: self.weight.clone().or_else(|| known?.weight.clone()),
            weights_are: self.weights_are.or(known.map(|roles| roles.weights_are)).unwrap_or_default(),
            split_by: self.split_by.clone().or_else(|| known?.split_by.clone()),
        };
        check_weights(roles.weights_are, &roles.weight).map(|_| roles)
    }
}

pub(crate) fn check_weights(kind: WeightKind, weight: &Option<String>) -> Result<WeightKind> {
    match (kind, weight) {
        (WeightKind::Counts, None) => Err(Error::invalid("--weights-are counts needs --weight")),
        _ => Ok(kind),
    }
}

impl PropertyConfig {
    /// Fails if it asks for anything but probabilities.
    pub(crate) fn check_for_classes(&self) -> Result<()> {
        let Self { property, risk_prediction, identification, risk_score } = self;
        let is_other = property.as_ref().is_some_and(|name| !name.trim().eq_ignore_ascii_case("probability"));
        match is_other || [risk_prediction, identification, risk_score].iter().any(|flag| flag.is_some()) {
            true => Err(Error::invalid("classes have probabilities; leave out --property and its flags")),
            false => Ok(()),
        }
    }

    /// The property, and `roles` with the logged risk.
    pub(crate) fn resolve(&self, mut roles: Roles, model: Option<&Model>) -> Result<(PropertyName, Roles)> {
        let is_sql = self.property.as_ref().map(|name| name.trim().eq_ignore_ascii_case("sql"));
        let property = match (is_sql, &self.identification, model) {
            (None | Some(true), Some(sql), _) => PropertyName::from_sql(sql.clone(), self.risk_score.clone()),
            (Some(false), Some(_), _) => return Err(Error::invalid("--identification belongs to --property sql")),
            (Some(true), None, _) => return Err(Error::invalid("--property sql needs --identification")),
            _ if self.risk_score.is_some() => return Err(Error::invalid("--risk-score needs --identification")),
            (None, None, Some(model)) => model.property.clone(),
            _ => self
                .property
                .as_deref()
                .unwrap_or("probability")
                .parse()
                .map_err(|why| Error::invalid(why).at("--property"))?,
        };
        roles.risk_prediction = self.risk_prediction.clone().or(roles.risk_prediction);
        if roles.risk_prediction.is_some() && property.risk().is_none() {
            return Err(Error::invalid(
                "--risk-prediction needs a pair as --property, such as mean-variance or quantile-cvar:0.975",
            ));
        }
        Ok((property, roles))
    }
}
