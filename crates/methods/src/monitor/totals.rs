//! Exact sums over all rows of each period, and the loss that rows without labels are expected to have.

use std::collections::BTreeMap;

use levelset_model::PropertyName;
use serde::{Deserialize, Serialize};

use super::sums::{PartRows, filled_labels};
use crate::{rows::input::Rows, stats::exact_sum::ExactSum, stats::unit::Unit};

/// A row without a label is expected to lose what labelled rows lost in its one of this many bands of predictions.
pub(super) const LOSS_BANDS: usize = 32;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Totals {
    pub periods: BTreeMap<i64, PeriodTotals>,
    /// For each band, over the labelled rows of the window: Σ w, and Σ w·(loss − claimed loss).
    bands: BTreeMap<usize, [ExactSum; 2]>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct PeriodTotals {
    pub weight: ExactSum,
    pub labelled_weight: ExactSum,
    pub loss: ExactSum,
    /// For each part, Σ w·prediction and Σ wV.
    pub parts: Vec<[ExactSum; 2]>,
    /// Over the rows without a label: Σ w·(claimed loss), and by band their weight in steps of the unit.
    claimed_loss: ExactSum,
    unlabelled: [i64; LOSS_BANDS],
}

/// Each row's loss, and the loss that its prediction alone claims, or 0 for a property that claims none.
pub(super) fn losses(property: &PropertyName, rows: &Rows) -> [Vec<f64>; 2] {
    let (labels, predictions) = filled_labels(rows);
    let claimed = match property.is_probability() {
        true => property.loss_all(&predictions, &predictions),
        false => vec![0.0; labels.len()],
    };
    [property.loss_all(&predictions, &labels), claimed]
}

/// One usable row, as the totals see it.
pub(super) struct TotalledRow {
    pub row: usize,
    pub period: i64,
    pub weight: f64,
    /// Its weight in steps of the unit that [`PeriodTotals::estimated_loss`] is given.
    pub weight_steps: i64,
    pub is_labelled: bool,
    pub is_in_window: bool,
    pub band: usize,
}

impl Totals {
    pub fn add(&mut self, rows: &[TotalledRow], parts: &[PartRows], [losses, claimed]: &[Vec<f64>; 2]) {
        for run in rows.chunk_by(|a, b| a.period == b.period) {
            let totals = self.periods.entry(run[0].period).or_default();
            totals.parts.resize_with(parts.len(), Default::default);
            for &TotalledRow { row, weight, weight_steps, is_labelled, is_in_window, band, .. } in run {
                totals.weight.add(weight);
                for (part, [predictions, gaps]) in parts.iter().zip(&mut totals.parts) {
                    predictions.add(weight * part.predictions[row]);
                    gaps.add(if is_labelled && !part.gaps[row].is_nan() { weight * part.gaps[row] } else { 0.0 });
                }
                if !is_labelled {
                    totals.claimed_loss.add(weight * claimed[row]);
                    totals.unlabelled[band] += weight_steps;
                    continue;
                }
                totals.labelled_weight.add(weight);
                totals.loss.add(weight * losses[row]);
                if is_in_window {
                    let [weights, surplus] = self.bands.entry(band).or_default();
                    weights.add(weight);
                    surplus.add(weight * (losses[row] - claimed[row]));
                }
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        let merge_pair = |sums: &mut [ExactSum; 2], others: &[ExactSum; 2]| {
            sums.iter_mut().zip(others).for_each(|(sum, other)| sum.merge(other));
        };
        for (period, other) in other.periods {
            let totals = self.periods.entry(period).or_default();
            totals.weight.merge(&other.weight);
            totals.labelled_weight.merge(&other.labelled_weight);
            totals.loss.merge(&other.loss);
            totals.claimed_loss.merge(&other.claimed_loss);
            totals.parts.resize_with(other.parts.len(), Default::default);
            totals.parts.iter_mut().zip(&other.parts).for_each(|(sums, others)| merge_pair(sums, others));
            totals.unlabelled.iter_mut().zip(other.unlabelled).for_each(|(sum, other)| *sum += other);
        }
        other.bands.iter().for_each(|(&band, others)| merge_pair(self.bands.entry(band).or_default(), others));
    }

    /// By band, how much more labelled rows lost than their predictions claimed. A band without labels takes the
    /// nearest one's. None if no row has a label.
    pub fn surplus_losses(&self) -> Option<Vec<f64>> {
        let surplus = |band: usize| {
            let (_, [weight, surplus]) = self.bands.iter().min_by_key(|(known, _)| known.abs_diff(band))?;
            Some(surplus.value() / weight.value())
        };
        (0..LOSS_BANDS).map(surplus).collect()
    }
}

impl PeriodTotals {
    /// The mean loss of all rows, with those that lack a label at their expected loss.
    /// `unit` is that of the rows' `weight_steps`.
    pub fn estimated_loss(&self, surplus_losses: &[f64], unit: Unit) -> f64 {
        let by_band = || self.unlabelled.iter().map(|&steps| unit.value(steps));
        let surplus = by_band().zip(surplus_losses).map(|(weight, surplus)| weight * surplus).sum::<f64>();
        let unlabelled = self.weight.value() - self.labelled_weight.value();
        let mean_surplus = surplus / by_band().sum::<f64>().max(f64::MIN_POSITIVE);
        (self.loss.value() + self.claimed_loss.value() + unlabelled * mean_surplus) / self.weight.value()
    }
}
