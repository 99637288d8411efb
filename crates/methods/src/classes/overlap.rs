//! Which of many gaps are causes, and which only share rows with one.

use levelset_model::{
    classes::Region,
    lanes::{LANES, Lanes},
};
use nalgebra::DMatrix;

use super::{
    search::Gap,
    table::{Labelled, Setting, Table},
};
use crate::profile::family::MIN_GROUP_ROWS;

/// Overlaps are measured on this many rows.
const MOST_ROWS: usize = 1 << 15;

/// A class that is less likely than this adds nothing to a row's curvature.
const NEGLIGIBLE: f64 = 1e-3;

/// The label gets this share of a row's probability, so that a class which the model rules out has some curvature.
const LABEL_SHARE: f64 = 0.1;

/// A gap is a copy of the chosen ones if they leave less than this share of its curvature.
const LEAST_NOVELTY: f64 = 0.02;

/// Beyond a Newton step this long, what it leaves of a gap that correlates with it by more than this is not known.
const LONG_STEP: f64 = 0.5;
const SLIGHT_CORRELATION: f64 = 0.1;

/// A gap that the others do not explain.
pub(super) struct Cause {
    /// Its position among the gaps.
    pub index: usize,
    /// Its part of the Newton step that closes all the causes at once.
    pub step: f64,
}

/// The correlations of some gaps, under the curvature of the loss.
pub(super) struct Overlap<'a> {
    gaps: &'a [Gap],
    regions: Vec<Region>,
    correlations: DMatrix<f64>,
    /// Whether the sample has too few of a gap's rows to tell.
    is_thin: Vec<bool>,
}

impl<'a> Overlap<'a> {
    pub fn new(setting: &Setting, gaps: &'a [Gap], sample: &Table) -> Self {
        let regions: Vec<Region> = gaps.iter().map(|gap| gap.place.region(setting)).collect();
        let (mut curvature, mut rows) = (DMatrix::zeros(gaps.len(), gaps.len()), vec![0.0; gaps.len()]);
        sample.first(MOST_ROWS).iter().for_each(|own| add_curvature(setting, &regions, own, &mut curvature, &mut rows));
        let is_thin = Vec::from_iter((0..gaps.len()).map(|at| rows[at] < MIN_GROUP_ROWS || curvature[(at, at)] <= 0.0));
        let correlation = |a: usize, b: usize| match a == b {
            false if is_thin[a] || is_thin[b] => 0.0,
            false => curvature[(a.min(b), a.max(b))] / (curvature[(a, a)] * curvature[(b, b)]).sqrt(),
            true => 1.0,
        };
        Self { gaps, regions, correlations: DMatrix::from_fn(gaps.len(), gaps.len(), correlation), is_thin }
    }

    /// How far two gaps are one. Where the sample cannot tell, groups that meet in a column are taken to be.
    pub fn likeness(&self, a: usize, b: usize) -> f64 {
        let [own, other] = [a, b].map(|at| &self.regions[at].codes);
        let shared =
            own.iter().flat_map(|own| other.iter().filter(|other| other.0 == own.0).map(move |other| (own, other)));
        let meet = shared.map(|(own, other)| own.1 <= other.2 && other.1 <= own.2).reduce(|all, own| all && own);
        if self.is_thin[a] || self.is_thin[b] { f64::from(meet == Some(true)) } else { self.correlations[(a, b)].abs() }
    }

    /// Forward selection: takes the gap with the most evidence given those before it, while that exceeds `least`.
    /// The first `given` gaps are taken whatever their evidence, and are causes if their step is beyond chance. With
    /// `is_for_steps`, a gap that overlaps a long step is left for later. It also gives the most that closing
    /// those could then lower the sum of the losses.
    pub fn causes(&self, least: f64, given: usize, is_for_steps: bool) -> (Vec<Cause>, f64) {
        let root = |gap: &Gap| gap.sums.slope.max(1e-3).sqrt();
        let scores: Vec<f64> = self.gaps.iter().map(|gap| gap.gap / root(gap)).collect();
        let (mut residuals, mut novelties) = (scores.clone(), vec![1.0; scores.len()]);
        // Each cause, with its column of the Cholesky factor and its score given those before it.
        let mut chosen: Vec<(usize, Vec<f64>, f64)> = Vec::new();
        let mut is_left = vec![false; scores.len()];
        let gain_left = loop {
            let evidence = |at: usize| {
                let remaining = (residuals[at] / scores[at]).max(0.0).powi(2) / novelties[at];
                (self.gaps[at].surprise * remaining.min(1.0) - self.gaps[at].penalty, at)
            };
            let open = (0..scores.len()).filter(|&at| novelties[at] > LEAST_NOVELTY).map(evidence);
            let strong = open.filter(|(own, _)| *own > least);
            let best = strong
                .clone()
                .filter(|&(_, at)| !is_left[at])
                .reduce(|best, own| if own.0 > best.0 { own } else { best });
            let first_given = (0..given).find(|&at| novelties[at] > LEAST_NOVELTY);
            let Some(index) = first_given.or(best.map(|(_, index)| index)) else {
                break strong.map(|(_, at)| residuals[at].powi(2) / novelties[at] / 2.0).sum();
            };
            let length = f64::sqrt(novelties[index]);
            let known = |at: usize| chosen.iter().map(|(_, column, _)| column[at] * column[index]).sum::<f64>();
            let column =
                Vec::from_iter((0..scores.len()).map(|at| (self.correlations[(at, index)] - known(at)) / length));
            let score = residuals[index] / length;
            let is_long = is_for_steps && (score / length / root(&self.gaps[index])).abs() > LONG_STEP;
            for at in 0..scores.len() {
                residuals[at] -= column[at] * score;
                novelties[at] -= column[at] * column[at];
                let is_unknown = is_long || self.is_thin[at] || self.is_thin[index];
                is_left[at] |= index >= given && is_unknown && self.likeness(at, index) > SLIGHT_CORRELATION;
            }
            chosen.push((index, column, score));
        };
        let mut solved = vec![0.0; chosen.len()];
        for (at, (index, column, score)) in chosen.iter().enumerate().rev() {
            let later: f64 = (at + 1..chosen.len()).map(|later| column[chosen[later].0] * solved[later]).sum();
            solved[at] = (score - later) / column[*index];
        }
        let kept = chosen
            .iter()
            .map(|(index, ..)| *index)
            .zip(solved)
            .filter(|&(index, own)| index >= given || own.abs() > 1.0);
        (kept.map(|(index, own)| Cause { index, step: -own / root(&self.gaps[index]) }).collect(), gain_left)
    }
}

/// Adds to the upper triangle. A change moves a row's logits in some direction, and two curve together as the
/// covariance of their directions.
fn add_curvature(
    setting: &Setting,
    regions: &[Region],
    rows: &Labelled,
    curvature: &mut DMatrix<f64>,
    counts: &mut [f64],
) {
    let mut chances: Vec<Lanes> = rows.tile.probabilities();
    chances.as_flattened_mut().iter_mut().for_each(|chance| *chance *= 1.0 - LABEL_SHARE);
    (0..LANES).for_each(|lane| chances[usize::from(rows.labels[lane])][lane] += LABEL_SHARE);
    let members: Vec<Lanes<bool>> = regions.iter().map(|region| region.members(&rows.tile)).collect();
    let mut active: Vec<(usize, Option<usize>)> = Vec::new();
    for lane in rows.lanes() {
        let (chance, log) = (|class: usize| chances[class][lane], |class: usize| rows.tile.logs[class][lane]);
        active.clear();
        let within =
            (0..regions.len()).filter(|&at| members[at][lane]).map(|at| (at, regions[at].band.map(|band| band.0)));
        active.extend(within.filter(|(_, class)| class.is_none_or(|class| chance(class) > NEGLIGIBLE)));
        let scaled = if active.iter().any(|(_, class)| class.is_none()) { chances.len() } else { 0 };
        let mean: f64 = (0..scaled).map(|class| chance(class) * log(class)).sum();
        let variance: f64 = (0..scaled).map(|class| chance(class) * (log(class) - mean).powi(2)).sum();
        for (position, &(b, second)) in active.iter().enumerate() {
            counts[b] += setting.copies(rows.weights[lane]);
            for &(a, first) in &active[..=position] {
                let covariance = match (first, second) {
                    (Some(first), Some(second)) => chance(first) * (f64::from(first == second) - chance(second)),
                    (Some(class), None) | (None, Some(class)) => chance(class) * (log(class) - mean),
                    (None, None) => variance,
                };
                curvature[(a, b)] += rows.weights[lane] * covariance;
            }
        }
    }
}
