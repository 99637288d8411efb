//! The coverage asked for, and the rank of the conformal order statistic.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::PropertyName;

const BILLION: u64 = 1_000_000_000;

/// The share of labels that answers should hold. It is kept in billionths, since a float's ceiling can be one rank off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Coverage(u64);

impl Coverage {
    /// The coverage as a number between 0 and 1.
    pub fn share(self) -> f64 {
        self.0 as f64 / BILLION as f64
    }

    /// The property of the score that a threshold should be.
    pub fn quantile(self) -> PropertyName {
        format!("quantile:{self}").parse().expect("a coverage is a quantile's level")
    }

    /// One minus the coverage, usually called α.
    pub fn miss_rate(self) -> f64 {
        (BILLION - self.0) as f64 / BILLION as f64
    }

    /// The lesser of the coverage and the miss rate.
    pub fn smaller_tail(self) -> f64 {
        self.share().min(self.miss_rate())
    }

    /// ⌈coverage · mass⌉, where `mass` counts the calibration rows and the new one.
    pub fn rank(self, mass: u64) -> u64 {
        (u128::from(self.0) * u128::from(mass)).div_ceil(u128::from(BILLION)) as u64
    }

    /// How many of `rows` scores and a new one may lie above the threshold: ⌊α(n + 1)⌋.
    pub fn misses_allowed(self, rows: u64) -> u64 {
        rows + 1 - self.rank(rows + 1)
    }

    /// The fewest rows that give a finite threshold.
    pub fn least_rows(self) -> u64 {
        self.0.div_ceil(BILLION - self.0)
    }
}

impl TryFrom<f64> for Coverage {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        match (share * BILLION as f64).round() as u64 {
            billionths @ 1..BILLION => Ok(Self(billionths)),
            _ => Err("give a share strictly between 0 and 1, such as 0.9"),
        }
    }
}

impl From<Coverage> for f64 {
    fn from(coverage: Coverage) -> f64 {
        coverage.share()
    }
}

impl FromStr for Coverage {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().parse().unwrap_or(f64::NAN).try_into()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.share().fmt(f)
    }
}
