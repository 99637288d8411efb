//! One figure of one group through the periods: its level in each, and how far that lies from a usual level.

use super::{
    report::Figure,
    sums::{Cell, Moments, Outcome, PartScale},
};

/// A mean or a share of fewer rows is not judged.
const LEAST_ROWS: f64 = 5.0;

/// However steady a log has been, each figure is allowed this much spread: of the rows' number, of the share of labels,
/// of the odds of an event, and of the standard deviation of single predictions or amounts.
const LEAST_ROW_SPREAD: f64 = 0.04;
const LEAST_LABEL_SPREAD: f64 = 0.03;
const LEAST_ODDS_SPREAD: f64 = 0.02;
const LEAST_MEAN_SPREAD: f64 = 0.01;

/// How far a period lies from a usual level.
#[derive(Clone, Copy)]
pub(super) struct Deviation {
    /// On a scale where periods' shocks are about even: logarithms for rows, and log odds for events.
    pub size: f64,
    /// The variance that chance among the period's rows would give it. For counts it is such that size²/variance is the
    /// deviance, so rare events and small groups are not taken as normal.
    pub sampling: f64,
    /// The variance that is allowed in any case.
    pub least: f64,
    /// The figure and its usual value, as people read them.
    pub value: f64,
    pub usual: f64,
}

pub(super) struct Series<'a> {
    pub figure: Figure,
    pub scale: &'a PartScale,
    pub cells: &'a [Cell],
    /// Those of all rows, unless `cells` are that already.
    pub all: Option<&'a [Cell]>,
    /// What a row is worth under sampling weights.
    pub efficiency: f64,
    /// The variance of single values in a typical period: in this group, and among all rows.
    pub usual_variances: [f64; 2],
}

/// The mean and variance of single values that a figure is about, and their number.
pub(super) fn moments(figure: Figure, cell: &Cell) -> (Moments, f64) {
    if figure.needs_labels() { (cell.gap, cell.labelled) } else { (cell.prediction, cell.rows) }
}

impl Series<'_> {
    fn is_of_events(&self) -> bool {
        self.figure == Figure::Gap && self.scale.outcome != Outcome::Amount
    }

    /// A group's rows are judged as a share of the period's, so that a quiet day is not an alarm in every group.
    fn exposure(&self, slot: usize) -> f64 {
        self.all.map_or(1.0, |all| all[slot].rows)
    }

    /// The number of labelled rows, and their observed and predicted rates of events. Half a row of each outcome is added.
    fn rates(&self, cell: &Cell) -> (f64, f64, f64) {
        let rows = cell.labelled * self.efficiency;
        let smoothed = |rate: f64| (rate.clamp(0.0, 1.0) * rows + 0.5) / (rows + 1.0);
        (rows + 1.0, smoothed(cell.chance - cell.gap.mean), smoothed(cell.chance))
    }

    /// What is expected to stay the same from period to period. None where the rows are too few.
    pub fn level(&self, slot: usize) -> Option<f64> {
        let cell = &self.cells[slot];
        let (moments, rows) = moments(self.figure, cell);
        let level = match self.figure {
            Figure::Rows => Some(cell.rows / self.exposure(slot)),
            Figure::Labelled => (cell.rows >= LEAST_ROWS).then(|| cell.labelled / cell.rows),
            _ if rows < LEAST_ROWS => None,
            _ if self.is_of_events() => {
                let (_, observed, predicted) = self.rates(cell);
                Some(logit(observed) - logit(predicted))
            }
            _ => Some(moments.mean),
        };
        level.filter(|level| level.is_finite())
    }

    /// For a slot that has this `level`.
    pub fn deviation(&self, slot: usize, level: f64, usual: f64) -> Deviation {
        let cell = &self.cells[slot];
        let size = level - usual;
        let by_deviance =
            |size: f64, deviance: f64, nearby: f64| if deviance > 1e-6 { size * size / deviance } else { nearby };
        match self.figure {
            Figure::Rows => {
                let usual = usual * self.exposure(slot);
                let (seen, expected) = (cell.rows + 0.5, usual + 0.5);
                let size = libm::log(seen / expected);
                let sampling = by_deviance(size, 2.0 * (seen * size - seen + expected), expected.recip());
                Deviation { size, sampling, least: LEAST_ROW_SPREAD.powi(2), value: cell.rows, usual }
            }
            Figure::Labelled => {
                let rows = cell.rows + 1.0;
                let [seen, expected] = [level, usual].map(|share| (share * cell.rows + 0.5) / rows);
                let sampling = by_deviance(size, rows * deviance(seen, expected), expected * (1.0 - expected) / rows);
                Deviation { size, sampling, least: (LEAST_LABEL_SPREAD * usual).powi(2), value: level, usual }
            }
            _ if self.is_of_events() => {
                let (rows, observed, predicted) = self.rates(cell);
                let expected = (1.0 + libm::exp(-logit(predicted) - usual)).recip().clamp(1e-15, 1.0 - 1e-15);
                let nearby = (rows * expected * (1.0 - expected)).recip();
                let sampling = by_deviance(size, rows * deviance(observed, expected), nearby);
                let (least, value) = (LEAST_ODDS_SPREAD.powi(2), cell.gap.mean);
                Deviation { size, sampling, least, value, usual: predicted - expected }
            }
            _ => {
                let ((moments, rows), [own, overall]) = (moments(self.figure, cell), self.usual_variances);
                let clip = if self.figure.needs_labels() { self.scale.gaps } else { self.scale.predictions };
                // The period's own variance keeps one extreme row from raising an alarm.
                let sampling = moments.variance.max(own) / (rows * self.efficiency);
                let least = LEAST_MEAN_SPREAD.powi(2) * overall + (1e-9 * clip.reach()).powi(2);
                Deviation { size, sampling, least, value: level, usual }
            }
        }
    }
}

fn logit(rate: f64) -> f64 {
    libm::log(rate / (1.0 - rate))
}

/// The binomial deviance for each row.
fn deviance(seen: f64, expected: f64) -> f64 {
    2.0 * (seen * libm::log(seen / expected) + (1.0 - seen) * libm::log((1.0 - seen) / (1.0 - expected)))
}
