//! Merges rounds of one patch, as `cell` makes them, wherever their order cannot matter. Engines limit nesting, and
//! only a chain of patches that can each hand a row to the next needs to nest.

use levelset_model::{Level, Model};

use crate::{
    branches::{Region, overlap},
    ranges::Ranges,
    rounds::{Stage, level_variable, possible_values},
};

/// How many earlier patches one is compared with, which keeps the time linear.
const MOST_COMPARED: usize = 2048;

/// The rows that a patch moves, before and after.
struct Move {
    from: Region,
    to: Region,
}

pub(crate) fn merge(model: &Model, rounds: Vec<Stage>) -> Vec<Stage> {
    let possible = possible_values(model);
    let mut stages: Vec<Stage> = Vec::new();
    // For each stage since the last one that could not be merged.
    let mut moves: Vec<Vec<Move>> = Vec::new();
    for round in rounds {
        let ([rule], [], None) = (&round.rules[..], &round.slopes[..], round.max_shift) else {
            stages.push(round);
            moves.clear();
            continue;
        };
        let variable = level_variable(model, round.part);
        let (lowest, highest) = possible[variable].iter().next().expect("a scale has levels");
        let land = |level: Level| level.saturating_add(rule.shift).clamp(lowest, highest);
        let landed: Ranges = rule.region[&variable].iter().map(|(first, last)| (land(first), land(last))).collect();
        let mut own = Move { from: rule.region.clone(), to: rule.region.clone() };
        own.to.insert(variable, landed);

        let fixed = stages.len() - moves.len();
        match (earliest(&own, &moves)..moves.len()).find(|at| stages[fixed + at].part == round.part) {
            Some(at) => {
                stages[fixed + at].rules.extend(round.rules);
                moves[at].push(own);
            }
            None => {
                stages.push(round);
                moves.push(vec![own]);
            }
        }
    }
    stages
}

/// The first stage that a later patch may join.
fn earliest(own: &Move, stages: &[Vec<Move>]) -> usize {
    let mut compared = 0;
    for (at, earlier) in stages.iter().enumerate().rev() {
        compared += earlier.len();
        // It must see which rows the earlier patch brought or took away.
        if earlier.iter().any(|other| overlap(&own.from, &other.to) || overlap(&own.from, &other.from)) {
            return at + 1;
        }
        // The earlier patch must not see the rows that it brings.
        if compared > MOST_COMPARED || earlier.iter().any(|other| overlap(&own.to, &other.from)) {
            return at;
        }
    }
    0
}
