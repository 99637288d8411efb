//! What shifting some groups does to the sums of all others, as the sample shows it. That spares a pass per factor.

use std::borrow::Cow;

use levelset_model::{Code, Level, Link, bands_of, period::Period, selection::gather};

use super::factors::{Factor, Groups};
use crate::{
    aggregate::{
        encoder::Encoder,
        part::{PartContext, PartRows},
        tables::lane,
        terms::{Terms, widths},
    },
    rows::block::EncodedRows,
};

/// The sample in order of block, so that the rows of the first blocks are its first rows.
pub(super) struct SortedSample<'a> {
    pub context: PartContext<'a>,
    pub groups: &'a Groups,
    /// As they stand before the round that is being fitted.
    rows: PartRows,
    classes: Vec<Cow<'static, [Code]>>,
    blocks: Vec<Code>,
    /// Fitting rows per sample row.
    inflation: f64,
    /// The share by which the slope of V grows with each level.
    pub curvature: f64,
}

/// The sample's rows in some first blocks, under shifts that go on changing after a pass.
pub(super) struct Overlap<'a> {
    sample: &'a SortedSample<'a>,
    window: f64,
    shifts: Vec<f64>,
    /// Each row's terms in the first four lanes, at the pass and now.
    at_pass: &'a [[f64; 4]],
    now: Vec<[f64; 4]>,
    /// The shift at which each row's V was last worked out. Within a window of it, V is taken to follow its slope.
    evaluated: Vec<f64>,
    /// The variance that a unit of weight adds to a sum of V, because its change since the pass comes from a sample.
    pub noise: f64,
}

/// The sums of a cell's sampled rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Sampled {
    pub at_pass: [f64; 4],
    pub now: [f64; 4],
}

impl<'a> SortedSample<'a> {
    pub fn new(
        encoder: &Encoder,
        context: PartContext<'a>,
        groups: &'a Groups,
        rows: &EncodedRows,
        edges: &[Period],
        inflation: Option<f64>,
    ) -> Self {
        let blocks = bands_of(&rows.periods, edges);
        let mut order: Vec<u32> = (0..blocks.len() as u32).collect();
        order.sort_by_key(|&row| blocks[row as usize]);
        let (rows, blocks) = (rows.gather(&order), gather(&blocks, &order));
        let classes = groups.classify(&rows);
        let rows = encoder.part_rows(context.spec, rows);
        let growth = match context.scale.link {
            _ if !context.property.has_label_units() => 0.0,
            Link::Identity => 0.0,
            Link::Log => 1.0,
            Link::Logit => 1.0 - 2.0 * rows.outputs.iter().sum::<f64>() / rows.outputs.len() as f64,
        };
        let curvature = growth * context.scale.step;
        Self { context, groups, rows, classes, blocks, inflation: inflation.unwrap_or(1.0), curvature }
    }

    fn rows_in(&self, blocks: usize) -> usize {
        self.blocks.partition_point(|&block| usize::from(block) < blocks)
    }

    fn cells(&self, factor: &Factor, rows: usize) -> Vec<u32> {
        // With a single slot, any slots will do that are all zero.
        let own = self.groups.family.grouping_sets[factor.set].locate(&self.classes, &vec![0; rows], 1);
        gather(&factor.cell_of, &own)
    }

    /// Each row's shift, given the effect of each cell of each factor.
    pub fn shifts(&self, factors: &[Factor], effects: &[Vec<f64>]) -> Vec<f64> {
        let mut shifts = vec![0.0; self.blocks.len()];
        for (factor, effects) in factors.iter().zip(effects).filter(|(_, own)| own.iter().any(|&own| own != 0.0)) {
            let cells = self.cells(factor, shifts.len());
            shifts.iter_mut().zip(cells).for_each(|(shift, cell)| *shift += effects[cell as usize]);
        }
        shifts
    }

    /// The terms of the first rows, were they shifted so.
    pub fn terms(&self, shifts: &[f64], window: f64) -> Vec<[f64; 4]> {
        self.terms_of(&Vec::from_iter(0..shifts.len() as u32), shifts, window)
    }

    fn terms_of(&self, chosen: &[u32], shifts: &[f64], window: f64) -> Vec<[f64; 4]> {
        let (context, rows) = (self.context, &self.rows);
        let (lowest, highest) = context.scale.level_range();
        let total = |&row: &u32| {
            let (row, level) = (row as usize, rows.input_levels[row as usize]);
            (shifts[row].round() as Level).saturating_add(rows.shifts[row]).max(lowest - level).min(highest - level)
        };
        let totals: Vec<Level> = chosen.iter().map(total).collect();
        let outputs =
            context.output.outputs(&gather(&rows.inputs, chosen), &gather(&rows.input_levels, chosen), &totals);
        let (labels, weights) = (&gather(&rows.labels, chosen), &gather(&rows.weights, chosen));
        let identified = match self.inflation > 1.0 {
            // The few sample rows that cross a jump of V would be a noisy guide to all the rows that do.
            true => context.property.smoothed_all(&outputs, labels, &widths(context, &outputs, window)),
            false => context.property.identify_all(&outputs, labels),
        };
        let terms = Terms::new(context, &outputs, labels, weights, identified, window);
        (0..chosen.len()).map(|row| [terms.gaps[row], weights[row], terms.slopes[row], terms.variances[row]]).collect()
    }
}

impl<'a> Overlap<'a> {
    /// `at_pass` and `shifts` are of all the sample's rows.
    pub fn new(
        sample: &'a SortedSample,
        blocks: usize,
        window: f64,
        at_pass: &'a [[f64; 4]],
        mut shifts: Vec<f64>,
    ) -> Self {
        shifts.truncate(sample.rows_in(blocks));
        let (at_pass, now) = (&at_pass[..shifts.len()], sample.terms(&shifts, window));
        let mut overlap = Self { sample, window, evaluated: shifts.clone(), shifts, at_pass, now, noise: 0.0 };
        overlap.measure_noise();
        overlap
    }

    /// Each row's cell, and each cell's sums. The last cell holds the rows that are in no group.
    pub fn by_cell(&self, factor: &Factor) -> (Vec<u32>, Vec<Sampled>) {
        let (cells, mut sums) = (self.sample.cells(factor, self.now.len()), vec![Sampled::default(); factor.cells + 1]);
        for ((&cell, at_pass), now) in cells.iter().zip(self.at_pass).zip(&self.now) {
            let sums = &mut sums[cell as usize];
            sums.at_pass = std::array::from_fn(|lane| sums.at_pass[lane] + at_pass[lane]);
            sums.now = std::array::from_fn(|lane| sums.now[lane] + now[lane]);
        }
        (cells, sums)
    }

    /// For each of the first `blocks`, how far the means of V and of its slope have moved since the pass.
    pub fn changes_by_block(&self, blocks: usize) -> Vec<Option<[f64; 2]>> {
        let mut sums = vec![[0.0f64; 3]; blocks];
        for ((&block, now), at_pass) in self.sample.blocks.iter().zip(&self.now).zip(self.at_pass) {
            let [gap, slope, weight] = &mut sums[usize::from(block)];
            *gap += now[lane::GAP] - at_pass[lane::GAP];
            *slope += now[lane::SLOPE] - at_pass[lane::SLOPE];
            *weight += now[lane::WEIGHT];
        }
        sums.into_iter().map(|[gap, slope, weight]| (weight > 0.0).then(|| [gap / weight, slope / weight])).collect()
    }

    /// Moves each row by the step of its cell.
    pub fn shift(&mut self, cells: &[u32], steps: &[f64]) {
        let mut stale = Vec::new();
        for (row, (&cell, now)) in cells.iter().zip(&mut self.now).enumerate() {
            self.shifts[row] += steps[cell as usize];
            now[lane::GAP] += steps[cell as usize] * now[lane::SLOPE];
            if (self.shifts[row] - self.evaluated[row]).abs() > self.window {
                stale.push(row as u32);
                self.evaluated[row] = self.shifts[row];
            }
        }
        if !stale.is_empty() {
            let fresh = self.sample.terms_of(&stale, &self.shifts, self.window);
            stale.iter().zip(fresh).for_each(|(&row, terms)| self.now[row as usize] = terms);
        }
        self.measure_noise();
    }

    fn measure_noise(&mut self) {
        if self.sample.inflation > 1.0 && !self.now.is_empty() {
            let [mut weight, mut total, mut squares] = [0.0; 3];
            for (now, at_pass) in self.now.iter().zip(self.at_pass) {
                let change = now[lane::GAP] - at_pass[lane::GAP];
                (weight, total, squares) = (weight + now[lane::WEIGHT], total + change, squares + change * change);
            }
            let deviations = (squares - total * total / self.now.len() as f64).max(0.0);
            self.noise = (self.sample.inflation - 1.0) * deviations / weight;
        }
    }

    /// About how much weight it takes to meet one of the labels that make up the variance of V: its kurtosis.
    pub fn weight_per_event(&self) -> f64 {
        let largest = self.now.iter().map(|now| now[lane::VARIANCE]).fold(f64::MIN_POSITIVE, f64::max);
        let [mut weight, mut second, mut fourth] = [0.0; 3];
        for now in &self.now {
            let (own, share) = (now[lane::WEIGHT], now[lane::VARIANCE] / largest);
            (weight, second, fourth) = (weight + own, second + share, fourth + share * share / own);
        }
        (weight * fourth / (second * second)).max(3.0)
    }
}
