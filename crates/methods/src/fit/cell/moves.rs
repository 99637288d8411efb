//! Finding a cell's best move: from two passes over the rows or, when the sample is all of them, from its own rows
//! alone.

use levelset_model::{Level, Round};

use super::statistics::{GridScores, LevelSet, Move, best_move, sum_at};
use crate::aggregate::{
    part::{PartContext, PartRows},
    statistic::Aggregator,
    tables::Tables,
};

/// The slot that a cell goes to, and the sums of [`Move::add_to`]. None if no grid point lowers its score.
type Moved = Option<(usize, Tables)>;

pub(super) fn ask<A: Aggregator>(
    context: PartContext,
    from: &LevelSet,
    rounds: &[Round],
    aggregator: &mut A,
) -> Result<Moved, A::Error> {
    let sums = aggregator.aggregate(rounds, &GridScores { spec: context.spec.clone(), from: from.clone() })?;
    let Some(best) = best_move(sums.len(), from.level as usize - 1, |slot, term| sums[slot][term as usize].value())
    else {
        return Ok(None);
    };
    let moved = aggregator
        .aggregate(rounds, &Move { spec: context.spec.clone(), from: from.clone(), to: best as Level + 1 })?;
    Ok(Some((best, moved)))
}

/// All the fitting rows.
pub(super) struct Resident {
    rows: PartRows,
    /// Where the rows stand now; their own shifts are not kept up.
    by_slot: Vec<Vec<u32>>,
}

impl Resident {
    pub fn new(rows: PartRows, slots: usize) -> Self {
        let mut by_slot = vec![Vec::new(); slots];
        (0..).zip(rows.levels()).for_each(|(row, level)| by_slot[level as usize - 1].push(row));
        Self { rows, by_slot }
    }

    /// What [`ask`] would answer. The rows then make that move.
    pub fn make_move(&mut self, context: PartContext, from: &LevelSet) -> Moved {
        let slot = from.level as usize - 1;
        let (within, others) = from.divide(context, &self.rows, &self.by_slot[slot]);
        let members = self.rows.gather(&within);
        let best = best_move(self.by_slot.len(), slot, |slot, term| sum_at(context, &members, slot, term).value())?;
        self.by_slot[slot] = others;
        self.by_slot[best].extend(within);
        let mut moved = Move::blank(context);
        Move { spec: context.spec.clone(), from: from.clone(), to: best as Level + 1 }
            .add_to(&mut moved, context, &members);
        Some((best, moved))
    }
}
