//! Algorithm 1 of Noarov and Roth: move the worst (group, level) cell to its best grid point, one at a time.

mod questions;
mod report;

use std::{collections::BTreeSet, sync::Arc};

use levelset_model::{Level, Patch, Round};
use serde::{Deserialize, Serialize};

pub(crate) use self::questions::{CellSums, Move, Targets};
pub use self::report::CellReport;
use crate::{
    Oracle, Profile, Progress, Question, Setup,
    check::squared_gaps,
    fitter::ask_sums,
    pass::{Answered, Asked, Lens},
    tables::{Tables, lane},
};

const MAX_PATCHES: usize = 100_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct CellProgress {
    /// The group and slot of each cell that no grid point improves, until its rows change.
    stuck: BTreeSet<(usize, usize)>,
    /// The mean score and the error of the rounded input, on the paper's [0, 1] scale.
    initial_score: f64,
    initial_error: f64,
}

pub(crate) struct Cell {
    setup: Arc<Setup>,
    /// The face and cell of each group.
    groups: Vec<(usize, usize)>,
    levels: usize,
    /// V divided by this is on the paper's scale.
    gap_scale: f64,
    lipschitz: f64,
    alpha: f64,
    /// The exact sums of the fitting rows now. A resumed fit asks for them again.
    sums: Option<Tables>,
}

/// A group's error and its worst open cell, both times the total weight.
#[derive(Clone, Copy)]
struct Standing {
    error: f64,
    worst: f64,
    worst_slot: usize,
}

impl Cell {
    pub fn new(setup: Arc<Setup>, profile: &Profile, alpha: Option<f64>) -> Self {
        let family = &setup.family;
        let cells = |face: usize| family.named_cells(face, &setup.columns).into_iter().map(move |cell| (face, cell));
        let levels = setup.scale.level_range().1 as usize;
        let range = setup.scale.step * (levels + 1) as f64;
        let lipschitz = setup.design.property.lipschitz().unwrap_or_else(|| peak_density(&setup, profile, levels));
        Self {
            groups: (0..family.faces.len()).flat_map(cells).collect(),
            levels,
            gap_scale: if setup.design.property.has_label_units() { range } else { 1.0 },
            lipschitz,
            alpha: alpha.unwrap_or(4.0 * lipschitz * lipschitz / levels as f64),
            sums: None,
            setup,
        }
    }

    /// Patches until there are half as many again, and then checks the holdout.
    pub fn step<O: Oracle>(&mut self, progress: &mut Progress, oracle: &mut O) -> Result<(), O::Error> {
        if progress.history.checks.is_empty() {
            let sums = ask_sums(oracle, &[], self.lens(true))?;
            progress.history.record(&self.setup, 0, 0, &sums)?;
        }
        let mut sums = match self.sums.take() {
            Some(sums) => sums,
            None => self.first_sums(progress, oracle)?,
        };
        let error_unit = self.error_unit(&sums);
        let start = progress.rounds.len();
        let mut standings: Vec<_> =
            (0..self.groups.len()).map(|group| self.standing(&sums, group, &progress.cell)).collect();
        loop {
            let is_reached = standings.iter().all(|standing| standing.error <= self.alpha * error_unit);
            // Of equal cells the first wins.
            let worst = standings.iter().enumerate().rev().max_by(|a, b| a.1.worst.total_cmp(&b.1.worst));
            let worst = worst
                .filter(|(_, standing)| standing.worst > 0.0 && !is_reached && progress.rounds.len() < MAX_PATCHES);
            let Some((group, &Standing { worst_slot: slot, .. })) = worst else {
                progress.converged = Some(is_reached);
                break;
            };
            if progress.rounds.len() > start + start / 2 {
                break;
            }
            for changed in self.patch(group, slot, &mut sums, progress, oracle)? {
                standings[changed] = self.standing(&sums, changed, &progress.cell);
            }
        }
        self.sums = Some(sums);
        let patches = progress.rounds.len();
        if patches > start {
            let sums = ask_sums(oracle, &progress.rounds, self.lens(false))?;
            progress.history.record(&self.setup, patches, patches, &sums)?;
        }
        Ok(())
    }

    fn lens(&self, as_logged: bool) -> Lens {
        Lens { edges: (2..=self.levels as Level).collect(), window: None, as_logged }
    }

    /// What an error of 1 on the paper's scale is in these sums.
    fn error_unit(&self, sums: &Tables) -> f64 {
        sums.total(0, 0, lane::WEIGHT) * self.gap_scale * self.gap_scale
    }

    fn first_sums<O: Oracle>(&self, progress: &mut Progress, oracle: &mut O) -> Result<Tables, O::Error> {
        let answer = ask_sums(oracle, &progress.rounds, self.lens(false))?;
        let sums = answer.fitting.by_face(&self.setup.family)?;
        if progress.rounds.is_empty() {
            let range = self.setup.scale.step * (self.levels + 1) as f64;
            progress.cell.initial_score =
                answer.score.value() / sums.total(0, 0, lane::WEIGHT) / self.gap_scale / range;
            let errors = (0..self.groups.len()).map(|group| self.standing(&sums, group, &progress.cell).error);
            progress.cell.initial_error = errors.fold(0.0, f64::max) / self.error_unit(&sums);
        }
        Ok(sums)
    }

    fn standing(&self, sums: &Tables, group: usize, progress: &CellProgress) -> Standing {
        let (face, cell) = self.groups[group];
        let mut standing = Standing { error: 0.0, worst: 0.0, worst_slot: 0 };
        for (slot, error) in squared_gaps(sums, face, cell).enumerate() {
            standing.error += error;
            if error > standing.worst && !progress.stuck.contains(&(group, slot)) {
                (standing.worst, standing.worst_slot) = (error, slot);
            }
        }
        standing
    }

    /// Moves a cell's rows if that lowers the score, and returns the groups whose standing may have changed.
    fn patch<O: Oracle>(
        &self,
        group: usize,
        slot: usize,
        sums: &mut Tables,
        progress: &mut Progress,
        oracle: &mut O,
    ) -> Result<Vec<usize>, O::Error> {
        let family = &self.setup.family;
        let (face, cell) = self.groups[group];
        let from = Targets { group: family.group_at(face, cell), level: slot as Level + 1 };
        let Answered::Targets(targets) = oracle.ask(&progress.rounds, &Question(Asked::Targets(from.clone())))?.0
        else {
            unreachable!("an answer belongs to its question")
        };
        let Some(best) = targets.best_move(slot) else {
            progress.cell.stuck.insert((group, slot));
            return Ok(vec![group]);
        };
        let patch = Patch {
            when: family.conditions(&from.group, &self.setup.columns),
            levels: (from.level, from.level),
            shift: best as Level - slot as Level,
        };
        let question = Question(Asked::Move(Move { from, to: best as Level + 1 }));
        let Answered::Move(moved) = oracle.ask(&progress.rounds, &question)?.0 else {
            unreachable!("an answer belongs to its question")
        };
        let moved = moved.by_face(family)?;
        sums.transfer(&moved, slot, best);
        progress.rounds.push(Round { max_shift: None, patches: vec![patch] });

        let is_changed = |&group: &usize| moved.get(self.groups[group].0, self.groups[group].1, 0, lane::WEIGHT) > 0.0;
        progress.cell.stuck.retain(|&(group, at)| !((at == slot || at == best) && is_changed(&group)));
        Ok((0..self.groups.len()).filter(is_changed).collect())
    }
}

/// The highest density of the scaled labels in a grid step: an estimate of a quantile's Lipschitz constant.
fn peak_density(setup: &Setup, profile: &Profile, levels: usize) -> f64 {
    let counts = profile.sample.counts(&setup.design);
    let mut per_level = vec![0.0; levels + 1];
    for (row, count) in profile.sample.rows.iter().zip(&counts) {
        per_level[setup.scale.level(row.label) as usize] += count;
    }
    per_level.into_iter().fold(0.0, f64::max) / counts.iter().sum::<f64>() * (levels + 1) as f64
}
