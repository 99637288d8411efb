//! What an audit says. `docs/audit.md` describes each field.

use serde::Serialize;

use super::promise::Promise;
use crate::{embedding::Example, profile::columns::Pooled};

/// Thirty, less the rounding of sums.
pub(super) const ENOUGH_EVENTS: f64 = 30.0 - 1e-6;

/// A pair's verdict is the greater of its parts'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    InsufficientData,
    Fail,
}

/// Why rows in which no gap was found cannot pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortage {
    /// Too few events are expected.
    Events,
    /// The split key has too few values.
    Keys,
    /// The periods are too few.
    Periods,
    /// This share of the rows was skipped, which is more than the user allows.
    Rows(f64),
}

#[derive(Debug, Serialize)]
pub struct AuditReport {
    pub verdict: Verdict,
    #[serde(skip)]
    pub shortage: Option<Shortage>,
    /// With `--time`, how many periods have rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub periods: Option<usize>,
    /// The name of a pair's second part, where this is about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<&'static str>,
    /// For a conformal model.
    #[serde(flatten)]
    pub promise: Option<Promise>,
    pub gap: &'static str,
    /// In V's units, for all rows.
    pub tolerance: f64,
    pub expected_events: f64,
    pub groups_tested: usize,
    pub groups_failing: usize,
    /// Failing groups that are not folded under another.
    pub causes: usize,
    /// A conformal model has none.
    pub loss: Option<f64>,
    pub loss_name: Option<&'static str>,
    pub multicalibration_error: f64,
    pub mce: f64,
    pub mce_z: f64,
    /// For class probabilities with an embedding.
    #[serde(flatten)]
    pub local: Option<LocalErrors>,
    /// For class probabilities, this is of the top label.
    pub overall: Figures,
    /// Each class's share of all rows, for class probabilities.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<ClassShare>,
    pub groups: Vec<GroupAudit>,
    pub left_out: LeftOut,
    pub notes: Vec<String>,
    /// For a quantile and the like, `predicted` and `observed` are not in the prediction's units.
    #[serde(skip)]
    pub has_label_units: bool,
    #[serde(skip)]
    pub heat_map: Option<HeatMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk: Option<Box<AuditReport>>,
}

/// The mean and the largest local calibration error, and what labels drawn from the predictions give.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LocalErrors {
    pub lce: f64,
    pub mlce: f64,
    pub lce_if_calibrated: f64,
    pub mlce_if_calibrated: f64,
    /// How many sampled rows they rest on.
    pub lce_rows: usize,
    /// The kernel's γ, in the embedding's units.
    pub lce_bandwidth: f64,
}

#[derive(Debug, Serialize)]
pub struct ClassShare {
    pub name: String,
    pub predicted: f64,
    pub observed: f64,
}

#[derive(Debug, Serialize)]
pub struct GroupAudit {
    pub name: String,
    /// The class that the figures are of. Without one, those of class probabilities are of the top label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// For a cell of an embedding, the rows nearest to its centre.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Example>,
    #[serde(flatten)]
    pub figures: Figures,
    /// The same group in another audit. In a summary that is the audit of a model's input.
    #[serde(rename = "before", skip_serializing_if = "Option::is_none")]
    pub counterpart: Option<Figures>,
    /// How many groups fail only because of this one, and the first of them.
    pub folded_count: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub folded: Vec<GroupAudit>,
}

#[derive(Debug, Serialize)]
pub struct Figures {
    pub rows: u64,
    pub predicted: f64,
    pub observed: f64,
    /// For a conformal model: `observed` again, and the mean size of its answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<f64>,
    pub gap: f64,
    pub gap_interval: [Option<f64>; 2],
    pub fails: bool,
    /// Adjusted for the whole search.
    pub p_value: f64,
    /// −log₁₀ of that, which goes on rising where it would round to zero.
    pub evidence: f64,
    pub worst_range: WorstRange,
    pub smallest_detectable_gap: Option<f64>,
    pub kuiper: f64,
    pub kuiper_sigma: f64,
    /// A point for each band that has rows. Only the first groups have one.
    #[serde(skip)]
    pub curve: Vec<Point>,
}

/// The group's rows with `from ≤ prediction < below`. None leaves an end open.
#[derive(Debug, Serialize)]
pub struct WorstRange {
    pub from: Option<f64>,
    pub below: Option<f64>,
    pub rows: u64,
    pub gap: f64,
}

#[derive(Debug)]
pub struct Point {
    pub rows: u64,
    /// The mean prediction.
    pub prediction: f64,
    pub predicted: f64,
    pub observed: f64,
    pub observed_interval: [Option<f64>; 2],
}

#[derive(Debug, Serialize)]
pub struct LeftOut {
    /// Groups too small to test.
    pub small_groups: usize,
    /// Tested, but beyond the end of the list.
    pub unlisted_groups: usize,
    /// Sets of columns in which rare values were not crossed.
    pub narrowed_intersections: usize,
    pub pooled: Vec<Pooled>,
}

/// The groups of two columns.
#[derive(Debug)]
pub struct HeatMap {
    pub columns: [String; 2],
    /// The conditions on each column.
    pub labels: [Vec<String>; 2],
    /// By the first column's label, then the second's. None where the group was not tested.
    pub cells: Vec<Vec<Option<HeatCell>>>,
    /// Whether some values are not shown.
    pub is_partial: bool,
}

#[derive(Debug)]
pub struct HeatCell {
    pub rows: u64,
    pub gap: f64,
    pub fails: bool,
}

impl AuditReport {
    /// This, and for a pair its second part.
    pub fn parts(&self) -> impl Iterator<Item = &AuditReport> {
        std::iter::once(self).chain(self.risk.as_deref())
    }
}
