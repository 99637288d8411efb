//! Boosting on rows in memory: one tree after another, each from a part of the rows and of the features.

use std::ops::Range;

use levelset_model::{Code, Level, Link, simd::Wide};
use rayon::prelude::*;

use super::{
    bins::Binning,
    split::{self, Bin, GAP, Histogram, ROWS, SLOPE, best_split, minus, plus},
    tree::{Split, Tree},
};
use crate::{
    aggregate::{
        encoded_sample::even_edges,
        part::{PartContext, PartRows},
        terms::widths,
    },
    fit::tuning::boost::{
        LARGEST_STEP_WINDOWS, LEAST_COLUMNS, LEAST_Z_SQUARED, MOST_LEAVES, RIDGE, SHARE_OF_COLUMNS, SHARE_OF_ROWS,
        TREES_PER_HALVING,
    },
    stats::{hash::mix, weights::weighted},
};

pub(super) const TREES_PER_ROUND: usize = 25;

const LEVEL_BANDS: usize = 48;

/// Band edges are taken from this many rows.
const ROWS_FOR_EDGES: usize = 1 << 13;

/// With fewer rows than this, threads cost more than they save.
const PARALLEL_ROWS: usize = 1 << 13;

#[derive(Clone, Copy)]
pub(super) struct Settings<'a> {
    pub context: PartContext<'a>,
    pub window: f64,
    pub max_shift: Level,
    /// What a typical row adds to a bin's gap and slope.
    pub units: (f64, f64),
    /// The share of a Newton step that a tree takes.
    pub rate: f64,
}

pub(super) struct Chain<'a> {
    settings: Settings<'a>,
    pub rows: PartRows,
    counts: Vec<f64>,
    other_levels: Option<Vec<Level>>,
    /// The rows before this one teach; the others only follow.
    pub teaching: usize,
    pub binning: Binning,
    pub bins: Vec<Vec<u8>>,
    /// The same by row, then feature.
    by_row: Vec<u8>,
}

struct Leaf {
    total: Bin,
    histograms: Vec<Histogram>,
    best: Option<split::Found>,
}

impl Settings<'_> {
    /// A leaf's shift, as this share of the Newton step.
    pub fn shift(&self, sums: Bin, share: f64) -> Level {
        let step = f64::from(-sums[GAP] / (sums[SLOPE] + RIDGE)) * self.units.0 / self.units.1;
        let most = LARGEST_STEP_WINDOWS * self.window;
        (share * step.clamp(-most, most)).round() as Level
    }

    /// What each of these rows adds to a bin.
    pub fn terms(&self, rows: &PartRows, counts: &[f64], range: Range<usize>) -> Vec<Bin> {
        let Self { context, window, units, .. } = *self;
        let (labels, weights) = (&rows.labels[range.clone()], &rows.weights[range.clone()]);
        let outputs = outputs(context, rows, range.clone());
        let identified = context.property.identify_all(&outputs, labels);
        let variances = context.variances(&outputs, &identified);
        let widths = widths(context, &outputs, window);
        let mut slopes = context.property.slope_all(&outputs, labels, &widths);
        let per_level = |slopes: &mut [f64]| {
            slopes.iter_mut().zip(&widths).for_each(|(slope, width)| *slope *= width * window.recip())
        };
        // Where the slope depends on the label, as a density does, a leaf's own is noisy: each is drawn to the mean.
        let steady = |slopes: &mut [f64]| {
            let mean = slopes.iter().sum::<f64>() / slopes.len() as f64;
            slopes.iter_mut().for_each(|slope| *slope = mean.midpoint(*slope));
        };
        if context.property.has_label_units() {
            steady(&mut slopes);
            per_level(&mut slopes);
        } else {
            per_level(&mut slopes);
            steady(&mut slopes);
        }
        let (per_gap, per_slope) = (units.0.recip(), units.1.recip());
        let is_sampling = context.config.has_sampling_weights();
        let rows = identified.iter().zip(slopes).zip(variances).zip(weights).zip(&counts[range]);
        rows.map(|((((gap, slope), variance), weight), &count)| {
            let second = if is_sampling { weight * weight } else { *weight };
            [weight * gap * per_gap, weight * slope * per_slope, count, second * variance * per_gap * per_gap]
                .map(|term| term as f32)
        })
        .collect_wide()
    }
}

fn outputs(context: PartContext, rows: &PartRows, range: Range<usize>) -> Vec<f64> {
    context.output.outputs(&rows.inputs[range.clone()], &rows.input_levels[range.clone()], &rows.shifts[range])
}

impl<'a> Chain<'a> {
    /// The rows must be in no particular order, since runs of them serve as random subsets.
    pub fn new(
        settings: Settings<'a>,
        rows: PartRows,
        counts: Vec<f64>,
        other_levels: Option<Vec<Level>>,
        teaching: usize,
    ) -> Self {
        let binning = Binning::new(&[], Vec::new());
        Self { settings, rows, counts, other_levels, teaching, binning, bins: Vec::new(), by_row: Vec::new() }
    }

    /// Freezes the levels that the round's trees split on.
    pub fn begin_round(&mut self) {
        let levels: Vec<Vec<Level>> = std::iter::once(self.rows.levels()).chain(self.other_levels.clone()).collect();
        let edges = levels
            .iter()
            .map(|levels| even_edges(&levels[..self.teaching.min(ROWS_FOR_EDGES)], &self.counts, LEVEL_BANDS));
        self.binning = Binning::new(self.settings.context.columns, edges.collect());
        let known = self.bins.len().min(self.rows.codes.len());
        let new_codes: &[Vec<Code>] = &self.rows.codes[known..];
        self.bins.splice(known.., self.binning.bins(new_codes, &levels));
        let width = self.bins.len();
        self.by_row.resize(self.teaching * width, 0);
        for (feature, bins) in self.bins.iter().enumerate().skip(known) {
            self.by_row.chunks_exact_mut(width).zip(bins).for_each(|(row, &bin)| row[feature] = bin);
        }
    }

    pub fn terms(&self, range: Range<usize>) -> Vec<Bin> {
        self.settings.terms(&self.rows, &self.counts, range)
    }

    /// Grows the tree of this number, best split first, and moves all rows by it.
    ///
    /// After the first round a row's level has learnt from its own label, and a split on it would fit that noise again.
    /// So later only a tree that far more rows will confirm may make one.
    pub fn grow(&mut self, number: usize, will_be_confirmed: bool) -> (Tree, Vec<Level>) {
        let draw = |salt: usize| mix(number as u64, salt as u64);
        // One counted row may be all of a group's events.
        let share = if self.settings.context.config.has_counts() { 1.0 } else { SHARE_OF_ROWS };
        let len = ((self.teaching as f64 * share) as usize).max(1);
        let start = (draw(0) % self.teaching as u64) as usize;
        let runs = [start..(start + len).min(self.teaching), 0..(start + len).saturating_sub(self.teaching)];
        let terms = runs.clone().map(|run| self.terms(run));
        let has_levels = number < TREES_PER_ROUND || will_be_confirmed || self.rows.codes.is_empty();
        let has_levels = has_levels && !self.settings.context.is_monotone();
        let columns = self.rows.codes.len();
        let mut features: Vec<usize> = (0..columns).collect();
        features.sort_by_key(|&feature| draw(feature + 1));
        features.truncate(((columns as f64 * SHARE_OF_COLUMNS).ceil() as usize).max(LEAST_COLUMNS));
        features.sort_unstable();
        features.extend((columns..self.bins.len()).filter(|_| has_levels));
        let caution = libm::exp2f(-(number as f32) / TREES_PER_HALVING);

        let mut places = vec![0; self.rows.labels.len()];
        let histograms_of = |leaf: u8, places: &[u8]| {
            let mut histograms = vec![[Bin::default(); 256]; features.len()];
            for (run, terms) in runs.iter().zip(&terms) {
                self.add_rows(&mut histograms, &features, run.start, terms, &members(&places[run.clone()], leaf));
            }
            histograms
        };
        let leaf = |total: Bin, histograms: Vec<Histogram>| {
            let searched = features.iter().copied().zip(&histograms);
            Leaf {
                total,
                best: best_split(searched, &self.binning.features, total, LEAST_Z_SQUARED, caution),
                histograms,
            }
        };
        let root = histograms_of(0, &places);
        let (mut tree, mut leaves) =
            (Tree::default(), vec![leaf(root[0].into_iter().fold(Bin::default(), plus), root)]);
        while leaves.len() < MOST_LEAVES {
            let merits = leaves.iter().enumerate().filter_map(|(at, leaf)| Some((at, leaf.best.as_ref()?.merit)));
            let Some((at, _)) = merits.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            let Some(found) = leaves[at].best.take() else { break };
            tree.split(
                Split { leaf: at as u8, feature: found.feature, leaving: found.leaving },
                &self.bins,
                &mut places,
            );
            let stayers = minus(leaves[at].total, found.leavers);
            // Only the smaller side is summed; the other is what remains.
            let are_leavers_fewer = found.leavers[ROWS] < stayers[ROWS];
            let smaller = histograms_of(if are_leavers_fewer { leaves.len() } else { at } as u8, &places);
            let mut larger = std::mem::take(&mut leaves[at].histograms);
            for ((larger, smaller), &feature) in larger.iter_mut().zip(&smaller).zip(&features) {
                let bins = larger.iter_mut().zip(smaller).take(self.binning.features[feature].bins);
                bins.for_each(|(larger, &smaller)| *larger = minus(*larger, smaller));
            }
            let (staying, leaving) = if are_leavers_fewer { (larger, smaller) } else { (smaller, larger) };
            leaves[at] = leaf(stayers, staying);
            leaves.push(leaf(found.leavers, leaving));
        }
        let shifts: Vec<Level> =
            leaves.iter().map(|leaf| self.settings.shift(leaf.total, self.settings.rate)).collect();
        self.shift_rows(&places, &shifts);
        (tree, shifts)
    }

    /// `members` count from `first`, as `terms` do.
    fn add_rows(&self, histograms: &mut [Histogram], features: &[usize], first: usize, terms: &[Bin], members: &[u32]) {
        let width = self.bins.len();
        let add = |(histograms, features): (&mut [Histogram], &[usize])| {
            for &member in members {
                let row = member as usize;
                let (bins, term) = (&self.by_row[(first + row) * width..][..width], terms[row]);
                for (histogram, &feature) in histograms.iter_mut().zip(features) {
                    let bin = &mut histogram[usize::from(bins[feature])];
                    *bin = plus(*bin, term);
                }
            }
        };
        // Threads share the features and not the rows, so that they cannot change a sum.
        let threads = if members.len() < PARALLEL_ROWS { 1 } else { rayon::current_num_threads() };
        let share = features.len().div_ceil(threads).max(1);
        histograms.par_chunks_mut(share).zip(features.par_chunks(share)).for_each(add);
    }

    pub fn shift_rows(&mut self, places: &[u8], shifts: &[Level]) {
        let (mut table, most) = ([0; 256], self.settings.max_shift);
        table[..shifts.len()].copy_from_slice(shifts);
        let rows = self.rows.shifts.iter_mut().zip(places);
        rows.for_each(|(shift, &leaf)| *shift = shift.wrapping_add(table[usize::from(leaf)]).max(-most).min(most));
    }

    /// The weighted loss of each row that does not teach.
    pub fn validation_losses(&self) -> Vec<f64> {
        let (context, range) = (self.settings.context, self.teaching..self.rows.labels.len());
        let (outputs, labels) = (outputs(context, &self.rows, range.clone()), &self.rows.labels[range.clone()]);
        let losses = match !context.spec.part.is_first() && context.scale.link == Link::Log {
            // The squared error of a score would be all noise; this is Poisson's deviance, up to a constant.
            true => outputs
                .iter()
                .zip(labels)
                .map(|(&risk, score)| risk - score * libm::log(context.scale.clamped(risk)))
                .collect(),
            false => context.property.loss_all(&outputs, labels),
        };
        weighted(losses, &self.rows.weights[range])
    }
}

/// The positions of the rows in a leaf.
fn members(places: &[u8], leaf: u8) -> Vec<u32> {
    levelset_model::selection::positions(places.iter().map(move |&place| u8::from(place == leaf)).collect_wide())
}
