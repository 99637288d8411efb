//! The two small questions of a patch: where should a cell go, and which sums change if it does.

use std::borrow::Cow;

use levelset_model::{
    Code, Level,
    selection::{gather, positions},
    simd::Wide,
};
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
        let (within, _) = self.divide(target, rows, &positions(at_level));
        rows.gather(&within)
    }

    /// Those of these rows that are in the group, and the others.
    pub fn divide(&self, target: Target, rows: &Aimed, at_level: &[u32]) -> (Vec<u32>, Vec<u32>) {
        let mut inside = vec![1u8; at_level.len()];
        for (column, first, last) in target.family.codes_of(&self.group) {
            let codes = gather(&rows.codes[column], at_level);
            inside
                .iter_mut()
                .zip(&codes)
                .for_each_wide(move |(inside, code)| *inside &= u8::from((first..=last).contains(code)));
        }
        let outside = inside.iter().map(|inside| inside ^ 1).collect_wide();
        (gather(at_level, &positions(inside)), gather(at_level, &positions(outside)))
    }
}

/// What is summed over a cell's rows.
#[derive(Clone, Copy)]
pub(super) enum Term {
    Gap,
    Score,
}

/// Σ wV or Σ wS of these rows, were they at a slot's grid point.
pub(super) fn sum_at(target: Target, members: &Aimed, slot: usize, term: Term) -> ExactSum {
    let (property, labels) = (target.property, &members.labels);
    let predictions = vec![target.scale.value(slot as Level + 1); labels.len()];
    let terms = match term {
        Term::Gap => property.identify_all(&predictions, labels),
        Term::Score => property.score_all(&predictions, labels),
    };
    let mut sum = ExactSum::default();
    sum.add_all(weighted(terms, &members.weights));
    sum
}

/// The slot of least |V̄|, then of least score, if its score is strictly under that at `from`.
pub(super) fn best_move(slots: usize, from: usize, sum_at: impl Fn(usize, Term) -> f64) -> Option<usize> {
    // V̄ rises with the slot, so the best is one of the two around its change of sign.
    let above = Vec::from_iter(0..slots).partition_point(|&slot| sum_at(slot, Term::Gap) < 0.0);
    let figures = |slot: usize| (sum_at(slot, Term::Gap).abs(), sum_at(slot, Term::Score), slot);
    let around = (above.saturating_sub(1)..slots.min(above + 1)).map(figures);
    let (_, score, best) = around.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
    let now = sum_at(from, Term::Score);
    // The margin keeps rounding from passing for a gain between two equally good points.
    (score < now - 1e-12 * now.abs()).then_some(best)
}

/// A cell's [`sum_at`] each slot, of each [`Term`].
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
            [Term::Gap, Term::Score]
                .into_iter()
                .for_each(|term| sums[term as usize].merge(&sum_at(target, &members, slot, term)));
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
