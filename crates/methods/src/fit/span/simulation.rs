//! Many patches from one pass: the sample shows how each patch changes the exact sums of every other group.

use std::{borrow::Cow, ops::Range};

use levelset_model::{
    Code, Level, bands_of,
    grid::Grid,
    selection::{gather, positions},
    simd::Wide,
};
use rayon::prelude::*;

use super::{slope::Lever, sums::BandSums};
use crate::{
    aggregate::{
        part::{PartContext, PartRows},
        tables::{Tables, lane, scatter},
        terms::{Terms, widths},
    },
    error::MethodError,
    fit::tuning::span::TELLING_ROWS,
    profile::family::Group,
    stats::exact_sum::ExactSum,
};

/// A row's gap, slope and variance in integer steps, padded for the vector unit.
type Steps = [i64; 4];
const CHANGING: [usize; 3] = [lane::GAP, lane::SLOPE, lane::VARIANCE];

/// With fewer rows than this, threads cost more than they save.
const PARALLEL_ROWS: usize = 2048;

const ROWS_FOR_NOISE: usize = 1 << 14;

/// A search that takes more is chasing the sample's errors, which the next pass ends.
const MOST_SELECTIONS_PER_ROW: usize = 1024;

pub(super) struct Simulation<'a> {
    context: PartContext<'a>,
    /// As they were when the round began.
    rows: &'a PartRows,
    /// The rows' shifts now. They are not yet clamped: a round's patches add up first.
    shifts: Vec<Level>,
    classes: Vec<Cow<'a, [Code]>>,
    exact: &'a Tables,
    /// The rows' levels when the round began, and the bands of those.
    levels: Vec<Level>,
    bands: Vec<Code>,
    first_gaps: Vec<i64>,
    steps: Vec<Steps>,
    sets: Vec<SetSums>,
    band_count: usize,
    pub window: f64,
    /// Whether V has a jump, at which many labels lie together.
    pub has_ties: bool,
    max_shift: Level,
    inflation: Option<f64>,
}

/// By cell, then band.
struct SetSums {
    /// How many times the sample's change stands for the change in all rows. Empty if the sample is all of them.
    leverage: Vec<f64>,
    change: Vec<Steps>,
}

/// The sample's rows in a group and run of bands.
pub(super) struct Selection {
    indices: Vec<u32>,
    inputs: Vec<f64>,
    labels: Vec<f64>,
    weights: Vec<f64>,
    input_levels: Vec<Level>,
    shifts: Vec<Level>,
    /// Σ wV, in steps.
    gap: i64,
    /// For a slope: how far each row moves for a step of 1, and the same for the centre of its band.
    arms: Option<(Vec<f64>, Vec<f64>)>,
}

impl Selection {
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// Each row's shift after a step, before any limit.
    fn wanted(&self, step: Level) -> Vec<Level> {
        match &self.arms {
            None => self.shifts.iter().map(|own| own.saturating_add(step)).collect_wide(),
            Some((arms, _)) => {
                let moved = |(own, arm): (&Level, &f64)| own.saturating_add((f64::from(step) * arm).round() as Level);
                self.shifts.iter().zip(arms).map(moved).collect_wide()
            }
        }
    }
}

/// What shifting a selection would do.
pub(super) struct Trial {
    shifts: Vec<Level>,
    steps: Vec<Steps>,
    /// The sample's change in Σ wV.
    pub gap_change: f64,
    /// Rows that the limit on total shift keeps from moving all the way.
    pub held_back: usize,
    /// Rows that end at the end of the clamp that they were moving towards.
    pub at_clamp: usize,
}

impl<'a> Simulation<'a> {
    pub fn new(
        context: PartContext<'a>,
        rows: &'a PartRows,
        exact: &'a Tables,
        edges: &[Level],
        window: f64,
        max_shift: Option<Level>,
        inflation: Option<f64>,
    ) -> Result<Self, MethodError> {
        let band_count = exact.slots;
        let mut simulation = Self {
            context,
            classes: context.family.views.iter().map(|view| view.classify(&rows.codes)).collect(),
            shifts: rows.shifts.clone(),
            exact,
            bands: bands_of(&rows.levels(), edges),
            levels: rows.levels(),
            has_ties: !context.property.has_label_units() && are_tied(&rows.labels),
            rows,
            first_gaps: Vec::new(),
            steps: Vec::new(),
            sets: Vec::new(),
            band_count,
            window,
            max_shift: max_shift.unwrap_or(Level::MAX),
            inflation,
        };
        let terms = simulation.terms(&rows.inputs, &rows.input_levels, &rows.shifts, &rows.labels, &rows.weights);
        let (family, mut leverages) = (context.family, vec![Vec::new(); context.family.grouping_sets.len()]);
        if inflation.is_some() {
            let mut sampled = Tables::new(&family.cover.grids, band_count, &context.fitting_units[..4]);
            sampled.add(&family.cover.grids, &simulation.classes, &simulation.bands, &terms.lanes(&rows.weights));
            let sampled = sampled.into_sets(family)?;
            let sets = family.grouping_sets.iter().enumerate();
            leverages = sets.map(|(set, grid)| leverages_of(set, grid.cells(), exact, &sampled)).collect();
        }
        simulation.steps = simulation.steps_of(&terms);
        simulation.first_gaps = simulation.steps.iter().map(|steps| steps[0]).collect();
        let sums = |(grid, leverage): (&Grid, _)| SetSums { leverage, change: vec![[0; 4]; grid.cells() * band_count] };
        simulation.sets = family.grouping_sets.iter().zip(leverages).map(sums).collect();
        Ok(simulation)
    }

    /// With fewer of the sample's rows, a selection is a poor guide to its group.
    pub fn thin_rows(&self) -> usize {
        let Some(inflation) = self.inflation else { return 0 };
        // Only rows near a jump of V show what a shift does.
        let telling = self.steps.iter().filter(|steps| steps[1] != 0).count() as f64 / self.steps.len() as f64;
        (TELLING_ROWS * ((1.0 - inflation.recip()) / telling).clamp(1.0, TELLING_ROWS)) as usize
    }

    /// The most rows that a round may select, over all its steps.
    pub fn allowance(&self) -> usize {
        self.inflation.map_or(usize::MAX, |_| MOST_SELECTIONS_PER_ROW * self.steps.len())
    }

    fn terms(&self, inputs: &[f64], levels: &[Level], shifts: &[Level], labels: &[f64], weights: &[f64]) -> Terms {
        let context = self.context;
        let outputs = context.output.outputs(inputs, levels, shifts);
        let identified = match self.inflation.filter(|_| !self.has_ties) {
            None => context.property.identify_all(&outputs, labels),
            // The few sample rows that cross a jump of V would be a noisy guide to all the rows that do, unless
            // many cross together.
            Some(_) => context.property.smoothed_all(&outputs, labels, &widths(context, &outputs, self.window)),
        };
        Terms::new(context, &outputs, labels, weights, identified, self.window)
    }

    fn steps_of(&self, terms: &Terms) -> Vec<Steps> {
        let [gap, slope, variance] = CHANGING.map(|lane| self.context.fitting_units[lane]);
        let rows = terms.gaps.iter().zip(&terms.slopes).zip(&terms.variances);
        rows.map(|((&g, &s), &v)| [gap.steps(g), slope.steps(s), variance.steps(v), 0]).collect_wide()
    }

    /// The estimated sums of all rows now, for a range of a grouping set's entries.
    pub fn band_sums(&self, set: usize, entries: Range<usize>) -> impl Iterator<Item = BandSums> {
        let SetSums { leverage, change } = &self.sets[set];
        let [gap, slope, variance] = CHANGING.map(|lane| self.context.fitting_units[lane].value(1));
        self.exact.entries(set, entries.clone()).zip(entries).map(move |(exact, entry)| {
            let (mut totals, change) = (BandSums::from(exact), change[entry]);
            let leverage = leverage.get(entry).copied().unwrap_or(1.0);
            totals.gap += leverage * gap * change[0] as f64;
            totals.slope += leverage * slope * change[1] as f64;
            totals.variance += leverage * variance * change[2] as f64;
            totals
        })
    }

    pub fn band_count(&self) -> usize {
        self.band_count
    }

    pub fn group_sums(&self, group: &Group) -> Vec<BandSums> {
        let mut sums = vec![BandSums::default(); self.band_count];
        for cell in self.context.family.cells_of(group) {
            let band_sums = self.band_sums(group.set, cell * self.band_count..(cell + 1) * self.band_count);
            sums.iter_mut().zip(band_sums).for_each(|(sum, totals)| *sum = *sum + totals);
        }
        sums
    }

    pub fn row_count(&self) -> usize {
        self.steps.len()
    }

    /// The variance of the rows' levels as they stand, each weighted by its slope.
    pub fn level_variance(&self) -> f64 {
        let rows = self.steps.iter().zip(self.rows.input_levels.iter().zip(&self.shifts));
        let terms = rows.map(|(steps, (&level, &shift))| (steps[1] as f64, f64::from(level) + f64::from(shift)));
        let moment = |term: &dyn Fn(f64) -> f64| ExactSum::of(terms.clone().map(|(slope, level)| slope * term(level)));
        let total = moment(&|_| 1.0);
        let mean = moment(&|level| level) / total;
        moment(&|level| (level - mean) * (level - mean)) / total
    }

    /// Each row's cell in a grouping set.
    pub fn cells(&self, set: usize) -> Vec<u32> {
        self.context.family.grouping_sets[set].locate(&self.classes, &vec![0; self.row_count()], 1)
    }

    /// For each cell of a grouping set, the mean of its rows' `shifts`, each weighted by its slope.
    pub fn mean_shifts(&self, set: usize, cells: &[u32], shifts: &[Level]) -> Vec<f64> {
        let mut sums = vec![[0i128; 2]; self.context.family.grouping_sets[set].cells()];
        for ((&cell, &shift), steps) in cells.iter().zip(shifts).zip(&self.steps) {
            let ([moved, slope], own) = (&mut sums[cell as usize], i128::from(steps[1]));
            (*moved, *slope) = (*moved + own * i128::from(shift), *slope + own);
        }
        sums.into_iter().map(|[moved, slope]| if slope > 0 { moved as f64 / slope as f64 } else { 0.0 }).collect()
    }

    pub fn select(&self, group: &Group, bands: &Range<usize>) -> Selection {
        let axes = &self.context.family.grouping_sets[group.set].axes;
        let tests =
            axes.iter().map(|axis| &*self.classes[axis.view]).zip(&group.classes).chain([(&*self.bands, bands)]);
        let mut inside = vec![1u8; self.bands.len()];
        for (classes, wanted) in tests {
            let (first, len) = (wanted.start as Code, wanted.len() as Code);
            inside
                .iter_mut()
                .zip(classes)
                .for_each_wide(move |(inside, class)| *inside &= u8::from(class.wrapping_sub(first) < len));
        }
        let indices = positions(inside);
        let rows = self.rows;
        Selection {
            inputs: gather(&rows.inputs, &indices),
            labels: gather(&rows.labels, &indices),
            weights: gather(&rows.weights, &indices),
            input_levels: gather(&rows.input_levels, &indices),
            shifts: gather(&self.shifts, &indices),
            gap: indices.iter().fold(0, |sum, &row| self.steps[row as usize][0].wrapping_add(sum)),
            indices,
            arms: None,
        }
    }

    /// All of a group's rows, for a change of its slope.
    pub fn select_on_lever(&self, group: &Group, lever: Lever, centres: &[f64]) -> Selection {
        let selection = self.select(group, &(0..self.band_count));
        let rows = selection.indices.iter().map(|&row| row as usize);
        let arms =
            rows.map(|row| (lever.arm(f64::from(self.levels[row])), lever.arm(centres[usize::from(self.bands[row])])));
        Selection { arms: Some(arms.unzip()), ..selection }
    }

    /// The mean level of each band's rows. They rise, so a band without rows takes that of the one before.
    pub fn band_centres(&self) -> Vec<f64> {
        let mut sums = vec![<[f64; 2]>::default(); self.band_count];
        for ((&band, &level), weight) in self.bands.iter().zip(&self.levels).zip(&self.rows.weights) {
            let [total, moment] = &mut sums[usize::from(band)];
            (*total, *moment) = (*total + weight, *moment + weight * f64::from(level));
        }
        let mut centre = f64::from(self.context.scale.level_range().0);
        let next = |[total, moment]: [f64; 2]| {
            centre = centre.max((moment / total).round());
            centre
        };
        sums.into_iter().map(next).collect()
    }

    /// How many times a selection's change stands for that of all the rows with this weight.
    pub fn leverage(&self, selection: &Selection, weight: f64) -> f64 {
        self.inflation.map_or(1.0, |_| weight / selection.weights.iter().sum::<f64>())
    }

    /// The sample's Σ wV over the rows that can go no further this way: for the limit on total shift, and for the
    /// clamp.
    pub fn blocked_gaps(&self, selection: &Selection, is_upwards: bool) -> [f64; 2] {
        let (lowest, highest) = self.context.scale.level_range();
        let (sign, end) = if is_upwards { (1, highest) } else { (-1, lowest) };
        let rooms = selection.shifts.iter().zip(&selection.input_levels).map(move |(&shift, &level)| {
            let gone = i64::from(sign * shift);
            (i64::from(self.max_shift) - gone, i64::from(sign * (end - level)) - gone)
        });
        let mut sums = [0i64; 2];
        if selection.arms.is_none() && rooms.clone().any_wide(|(to_limit, to_clamp)| to_limit.min(to_clamp) <= 0) {
            for ((to_limit, to_clamp), &row) in rooms.zip(&selection.indices) {
                let sum = &mut sums[usize::from(to_clamp <= to_limit)];
                *sum = sum.wrapping_add(self.steps[row as usize][0] * i64::from(to_limit.min(to_clamp) <= 0));
            }
        }
        sums.map(|steps| self.context.fitting_units[lane::GAP].value(steps))
    }

    pub fn try_shift(&self, selection: &Selection, shift: Level) -> Trial {
        let context = self.context;
        let (lowest, highest) = context.scale.level_range();
        let unlimited = selection.wanted(shift);
        let wanted = unlimited.iter().copied();
        let held_back =
            wanted.clone().fold_wide(0, |held, total| held + u32::from(total.saturating_abs() > self.max_shift))
                as usize;
        let allowed = |(total, level): (Level, &Level)| {
            total.max(-self.max_shift).min(self.max_shift).max(lowest - level).min(highest - level)
        };
        let shifts: Vec<Level> = wanted.zip(&selection.input_levels).map(allowed).collect_wide();
        let terms =
            self.terms(&selection.inputs, &selection.input_levels, &shifts, &selection.labels, &selection.weights);
        let steps = self.steps_of(&terms);
        let change = match &selection.arms {
            None => steps.iter().fold_wide(selection.gap.wrapping_neg(), |sum, steps| sum.wrapping_add(steps[0])),
            Some((_, arms)) => {
                let rows = steps.iter().zip(&selection.indices).zip(arms);
                rows.map(|((new, &row), arm)| arm * new[0].wrapping_sub(self.steps[row as usize][0]) as f64)
                    .sum::<f64>() as i64
            }
        };
        let gap_change = context.fitting_units[lane::GAP].value(change);
        let end = if shift < 0 { lowest } else { highest };
        let rows = shifts.iter().zip(&selection.input_levels);
        let at_clamp = rows.fold_wide(0, move |count, (shift, level)| count + u32::from(shift + level == end)) as usize;
        Trial { shifts: unlimited, steps, gap_change, held_back, at_clamp }
    }

    pub fn commit(&mut self, selection: &Selection, trial: Trial) {
        let mut changes = trial.steps;
        for ((change, &row), shift) in changes.iter_mut().zip(&selection.indices).zip(trial.shifts) {
            let old = std::mem::replace(&mut self.steps[row as usize], *change);
            *change = std::array::from_fn(|lane| change[lane].wrapping_sub(old[lane]));
            self.shifts[row as usize] = shift;
        }
        let grids = &self.context.family.grouping_sets;
        let least = if selection.len() < PARALLEL_ROWS { usize::MAX } else { 1 };
        let classes: Vec<Cow<[Code]>> = self
            .classes
            .par_iter()
            .with_min_len(least)
            .map(|classes| gather(classes, &selection.indices).into())
            .collect();
        let (bands, band_count) = (gather(&self.bands, &selection.indices), self.band_count);
        self.sets.par_iter_mut().zip(grids).with_min_len(least).for_each(|(set, grid)| {
            scatter(&mut set.change, &grid.locate(&classes, &bands, band_count), &changes, grids.len());
        });
    }

    /// Per band, the variance per row that estimating this round's patches from a sample adds.
    pub fn noise(&self) -> Vec<f64> {
        let mut moments = vec![[0.0; 4]; self.band_count];
        let Some(inflation) = self.inflation else { return vec![0.0; self.band_count] };
        let unit = self.context.fitting_units[lane::GAP].value(1);
        let is_sampling = self.context.config.has_sampling_weights();
        for (row, &weight) in self.rows.weights.iter().enumerate().take(ROWS_FOR_NOISE) {
            let change = unit * self.steps[row][0].wrapping_sub(self.first_gaps[row]) as f64;
            let terms = [weight, change, change * change, if is_sampling { weight * weight } else { weight }];
            moments[usize::from(self.bands[row])].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        let noise = |[weight, change, square, second]: [f64; 4]| {
            if weight > 0.0 { (inflation - 1.0) * (square / second - (change / weight).powi(2)).max(0.0) } else { 0.0 }
        };
        moments.into_iter().map(noise).collect()
    }

    /// Per band, E V⁴ / (E V²)²: 3 for normal errors, and about one over the rate of rare, large ones.
    pub fn kurtosis(&self) -> Vec<f64> {
        let mut moments = vec![<[ExactSum; 3]>::default(); self.band_count];
        let do_weights_follow_labels = self.context.property.variance(0.5).is_some();
        if !self.context.has_known_variance {
            for ((steps, &band), &weight) in self.steps.iter().zip(&self.bands).zip(&self.rows.weights) {
                let weight = if do_weights_follow_labels { 1.0 } else { weight };
                let square = if weight > 0.0 { (steps[0] as f64 / weight).powi(2) } else { 0.0 };
                let terms = [weight, weight * square, weight * square * square];
                moments[usize::from(band)].iter_mut().zip(terms).for_each(|(sum, term)| sum.add(term));
            }
        }
        let kurtosis = |[weight, second, fourth]: [f64; 3]| (weight * fourth / (second * second)).max(3.0);
        let own: Vec<f64> = moments.iter().map(|sums| kurtosis(sums.each_ref().map(ExactSum::value))).collect();
        // A band that missed the large labels by chance also looks light-tailed.
        let usual = own.iter().sum::<f64>() / own.len() as f64;
        own.into_iter().map(|own| own.max(usual)).collect()
    }
}

/// Whether two random labels are equal one time in a hundred. The rows must be in random order.
fn are_tied(labels: &[f64]) -> bool {
    100 * labels.windows(2).filter(|pair| pair[0] == pair[1]).count() > labels.len()
}

/// The [`SetSums::leverage`] of a grouping set with this many cells.
fn leverages_of(set: usize, cells: usize, exact: &Tables, sampled: &Tables) -> Vec<f64> {
    // A ratio of slopes, drawn towards the ratio of weights, since a few rows' slope can be zero.
    let floor = |all: [f64; 6]| (0.25 * all[lane::SLOPE] / all[lane::WEIGHT]).max(1e-100);
    let floors: Vec<f64> = exact.entries(0, 0..exact.slots).map(floor).collect();
    let leverage = |((exact, sampled), floor): (([f64; 6], [f64; 6]), &f64)| {
        let size = |sums: [f64; 6]| sums[lane::SLOPE] + floor * sums[lane::WEIGHT];
        if size(sampled) > 0.0 { size(exact) / size(sampled) } else { 0.0 }
    };
    let [exact, sampled] = [exact, sampled].map(|tables| tables.entries(set, 0..cells * tables.slots));
    exact.zip(sampled).zip(floors.iter().cycle()).map(leverage).collect()
}
