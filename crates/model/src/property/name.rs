//! Properties by the names that users give them.

use std::{fmt, ops::Deref, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    Custom, Mean, Property, Risk, expectile::Expectile, huber::Huber, probability::Probability, quantile::Quantile,
    scope,
};

/// A property or a pair, with the text that names it, such as `quantile:0.9`. It derefs to the first part.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Spelling", into = "Spelling")]
pub struct PropertyName {
    spelling: Spelling,
    property: Arc<dyn Property>,
    risk: Option<Risk>,
    custom: Option<Arc<Custom>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Spelling {
    Name(String),
    Sql { identification: String, risk_score: Option<String> },
}

impl PropertyName {
    /// A user's own property. It can be stored and applied as it is; to fit, [bind](Custom::bind) its SQL.
    pub fn from_sql(identification: String, risk_score: Option<String>) -> Self {
        let custom = Arc::new(Custom::new(identification.clone(), risk_score.clone()));
        Self {
            risk: risk_score.is_some().then(|| Risk::Custom(custom.clone())),
            spelling: Spelling::Sql { identification, risk_score },
            property: custom.clone(),
            custom: Some(custom),
        }
    }

    /// The second part, if this is a pair.
    pub fn risk(&self) -> Option<&Risk> {
        self.risk.as_ref()
    }

    /// The user's SQL, if the property is their own.
    pub fn custom(&self) -> Option<&Custom> {
        self.custom.as_deref()
    }
}

impl FromStr for PropertyName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lowered = text.trim().to_lowercase().replace('_', "-");
        let mut pieces = lowered.splitn(3, ':');
        let family = pieces.next().unwrap_or_default();
        let parameter = pieces.next().map(|parameter| parameter.parse::<f64>().unwrap_or(f64::NAN));
        let tail = pieces.next();
        let tau = || {
            parameter
                .filter(|tau| *tau > 0.0 && *tau < 1.0)
                .ok_or_else(|| format!("{family} needs a level strictly between 0 and 1, as in {family}:0.9"))
        };
        let (property, risk): (Arc<dyn Property>, _) = match (family, parameter, tail) {
            ("probability", None, None) => (Arc::new(Probability), None),
            ("mean", None, None) => (Arc::new(Mean), None),
            ("quantile", _, None) => (Arc::new(Quantile { tau: tau()? }), None),
            ("expectile", _, None) => (Arc::new(Expectile { tau: tau()? }), None),
            ("huber", _, None) => {
                let delta = parameter.filter(|delta| *delta > 0.0 && delta.is_finite());
                let delta = delta.ok_or("huber needs a positive width in the label's units, as in huber:1.5")?;
                (Arc::new(Huber { delta }), None)
            }
            ("mean-variance", None, None) => (Arc::new(Mean), Some(Risk::Variance)),
            ("median-mad", None, None) => (Arc::new(Quantile { tau: 0.5 }), Some(Risk::Mad)),
            ("quantile-cvar", _, None | Some("lower" | "upper")) => {
                let tau = tau()?;
                let is_lower = tail.map_or(tau < 0.5, |tail| tail == "lower");
                (Arc::new(Quantile { tau }), Some(Risk::Cvar { tau, is_lower }))
            }
            ("expectile-variantile", _, None) => {
                (Arc::new(Expectile { tau: tau()? }), Some(Risk::Variantile { tau: tau()? }))
            }
            _ => return Err(scope::refusal(family, tau().ok())),
        };
        let pieces =
            [Some(family.to_owned()), parameter.map(|parameter| parameter.to_string()), tail.map(str::to_owned)];
        let name = pieces.into_iter().flatten().collect::<Vec<_>>().join(":");
        Ok(Self { spelling: Spelling::Name(name), property, risk, custom: None })
    }
}

impl TryFrom<Spelling> for PropertyName {
    type Error = String;

    fn try_from(spelling: Spelling) -> Result<Self, String> {
        match spelling {
            Spelling::Name(name) => name.parse(),
            Spelling::Sql { identification, risk_score } => Ok(Self::from_sql(identification, risk_score)),
        }
    }
}

impl From<PropertyName> for Spelling {
    fn from(property: PropertyName) -> Self {
        property.spelling
    }
}

impl Deref for PropertyName {
    type Target = dyn Property;

    fn deref(&self) -> &Self::Target {
        &*self.property
    }
}

impl PartialEq for PropertyName {
    fn eq(&self, other: &Self) -> bool {
        self.spelling == other.spelling
    }
}

impl fmt::Display for PropertyName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.spelling {
            Spelling::Name(name) => f.write_str(name),
            Spelling::Sql { identification, .. } => write!(f, "V = {identification}"),
        }
    }
}

impl fmt::Debug for PropertyName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
