//! Learners that improve round by round on the sample, and are stopped by rows that they do not see.

mod local;
mod quantized;
mod trees;

use levelset_model::classes::Step;

use super::table::{Setting, Table};
use crate::{config::MethodName, stats::hash::mix};

/// A model has at most this many leaves.
const MOST_LEAVES: usize = 1 << 17;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Learner {
    Trees,
    Local,
    Quantized,
}

/// What a learner made in each round: some more trees, or a new version of its whole step.
pub(super) struct Rounds {
    steps: Vec<Step>,
    /// The watched rows' total loss after each.
    pub losses: Vec<f64>,
}

impl Learner {
    pub fn name(self) -> MethodName {
        [MethodName::Boost, MethodName::Local, MethodName::Quantized][self as usize]
    }

    /// Makes this many rounds or, if rows are `watched`, as many as lower their loss and a few more.
    pub fn learn(self, setting: &Setting, fitting: Table, mut watched: Option<Table>, rounds: Option<usize>) -> Rounds {
        let (mut next, most, patience): (Box<dyn FnMut() -> Step>, usize, usize) = match self {
            Learner::Trees => (Box::new(trees::boosting(setting, fitting)), 1000, 25),
            Learner::Local => (Box::new(local::training(setting, fitting)), 60, 6),
            Learner::Quantized => (Box::new(quantized::training(setting, fitting)), 30, 3),
        };
        let (mut made, mut leaves) = (Rounds { steps: Vec::new(), losses: Vec::new() }, 0);
        while made.steps.len() < rounds.unwrap_or(most) && leaves < MOST_LEAVES {
            let step = next();
            if let Some(watched) = &mut watched {
                let mut after = watched.clone();
                after.advance(setting, &step);
                made.losses.push(after.total_loss());
                if self == Learner::Trees {
                    *watched = after;
                }
            }
            leaves += step.patch_count();
            made.steps.push(step);
            if watched.is_some() && made.losses.len() >= best_count(&[&made]) + patience {
                break;
            }
        }
        made
    }
}

impl Rounds {
    /// The learner's step after this many rounds, or after its last. None if it made nothing.
    pub fn step(&self, rounds: usize) -> Option<Step> {
        let steps = &self.steps[..rounds.min(self.steps.len())];
        let trees = |step: &Step| if let Step::Trees(trees) = step { trees.clone() } else { Vec::new() };
        match steps.last()? {
            Step::Trees(_) => {
                Some(Step::Trees(steps.iter().flat_map(trees).collect())).filter(|all| all.patch_count() > 0)
            }
            last => Some(last.clone()),
        }
    }
}

/// Fisher-Yates, by a hash, so that each epoch's order is the same on any machine.
fn shuffle<T>(items: &mut [T], epoch: u64) {
    (1..items.len()).for_each(|at| items.swap(at, (mix(epoch, at as u64) % (at as u64 + 1)) as usize));
}

/// The number of rounds after which these trials together had their least loss.
pub(super) fn best_count(trials: &[&Rounds]) -> usize {
    let loss = |at: usize| trials.iter().map(|own| own.losses[at.min(own.losses.len() - 1)]).sum::<f64>();
    let longest = trials.iter().map(|own| own.losses.len()).max().unwrap_or(0);
    (0..longest).min_by(|&a, &b| loss(a).total_cmp(&loss(b))).map_or(0, |at| at + 1)
}
