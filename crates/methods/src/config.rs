//! What the user asked for of a method.

use std::str::FromStr;

use levelset_model::{Column, Link, PropertyName, Roles, WeightKind, period::PeriodUnit};
use serde::{Deserialize, Serialize};

/// What a method is to do, before any row has been seen. Profiling turns it into a
/// [`ResolvedConfig`](crate::ResolvedConfig).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MethodConfig {
    pub property: PropertyName,
    pub roles: Roles,
    pub method: Method,
    pub features: Vec<Feature>,
    pub depth: usize,
    /// The share of rows to hold out, where the rows do not say so themselves.
    pub holdout: f64,
    /// With it, every row comes with its period.
    pub time: Option<TimeConfig>,
    /// Rows are identified by a column, in which two may have one value.
    pub has_row_ids: bool,
}

/// How rows fall into periods. The fields are named as the flags are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeConfig {
    /// The column or SQL that gives a date, a timestamp or a period's number.
    pub time: String,
    /// The length of a period. Numbers do not use it.
    pub period: PeriodUnit,
    /// How many periods a fitted model will serve for.
    pub horizon: u32,
    /// The labels of this many periods at the end are still coming, so their rows are not used.
    pub label_delay: u32,
}

impl MethodConfig {
    pub(crate) fn is_clustered(&self) -> bool {
        self.roles.split_by.is_some()
    }

    pub(crate) fn is_monotone(&self) -> bool {
        self.method.shifts().is_some_and(|shifts| shifts.monotone)
    }

    pub(crate) fn has_counts(&self) -> bool {
        self.roles.weight.is_some() && self.roles.weights_are == WeightKind::Counts
    }

    pub(crate) fn has_sampling_weights(&self) -> bool {
        self.roles.weight.is_some() && self.roles.weights_are == WeightKind::Sampling
    }
}

/// The method that a job runs, with its own settings. `docs/methods.md` describes each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Span(ShiftConfig),
    Boost(ShiftConfig),
    /// Whichever of `span` and `boost` does better on rows that they did not see.
    Auto(ShiftConfig),
    Audit {
        tolerance: Tolerance,
    },
    Cell {
        levels: u16,
        alpha: Option<f64>,
        range: Option<(f64, f64)>,
    },
}

/// A method that `auto` may choose.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Learner {
    Span,
    Boost,
}

/// What made a model, as a summary names it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MethodName {
    Span,
    Boost,
    Cell,
    Local,
    Quantized,
}

impl From<Learner> for MethodName {
    fn from(learner: Learner) -> Self {
        if learner == Learner::Boost { Self::Boost } else { Self::Span }
    }
}

impl std::fmt::Display for MethodName {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The settings of the methods that shift predictions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShiftConfig {
    pub link: Option<Link>,
    pub tolerance: Tolerance,
    /// With the other columns fixed, the output must never fall as the prediction rises.
    pub monotone: bool,
    /// A small table is fitted whole and checked by cross-validation, in place of the holdout.
    pub cross_validation: bool,
}

/// With more columns, `boost` leaves their intersections to its trees.
const MOST_CROSSED_BY_BOOST: usize = 20;

impl Method {
    /// How many of these `columns` it crosses at a time.
    pub fn depth(&self, asked: usize, columns: usize) -> usize {
        if self.learners().contains(&Learner::Boost) && columns > MOST_CROSSED_BY_BOOST { 1 } else { asked }
    }

    /// The largest gap that the method ignores. `cell` has none.
    pub fn tolerance(&self) -> Option<Tolerance> {
        match *self {
            Method::Audit { tolerance } => Some(tolerance),
            _ => self.shifts().map(|shifts| shifts.tolerance),
        }
    }

    pub(crate) fn shifts(&self) -> Option<&ShiftConfig> {
        match self {
            Method::Span(shifts) | Method::Boost(shifts) | Method::Auto(shifts) => Some(shifts),
            Method::Audit { .. } | Method::Cell { .. } => None,
        }
    }

    /// What it may use to make patches, simplest first.
    pub(crate) fn learners(&self) -> &'static [Learner] {
        match self {
            Method::Span(_) => &[Learner::Span],
            Method::Boost(_) => &[Learner::Boost],
            Method::Auto(_) => &[Learner::Span, Learner::Boost],
            Method::Audit { .. } | Method::Cell { .. } => &[],
        }
    }
}

/// The largest gap to ignore: in V's units, or as a percentage of a size that the property chooses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tolerance {
    Absolute(f64),
    Percent(f64),
}

impl Default for Tolerance {
    fn default() -> Self {
        Tolerance::Percent(1.0)
    }
}

impl FromStr for Tolerance {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = |text: &str| text.trim().parse().ok().filter(|size: &f64| *size >= 0.0 && size.is_finite());
        match text.strip_suffix('%') {
            Some(percent) => size(percent).map(Tolerance::Percent),
            None => size(text).map(Tolerance::Absolute),
        }
        .ok_or("give a gap such as 0.002, or a share such as 1%")
    }
}

/// A `--by` column or a named group, whose values make groups of rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feature {
    pub name: String,
    pub kind: FeatureKind,
}

impl Feature {
    /// The feature that a model's column is read from.
    pub fn of(column: &Column) -> Self {
        let kind = match column {
            Column::Categorical { .. } => FeatureKind::Categorical,
            Column::Numeric { .. } => FeatureKind::Numeric,
            Column::Group { sql, .. } => FeatureKind::Group { sql: sql.clone() },
        };
        Self { name: column.name().to_owned(), kind }
    }
}

/// How a feature's values become groups: one for each category, one for each bucket, or one for the rows that meet some
/// SQL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FeatureKind {
    Categorical,
    Numeric,
    Group { sql: String },
}
