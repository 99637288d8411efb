//! The two small questions of a patch: where should a cell go, and which sums change if it does.

use std::borrow::Cow;

use levelset_model::{Code, Level, selection::positions, simd::Wide};
use serde::{Deserialize, Serialize};

use crate::{
    ExactSum,
    family::Group,
    pass::weighted,
    tables::Tables,
    target::{Aimed, Target},
};

/// The rows of a group at one level.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Targets {
    pub group: Group,
    pub level: Level,
}

impl Targets {
    pub fn members(&self, target: Target, rows: &Aimed) -> Aimed {
        let at_level = rows.levels().iter().map(|&level| u8::from(level == self.level)).collect_wide();
        let (within, _) = self.divide(target, rows, positions(at_level));
        rows.gather(&within)
    }

    /// Those of these rows that are in the group, and the others.
    pub fn divide(&self, target: Target, rows: &Aimed, at_level: Vec<u32>) -> (Vec<u32>, Vec<u32>) {
        let codes = target.family.codes_of(&self.group);
        at_level.into_iter().partition(|&row| {
            codes.iter().all(|&(column, first, last)| (first..=last).contains(&rows.codes[column][row as usize]))
        })
    }
}

/// Σ wV and Σ wS of these rows, were they at a slot's grid point.
pub(super) fn sums_at(target: Target, members: &Aimed, slot: usize) -> [ExactSum; 2] {
    let (property, labels) = (target.property, &members.labels);
    let predictions = vec![target.scale.value(slot as Level + 1); labels.len()];
    [property.identify_all(&predictions, labels), property.score_all(&predictions, labels)].map(|terms| {
        let mut sum = ExactSum::default();
        sum.add_all(weighted(terms, &members.weights));
        sum
    })
}

/// The slot of least |V̄|, then of least score, if its score is strictly under that at `from`.
pub(super) fn best_move(slots: usize, from: usize, sums_at: impl Fn(usize) -> [ExactSum; 2]) -> Option<usize> {
    // V̄ rises with the slot, so the best is one of the two around its change of sign.
    let above = Vec::from_iter(0..slots).partition_point(|&slot| sums_at(slot)[0].value() < 0.0);
    let figures = |slot: usize| {
        let [gap, score] = sums_at(slot);
        (gap.value().abs(), score.value(), slot)
    };
    let around = (above.saturating_sub(1)..slots.min(above + 1)).map(figures);
    let (_, score, best) = around.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
    let now = figures(from).1;
    // The margin keeps rounding from passing for a gain between two equally good points.
    (score < now - 1e-12 * now.abs()).then_some(best)
}

/// A cell's [`sums_at`] each slot.
#[derive(Serialize, Deserialize)]
pub(crate) struct CellSums(pub(super) Vec<[ExactSum; 2]>);

impl CellSums {
    pub fn new(target: Target) -> Self {
        Self(vec![Default::default(); target.scale.level_range().1 as usize])
    }

    pub fn add(&mut self, asked: &Targets, target: Target, rows: &Aimed) {
        let members = asked.members(target, rows);
        if members.labels.is_empty() {
            return;
        }
        for (slot, sums) in self.0.iter_mut().enumerate() {
            sums.iter_mut().zip(&sums_at(target, &members, slot)).for_each(|(sum, more)| sum.merge(more));
        }
    }

    pub fn merge(&mut self, other: &CellSums) {
        self.0.iter_mut().flatten().zip(other.0.iter().flatten()).for_each(|(sum, other)| sum.merge(other));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Move {
    pub from: Targets,
    pub to: Level,
}

impl Move {
    pub fn blank(target: Target) -> Tables {
        Tables::new(&target.family.cover.grids, 2, &target.fitting_units[..2])
    }

    /// Slot 0 gets the moved rows' sums where they are, and slot 1 where they go.
    pub fn add_to(&self, tables: &mut Tables, target: Target, members: &Aimed) {
        let Aimed { codes, labels, weights, .. } = members;
        let classes: Vec<Cow<[Code]>> = target.family.views.iter().map(|view| view.classify(codes)).collect();
        for (slot, level) in [(0, self.from.level), (1, self.to)] {
            let predictions = vec![target.scale.value(level); labels.len()];
            let gaps = weighted(target.property.identify_all(&predictions, labels), weights);
            tables.add(&target.family.cover.grids, &classes, &vec![slot; labels.len()], &[&gaps, weights]);
        }
    }
}
