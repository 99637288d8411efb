//! The Kuiper statistic: the range of a group's running sum of wV, in order of prediction, over its weight.
//!
//! Source: Guy et al., "Measuring multi-calibration", arXiv 2506.11251. Unlike there, equal predictions take one step
//! together, so the order of rows does not matter.

use std::borrow::Cow;

use levelset_model::Code;
use rayon::prelude::*;

use super::{evidence::Judge, sums::Observed};
use crate::{profile::family::Group, stats::unit::Unit};

pub(super) struct Kuiper {
    /// Where the sample is all rows. Otherwise each band is one step.
    rows: Option<Sorted>,
}

/// Rows in order of prediction.
struct Sorted {
    classes: Vec<Cow<'static, [Code]>>,
    predictions: Vec<f64>,
    steps: Vec<i64>,
    unit: Unit,
    /// The range of the running sum for each grouping set and cell.
    ranges: Vec<Vec<f64>>,
}

#[derive(Clone, Copy, Default)]
struct Walk {
    sum: i64,
    least: i64,
    most: i64,
    prediction: f64,
}

impl Walk {
    fn step(&mut self, prediction: f64, step: i64) {
        if prediction != self.prediction {
            (self.least, self.most) = (self.least.min(self.sum), self.most.max(self.sum));
        }
        (self.sum, self.prediction) = (self.sum + step, prediction);
    }

    fn range(&self, unit: Unit) -> f64 {
        unit.value(self.most.max(self.sum) - self.least.min(self.sum))
    }
}

impl Kuiper {
    pub fn new(judge: &Judge, all_rows: Option<Observed>) -> Self {
        Self { rows: all_rows.map(|rows| Sorted::new(judge, rows)) }
    }

    pub fn of(&self, judge: &Judge, group: &Group) -> f64 {
        let by_band = judge.bands(group).by_band;
        let weight: f64 = by_band.iter().map(|totals| totals.weight).sum();
        let range = match (&self.rows, &judge.scope.family.cells_of(group)[..]) {
            (Some(rows), &[cell]) => rows.ranges[group.set][cell],
            (Some(rows), cells) => {
                let view = judge.scope.family.grouping_sets[group.set].axes[0].view;
                let is_member =
                    |&row: &usize| (cells[0]..=cells[cells.len() - 1]).contains(&rows.classes[view][row].into());
                let mut walk = Walk::default();
                (0..rows.steps.len())
                    .filter(is_member)
                    .for_each(|row| walk.step(rows.predictions[row], rows.steps[row]));
                walk.range(rows.unit)
            }
            (None, _) => {
                let advance =
                    |[sum, least, most]: [f64; 3], gap: f64| [sum + gap, least.min(sum + gap), most.max(sum + gap)];
                let [_, least, most] = by_band.iter().map(|totals| totals.gap).fold([0.0; 3], advance);
                most - least
            }
        };
        range / weight
    }
}

impl Sorted {
    fn new(judge: &Judge, rows: Observed) -> Self {
        let (family, unit) = (judge.scope.family, judge.banding.plain_units[0]);
        let mut order: Vec<usize> = (0..rows.predictions.len()).collect();
        order.par_sort_unstable_by(|&a, &b| rows.predictions[a].total_cmp(&rows.predictions[b]));
        let identified = judge.scope.property.identify_all(rows.predictions, rows.labels);
        let steps: Vec<i64> = order.iter().map(|&row| unit.steps(identified[row] * rows.weights[row])).collect();
        let predictions: Vec<f64> = order.iter().map(|&row| rows.predictions[row]).collect();
        let classes = family.views.iter().map(|view| view.classify(rows.codes));
        let classes: Vec<Cow<[Code]>> =
            classes.map(|classes| order.iter().map(|&row| classes[row]).collect()).collect();
        let one_slot = vec![0; order.len()];
        let ranges = family.grouping_sets.par_iter().map(|set| {
            let (mut walks, cells) = (vec![Walk::default(); set.cells()], set.locate(&classes, &one_slot, 1));
            cells.iter().enumerate().for_each(|(row, &cell)| walks[cell as usize].step(predictions[row], steps[row]));
            walks.iter().map(|walk| walk.range(unit)).collect()
        });
        Self { ranges: ranges.collect(), classes, predictions, steps, unit }
    }
}
