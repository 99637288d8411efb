//! What the monitor says. `docs/monitor.md` describes each field.

use serde::Serialize;

use crate::{audit::Verdict, embedding::Example};

/// Something that is watched in each group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    /// The number of usable rows.
    Rows,
    /// The share of them that have a label.
    Labelled,
    /// The mean prediction, or for a conformal model the mean size of its answers.
    Prediction,
    /// The mean of V.
    Gap,
    /// The mean of a pair's second part.
    Risk,
    /// That less what was observed.
    RiskGap,
}

impl Figure {
    pub(super) const ALL: [Self; 6] =
        [Self::Rows, Self::Labelled, Self::Prediction, Self::Gap, Self::Risk, Self::RiskGap];

    pub(super) fn needs_labels(self) -> bool {
        matches!(self, Self::Labelled | Self::Gap | Self::RiskGap)
    }

    pub(super) fn is_of_risk(self) -> bool {
        matches!(self, Self::Risk | Self::RiskGap)
    }
}

/// Whether the recent periods are like those before them, and the figures that show it.
#[derive(Debug, Serialize)]
pub struct MonitorReport {
    /// `Fail` if there is an alarm, and `InsufficientData` if the history is too short to tell.
    pub verdict: Verdict,
    /// The last period, which is the latest that was judged.
    pub period: String,
    /// How many periods the recent ones were compared with.
    pub history: usize,
    /// How many groups were judged, all rows among them.
    pub groups_watched: usize,
    /// What a gap means.
    pub gap: &'static str,
    /// What the loss is. A conformal model has none.
    pub loss_name: Option<&'static str>,
    /// The share of the judged rows that were skipped, or that lack a label that should have come.
    pub missing_share: f64,
    /// The clearest first.
    pub alarms: Vec<Alarm>,
    /// The earliest first.
    pub periods: Vec<PeriodFigures>,
    /// Sentences for people.
    pub notes: Vec<String>,
    /// Each figure of all rows through time, for charts.
    #[serde(skip)]
    pub traces: Vec<Trace>,
}

/// A figure of a group that is unusual in a recent period.
#[derive(Debug, Serialize)]
pub struct Alarm {
    /// For a cell of an embedding, the rows nearest to its centre.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Example>,
    /// The group.
    pub name: String,
    /// The period in which it was unusual.
    pub period: String,
    /// Which figure was.
    pub figure: Figure,
    /// The figure in that period.
    pub value: f64,
    /// What its history would have it be.
    pub usual: f64,
    /// The group's rows in that period.
    pub rows: u64,
    /// The size of the change in standard deviations. A period without rows has none.
    pub z: Option<f64>,
    /// The size from which a change is an alarm.
    pub threshold: Option<f64>,
    /// How many other groups show the same change, and are not listed.
    pub folded_count: usize,
    /// The figure through time, for the first alarms.
    #[serde(skip)]
    pub trace: Option<Trace>,
}

/// All rows of one period. A mean of no rows is None.
#[derive(Debug, Serialize)]
pub struct PeriodFigures {
    /// Its date, or its number.
    pub period: String,
    /// Its number, by which periods are evenly spaced.
    #[serde(skip)]
    pub number: i64,
    /// Usable rows, with or without a label.
    pub rows: u64,
    /// Those with a label.
    pub labelled: u64,
    /// Rows that could not be used.
    pub skipped: u64,
    /// The mean prediction.
    pub prediction: Option<f64>,
    /// The mean of V over the labelled rows, once their labels have all come.
    pub gap: Option<f64>,
    /// Their mean loss.
    pub loss: Option<f64>,
    /// The mean loss of all rows, with an estimate for those whose labels are missing or still coming.
    pub estimated_loss: Option<f64>,
    /// For a pair, the mean of its second part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk: Option<f64>,
    /// That less what was observed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk_gap: Option<f64>,
    /// Whether an alarm is about it. None for a period that was not judged.
    pub unusual: Option<bool>,
}

/// One figure of one group through time.
#[derive(Debug)]
pub struct Trace {
    /// Which figure.
    pub figure: Figure,
    /// The earliest first.
    pub points: Vec<TracePoint>,
}

/// A figure in one period.
#[derive(Debug)]
pub struct TracePoint {
    /// The period's number.
    pub period: i64,
    /// The figure.
    pub value: f64,
    /// What its history would have it be.
    pub usual: f64,
}
