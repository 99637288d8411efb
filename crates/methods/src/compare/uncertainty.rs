//! The standard error of a mean gain: by row, by key or by period.

use serde::Serialize;

use super::sums::{EXPECTED_VARIANCE, GAIN, LANES, MOMENTS, WEIGHT};
use crate::stats::scatter::Scatter;

/// With fewer periods than this, their spread says too little, and the periods that a model saw help to estimate it.
const FEW_PERIODS: f64 = 5.0;

/// What a standard error takes to be independent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ErrorUnit {
    /// Each row.
    Row,
    /// Each value of `--split-by`.
    Key,
    /// Each period of `--time`.
    Period,
}

#[derive(Clone, Copy)]
pub(super) struct Uncertainty {
    pub standard_error: f64,
    /// The degrees of freedom of Student's t.
    pub freedom: f64,
    pub unit: ErrorUnit,
}

impl Uncertainty {
    /// None for a single row.
    pub fn of_rows(lanes: &[f64; LANES]) -> Option<Self> {
        let (weight, mean) = (lanes[WEIGHT], lanes[GAIN] / lanes[WEIGHT]);
        let [zeroth, first, second] = [0, 1, 2].map(|power| lanes[MOMENTS + power]);
        let squares = second - 2.0 * mean * first + mean * mean * zeroth;
        let scatter = Scatter { squares, concentration: zeroth / (weight * weight) };
        let variance = scatter.variance()?.max(lanes[EXPECTED_VARIANCE]);
        Some(Self { standard_error: variance.sqrt() / weight, freedom: freedom(scatter), unit: ErrorUnit::Row })
    }

    /// Each cluster is its weight and its weighted gain. None for a single cluster.
    pub fn of_clusters(clusters: &[[f64; 2]], unit: ErrorUnit) -> Option<Self> {
        let (scatter, weight) = scatter(clusters)?;
        Some(Self { standard_error: scatter.variance()?.sqrt() / weight, freedom: freedom(scatter), unit })
    }

    /// The `seen` periods favour the model that saw them, so their mean is of no use. Their spread is: it lets a
    /// single new night be judged.
    pub fn of_periods(judged: &[[f64; 2]], seen: &[[f64; 2]]) -> Option<Self> {
        let (own, _) = scatter(judged)?;
        let pooled: &[_] = if own.concentration * FEW_PERIODS > 1.0 { &[judged, seen] } else { &[judged] };
        // Each gives the variance of one period's mean gain, with its degrees of freedom.
        let estimates = pooled.iter().filter_map(|periods| {
            let (scatter, weight) = scatter(periods)?;
            Some((scatter.variance()? / (weight * weight * scatter.concentration), freedom(scatter)))
        });
        let (total, freedom) =
            estimates.fold((0.0, 0.0), |sums, (variance, freedom)| (sums.0 + variance * freedom, sums.1 + freedom));
        let standard_error = (total / freedom * own.concentration).sqrt();
        (freedom > 0.0).then_some(Self { standard_error, freedom, unit: ErrorUnit::Period })
    }

    /// The larger of two errors, with the freedom of the coarser unit. A few clusters can agree by chance.
    pub fn or_coarser(self, coarser: Option<Self>) -> Self {
        let at_least = |coarser: Self| Self {
            standard_error: coarser.standard_error.max(self.standard_error),
            freedom: coarser.freedom.min(self.freedom),
            ..coarser
        };
        coarser.map_or(self, at_least)
    }
}

fn scatter(clusters: &[[f64; 2]]) -> Option<(Scatter, f64)> {
    let weight: f64 = clusters.iter().map(|cluster| cluster[WEIGHT]).sum();
    (weight > 0.0).then(|| (Scatter::of(clusters.iter().map(|cluster| [cluster[GAIN], cluster[WEIGHT]])), weight))
}

fn freedom(scatter: Scatter) -> f64 {
    scatter.concentration.recip() - 1.0
}
