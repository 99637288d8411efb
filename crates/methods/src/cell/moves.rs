//! Finding a cell's best move: from two passes over the rows or, when the sample is all of them, from its own rows alone.

use levelset_model::{Level, Round};

use super::questions::{Move, Targets, best_move, sum_at};
use crate::{
    Oracle, Question,
    pass::{Answered, Asked},
    tables::Tables,
    target::{Aimed, Target},
};

/// The slot that a cell goes to, and the sums of [`Move::add_to`]. None if no grid point lowers its score.
type Moved = Option<(usize, Tables)>;

pub(super) fn ask<O: Oracle>(
    target: Target,
    from: &Targets,
    rounds: &[Round],
    oracle: &mut O,
) -> Result<Moved, O::Error> {
    let mut ask = |asked| oracle.ask(rounds, &Question { aim: target.aim.clone(), asked }).map(|answer| answer.0);
    let Answered::Targets(sums) = ask(Asked::Targets(from.clone()))? else {
        unreachable!("an answer belongs to its question")
    };
    let Some(best) = best_move(sums.0.len(), from.level as usize - 1, |slot, term| sums.0[slot][term as usize].value())
    else {
        return Ok(None);
    };
    let Answered::Tables(moved) = ask(Asked::Move(Move { from: from.clone(), to: best as Level + 1 }))? else {
        unreachable!("an answer belongs to its question")
    };
    Ok(Some((best, moved)))
}

/// All the fitting rows.
pub(super) struct Resident {
    rows: Aimed,
    /// Where the rows stand now; their own shifts are not kept up.
    by_slot: Vec<Vec<u32>>,
}

impl Resident {
    pub fn new(rows: Aimed, slots: usize) -> Self {
        let mut by_slot = vec![Vec::new(); slots];
        (0..).zip(rows.levels()).for_each(|(row, level)| by_slot[level as usize - 1].push(row));
        Self { rows, by_slot }
    }

    /// What [`ask`] would answer. The rows then make that move.
    pub fn make_move(&mut self, target: Target, from: &Targets) -> Moved {
        let slot = from.level as usize - 1;
        let (within, others) = from.divide(target, &self.rows, &self.by_slot[slot]);
        let members = self.rows.gather(&within);
        let best = best_move(self.by_slot.len(), slot, |slot, term| sum_at(target, &members, slot, term).value())?;
        self.by_slot[slot] = others;
        self.by_slot[best].extend(within);
        let mut moved = Move::blank(target);
        Move { from: from.clone(), to: best as Level + 1 }.add_to(&mut moved, target, &members);
        Some((best, moved))
    }
}
