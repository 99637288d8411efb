//! Rounds of patches: the significant gaps, closed together.

use std::collections::{BTreeSet, HashSet};

use levelset_model::{
    classes::{ClassPatch, Move, Region, Step},
    float::shortened,
};

use super::{
    overlap::{Cause, Overlap},
    search::{CLUSTER_SUMS, Gap, MOST_CANDIDATES, Place, Search, add_by_cluster},
    sums::Layout,
    table::{Setting, Table},
};

/// A gap is patched if its adjusted p-value is under e to minus this, which is 0.2.
const LEAST_EVIDENCE: f64 = 1.6;

/// A step may fall short, so a place that was patched is tested again with only this penalty.
const PENALTY_OF_KNOWN: f64 = 2.0;

/// Overlaps come from the sample, and their noise leaves about this share of a round's gain.
const SHARE_LEFT_BY_NOISE: f64 = 0.01;

/// The share of the loss that a round from a pass must gain, and the share that one more must be able to.
const LEAST_SHARE_GAINED: f64 = 1e-5;
const SHARE_WORTH_A_SEARCH: f64 = 1e-4;

/// A group whose Newton step is longer is far off. It is followed up however small it is, since its step falls short.
const FAR_STEP: f64 = 0.6;

const MOST_ROUNDS_IN_MEMORY: usize = 12;

/// The strongest of these gaps that still have more than the `least` evidence, once the rows' clusters are allowed for.
/// `by_cluster` sums some regions as [`add_by_cluster`] does.
pub(super) fn confirmed<E>(
    setting: &Setting,
    mut gaps: Vec<Gap>,
    least: f64,
    by_cluster: impl FnOnce(Vec<Region>) -> Result<Vec<i64>, E>,
) -> Result<Vec<Gap>, E> {
    gaps.truncate(MOST_CANDIDATES);
    if setting.clusterings().contains(&true) && !gaps.is_empty() {
        let sums = by_cluster(gaps.iter().map(|gap| gap.place.region(setting)).collect())?;
        gaps.iter_mut()
            .zip(sums.chunks_exact(CLUSTER_SUMS))
            .for_each(|(gap, own)| gap.allow_for_clusters(setting, own));
        gaps.retain(|gap| gap.evidence() > least);
    }
    Ok(gaps)
}

/// A round, and what to expect of it.
pub(super) struct Round {
    pub step: Step,
    /// How much it should lower the sum of the losses, and the most that one more round should.
    gain: f64,
    gain_left: f64,
    has_far_step: bool,
}

impl Round {
    /// Whether it is worth the pass that checks it, where the losses have this sum.
    pub fn matters(&self, total_loss: f64) -> bool {
        self.has_far_step || self.gain > LEAST_SHARE_GAINED * total_loss
    }

    /// Whether another search is worth its time.
    pub fn leaves_much(&self, total_loss: f64) -> bool {
        self.has_far_step || self.gain_left > SHARE_WORTH_A_SEARCH * total_loss
    }
}

/// Finds one round after another.
pub(super) struct Patcher {
    known: HashSet<Place>,
    /// Whether passes over more rows will follow the rounds in memory.
    has_passes: bool,
}

impl Patcher {
    pub fn new(has_passes: bool) -> Self {
        Self { known: HashSet::new(), has_passes }
    }

    /// None if no gap is significant. The `sample` stands where the rows of `search` do.
    pub fn round<E>(
        &mut self,
        setting: &Setting,
        search: &Search,
        sample: &Table,
        by_cluster: impl FnOnce(Vec<Region>) -> Result<Vec<i64>, E>,
    ) -> Result<Option<Round>, E> {
        let (gaps, _) = search.gaps(|gap| {
            if gap.surprise > PENALTY_OF_KNOWN && self.known.contains(&gap.place) {
                gap.penalty = PENALTY_OF_KNOWN;
            }
            gap.evidence() > LEAST_EVIDENCE
        });
        let gaps_found = gaps.len();
        let gaps = confirmed(setting, gaps, LEAST_EVIDENCE, by_cluster)?;
        if gaps.is_empty() {
            return Ok(None);
        }
        // The map for all rows has taken up a part of a group's fault, and must give that back as the group is patched.
        let classes = BTreeSet::from_iter(gaps.iter().map(|gap| gap.place.class).chain([None]));
        let gaps = Vec::from_iter(classes.iter().map(|&class| search.overall(class)).chain(gaps));
        let (mut causes, gain_put_off) =
            Overlap::new(setting, &gaps, sample).causes(LEAST_EVIDENCE, classes.len(), true);
        causes.sort_by_key(|cause| cause.index < classes.len());
        self.known.extend(causes.iter().map(|cause| gaps[cause.index].place.clone()));
        let patch = |&Cause { index, step }: &Cause| {
            let place = &gaps[index].place;
            let mut change = place.change(step);
            let (Move::Shift { by, .. } | Move::Scale(by)) = &mut change;
            *by = shortened(*by);
            ClassPatch { when: setting.coding.resolved.family.conditions(&place.group, setting.columns()), change }
        };
        let gain_of = |cause: &Cause| -cause.step * gaps[cause.index].gap / 2.0;
        // A Newton step misses by at most half its square.
        let left_by = |cause: &Cause| gain_of(cause).abs() * (cause.step.powi(2) / 4.0 + SHARE_LEFT_BY_NOISE);
        let gain = causes.iter().map(gain_of).sum();
        let gain_unseen = if gaps_found > MOST_CANDIDATES { f64::INFINITY } else { 0.0 };
        let gain_left = causes.iter().map(left_by).sum::<f64>() + gain_put_off + gain_unseen;
        let has_far_step = causes.iter().any(|cause| cause.index >= classes.len() && cause.step.abs() > FAR_STEP);
        let step = Step::Patches(causes.iter().map(patch).collect());
        Ok((!causes.is_empty()).then_some(Round { step, gain, gain_left, has_far_step }))
    }

    /// Patches a table until no gap is significant, or a round no longer lowers its loss. Where passes follow, it ends
    /// as soon as one round can do the rest, since each round adds to the time of every pass.
    pub fn rounds_in_memory(&mut self, setting: &Setting, mut table: Table) -> Vec<Step> {
        let (layout, mut loss, mut steps) = (Layout::new(setting), table.total_loss(), Vec::new());
        while steps.len() < MOST_ROUNDS_IN_MEMORY {
            let by_cluster = |regions: Vec<Region>| {
                let mut sums = vec![0; regions.len() * CLUSTER_SUMS];
                for rows in &table.0 {
                    add_by_cluster(setting, &regions, rows, &rows.tile.probabilities(), &mut sums);
                }
                Ok::<_, std::convert::Infallible>(sums)
            };
            let tables = layout.sum(setting, &table);
            let Ok(round) = self.round(setting, &Search::new(setting, &layout, &tables), &table, by_cluster);
            let Some(round) = round else { break };
            table.advance(setting, &round.step);
            let after = table.total_loss();
            if after >= loss {
                break;
            }
            loss = after;
            let is_enough = self.has_passes && !round.leaves_much(loss);
            steps.push(round.step);
            if is_enough {
                break;
            }
        }
        steps
    }
}
