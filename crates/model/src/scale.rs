//! Integer levels on a link scale, and how a shift in levels moves a prediction.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{
    float::{ln_all, nearest},
    simd::Wide,
};

/// A position on a [`Scale`], or a shift along it, in whole steps.
pub type Level = i32;

/// Far enough inside `i32` that the difference of two levels fits too.
const MAX_LEVEL: f64 = (1 << 29) as f64;

/// Shifts up to this size take their factor from a table.
const TABULATED_SHIFT: Level = 1 << 14;
const FACTORS: usize = 2 * TABULATED_SHIFT as usize;

/// The function of a prediction on which shifts add up. With the logit, a shift multiplies the odds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Link {
    Identity,
    Log,
    Logit,
}

impl Link {
    /// The link of a value.
    pub fn apply(self, value: f64) -> f64 {
        match self {
            Link::Identity => value,
            Link::Log => libm::log(value),
            Link::Logit => libm::log(value / (1.0 - value)),
        }
    }

    /// The value that has this link.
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
    /// The prediction, brought inside the clamp.
    #[inline(always)]
    pub fn clamped(&self, prediction: f64) -> f64 {
        let raised = if prediction > self.clamp.0 { prediction } else { self.clamp.0 };
        if raised < self.clamp.1 { raised } else { self.clamp.1 }
    }

    /// The level nearest to a prediction.
    pub fn level(&self, prediction: f64) -> Level {
        self.levels(&[prediction])[0]
    }

    /// The level nearest to each prediction.
    pub fn levels(&self, predictions: &[f64]) -> Vec<Level> {
        let clamped = predictions.iter().map(|&prediction| self.clamped(prediction));
        let mut linked = match self.link {
            Link::Logit => clamped.map(|value| value / (1.0 - value)).collect_wide(),
            _ => clamped.collect_wide(),
        };
        if self.link != Link::Identity {
            ln_all(&mut linked);
        }
        let (origin, step) = (self.origin, self.step);
        linked.iter().map(move |linked| nearest(((linked - origin) / step + 0.5).floor()) as Level).collect_wide()
    }

    /// The prediction that a level stands for.
    pub fn value(&self, level: Level) -> f64 {
        self.link.invert(self.origin + f64::from(level) * self.step)
    }

    /// The lowest and the highest level: those of the clamp's ends.
    pub fn level_range(&self) -> (Level, Level) {
        (self.level(self.clamp.0), self.level(self.clamp.1))
    }

    /// How much one level adds to a prediction.
    #[inline(always)]
    pub fn gain(&self, prediction: f64) -> f64 {
        let clamped = self.clamped(prediction);
        match self.link {
            Link::Identity => self.step,
            Link::Log => self.step * clamped,
            Link::Logit => self.step * clamped * (1.0 - clamped),
        }
    }

    /// Whether the step is positive, and every level of the clamp fits in a [`Level`].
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
    /// Tabulates the factors of the usual shifts on this scale.
    pub fn new(scale: &Scale) -> Self {
        let factors = match scale.link {
            Link::Identity => Vec::new(),
            _ => (-TABULATED_SHIFT..TABULATED_SHIFT).map(|shift| libm::exp(f64::from(shift) * scale.step)).collect(),
        };
        Self { scale: scale.clone(), factors }
    }

    /// Each prediction after its shift. A shift of zero gives back the very same number.
    pub fn moved(&self, predictions: &[f64], shifts: &[Level]) -> Vec<f64> {
        let farthest = shifts.iter().fold_wide(0, |farthest, shift| shift.unsigned_abs().max(farthest));
        if farthest == 0 {
            return predictions.to_vec();
        }
        let (factors, step) = (|| self.factors_of(shifts, farthest), self.scale.step);
        match self.scale.link {
            Link::Identity => self.each(predictions, shifts, shifts, |p, shift| p + f64::from(shift) * step),
            Link::Log => self.each(predictions, shifts, &factors(), |p, factor| p * factor),
            Link::Logit => {
                self.each(predictions, shifts, &factors(), |p, factor| p * factor / (p * factor + (1.0 - p)))
            }
        }
    }

    fn each<T: Copy>(
        &self,
        predictions: &[f64],
        shifts: &[Level],
        moves: &[T],
        shifted: impl Fn(f64, T) -> f64,
    ) -> Vec<f64> {
        let one = |((&prediction, &shift), &by): ((&f64, &Level), &T)| {
            let moved = self.scale.clamped(shifted(self.scale.clamped(prediction), by));
            if shift == 0 { prediction } else { moved }
        };
        predictions.iter().zip(shifts).zip(moves).map(one).collect_wide()
    }

    fn factors_of(&self, shifts: &[Level], farthest: u32) -> Vec<f64> {
        let place = |shift: Level| shift.wrapping_add(TABULATED_SHIFT) as usize;
        let table: &[f64; FACTORS] = self.factors.first_chunk().expect("this link has factors");
        if farthest < TABULATED_SHIFT as u32 {
            // The remainder changes nothing, but saves checking bounds.
            return shifts.iter().map(|&shift| table[place(shift) % FACTORS]).collect();
        }
        let computed = |shift: Level| libm::exp(f64::from(shift) * self.scale.step);
        shifts.iter().map(|&shift| table.get(place(shift)).copied().unwrap_or_else(|| computed(shift))).collect()
    }
}
