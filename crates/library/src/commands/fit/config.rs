//! The config of `fit`, and what it resolves to.

use levelset_engine::{DatasetSpec, Vectors};
use levelset_methods::{Method, ShiftConfig, Tolerance, classes::ClassMethod};
use levelset_model::Link;
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
use crate::config::parse;
use crate::config::{
    check,
    classes::ClassConfig,
    groups::GroupConfig,
    input::InputConfig,
    missing,
    roles::{PropertyConfig, RoleConfig},
    time::PeriodConfig,
    tolerance,
};

pub(crate) const DEFAULT_HOLDOUT: f64 = 0.2;
const DEFAULT_LEVELS: u16 = 100;

/// A pair's cells are as many as the levels squared.
const DEFAULT_PAIR_LEVELS: u16 = 20;

/// What [`Job::fit`](crate::Job::fit) fits, and how. It needs `input`, a label, a prediction or class
/// probabilities, and `model`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(mut_arg("label", |flag| flag.required(true))))]
pub struct FitConfig {
    /// The rows to read.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// The label, the prediction and the weight.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub roles: RoleConfig,
    /// What the prediction is meant to be.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub property: PropertyConfig,
    /// Class probabilities, in place of the prediction.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub classes: ClassConfig,
    /// The groups to look at.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub groups: GroupConfig,
    /// A list of numbers for each row, in which groups are found: a column, or a SQL expression.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Groups"))]
    pub embedding: Option<String>,
    /// When each row happened. With a time, the model is fitted and checked for the periods to come.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub time: PeriodConfig,
    /// With --time: how many periods the model will serve for [default: 1]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", help_heading = "Time"))]
    pub horizon: Option<u32>,

    /// span shifts groups with significant gaps; boost also finds groups with trees; auto takes the better of the two;
    /// cell is Noarov and Roth's; local and quantized calibrate classes by their --embedding.
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t = Self::default().method))]
    #[cfg_attr(feature = "clap", arg(hide_possible_values = true, help_heading = "Method"))]
    pub method: FitMethod,
    /// With the other columns fixed, never let the output fall as the prediction rises.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch(), help_heading = "Method"))]
    pub monotone: bool,
    /// The largest gap to ignore, as 0.002 or as a share of the observed mean [default: 1%]
    #[cfg_attr(feature = "clap", arg(long, value_name = "T", help_heading = "Method"))]
    #[serde(with = "tolerance")]
    pub tolerance: Option<Tolerance>,
    /// The scale of shifts: logit, log or identity [default: by property and data]
    #[cfg_attr(feature = "clap", arg(long, help_heading = "Method"))]
    pub link: Option<Link>,
    /// cell: the number of grid points, up to 1000 [default: 100; for a pair 20]
    #[cfg_attr(feature = "clap", arg(long, value_name = "M", help_heading = "Method"))]
    pub levels: Option<u16>,
    /// cell: the multicalibration error to reach [default: the paper's 4L²/M]
    #[cfg_attr(feature = "clap", arg(long, value_name = "A", value_parser = parse::number(check::positive)))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Method"))]
    pub alpha: Option<f64>,
    /// cell: the range of labels and predictions [default: 0,1 for a probability, else the data's]
    #[cfg_attr(feature = "clap", arg(long, value_name = "LO,HI", value_parser = parse::range))]
    #[cfg_attr(feature = "clap", arg(allow_hyphen_values = true, help_heading = "Method"))]
    pub range: Option<(f64, f64)>,
    /// The share of rows to check the fit on; 0 to fit on all. With --time, later periods do that [default: 0.2, but a small
    /// table, or any for auto, is cross-validated and fitted whole]
    #[cfg_attr(feature = "clap", arg(long, value_name = "SHARE"))]
    #[cfg_attr(feature = "clap", arg(value_parser = parse::number(check::share), help_heading = "Method"))]
    pub holdout: Option<f64>,
    /// Hold out the rows that meet this SQL predicate, instead of a share.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SQL", help_heading = "Method"))]
    pub holdout_where: Option<String>,
    /// Decides the folds and the sample.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().seed))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Method"))]
    pub seed: u64,

    /// Where to write the model; it replaces an older one in one step.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub model: String,
    /// Also write the model here, such as under today's date, to roll back to.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub archive: Option<String>,
    /// Compare the new model with this one, which is serving. It may be the --model URL, and need not exist yet.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub against: Option<String>,
    /// If the fit does not improve, or is significantly worse than --against, write no model and exit with 1.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch(), help_heading = "Result"))]
    pub gate: bool,
    /// With --gate: also fail if more than this share of the rows is skipped.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SHARE", help_heading = "Result"))]
    pub max_missing: Option<f64>,
    /// A folder for checkpoints; after a crash the same command resumes.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub state: Option<String>,
    /// Ignore an unfinished run in --state.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch(), help_heading = "Result"))]
    pub restart: bool,
    /// Write one HTML page that needs no network.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub report: Option<String>,
}

impl Default for FitConfig {
    fn default() -> Self {
        Self {
            input: InputConfig::default(),
            roles: RoleConfig::default(),
            property: PropertyConfig::default(),
            classes: ClassConfig::default(),
            groups: GroupConfig::default(),
            embedding: None,
            time: PeriodConfig::default(),
            horizon: None,
            method: FitMethod::Span,
            monotone: false,
            tolerance: None,
            link: None,
            levels: None,
            alpha: None,
            range: None,
            holdout: None,
            holdout_where: None,
            seed: 0,
            model: String::new(),
            archive: None,
            against: None,
            gate: false,
            max_missing: None,
            state: None,
            restart: false,
            report: None,
        }
    }
}

/// How a fit finds its patches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum FitMethod {
    /// Shifts the groups that have significant gaps.
    Span,
    /// Also finds groups by itself, with trees.
    Boost,
    /// Tries both on rows that they did not see, and fits the better one on all rows.
    Auto,
    /// Moves one cell of a grid at a time, as Noarov and Roth do.
    Cell,
    /// For classes: a network on the embedding, trained to agree with the labels of nearby rows.
    Local,
    /// For classes: Dirichlet calibration that follows the embedding's codewords.
    Quantized,
}

impl FitConfig {
    pub(super) fn resolve(&self) -> Result<DatasetSpec> {
        check::within("--levels", self.levels, 1..=1000)?;
        check::value("--alpha", self.alpha, check::positive)?;
        check::value("--holdout", self.holdout, check::share)?;
        missing::check(self.max_missing)?;
        check::range(self.range)?;
        let classes = self.classes.resolve(&self.roles.prediction)?;
        self.check_for(classes.is_some())?;
        let (property, roles) =
            self.property.resolve(self.roles.with_classes(classes.as_ref()).resolve(None)?, None)?;
        let method = self.method(property.risk().is_some())?;
        let time = self.time.resolve(self.horizon)?;
        if time.is_some() {
            check::refuse_if(
                self.method == FitMethod::Cell,
                "--method cell cannot allow for periods; with --time, use span, boost or auto",
            )?;
            check::refuse_if(
                self.holdout_where.is_some(),
                "with --time, later periods check the fit, so leave out --holdout-where",
            )?;
        }
        let is_whole = self.method == FitMethod::Auto && self.may_cross_validate();
        let holdout = self.holdout.unwrap_or(if is_whole { 0.0 } else { DEFAULT_HOLDOUT });
        let rows = self.groups.dataset(&self.input, property, roles, method)?;
        check::refuse_if(
            self.monotone && rows.by.contains(&rows.roles.prediction),
            "--monotone cannot hold while the prediction itself is in --by",
        )?;
        Ok(DatasetSpec {
            holdout: if time.is_some() { 0.0 } else { holdout },
            holdout_where: self.holdout_where.clone(),
            time,
            seed: self.seed,
            vectors: Vectors { classes, embedding: self.embedding.clone(), ..Vectors::default() },
            ..rows
        })
    }

    /// Refuses what only classes take, or only a single prediction.
    fn check_for(&self, has_classes: bool) -> Result<()> {
        check::refuse_if(
            matches!(self.method, FitMethod::Local | FitMethod::Quantized)
                && (!has_classes || self.embedding.is_none()),
            "--method local and --method quantized need class probabilities and --embedding",
        )?;
        if !has_classes {
            let lacks_prediction = self.roles.label.is_some() && self.roles.prediction.is_none();
            return check::refuse_if(lacks_prediction, "--prediction is needed, or class probabilities");
        }
        check::refuse_if(
            self.method == FitMethod::Cell || self.monotone || self.link.is_some(),
            "--method cell, --monotone and --link are for one prediction, not for class probabilities",
        )?;
        self.property.check_for_classes()
    }

    pub(super) fn class_method(&self) -> ClassMethod {
        match self.method {
            FitMethod::Span | FitMethod::Cell => ClassMethod::Span,
            FitMethod::Boost => ClassMethod::Boost,
            FitMethod::Auto => ClassMethod::Auto,
            FitMethod::Local => ClassMethod::Local,
            FitMethod::Quantized => ClassMethod::Quantized,
        }
    }

    /// Two models can only be compared on rows that the new one has not seen.
    fn may_cross_validate(&self) -> bool {
        self.holdout.is_none() && self.holdout_where.is_none() && self.against.is_none()
    }

    fn method(&self, is_pair: bool) -> Result<Method> {
        let &Self { link, tolerance, monotone, levels, alpha, range, .. } = self;
        let cross_validation = self.may_cross_validate();
        let shifts = || Ok(ShiftConfig { link, tolerance: tolerance::resolve(tolerance)?, monotone, cross_validation });
        match self.method {
            other if other != FitMethod::Cell && (levels.is_some() || alpha.is_some() || range.is_some()) => {
                Err(Error::invalid("--levels, --alpha and --range belong to --method cell"))
            }
            FitMethod::Span | FitMethod::Local | FitMethod::Quantized => shifts().map(Method::Span),
            FitMethod::Boost => shifts().map(Method::Boost),
            FitMethod::Auto => shifts().map(Method::Auto),
            FitMethod::Cell if monotone => {
                Err(Error::invalid("--method cell cannot be --monotone; use span, boost or auto"))
            }
            FitMethod::Cell => {
                if link.is_some() || tolerance.is_some() {
                    tracing::warn!("--method cell does not use --link or --tolerance; its target is --alpha");
                }
                Ok(Method::Cell {
                    levels: levels.unwrap_or(if is_pair { DEFAULT_PAIR_LEVELS } else { DEFAULT_LEVELS }),
                    alpha,
                    range,
                })
            }
        }
    }
}
