//! The held-out check: figures for each round, and which round to keep.

use levelset_model::describe_group;
use serde::{Deserialize, Serialize};

use crate::{
    Design, MethodError, Setup,
    block::Unpacked,
    exact::ExactSum,
    family::MIN_GROUP_ROWS,
    folds::CLUSTERS,
    pass::{Sums, weighted},
    tables::{Tables, lane},
};

/// A loss that rises by this many standard errors is clearly worse.
const CLEARLY: f64 = 1.645;
const WATCHED_GROUPS: usize = 10;

/// The loss of a fold and, if it is held out, the spread of each row's gain d over its input.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LossSums {
    weight: ExactSum,
    loss: ExactSum,
    /// Σ wd
    gain: ExactSum,
    /// Σ w², Σ w²d and Σ w²d², where rows are independent. Copies count w in place of w².
    moments: [ExactSum; 3],
    /// Σ w and Σ wd for each cluster, where they are not.
    clusters: Vec<[ExactSum; 2]>,
}

impl LossSums {
    pub fn add(&mut self, design: &Design, rows: &Unpacked, outputs: &[f64], is_held_out: bool) {
        let losses = design.property.loss_all(outputs, &rows.labels);
        match design.roles.weight {
            Some(_) => self.weight.extend(rows.weights.iter().copied()),
            None => self.weight.add(outputs.len() as f64),
        }
        if is_held_out {
            let before = design.property.loss_all(&rows.inputs, &rows.labels);
            for (row, (before, after)) in before.iter().zip(&losses).enumerate() {
                let (gain, weight) = (before - after, rows.weights[row]);
                self.gain.add(weight * gain);
                if let Some(&cluster) = rows.clusters.get(row) {
                    self.clusters.resize_with(CLUSTERS, Default::default);
                    let [total_weight, total_gain] = &mut self.clusters[usize::from(cluster)];
                    total_weight.add(weight);
                    total_gain.add(weight * gain);
                } else {
                    let square = if design.has_counts() { weight } else { weight * weight };
                    let terms = [square, square * gain, square * gain * gain];
                    self.moments.iter_mut().zip(terms).for_each(|(sum, term)| sum.add(term));
                }
            }
        }
        self.loss.extend(weighted(losses, &rows.weights));
    }

    pub fn merge(&mut self, other: &LossSums) {
        self.weight.merge(&other.weight);
        self.loss.merge(&other.loss);
        self.gain.merge(&other.gain);
        self.moments.iter_mut().zip(&other.moments).for_each(|(sum, other)| sum.merge(other));
        self.clusters.resize_with(self.clusters.len().max(other.clusters.len()), Default::default);
        self.clusters
            .iter_mut()
            .flatten()
            .zip(other.clusters.iter().flatten())
            .for_each(|(sum, other)| sum.merge(other));
    }

    fn mean(&self, sum: &ExactSum) -> Option<f64> {
        (self.weight.value() > 0.0).then(|| sum.value() / self.weight.value())
    }

    /// None when the fold has a single row or cluster.
    fn standard_error(&self) -> Option<f64> {
        let (total, mean) = (self.weight.value(), self.mean(&self.gain)?);
        let (squared_weights, squared_deviations) = if self.clusters.is_empty() {
            let [zeroth, first, second] = self.moments.each_ref().map(ExactSum::value);
            (zeroth, second - 2.0 * mean * first + mean * mean * zeroth)
        } else {
            let clusters = self.clusters.iter().map(|[weight, gain]| (weight.value(), gain.value()));
            clusters.fold((0.0, 0.0), |sums, (weight, gain)| {
                (sums.0 + weight * weight, sums.1 + (gain - mean * weight).powi(2))
            })
        };
        // Bessel's correction, for units of unequal weight.
        let freedom = 1.0 - squared_weights / (total * total);
        (freedom > 1e-9).then(|| (squared_deviations.max(0.0) / freedom).sqrt() / total)
    }
}

/// The figures after some number of rounds. Round 0 is the input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoundCheck {
    pub round: usize,
    pub patches: usize,
    pub fit_loss: f64,
    pub fit_multicalibration_error: f64,
    /// On the half of the holdout that picks the round to keep.
    pub selection_loss: Option<f64>,
    pub holdout_loss: Option<f64>,
    pub holdout_multicalibration_error: Option<f64>,
    pub holdout_gain: Option<f64>,
    pub holdout_gain_standard_error: Option<f64>,
}

/// The half of the holdout that had no say, for the published model.
#[derive(Clone, Debug, Serialize)]
pub struct Holdout {
    pub rows: u64,
    pub loss_before: Option<f64>,
    pub loss_after: Option<f64>,
    pub gain: Option<f64>,
    pub gain_standard_error: Option<f64>,
    pub multicalibration_error_before: Option<f64>,
    pub multicalibration_error_after: Option<f64>,
}

/// A group's mean of V.
#[derive(Clone, Debug, Serialize)]
pub struct GroupGaps {
    pub name: String,
    pub rows: u64,
    pub gap_before: Option<f64>,
    pub gap_after: Option<f64>,
    pub holdout_gap_before: Option<f64>,
    pub holdout_gap_after: Option<f64>,
}

/// Why the published model has the rounds that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Improved,
    NothingToPatch,
    NoRoundHelped,
    WorseOnHoldout,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct History {
    pub checks: Vec<RoundCheck>,
    /// The face, cell and rows of the groups that were worst in the input.
    watched: Vec<(usize, usize, u64)>,
    /// For each check and watched group, the gap on fitting rows and on held-out ones.
    gaps: Vec<Vec<[Option<f64>; 2]>>,
}

/// A pass's tables, by face.
pub(crate) struct Faces {
    pub fitting: Tables,
    pub reporting: Tables,
}

impl History {
    pub fn record(&mut self, setup: &Setup, round: usize, patches: usize, sums: &Sums) -> Result<Faces, MethodError> {
        let faces =
            Faces { fitting: sums.fitting.by_face(&setup.family)?, reporting: sums.reporting.by_face(&setup.family)? };
        if self.checks.is_empty() {
            self.watched = worst_groups(setup, &faces.fitting);
        }
        let gap = |tables: &Tables, face: usize, cell: usize| {
            let weight = tables.total(face, cell, lane::WEIGHT);
            (weight > 0.0).then(|| tables.total(face, cell, lane::GAP) / weight)
        };
        let gaps = |&(face, cell, _): &(usize, usize, u64)| {
            [&faces.fitting, &faces.reporting].map(|tables| gap(tables, face, cell))
        };
        self.gaps.push(self.watched.iter().map(gaps).collect());

        let [fitting, selecting, reporting] = &sums.losses;
        let holdout_loss = reporting.mean(&reporting.loss);
        self.checks.push(RoundCheck {
            round,
            patches,
            fit_loss: fitting.mean(&fitting.loss).filter(|loss| loss.is_finite()).ok_or(MethodError::Overflow)?,
            fit_multicalibration_error: multicalibration_error(setup, &faces.fitting),
            selection_loss: selecting.mean(&selecting.loss),
            holdout_loss,
            holdout_multicalibration_error: holdout_loss.map(|_| multicalibration_error(setup, &faces.reporting)),
            holdout_gain: reporting.mean(&reporting.gain),
            holdout_gain_standard_error: reporting.standard_error(),
        });
        Ok(faces)
    }

    /// The check whose model is published. With nothing held out, `keep_last` overrides the fitting loss.
    pub fn choose(&self, keep_last: bool) -> (usize, Verdict) {
        let last = self.checks.len() - 1;
        let loss = |&index: &usize| self.checks[index].selection_loss.unwrap_or(self.checks[index].fit_loss);
        let best = match self.checks[0].selection_loss {
            None if keep_last => last,
            _ => (0..=last).min_by(|a, b| loss(a).total_cmp(&loss(b))).unwrap_or(0),
        };
        let check = &self.checks[best];
        match check.holdout_gain.zip(check.holdout_gain_standard_error) {
            _ if last == 0 => (0, Verdict::NothingToPatch),
            _ if best == 0 => (0, Verdict::NoRoundHelped),
            Some((gain, error)) if gain < -CLEARLY * error => (0, Verdict::WorseOnHoldout),
            _ => (best, Verdict::Improved),
        }
    }

    pub fn holdout(&self, kept: usize, rows: u64) -> Holdout {
        let (before, after) = (&self.checks[0], &self.checks[kept]);
        Holdout {
            rows,
            loss_before: before.holdout_loss,
            loss_after: after.holdout_loss,
            gain: after.holdout_gain,
            gain_standard_error: after.holdout_gain_standard_error,
            multicalibration_error_before: before.holdout_multicalibration_error,
            multicalibration_error_after: after.holdout_multicalibration_error,
        }
    }

    pub fn watched_gaps(&self, setup: &Setup, kept: usize) -> Vec<GroupGaps> {
        let describe = |(index, &(face, cell, rows)): (usize, &(usize, usize, u64))| {
            let conditions = setup.family.conditions(&setup.family.group_at(face, cell), &setup.columns);
            let ([gap_before, holdout_gap_before], [gap_after, holdout_gap_after]) =
                (self.gaps[0][index], self.gaps[kept][index]);
            let name = describe_group(&conditions, &setup.columns);
            GroupGaps { name, rows, gap_before, gap_after, holdout_gap_before, holdout_gap_after }
        };
        self.watched.iter().enumerate().map(describe).collect()
    }
}

/// Σ over level sets of mass·V̄², times the total weight.
pub(crate) fn squared_gaps(tables: &Tables, face: usize, cell: usize) -> impl Iterator<Item = f64> {
    (0..tables.slots).map(move |slot| match tables.get(face, cell, slot, lane::WEIGHT) {
        weight if weight > 0.0 => tables.get(face, cell, slot, lane::GAP).powi(2) / weight,
        _ => 0.0,
    })
}

/// The paper's error: the largest, over groups, of Σ over level sets of mass·V̄².
fn multicalibration_error(setup: &Setup, tables: &Tables) -> f64 {
    let faces = 0..setup.family.faces.len();
    let groups =
        faces.flat_map(|face| setup.family.named_cells(face, &setup.columns).into_iter().map(move |cell| (face, cell)));
    let worst = groups.map(|(face, cell)| squared_gaps(tables, face, cell).sum()).fold(0.0, f64::max);
    worst / tables.total(0, 0, lane::WEIGHT)
}

/// The groups of largest weight·gap², leaving out any that lies within a worse one.
fn worst_groups(setup: &Setup, tables: &Tables) -> Vec<(usize, usize, u64)> {
    let family = &setup.family;
    let mut ranked = Vec::new();
    for face in 0..family.faces.len() {
        for cell in family.named_cells(face, &setup.columns) {
            let [gap, weight, rows] = [lane::GAP, lane::WEIGHT, lane::ROWS].map(|lane| tables.total(face, cell, lane));
            if face == 0 || (rows >= MIN_GROUP_ROWS && weight > 0.0) {
                ranked.push((gap * gap / weight, face, cell, rows.round() as u64));
            }
        }
    }
    let all_rows = ranked[0].3;
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut listed: Vec<(usize, usize, u64)> = Vec::new();
    for (_, face, cell, rows) in ranked {
        let codes = family.codes_of(&family.group_at(face, cell));
        let holds_it = |&(face, cell, _): &(usize, usize, u64)| {
            face > 0 && family.codes_of(&family.group_at(face, cell)).iter().all(|part| codes.contains(part))
        };
        if (face == 0 || rows < all_rows) && !listed.iter().any(holds_it) {
            listed.push((face, cell, rows));
        }
        if listed.len() == WATCHED_GROUPS {
            break;
        }
    }
    listed
}
