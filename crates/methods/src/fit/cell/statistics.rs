//! The two small passes of a patch: where a cell should go, and which sums change if it does.

use std::borrow::Cow;

use levelset_model::{
    Code, Level,
    selection::{gather, positions},
    simd::Wide,
};
use serde::{Deserialize, Serialize};

use crate::{
    aggregate::{
        encoder::Encoder,
        part::{PartContext, PartRows, PartSpec},
        statistic::Statistic,
        tables::Tables,
    },
    profile::family::Group,
    rows::{block::EncodedRows, folds::Fold},
    stats::{exact_sum::ExactSum, weights::weighted},
};

/// The rows of a group at one level.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LevelSet {
    pub group: Group,
    pub level: Level,
}

impl LevelSet {
    pub fn members(&self, context: PartContext, rows: &PartRows) -> PartRows {
        let at_level = rows.levels().iter().map(|&level| u8::from(level == self.level)).collect_wide();
        let (within, _) = self.divide(context, rows, &positions(at_level));
        rows.gather(&within)
    }

    /// Those of these rows that are in the group, and the others.
    pub fn divide(&self, context: PartContext, rows: &PartRows, at_level: &[u32]) -> (Vec<u32>, Vec<u32>) {
        let mut inside = vec![1u8; at_level.len()];
        for (column, first, last) in context.family.codes_of(&self.group) {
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
pub(super) fn sum_at(context: PartContext, members: &PartRows, slot: usize, term: Term) -> ExactSum {
    let (property, labels) = (context.property, &members.labels);
    let predictions = vec![context.scale.value(slot as Level + 1); labels.len()];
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

/// Asks for a cell's [`sum_at`] each slot, of each [`Term`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct GridScores {
    pub spec: PartSpec,
    pub from: LevelSet,
}

impl Statistic for GridScores {
    const NAME: &'static str = "GridScores";
    type Partial = Vec<[ExactSum; 2]>;

    fn uses(&self, fold: Fold) -> bool {
        fold == Fold::Fit
    }

    fn empty(&self, encoder: &Encoder) -> Vec<[ExactSum; 2]> {
        vec![Default::default(); encoder.context(&self.spec).scale.level_range().1 as usize]
    }

    fn update(&self, partial: &mut Vec<[ExactSum; 2]>, encoder: &Encoder, rows: EncodedRows) {
        let context = encoder.context(&self.spec);
        let members = self.from.members(context, &encoder.part_rows(&self.spec, rows));
        if members.labels.is_empty() {
            return;
        }
        for (slot, sums) in partial.iter_mut().enumerate() {
            [Term::Gap, Term::Score]
                .into_iter()
                .for_each(|term| sums[term as usize].merge(&sum_at(context, &members, slot, term)));
        }
    }

    fn merge(partial: &mut Vec<[ExactSum; 2]>, other: Vec<[ExactSum; 2]>) {
        partial.iter_mut().flatten().zip(other.iter().flatten()).for_each(|(sum, other)| sum.merge(other));
    }
}

/// Asks which sums change if a cell's rows go to another level.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Move {
    pub spec: PartSpec,
    pub from: LevelSet,
    pub to: Level,
}

impl Move {
    pub fn blank(context: PartContext) -> Tables {
        Tables::new(&context.family.cover.grids, 2, &context.fitting_units[..2])
    }

    /// Slot 0 gets the moved rows' sums where they are, and slot 1 where they go.
    pub fn add_to(&self, tables: &mut Tables, context: PartContext, members: &PartRows) {
        let PartRows { codes, labels, weights, .. } = members;
        let classes: Vec<Cow<[Code]>> = context.family.views.iter().map(|view| view.classify(codes)).collect();
        for (slot, level) in [(0, self.from.level), (1, self.to)] {
            let predictions = vec![context.scale.value(level); labels.len()];
            let gaps = weighted(context.property.identify_all(&predictions, labels), weights);
            tables.add(&context.family.cover.grids, &classes, &vec![slot; labels.len()], &[&gaps, weights]);
        }
    }
}

impl Statistic for Move {
    const NAME: &'static str = "MoveSums";
    type Partial = Tables;

    fn uses(&self, fold: Fold) -> bool {
        fold == Fold::Fit
    }

    fn empty(&self, encoder: &Encoder) -> Tables {
        Self::blank(encoder.context(&self.spec))
    }

    fn update(&self, partial: &mut Tables, encoder: &Encoder, rows: EncodedRows) {
        let context = encoder.context(&self.spec);
        self.add_to(partial, context, &self.from.members(context, &encoder.part_rows(&self.spec, rows)));
    }

    fn merge(partial: &mut Tables, other: Tables) {
        partial.merge(&other);
    }
}
