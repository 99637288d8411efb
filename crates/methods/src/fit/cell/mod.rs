//! The algorithms of Noarov and Roth: move the worst (group, level) cell to its best grid point, one at a time.
//!
//! For a single property this is Algorithm 1. For a part of a pair it is Algorithm 3 on the groups crossed with the
//! other part's levels, and the fitter's alternating stages make Algorithm 2.

mod moves;
pub(crate) mod report;
pub(crate) mod statistics;

use std::collections::BTreeSet;

use levelset_model::{Level, Part, Round};

use self::{moves::Resident, statistics::LevelSet};
use super::{
    pass::sum_and_check,
    progress::{Progress, Stepped},
};
use crate::{
    aggregate::{
        encoded_sample::EncodedSample,
        encoder::Encoder,
        group_sums::{Banding, GroupSums},
        part::{PartContext, PartRows, PartSpec},
        statistic::Aggregator,
        tables::{Tables, lane, squared_gaps},
    },
    stats::exact_sum::ExactSum,
};

const MAX_PATCHES: usize = 100_000;

/// Of the sample, for a Lipschitz constant.
const LABELS_TRIED: usize = 1 << 15;

/// The method on one part.
pub(crate) struct Cell {
    pub spec: PartSpec,
    /// The grouping set and cell of each group.
    groups: Vec<(usize, usize)>,
    levels: usize,
    range: f64,
    /// V divided by this is on the paper's scale.
    gap_scale: f64,
    lipschitz: f64,
    alpha: f64,
    /// A new stage or a resumed fit makes it again.
    now: Option<Now>,
}

/// The fitting rows after the patches so far.
struct Now {
    sums: Tables,
    resident: Option<Resident>,
}

/// A group's error and its worst open cell, both times the total weight.
#[derive(Clone, Copy)]
struct Standing {
    error: f64,
    worst: f64,
    worst_slot: usize,
    /// Its worst cell, open or not.
    worst_of_all: f64,
}

impl Cell {
    pub fn new(encoder: &Encoder, part: Part, alpha: Option<f64>, sample: &PartRows) -> Self {
        let levels = encoder.predictor.part(part).scale.level_range().1 as usize;
        let spec =
            PartSpec { part, other_edges: encoder.resolved.joint.as_ref().map(|_| (2..=levels as Level).collect()) };
        let context = encoder.context(&spec);
        let family = context.family;
        let cells = |set: usize| family.named_cells(set, context.columns).into_iter().map(move |cell| (set, cell));
        let groups = (spec.other_edges.as_ref().map_or(0, |_| family.uncrossed)..family.grouping_sets.len())
            .flat_map(cells)
            .collect();
        let range = context.scale.step * (levels + 1) as f64;
        let gap_scale = if context.property.has_label_units() { range } else { 1.0 };
        let lipschitz = context.property.lipschitz().unwrap_or_else(|| steepest_rise(context, sample, levels));
        let alpha = alpha.unwrap_or(4.0 * lipschitz * lipschitz / levels as f64);
        Self { spec, groups, levels, range, gap_scale, lipschitz, alpha, now: None }
    }

    /// Patches until the next check is due, and makes it.
    pub fn step<A: Aggregator>(
        &mut self,
        encoder: &Encoder,
        sample: &mut EncodedSample,
        progress: &mut Progress,
        aggregator: &mut A,
    ) -> Result<Stepped, A::Error> {
        let kept = self.now.take();
        let context = encoder.context(&self.spec);
        if progress.history.checks.is_empty() {
            self.check(context, progress, aggregator)?;
        }
        let mut now = match kept {
            Some(now) => now,
            None => {
                let all_rows =
                    sample.inflation.is_none().then(|| sample.after(encoder, &progress.rounds)).transpose()?;
                let resident = all_rows.map(|rows| Resident::new(encoder.part_rows(&self.spec, rows), self.levels));
                Now { sums: self.first_sums(context, progress, aggregator)?, resident }
            }
        };
        let allowed = self.alpha * self.error_unit(&now.sums);
        let is_pair = self.spec.other_edges.is_some();
        let allowed_in_cell = if is_pair { allowed / self.levels as f64 } else { f64::MIN_POSITIVE };
        let is_within = |standing: &Standing| {
            if is_pair { standing.worst_of_all < allowed_in_cell } else { standing.error <= allowed }
        };
        let start = progress.rounds.len();
        // Without a holdout a check chooses nothing, and on resident rows it costs as much as a hundred patches.
        let is_check_idle = now.resident.is_some() && progress.history.checks[0].selection_loss.is_none();
        let last = if is_check_idle { 4 * start } else { start + start / 2 };
        let mut standings: Vec<_> =
            (0..self.groups.len()).map(|group| self.standing(&now.sums, group, &progress.stage.stuck)).collect();
        let stepped = loop {
            if standings.iter().all(is_within) {
                break Stepped::Reached;
            }
            if progress.rounds.len() >= MAX_PATCHES {
                break Stepped::FellShort(format!(
                    "--alpha was not reached within the limit of {MAX_PATCHES} patches."
                ));
            }
            // Of equal cells the first wins.
            let worst = standings.iter().enumerate().rev().max_by(|a, b| a.1.worst.total_cmp(&b.1.worst));
            let Some((group, &Standing { worst_slot: slot, .. })) =
                worst.filter(|(_, standing)| standing.worst >= allowed_in_cell)
            else {
                let stuck = progress.stage.stuck.len();
                break Stepped::FellShort(format!(
                    "--alpha was not reached: no grid point improves the {stuck} cells that are still off."
                ));
            };
            if progress.rounds.len() > last {
                break Stepped::Going;
            }
            for changed in self.patch(context, (group, slot), &mut now, progress, aggregator)? {
                standings[changed] = self.standing(&now.sums, changed, &progress.stage.stuck);
            }
        };
        progress.parts[self.spec.part as usize].stuck_cells = progress.stage.stuck.len();
        if progress.rounds.len() > start {
            self.check(context, progress, aggregator)?;
        }
        self.now = matches!(stepped, Stepped::Going).then_some(now);
        Ok(stepped)
    }

    /// A full pass, noted in the history.
    fn check<A: Aggregator>(
        &self,
        context: PartContext,
        progress: &mut Progress,
        aggregator: &mut A,
    ) -> Result<(), A::Error> {
        // The support needs variances, and any window brings them.
        let window = context.config.property.is_probability().then_some(1.0);
        let banding = Banding { window, ..self.banding(progress.rounds.is_empty()) };
        sum_and_check(context, banding, progress, aggregator).map(drop)
    }

    pub fn banding(&self, as_logged: bool) -> Banding {
        Banding { edges: (2..=self.levels as Level).collect(), window: None, as_logged }
    }

    /// What an error of 1 on the paper's scale is in these sums.
    fn error_unit(&self, sums: &Tables) -> f64 {
        sums.total(0, 0, lane::WEIGHT) * self.gap_scale * self.gap_scale
    }

    fn first_sums<A: Aggregator>(
        &self,
        context: PartContext,
        progress: &mut Progress,
        aggregator: &mut A,
    ) -> Result<Tables, A::Error> {
        let request = GroupSums { spec: self.spec.clone(), banding: self.banding(false), with_losses: false };
        let pass = aggregator.aggregate(&progress.rounds, &request)?;
        let sums = pass.fitting.into_sets(context.family)?;
        progress.parts[self.spec.part as usize].initial.get_or_insert_with(|| {
            let errors = (0..self.groups.len()).map(|group| self.standing(&sums, group, &BTreeSet::new()).error);
            let score = pass.score.value() / sums.total(0, 0, lane::WEIGHT) / self.gap_scale / self.range;
            (score, errors.fold(0.0, f64::max) / self.error_unit(&sums))
        });
        Ok(sums)
    }

    fn standing(&self, sums: &Tables, group: usize, stuck: &BTreeSet<(usize, usize)>) -> Standing {
        let (set, cell) = self.groups[group];
        let mut standing = Standing { error: 0.0, worst: 0.0, worst_slot: 0, worst_of_all: 0.0 };
        for (slot, error) in squared_gaps(sums, set, cell).enumerate() {
            standing.error += error;
            standing.worst_of_all = standing.worst_of_all.max(error);
            if error > standing.worst && !stuck.contains(&(group, slot)) {
                (standing.worst, standing.worst_slot) = (error, slot);
            }
        }
        standing
    }

    /// Moves a cell's rows if that lowers the score, and returns the groups whose standing may have changed.
    fn patch<A: Aggregator>(
        &self,
        context: PartContext,
        (group, slot): (usize, usize),
        now: &mut Now,
        progress: &mut Progress,
        aggregator: &mut A,
    ) -> Result<Vec<usize>, A::Error> {
        let (set, cell) = self.groups[group];
        let from = LevelSet { group: context.family.group_at(set, cell), level: slot as Level + 1 };
        let moved = match &mut now.resident {
            Some(resident) => resident.make_move(context, &from),
            None => moves::ask(context, &from, &progress.rounds, aggregator)?,
        };
        let Some((best, moved)) = moved else {
            progress.stage.stuck.insert((group, slot));
            return Ok(vec![group]);
        };
        let patch = context.patch(&from.group, (from.level, from.level), best as Level - slot as Level);
        let moved = moved.into_sets(context.family)?;
        now.sums.transfer(&moved, slot, best);
        progress.rounds.push(Round { part: self.spec.part, max_shift: None, patches: vec![patch] });

        let is_changed = |&group: &usize| moved.get(self.groups[group].0, self.groups[group].1, 0, lane::WEIGHT) > 0.0;
        progress.stage.stuck.retain(|&(group, at)| !((at == slot || at == best) && is_changed(&group)));
        Ok((0..self.groups.len()).filter(is_changed).collect())
    }
}

/// How fast the sample's mean of V rises over a grid step, at most. For a quantile it is the labels' peak density.
fn steepest_rise(context: PartContext, sample: &PartRows, levels: usize) -> f64 {
    let tried = sample.labels.len().min(LABELS_TRIED);
    let (labels, weights) = (&sample.labels[..tried], &sample.weights[..tried]);
    let total = |level: usize| {
        let identified = context.property.identify_all(&vec![context.scale.value(level as Level); tried], labels);
        ExactSum::of(identified.iter().zip(weights).map(|(value, weight)| value * weight))
    };
    let totals: Vec<f64> = (0..=levels + 1).map(total).collect();
    let steepest = totals.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max);
    (steepest / ExactSum::of(weights.iter().copied()) * (levels + 1) as f64).max(f64::EPSILON)
}
