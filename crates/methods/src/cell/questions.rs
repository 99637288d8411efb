//! The two small questions of a patch: where should a cell go, and which sums change if it does.

use std::borrow::Cow;

use levelset_model::{Code, Level};
use serde::{Deserialize, Serialize};

use crate::{
    ExactSum,
    family::Group,
    folds::Members,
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
    fn members(&self, target: Target, rows: &Aimed) -> Members {
        let codes = target.family.codes_of(&self.group);
        let is_member = |&row: &usize| {
            rows.input_levels[row] + rows.shifts[row] == self.level
                && codes.iter().all(|&(column, first, last)| (first..=last).contains(&rows.codes[column][row]))
        };
        Members { rows: (0..rows.labels.len()).filter(is_member).map(|row| row as u32).collect(), weights: None }
    }
}

/// Σ wV and Σ wS of a cell's rows, were they at each grid point.
#[derive(Serialize, Deserialize)]
pub(crate) struct CellSums(Vec<[ExactSum; 2]>);

impl CellSums {
    pub fn new(target: Target) -> Self {
        Self(vec![Default::default(); target.scale.level_range().1 as usize])
    }

    pub fn add(&mut self, asked: &Targets, target: Target, rows: &Aimed) {
        let members = asked.members(target, rows);
        let (labels, weights) = (members.gather(&rows.labels), members.gather(&rows.weights));
        let property = target.property;
        for (level, [gap, score]) in (1..).zip(&mut self.0) {
            let predictions = vec![target.scale.value(level); labels.len()];
            gap.extend(weighted(property.identify_all(&predictions, &labels), &weights));
            score.extend(weighted(property.score_all(&predictions, &labels), &weights));
        }
    }

    pub fn merge(&mut self, other: &CellSums) {
        self.0.iter_mut().flatten().zip(other.0.iter().flatten()).for_each(|(sum, other)| sum.merge(other));
    }

    /// The slot of least |V̄|, then of least score, if its score is strictly under that at `from`.
    pub fn best_move(&self, from: usize) -> Option<usize> {
        let figures: Vec<(f64, f64)> = self.0.iter().map(|[gap, score]| (gap.value().abs(), score.value())).collect();
        let order =
            |&a: &usize, &b: &usize| figures[a].0.total_cmp(&figures[b].0).then(figures[a].1.total_cmp(&figures[b].1));
        // The margin keeps rounding from passing for a gain between two equally good points.
        (0..figures.len())
            .min_by(order)
            .filter(|&best| figures[best].1 < figures[from].1 - 1e-12 * figures[from].1.abs())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Move {
    pub from: Targets,
    pub to: Level,
}

impl Move {
    /// Slot 0 gets the moved rows' sums where they are, and slot 1 where they go.
    pub fn add_to(&self, tables: &mut Tables, target: Target, rows: &Aimed) {
        let members = self.from.members(target, rows);
        let (labels, weights) = (members.gather(&rows.labels), members.gather(&rows.weights));
        let codes: Vec<Vec<Code>> = rows.codes.iter().map(|codes| members.gather(codes)).collect();
        let classes: Vec<Cow<[Code]>> = target.family.views.iter().map(|view| view.classify(&codes)).collect();
        for (slot, level) in [(0, self.from.level), (1, self.to)] {
            let predictions = vec![target.scale.value(level); labels.len()];
            let gaps = weighted(target.property.identify_all(&predictions, &labels), &weights);
            tables.add(&target.family.cover.grids, &classes, &vec![slot; labels.len()], &[&gaps, &weights]);
        }
    }
}
