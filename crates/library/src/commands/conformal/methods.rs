//! The settings that belong to one conformal method.

use levelset_methods::{
    Tolerance,
    conformal::{ConformalMethod, Protocol},
};
use levelset_model::conformal::{Coverage, Variant};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::config::check;
#[cfg(feature = "clap")]
use crate::config::parse;

/// The settings of the `replicable` method, which gives separate sites the same threshold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(next_help_heading = "Replicable"))]
pub struct ReplicableConfig {
    /// Write no model; print the rows needed and, with a pilot as --input, the grid width to share.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch()))]
    pub plan: bool,
    /// The step of the grid, in the score's units [default: from the rows, rounded to a shared ladder]
    #[cfg_attr(feature = "clap", arg(long, value_name = "WIDTH", value_parser = parse::number(check::positive)))]
    pub grid_width: Option<f64>,
    /// Size the grid for this many rows, at most the smallest site's [default: the input's; for --plan, those needed]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub planned_rows: Option<u64>,
    /// Use a fixed grid; sites then land at most one step apart.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch()))]
    pub seedless: bool,
    /// The chance allowed that two sites' thresholds differ [default: 0.1]
    #[cfg_attr(feature = "clap", arg(long, value_name = "CHANCE", value_parser = parse::number(check::chance)))]
    pub disagreement: Option<f64>,
    /// The coverage allowed beyond the target [default: 0.02, or a fifth of the smaller tail if that is less]
    #[cfg_attr(feature = "clap", arg(long, value_name = "SHARE", value_parser = parse::number(check::chance)))]
    pub excess: Option<f64>,
    /// The chance allowed that the bounds fail [default: 0.05]
    #[cfg_attr(feature = "clap", arg(long, value_name = "CHANCE", value_parser = parse::number(check::chance)))]
    pub failure_rate: Option<f64>,
    /// The greatest density of the score near the threshold, over the least [default: 1.5]
    #[cfg_attr(feature = "clap", arg(long, value_name = "RATIO", value_parser = parse::number(check::ratio)))]
    pub density_ratio: Option<f64>,
}

/// The settings of the `adaptive` method, which selects for each row the attribute that needs protection.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(next_help_heading = "Adaptive"))]
pub struct AdaptiveConfig {
    /// Select up to this many attributes for a row, 1 or 2 [default: 1]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub attributes: Option<u8>,
    /// Select the worst attribute even when its gap could be chance.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch()))]
    pub always_select: bool,
    /// Calibrate each class on its own rows.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch()))]
    pub label_conditional: bool,
    /// The rows are inliers, and apply gives a new row's --score a p-value.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch()))]
    pub outliers: bool,
    /// The level of the test that selects an attribute [default: 0.1]
    #[cfg_attr(feature = "clap", arg(long, value_name = "CHANCE", value_parser = parse::number(check::chance)))]
    pub test_level: Option<f64>,
    /// Levels with fewer rows have no say in the selection [default: 20]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub min_rows: Option<u64>,
}

impl ReplicableConfig {
    pub(super) fn protocol(&self, coverage: Coverage, seed: u64) -> Result<Protocol> {
        check::value("--grid-width", self.grid_width, check::positive)?;
        check::within("--planned-rows", self.planned_rows, 1..=u64::MAX)?;
        check::value("--disagreement", self.disagreement, check::chance)?;
        check::value("--excess", self.excess, check::chance)?;
        check::value("--failure-rate", self.failure_rate, check::chance)?;
        check::value("--density-ratio", self.density_ratio, check::ratio)?;
        let tail = coverage.smaller_tail();
        let excess = self.excess.unwrap_or((tail / 5.0).min(0.02));
        if excess >= tail {
            return Err(Error::invalid(format!("at coverage {coverage}, --excess must be under {tail}")));
        }
        Ok(Protocol {
            seed: (!self.seedless).then_some(seed),
            disagreement: self.disagreement.unwrap_or(0.1),
            excess,
            failure: self.failure_rate.unwrap_or(0.05),
            density_ratio: self.density_ratio.unwrap_or(1.5),
            planned_rows: self.planned_rows,
            grid_width: self.grid_width,
        })
    }
}

impl AdaptiveConfig {
    pub(super) fn resolve(&self, tolerance: Tolerance) -> Result<ConformalMethod> {
        check::within("--attributes", self.attributes, 1..=2)?;
        check::value("--test-level", self.test_level, check::chance)?;
        Ok(ConformalMethod::Adaptive {
            variant: Variant {
                attributes: self.attributes.map_or(1, usize::from),
                always_select: self.always_select,
                label_conditional: self.label_conditional,
                outliers: self.outliers,
                min_rows: self.min_rows.unwrap_or(20),
            },
            test_level: self.test_level.unwrap_or(0.1),
            tolerance,
        })
    }
}
