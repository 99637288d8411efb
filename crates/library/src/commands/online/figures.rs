//! What a learner says of a run.

use levelset_model::PropertyName;
use serde::Serialize;

/// The part of an [`OnlineSummary`](crate::OnlineSummary) that depends on the method.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Figures {
    /// The run calibrated predictions, by `sign-change` or `minimax`.
    Calibration(CalibrationFigures),
    /// The run gave thresholds or intervals, by one of the `bayes` methods.
    Coverage(CoverageFigures),
}

/// How well calibrated the answers were.
#[derive(Debug, Serialize)]
pub struct CalibrationFigures {
    /// What was predicted.
    pub property: PropertyName,
    /// What a gap means for that property, in words.
    pub gap: &'static str,
    /// The name of the loss.
    pub loss: &'static str,
    /// The mean loss of the logged predictions, over this run's labelled rows.
    pub loss_before: Option<f64>,
    /// The mean loss of the answers, over the same rows.
    pub loss_after: Option<f64>,
    /// The error of the worst group, over all runs.
    pub multicalibration_error: Option<f64>,
    /// How many groups have had a label, over all runs.
    pub group_count: usize,
    /// The groups with the strongest evidence of a gap, over all runs.
    pub groups: Vec<OnlineGroup>,
}

/// One group's record over all runs.
#[derive(Debug, Serialize)]
pub struct OnlineGroup {
    /// The conditions that its rows meet.
    pub name: String,
    /// Its labelled rows.
    pub rows: u64,
    /// How far its answers were off, on average.
    pub gap: f64,
}

/// How often the answers held the label.
#[derive(Debug, Serialize)]
pub struct CoverageFigures {
    /// How many values of `per` have had a label, over all runs.
    pub keys: usize,
    /// One entry for each coverage that was asked for, over this run's labelled rows.
    pub coverage: Vec<OnlineCoverage>,
}

/// The result for one coverage.
#[derive(Debug, Serialize)]
pub struct OnlineCoverage {
    /// The share of rows that was to be covered.
    pub target: f64,
    /// The share that was covered.
    pub achieved: Option<f64>,
    /// The mean threshold, or the mean half-width of the intervals.
    pub mean_threshold: Option<f64>,
}

/// What became of the rows that waited for their labels.
#[derive(Debug, Default, Serialize)]
pub struct LateFigures {
    /// How many found their label in `labels` in this run.
    pub matched: u64,
    /// How many still wait for one.
    pub unlabelled: u64,
    /// How many have a label whose `label_time` has not come yet.
    pub not_yet_due: u64,
    /// How many were given up on in this run.
    pub forgotten: u64,
}
