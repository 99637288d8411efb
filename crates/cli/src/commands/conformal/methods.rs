//! The flags of each conformal method.

use clap::{Args, ValueEnum, builder::BoolishValueParser};
use levelset_engine::{Error, Result};
use levelset_methods::{
    Tolerance,
    conformal::{ConformalMethod, Protocol},
};
use levelset_model::conformal::{Coverage, Variant};

use crate::parse::{positive, share};

#[derive(Args)]
#[command(next_help_heading = "Method")]
pub struct MethodFlags {
    /// multivalid gives each group its threshold; split gives all one; replicable gives sites the same one;
    /// adaptive protects the attribute that needs it
    #[arg(long, default_value = "multivalid")]
    pub method: MethodName,
    /// multivalid, adaptive: the largest gap in coverage to ignore, as 0.002 or as a share of the smaller tail
    #[arg(long, value_name = "T", default_value = "1%")]
    tolerance: Tolerance,
    /// multivalid: the share of rows that is kept from the fit, for the guarantee
    #[arg(long, value_name = "SHARE", default_value_t = 0.25, value_parser = share)]
    holdout: f64,
    /// multivalid: hold out the rows that meet this SQL predicate, instead of a share
    #[arg(long, value_name = "SQL")]
    pub holdout_where: Option<String>,
    /// Decides the folds, the randomised scores and the shared grid
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub replicable: ReplicableFlags,
    #[command(flatten)]
    adaptive: AdaptiveFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum MethodName {
    Multivalid,
    Split,
    Replicable,
    Adaptive,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Replicable")]
pub struct ReplicableFlags {
    /// Write no model; print the rows needed and, with a pilot as --input, the grid width to share
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub plan: bool,
    /// The step of the grid, in the score's units [default: from the rows, rounded to a shared ladder]
    #[arg(long, value_name = "WIDTH", value_parser = positive)]
    grid_width: Option<f64>,
    /// Size the grid for this many rows, at most the smallest site's [default: the input's; for --plan, those needed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    planned_rows: Option<u64>,
    /// Use a fixed grid; sites then land at most one step apart
    #[arg(long, value_parser = BoolishValueParser::new())]
    seedless: bool,
    /// The chance allowed that two sites' thresholds differ [default: 0.1]
    #[arg(long, value_name = "CHANCE", value_parser = chance)]
    disagreement: Option<f64>,
    /// The coverage allowed beyond the target [default: 0.02, or a fifth of the smaller tail if that is less]
    #[arg(long, value_name = "SHARE", value_parser = chance)]
    excess: Option<f64>,
    /// The chance allowed that the bounds fail [default: 0.05]
    #[arg(long, value_name = "CHANCE", value_parser = chance)]
    failure_rate: Option<f64>,
    /// The greatest density of the score near the threshold, over the least [default: 1.5]
    #[arg(long, value_name = "RATIO", value_parser = ratio)]
    density_ratio: Option<f64>,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Adaptive")]
struct AdaptiveFlags {
    /// Select up to this many attributes for a row, 1 or 2 [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=2))]
    attributes: Option<u8>,
    /// Select the worst attribute even when its gap could be chance
    #[arg(long, value_parser = BoolishValueParser::new())]
    always_select: bool,
    /// Calibrate each class on its own rows
    #[arg(long, value_parser = BoolishValueParser::new())]
    label_conditional: bool,
    /// The rows are inliers, and apply gives a new row's --score a p-value
    #[arg(long, value_parser = BoolishValueParser::new())]
    outliers: bool,
    /// The level of the test that selects an attribute [default: 0.1]
    #[arg(long, value_name = "CHANCE", value_parser = chance)]
    test_level: Option<f64>,
    /// Levels with fewer rows have no say in the selection [default: 20]
    #[arg(long, value_name = "N")]
    min_rows: Option<u64>,
}

fn chance(text: &str) -> std::result::Result<f64, &'static str> {
    positive(text).ok().filter(|value| *value < 1.0).ok_or("give a number strictly between 0 and 1")
}

fn ratio(text: &str) -> std::result::Result<f64, &'static str> {
    positive(text).ok().filter(|value| *value >= 1.0).ok_or("give a number of at least 1")
}

impl MethodFlags {
    pub fn resolve(&self, coverage: Coverage, depth: usize) -> Result<ConformalMethod> {
        if self.method != MethodName::Replicable && self.replicable != ReplicableFlags::default() {
            return Err(Error::invalid(
                "--plan, --grid-width, --planned-rows, --seedless, --disagreement, --excess, --failure-rate and \
                 --density-ratio belong to --method replicable",
            ));
        }
        if self.method != MethodName::Adaptive && self.adaptive != AdaptiveFlags::default() {
            return Err(Error::invalid(
                "--attributes, --always-select, --label-conditional, --outliers, --test-level and --min-rows belong \
                 to --method adaptive",
            ));
        }
        if self.method != MethodName::Multivalid && self.holdout_where.is_some() {
            tracing::warn!("only --method multivalid holds rows out; this one uses all that --where keeps");
        }
        let Self { tolerance, ref adaptive, .. } = *self;
        Ok(match self.method {
            MethodName::Multivalid => ConformalMethod::Multivalid {
                depth,
                holdout: self.holdout_where.is_none().then_some(self.holdout),
                tolerance,
            },
            MethodName::Split => ConformalMethod::Split,
            MethodName::Replicable => ConformalMethod::Replicable(self.replicable.protocol(coverage, self.seed)?),
            MethodName::Adaptive => ConformalMethod::Adaptive {
                variant: Variant {
                    attributes: adaptive.attributes.map_or(1, usize::from),
                    always_select: adaptive.always_select,
                    label_conditional: adaptive.label_conditional,
                    outliers: adaptive.outliers,
                    min_rows: adaptive.min_rows.unwrap_or(20),
                },
                test_level: adaptive.test_level.unwrap_or(0.1),
                tolerance,
            },
        })
    }
}

impl ReplicableFlags {
    fn protocol(&self, coverage: Coverage, seed: u64) -> Result<Protocol> {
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
