//! The config of `conformal`, and what it resolves to.

use levelset_engine::DatasetSpec;
use levelset_methods::{
    MethodConfig, Tolerance,
    conformal::{CalibrationConfig, ConformalMethod as Resolved},
};
use levelset_model::{
    WeightKind,
    conformal::{Class, ClassRule, ConformalRoles, Coverage, Score},
};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

use super::methods::{AdaptiveConfig, ReplicableConfig};
#[cfg(feature = "clap")]
use crate::config::parse;
use crate::config::{
    check, classes,
    groups::GroupConfig,
    input::InputConfig,
    roles::{RoleConfig, check_weights},
    time::PeriodConfig,
    tolerance,
};

/// What [`Job::conformal`](crate::Job::conformal) calibrates, and how.
///
/// It needs `input`, `model`, and one of a prediction, `class_probability` and `score`. A `plan` needs none of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(mut_arg("input", |flag| flag.required(false))))]
pub struct ConformalConfig {
    /// The rows to read.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// The label, the prediction and the weight.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub roles: RoleConfig,
    /// For sets, in place of --prediction: a class of the label, and its probability as a column or SQL. Repeatable.
    #[cfg_attr(feature = "clap", arg(long, value_name = "CLASS=X", value_parser = parse::class))]
    pub class_probability: Vec<Class>,
    /// What ranks a class: probability (1 minus it), or cumulative (the randomised mass of likelier classes)
    /// [default: probability; for adaptive, cumulative]
    #[cfg_attr(feature = "clap", arg(long, value_name = "SCORE", hide_possible_values = true))]
    pub class_score: Option<ClassScore>,
    /// For a threshold, in place of --label and --prediction: your own score, where larger is worse.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", allow_hyphen_values = true))]
    pub score: Option<String>,
    /// The range of the label, which intervals stay within.
    #[cfg_attr(feature = "clap", arg(long, value_name = "LO,HI", value_parser = parse::range))]
    #[cfg_attr(feature = "clap", arg(allow_hyphen_values = true))]
    pub range: Option<(f64, f64)>,
    /// The groups to look at.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub groups: GroupConfig,
    /// With a time, the thresholds allow for the luck that the rows of a period share.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub time: PeriodConfig,

    /// The share of labels that the answers must hold.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SHARE", default_value_t = Self::default().coverage))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Method"))]
    pub coverage: Coverage,
    /// multivalid gives each group its threshold; split gives all one; replicable gives sites the same one;
    /// adaptive protects the attribute that needs it.
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t = Self::default().method))]
    #[cfg_attr(feature = "clap", arg(hide_possible_values = true, help_heading = "Method"))]
    pub method: ConformalMethod,
    /// multivalid, adaptive: the largest gap in coverage to ignore, as 0.002 or as a share of the smaller tail
    /// [default: 1%]
    #[cfg_attr(feature = "clap", arg(long, value_name = "T", help_heading = "Method"))]
    #[serde(with = "tolerance")]
    pub tolerance: Option<Tolerance>,
    /// multivalid: the share of rows that is kept from the fit, for the guarantee.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SHARE", default_value_t = Self::default().holdout))]
    #[cfg_attr(feature = "clap", arg(value_parser = parse::number(check::share), help_heading = "Method"))]
    pub holdout: f64,
    /// multivalid: hold out the rows that meet this SQL predicate, instead of a share.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SQL", help_heading = "Method"))]
    pub holdout_where: Option<String>,
    /// Decides the folds, the randomised scores and the shared grid.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().seed))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Method"))]
    pub seed: u64,
    /// The settings of the `replicable` method.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub replicable: ReplicableConfig,
    /// The settings of the `adaptive` method.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub adaptive: AdaptiveConfig,

    /// Where to write the model; it replaces an older one in one step.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub model: Option<String>,
    /// Write one HTML page that needs no network.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub report: Option<String>,
}

impl Default for ConformalConfig {
    fn default() -> Self {
        Self {
            input: InputConfig::default(),
            roles: RoleConfig::default(),
            class_probability: Vec::new(),
            class_score: None,
            score: None,
            range: None,
            groups: GroupConfig::default(),
            time: PeriodConfig::default(),
            coverage: Coverage::try_from(0.9).expect("it is a share"),
            method: ConformalMethod::Multivalid,
            tolerance: None,
            holdout: 0.25,
            holdout_where: None,
            seed: 0,
            replicable: ReplicableConfig::default(),
            adaptive: AdaptiveConfig::default(),
            model: None,
            report: None,
        }
    }
}

/// How a conformal model chooses its thresholds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum ConformalMethod {
    /// Gives each group its own threshold.
    Multivalid,
    /// Gives all rows one threshold.
    Split,
    /// Gives separate sites the same threshold.
    Replicable,
    /// Protects, for each row, the attribute that needs it.
    Adaptive,
}

/// What ranks the classes of a row, for a set.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum ClassScore {
    /// A class scores 1 minus its probability.
    Probability,
    /// A class scores the randomised mass of the likelier classes.
    Cumulative,
}

impl ConformalConfig {
    pub(super) fn method(&self) -> Result<Resolved> {
        check::value("--holdout", self.holdout, check::share)?;
        if self.method != ConformalMethod::Replicable && self.replicable != ReplicableConfig::default() {
            return Err(Error::invalid(
                "--plan, --grid-width, --planned-rows, --seedless, --disagreement, --excess, --failure-rate and \
                 --density-ratio belong to --method replicable",
            ));
        }
        if self.method != ConformalMethod::Adaptive && self.adaptive != AdaptiveConfig::default() {
            return Err(Error::invalid(
                "--attributes, --always-select, --label-conditional, --outliers, --test-level and --min-rows belong \
                 to --method adaptive",
            ));
        }
        if self.time.resolve(None)?.is_some() {
            check::refuse_if(
                matches!(self.method, ConformalMethod::Replicable | ConformalMethod::Adaptive),
                "replicable and adaptive take rows to be independent, so they cannot allow for --time; use --method multivalid or split",
            )?;
            check::refuse_if(
                self.holdout_where.is_some(),
                "--time holds out the latest periods; leave out --holdout-where",
            )?;
        }
        if self.method != ConformalMethod::Multivalid && self.holdout_where.is_some() {
            tracing::warn!("only --method multivalid holds rows out; this one uses all that --where keeps");
        }
        let tolerance = tolerance::resolve(self.tolerance)?;
        Ok(match self.method {
            ConformalMethod::Multivalid => Resolved::Multivalid {
                depth: usize::from(self.groups.depth),
                holdout: self.holdout_where.is_none().then_some(self.holdout),
                tolerance,
            },
            ConformalMethod::Split => Resolved::Split,
            ConformalMethod::Replicable => Resolved::Replicable(self.replicable.protocol(self.coverage, self.seed)?),
            ConformalMethod::Adaptive => self.adaptive.resolve(tolerance)?,
        })
    }

    /// The calibration, and the rows of its fit on scores.
    pub(super) fn resolve(&self, method: Resolved) -> Result<(CalibrationConfig, DatasetSpec)> {
        check::range(self.range)?;
        let (score, roles) = (self.score()?, self.roles()?);
        let calibration = CalibrationConfig { coverage: self.coverage, score, roles, method };
        let MethodConfig { property, roles, method: fit_method, depth, holdout, .. } =
            calibration.on_scores(Vec::new());
        let holdout_where = self.holdout_where.clone().filter(|_| self.method == ConformalMethod::Multivalid);
        let spec = self.groups.dataset(&self.input, property, roles, fit_method)?;
        if let Resolved::Adaptive { variant, .. } = method {
            let unmet = match &calibration.score {
                _ if spec.by.is_empty() && spec.group.is_empty() => {
                    Some("--method adaptive needs attributes to select from; give --by or --group")
                }
                Score::Distance { .. } | Score::Classes { .. } if variant.outliers => Some("--outliers needs --score"),
                Score::Distance { .. } | Score::Given { .. } if variant.label_conditional => {
                    Some("--label-conditional needs --class-probability")
                }
                _ => None,
            };
            unmet.map_or(Ok(()), |why| Err(Error::invalid(why)))?;
        }
        // With a time, whole periods are held out in place of rows.
        let time = self.time.resolve(None)?;
        let holdout = if time.is_some() { 0.0 } else { holdout };
        Ok((calibration, DatasetSpec { depth, holdout, holdout_where, time, seed: self.seed, ..spec }))
    }

    fn roles(&self) -> Result<ConformalRoles> {
        let RoleConfig { label, weight, weights_are, split_by, .. } = &self.roles;
        let weights_are = check_weights(weights_are.unwrap_or_default(), weight)?;
        if weight.is_some()
            && weights_are == WeightKind::Sampling
            && matches!(self.method, ConformalMethod::Replicable | ConformalMethod::Adaptive)
        {
            return Err(Error::invalid(
                "replicable and adaptive count rows, so they take no sampling weights; if yours are counts, give --weights-are counts",
            ));
        }
        if label.is_none() && self.score.is_none() {
            return Err(Error::invalid("--label is needed"));
        }
        Ok(ConformalRoles {
            label: label.clone().filter(|_| self.score.is_none()),
            weight: weight.clone(),
            weights_are,
            split_by: split_by.clone(),
        })
    }

    fn score(&self) -> Result<Score> {
        let score = match (&self.roles.prediction, &self.class_probability[..], &self.score) {
            (Some(prediction), [], None) => Score::Distance { prediction: prediction.clone(), range: self.range },
            (None, given @ [_, ..], None) => {
                classes::check_columns(given)?;
                Score::Classes { classes: given.to_vec(), rule: self.class_rule() }
            }
            (None, [], Some(score)) => Score::Given { score: score.clone() },
            _ => {
                return Err(Error::invalid(
                    "give exactly one of --prediction (for intervals), --class-probability (for sets) and --score (for a threshold)",
                ));
            }
        };
        if self.range.is_some() && self.roles.prediction.is_none() {
            return Err(Error::invalid("--range bounds intervals, so it needs --prediction"));
        }
        if self.class_score.is_some() && self.class_probability.is_empty() {
            return Err(Error::invalid("--class-score needs --class-probability"));
        }
        Ok(score)
    }

    fn class_rule(&self) -> ClassRule {
        match (self.class_score, self.method) {
            (Some(ClassScore::Cumulative), _) | (None, ConformalMethod::Adaptive) => {
                ClassRule::Cumulative { seed: self.seed }
            }
            _ => ClassRule::Probability,
        }
    }
}
