//! Integer levels on a link scale, and how a shift in levels moves a prediction.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub type Level = i32;

/// Far enough inside `i32` that the difference of two levels fits too.
const MAX_LEVEL: f64 = (1 << 29) as f64;

/// Shifts up to this size take their factor from a table.
const TABULATED_SHIFT: Level = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Link {
    Identity,
    Log,
    Logit,
}

impl Link {
    pub fn apply(self, value: f64) -> f64 {
        match self {
            Link::Identity => value,
            Link::Log => libm::log(value),
            Link::Logit => libm::log(value / (1.0 - value)),
        }
    }

    pub fn invert(self, linked: f64) -> f64 {
        match self {
            Link::Identity => linked,
            Link::Log => libm::exp(linked),
            Link::Logit => 1.0 / (1.0 + libm::exp(-linked)),
        }
    }
}

impl FromStr for Link {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "identity" => Ok(Link::Identity),
            "log" => Ok(Link::Log),
            "logit" => Ok(Link::Logit),
            _ => Err("the links are identity, log and logit"),
        }
    }
}

/// Level k stands for the prediction whose link is `origin + k·step`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    pub link: Link,
    pub origin: f64,
    pub step: f64,
    /// The least and greatest value that a moved prediction starts from or ends at.
    pub clamp: (f64, f64),
}

impl Scale {
    pub fn clamped(&self, prediction: f64) -> f64 {
        prediction.max(self.clamp.0).min(self.clamp.1)
    }

    pub fn level(&self, prediction: f64) -> Level {
        let position = self.position(self.clamped(prediction)) + 0.5;
        // A floor without a library call.
        let truncated = position as Level;
        truncated - Level::from(f64::from(truncated) > position)
    }

    pub fn levels(&self, predictions: &[f64]) -> Vec<Level> {
        predictions.iter().map(|&prediction| self.level(prediction)).collect()
    }

    pub fn value(&self, level: Level) -> f64 {
        self.link.invert(self.origin + f64::from(level) * self.step)
    }

    pub fn level_range(&self) -> (Level, Level) {
        (self.level(self.clamp.0), self.level(self.clamp.1))
    }

    /// How much one level adds to a prediction.
    pub fn gain(&self, prediction: f64) -> f64 {
        let clamped = self.clamped(prediction);
        match self.link {
            Link::Identity => self.step,
            Link::Log => self.step * clamped,
            Link::Logit => self.step * clamped * (1.0 - clamped),
        }
    }

    pub fn is_sound(&self) -> bool {
        let (low, high) = self.clamp;
        self.step > 0.0 && low <= high && [low, high].iter().all(|&end| self.position(end).abs() <= MAX_LEVEL)
    }

    fn position(&self, prediction: f64) -> f64 {
        (self.link.apply(prediction) - self.origin) / self.step
    }
}

/// Moves predictions by whole levels, keeping their resolution.
pub struct Mover {
    scale: Scale,
    factors: Vec<f64>,
}

impl Mover {
    pub fn new(scale: &Scale) -> Self {
        let factors = match scale.link {
            Link::Identity => Vec::new(),
            _ => (-TABULATED_SHIFT..=TABULATED_SHIFT).map(|shift| libm::exp(f64::from(shift) * scale.step)).collect(),
        };
        Self { scale: scale.clone(), factors }
    }

    pub fn moved(&self, predictions: &[f64], shifts: &[Level]) -> Vec<f64> {
        match self.scale.link {
            Link::Identity => self.each(predictions, shifts, |p, shift| p + f64::from(shift) * self.scale.step),
            Link::Log => self.each(predictions, shifts, |p, shift| p * self.factor(shift)),
            Link::Logit => self.each(predictions, shifts, |p, shift| {
                let favoured = p * self.factor(shift);
                favoured / (favoured + (1.0 - p))
            }),
        }
    }

    fn each(&self, predictions: &[f64], shifts: &[Level], shifted: impl Fn(f64, Level) -> f64) -> Vec<f64> {
        let one = |(&prediction, &shift): (&f64, &Level)| {
            let moved = self.scale.clamped(shifted(self.scale.clamped(prediction), shift));
            if shift == 0 { prediction } else { moved }
        };
        predictions.iter().zip(shifts).map(one).collect()
    }

    fn factor(&self, shift: Level) -> f64 {
        match self.factors.get((shift + TABULATED_SHIFT) as usize) {
            Some(&factor) => factor,
            None => libm::exp(f64::from(shift) * self.scale.step),
        }
    }
}
