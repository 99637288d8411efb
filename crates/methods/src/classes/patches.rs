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

/// A round, and how much it should lower the sum of the losses.
pub(super) struct Round {
    pub step: Step,
    pub gain: f64,
}

/// Finds one round after another.
#[derive(Default)]
pub(super) struct Patcher {
    known: HashSet<Place>,
}

impl Patcher {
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
        let gaps = confirmed(setting, gaps, LEAST_EVIDENCE, by_cluster)?;
        if gaps.is_empty() {
            return Ok(None);
        }
        // The map for all rows has taken up a part of a group's fault, and must give that back as the group is patched.
        let classes = BTreeSet::from_iter(gaps.iter().map(|gap| gap.place.class).chain([None]));
        let gaps = Vec::from_iter(classes.iter().map(|&class| search.overall(class)).chain(gaps));
        let mut causes = Overlap::new(setting, &gaps, sample).causes(LEAST_EVIDENCE, classes.len(), true);
        causes.sort_by_key(|cause| cause.index < classes.len());
        self.known.extend(causes.iter().map(|cause| gaps[cause.index].place.clone()));
        let patch = |&Cause { index, step }: &Cause| {
            let place = &gaps[index].place;
            let mut change = place.change(step);
            let (Move::Shift { by, .. } | Move::Scale(by)) = &mut change;
            *by = shortened(*by);
            ClassPatch { when: setting.coding.resolved.family.conditions(&place.group, setting.columns()), change }
        };
        let gain = causes.iter().map(|cause| -cause.step * gaps[cause.index].gap / 2.0).sum();
        Ok((!causes.is_empty()).then(|| Round { step: Step::Patches(causes.iter().map(patch).collect()), gain }))
    }

    /// Patches a table until no gap is significant, or a round no longer lowers its loss.
    pub fn rounds_in_memory(&mut self, setting: &Setting, mut table: Table) -> Vec<Step> {
        let (layout, mut loss, mut steps) = (Layout::new(setting), table.total_loss(), Vec::new());
        while steps.len() < MOST_ROUNDS_IN_MEMORY {
            let by_cluster = |regions: Vec<Region>| {
                let mut sums = vec![0; regions.len() * CLUSTER_SUMS];
                table.0.iter().for_each(|rows| add_by_cluster(setting, &regions, rows, &mut sums));
                Ok::<_, std::convert::Infallible>(sums)
            };
            let tables = layout.sum(setting, &table);
            let Ok(round) = self.round(setting, &Search::new(setting, &layout, &tables), &table, by_cluster);
            let Some(Round { step, .. }) = round else { break };
            table.advance(setting, &step);
            let after = table.total_loss();
            if after >= loss {
                break;
            }
            loss = after;
            steps.push(step);
        }
        steps
    }
}
