//! Fitting the effects of all factors to the sums of one pass: each factor in turn, given the others.

use super::{
    factors::Factor,
    overlap::{Overlap, Sampled, SortedSample},
    panel::{Panel, Reading},
    period_sums::FactorSums,
    timeline::Timeline,
};
use crate::{
    aggregate::tables::lane,
    fit::tuning::{
        span::FIRST_STEP_WINDOWS,
        time::{
            CLEARLY, CLEARLY_FOR_ALL_ROWS, LEAST_EVIDENCE, MOSTLY_CHANGE, USUAL_EVENTS, USUAL_SLOPE_ROWS, WHOLE_PERIODS,
        },
    },
    profile::family::MIN_GROUP_ROWS,
    stats::shrinkage::{Shrunk, shrink, shrink_warily},
};

const MOST_STEPS: usize = 16;
const LARGEST_EFFECT: f64 = (1 << 26) as f64;

/// What a fit has found so far.
#[derive(Clone)]
pub(super) struct Effects {
    /// By factor, then cell, in levels. The last cell holds the rows that are in no group, and stays at zero.
    pub shifts: Vec<Vec<f64>>,
    /// What each factor's last fit showed.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Default)]
pub(super) struct Finding {
    pub shock_variance: f64,
    /// The log of a likelihood ratio against the factor having no effect.
    pub evidence: f64,
    /// For each cell, the sum of the slopes of its rows.
    pub slopes: Vec<f64>,
}

/// What is known of all rows, from a pass at the effects `shifts`.
pub(super) struct Pass<'a> {
    pub sample: &'a SortedSample<'a>,
    pub factors: &'a [Factor],
    pub timeline: &'a Timeline,
    pub sums: Vec<FactorSums>,
    pub shifts: Vec<Vec<f64>>,
    pub window: f64,
    /// The sample's terms at those effects.
    pub terms: Vec<[f64; 4]>,
}

/// A cell's rows as they now stand, per unit of weight.
#[derive(Clone, Copy, Default)]
struct Rates {
    weight: f64,
    /// How far the mean of V has moved since the pass.
    change: f64,
    slope: f64,
    variance: f64,
}

/// What moved all rows of each block. It is taken out of a factor's cells, and never published.
struct Shocks {
    /// In levels, at the `slope` of all rows.
    shifts: Vec<f64>,
    slope: f64,
    variance: f64,
    block_slopes: Vec<f64>,
}

struct Backfit<'a> {
    pass: &'a Pass<'a>,
    blocks: usize,
    overlap: Overlap<'a>,
    effects: Effects,
    /// For each factor, how often its half-life is halved.
    halvings: Vec<usize>,
    weight_per_event: f64,
}

impl Effects {
    pub fn zero(factors: &[Factor]) -> Self {
        let shifts = factors.iter().map(|factor| vec![0.0; factor.cells + 1]).collect();
        Self { shifts, findings: vec![Finding::default(); factors.len()] }
    }
}

impl Pass<'_> {
    /// The effects that this many of the first blocks call for, after some sweeps through the factors from `start`.
    ///
    /// The first are to go on from. In the second, which are to publish, the effect of all rows follows a recent
    /// change. Done earlier, that would leave most periods far off, and the other factors would be measured there.
    pub fn fit(&self, blocks: usize, start: Effects, sweeps: usize) -> [Effects; 2] {
        let shifts = self.sample.shifts(self.factors, &start.shifts);
        let overlap = Overlap::new(self.sample, blocks, self.window, &self.terms, shifts);
        let (halvings, weight_per_event) = (vec![0; self.factors.len()], overlap.weight_per_event());
        let mut backfit = Backfit { pass: self, blocks, overlap, effects: start, halvings, weight_per_event };
        for sweep in 0..sweeps {
            (0..self.factors.len()).for_each(|factor| backfit.settle(factor, sweep == 0 && factor > 0));
        }
        let steady = backfit.effects.clone();
        backfit.settle(0, true);
        [steady, backfit.effects]
    }
}

fn total(blocks: &[[f64; 4]]) -> [f64; 4] {
    blocks.iter().fold([0.0; 4], |total, sums| std::array::from_fn(|lane| total[lane] + sums[lane]))
}

impl Backfit<'_> {
    /// Newton steps for one factor, each within a reach that doubles while it binds and halves when a step turns back.
    fn settle(&mut self, factor: usize, chooses_half_life: bool) {
        let first_reach = FIRST_STEP_WINDOWS * self.pass.window;
        let mut reaches = vec![first_reach; self.effects.shifts[factor].len()];
        let mut last_steps = vec![0.0; reaches.len()];
        // They are measured once. Otherwise a step too far would pass for a shock, and call for another.
        let mut shocks = None;
        for number in 0..MOST_STEPS {
            let (cells, sampled) = self.overlap.by_cell(&self.pass.factors[factor]);
            let wanted = self.wanted(factor, &sampled, &mut shocks, &reaches, chooses_half_life && number == 0);
            let shifts = &mut self.effects.shifts[factor];
            let step = |cell: usize| (wanted[cell] - shifts[cell]).max(-reaches[cell]).min(reaches[cell]);
            let steps: Vec<f64> = (0..shifts.len()).map(step).collect();
            if steps.iter().all(|&step| step == 0.0) {
                return;
            }
            shifts.iter_mut().zip(&steps).for_each(|(shift, step)| *shift += step);
            self.overlap.shift(&cells, &steps);
            if steps.iter().all(|step| step.abs() < 0.7 * first_reach) {
                return;
            }
            for ((reach, step), last) in reaches.iter_mut().zip(&steps).zip(&last_steps) {
                match step * last < 0.0 {
                    true => *reach = (*reach / 4.0).max(first_reach),
                    false => *reach = reach.max(2.0 * step.abs()),
                }
            }
            last_steps = steps;
        }
    }

    /// The sums of a factor's large cells in the blocks that are fitted on.
    fn histories(&self, factor: usize) -> impl Iterator<Item = (usize, &[[f64; 4]])> {
        let FactorSums { cells, sums } = &self.pass.sums[factor];
        cells.iter().copied().zip(sums.chunks_exact(self.pass.timeline.blocks()).map(|sums| &sums[..self.blocks]))
    }

    /// `moved` is how far the cell's own effect is from that of the pass, and `usual` has the rates of all rows.
    fn rates(&self, exact: [f64; 4], sampled: Sampled, moved: f64, usual: Option<Rates>) -> Rates {
        let (context, weight) = (self.pass.sample.context, exact[lane::WEIGHT]);
        // A ratio of slopes, drawn towards the ratio of weights.
        let floor = usual.map_or(0.0, |usual| 0.25 * usual.slope).max(1e-100);
        let size = |sums: [f64; 4]| sums[lane::SLOPE].max(0.0) + floor * sums[lane::WEIGHT];
        let is_sampled = sampled.at_pass[lane::WEIGHT] > 0.0;
        let leverage = if is_sampled { size(exact) / size(sampled.at_pass) } else { 0.0 };
        let change = |lane: usize| leverage * (sampled.now[lane] - sampled.at_pass[lane]);
        let now = |lane: usize| (exact[lane] + change(lane)).max(0.0);
        let gap_change = if is_sampled { change(lane::GAP) } else { moved * exact[lane::SLOPE] };
        let (mut slope, mut variance) = (now(lane::SLOPE), now(lane::VARIANCE));
        if let Some(usual) = usual.filter(|_| !context.property.has_label_units()) {
            slope = (slope + USUAL_SLOPE_ROWS * usual.slope) * weight / (weight + USUAL_SLOPE_ROWS);
        }
        match usual {
            // Wrong predictions can promise less variance than the events that happened must have.
            _ if context.has_known_variance => variance = variance.max((exact[lane::GAP] + gap_change).abs() / 2.0),
            // With skewed labels, a group that missed the large ones by chance looks both biased and calm.
            Some(usual) => {
                let (events, pooled) = (weight / self.weight_per_event, usual.variance * slope / usual.slope);
                variance = variance.max((events * variance + USUAL_EVENTS * pooled) / (events + USUAL_EVENTS));
            }
            None => {}
        }
        Rates {
            weight,
            change: gap_change / weight,
            slope: slope / weight,
            variance: variance / weight + self.overlap.noise,
        }
    }

    /// For each block, the further shift that a cell needed.
    ///
    /// The effects have moved some blocks more than others, as those of a weekday do, by their `block_changes`.
    fn readings(history: &[[f64; 4]], rates: Rates, block_changes: &[f64]) -> Vec<Reading> {
        let Rates { change, slope, variance, .. } = rates;
        // No shift is known to a thousandth of a level.
        let precision = (slope * slope / variance).min(1e6);
        let of_blocks: f64 = history.iter().zip(block_changes).map(|(sums, own)| sums[lane::WEIGHT] * own).sum();
        let change = change - of_blocks / rates.weight;
        let reading = |(sums, own): (&[f64; 4], &f64)| match sums[lane::WEIGHT] {
            weight if weight > 0.0 && slope > 0.0 => {
                Reading { shift: -(sums[lane::GAP] / weight + change + own) / slope, precision: weight * precision }
            }
            _ => Reading::default(),
        };
        history.iter().zip(block_changes).map(reading).collect()
    }

    /// The effects that a factor's cells should have, given those of the others.
    fn wanted(
        &mut self,
        factor: usize,
        sampled: &[Sampled],
        shocks: &mut Option<Shocks>,
        reaches: &[f64],
        chooses_half_life: bool,
    ) -> Vec<f64> {
        let all_rows = &self.pass.sums[0].sums[..self.blocks];
        let [at_pass, now] = [|one: &Sampled| one.at_pass, |one: &Sampled| one.now]
            .map(|sums| total(&sampled.iter().map(sums).collect::<Vec<_>>()));
        let usual = self.rates(total(all_rows), Sampled { at_pass, now }, 0.0, None);
        let of_block = |(change, sums): (Option<[f64; 2]>, &[f64; 4])| match change {
            Some([gap, slope]) if sums[lane::WEIGHT] > 0.0 => (gap, sums[lane::SLOPE] / sums[lane::WEIGHT] + slope),
            _ => (usual.change, usual.slope),
        };
        let (block_changes, block_slopes): (Vec<f64>, Vec<f64>) =
            self.overlap.changes_by_block(self.blocks).into_iter().zip(all_rows).map(of_block).unzip();
        let overall = Panel { periods: self.blocks, readings: Self::readings(all_rows, usual, &block_changes) };
        let shocks = &*shocks.get_or_insert_with(|| {
            let variance = overall.shock_variance();
            let shifts = if factor == 0 { vec![0.0; self.blocks] } else { overall.shocks(variance) };
            Shocks { shifts, slope: usual.slope, variance, block_slopes }
        });
        let mean_shock = overall.recent_mean(&shocks.shifts, self.halvings[factor]);

        let (own, mut least_variance) = (&self.effects.shifts[factor], 0.0);
        let (mut panel, mut fitted) = (Panel { periods: self.blocks, readings: Vec::new() }, Vec::new());
        let mut are_all_whole = factor > 0;
        for (cell, history) in self.histories(factor) {
            let exact = total(history);
            if factor > 0 && exact[lane::WEIGHT] < MIN_GROUP_ROWS - 0.5 {
                continue;
            }
            let mut rates = self.rates(exact, sampled[cell], own[cell] - self.pass.shifts[factor][cell], Some(usual));
            // A cell bears its period's gap in proportion to its slope. Any more, and cells that fill a period between
            // them, such as a weekday's bands, would be pushed further the more they overshoot.
            let around: f64 =
                history.iter().zip(&shocks.block_slopes).map(|(sums, slope)| sums[lane::WEIGHT] * slope).sum();
            let borne = rates.slope * shocks.slope / (around / rates.weight).max(0.25 * shocks.slope).max(1e-100);
            // Where V is nearly flat, Newton's step would go far beyond the reach.
            rates.slope = rates.slope.max((exact[lane::GAP] / rates.weight + rates.change).abs() / reaches[cell]);
            let share = borne / rates.slope.max(1e-100);
            let filled = history.iter().zip(all_rows).filter(|(_, all)| all[lane::WEIGHT] > 0.0);
            let filled: f64 = filled.map(|(own, all)| own[lane::WEIGHT].powi(2) / all[lane::WEIGHT]).sum();
            let is_whole = filled > WHOLE_PERIODS * rates.weight;
            let first = panel.readings.len();
            let readings = Self::readings(history, rates, &block_changes).into_iter().zip(&shocks.shifts);
            panel.readings.extend(readings.map(|(reading, &shock)| {
                // A shock also changes the slope: where all rates are high, the same odds ratio makes a larger gap.
                let steeper = if is_whole { 1.0 } else { (1.0 + self.pass.sample.curvature * shock).clamp(0.25, 4.0) };
                let further = reading.shift - share * if is_whole { mean_shock } else { shock };
                Reading { shift: own[cell] + further / steeper, precision: reading.precision * steeper }
            }));
            if !panel.readings[first..].iter().any(|reading| reading.precision > 1e-100) {
                panel.readings.truncate(first);
                continue;
            }
            least_variance = if is_whole && factor > 0 { shocks.variance } else { least_variance };
            are_all_whole &= is_whole;
            fitted.push((cell, rates));
        }

        let mut shock_variance = panel.shock_variance().max(least_variance);
        // With a short half-life, each weekday would only chase the shock of its latest day.
        if chooses_half_life && !are_all_whole {
            let clearly = if factor == 0 { CLEARLY_FOR_ALL_ROWS } else { CLEARLY };
            self.halvings[factor] = panel.halvings(shock_variance, self.pass.timeline.lead, clearly);
        }
        if self.halvings[factor] > 0 {
            let local = panel.local_shock_variance().max(least_variance);
            if local < MOSTLY_CHANGE * shock_variance {
                shock_variance = local;
            }
        }
        let estimates = panel.estimates(shock_variance, self.halvings[factor]);
        // Real shocks have heavy tails: one storm can put a group's mean many standard errors out.
        let (Shrunk { means, evidence }, needed) = match panel.shows(shock_variance) {
            true => (shrink_warily(&estimates, &panel.dispersions(shock_variance)), 0.0),
            false => (shrink(&estimates), LEAST_EVIDENCE),
        };
        let (mut wanted, mut slopes) = (vec![0.0; own.len()], vec![0.0; own.len()]);
        for ((cell, Rates { slope, weight, .. }), mean) in fitted.into_iter().zip(means) {
            // A cell that has been moved far may now have no slope, and its effect must not then seem tolerable.
            let moved_slope =
                slope.max(if own[cell].abs() > FIRST_STEP_WINDOWS * self.pass.window { usual.slope } else { 0.0 });
            if evidence > needed && !self.pass.sample.context.tolerates(mean * moved_slope, 1.0, slope) {
                (wanted[cell], slopes[cell]) = (mean.clamp(-LARGEST_EFFECT, LARGEST_EFFECT), moved_slope * weight);
            }
        }
        self.effects.findings[factor] = Finding { shock_variance, evidence, slopes };
        wanted
    }
}
