//! All that a fit needs, beside its profile, to go on from where it was.

use std::collections::BTreeSet;

use levelset_model::{Level, Part, Round, Support};
use serde::{Deserialize, Serialize};

use super::{
    boost::tree::Tree,
    check::{CrossValidationReport, History, Verdict},
    time::state::TimeProgress,
};
use crate::config::{Learner, Method};

/// The rounds that a fit has made, and what it needs to choose the next. Checkpoints store it, so its fields keep their
/// names.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub(crate) rounds: Vec<Round>,
    pub(crate) history: History,
    pub(crate) stage: StageProgress,
    /// How many of a pair's alternating stages in a row have left the model as they found it, or as the last one did.
    pub(crate) settled_stages: usize,
    pub(crate) parts: [PartProgress; 2],
    /// Of the input, and of the best round so far.
    #[serde(default)]
    pub(crate) supports: [Option<Support>; 2],
    /// How many rows or clusters of equal weight the fitting rows are worth.
    pub(crate) independent_units: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) time: Option<TimeProgress>,
    /// What `auto` has chosen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) chosen: Option<Learner>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cross_validated: Option<(Verdict, CrossValidationReport)>,
    pub(crate) is_over: bool,
}

/// A stage is one method on one part.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StageProgress {
    pub number: usize,
    pub first_round: usize,
    pub edges: Vec<Level>,
    pub other_edges: Option<Vec<Level>>,
    pub trees: TreeProgress,
    /// For `cell`: the group and slot of each cell that no grid point improves, until its rows change.
    pub stuck: BTreeSet<(usize, usize)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TreeProgress {
    /// How many trees the sample's folds called for.
    pub planned: Option<usize>,
    /// The tree that grows a level with each pass, from the histograms of all rows.
    pub deep: Tree,
    pub is_spent: bool,
    /// After the last round, where not every round is checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection_loss: Option<f64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct PartProgress {
    /// Under a log link a row may move by a factor of e, and the exponent doubles whenever that holds back a patch.
    pub loosenings: u32,
    /// Why its last stage ended short of its target.
    pub shortfall: Option<String>,
    /// For `cell`: the mean score and the error of the rounded input, on the paper's [0, 1] scale.
    pub initial: Option<(f64, f64)>,
    pub stuck_cells: usize,
}

/// How a step left its stage.
pub(crate) enum Stepped {
    Going,
    Reached,
    FellShort(String),
}

impl Progress {
    /// How many rounds of patches have been made so far.
    pub fn round_count(&self) -> usize {
        self.rounds.len()
    }

    pub(crate) fn learner(&self, method: &Method) -> Option<Learner> {
        self.chosen.or(method.learners().last().copied())
    }

    /// The patches of groups that earlier stages made.
    pub(crate) fn patches_before_stage(&self, part: Part) -> usize {
        let rounds = self.rounds[..self.stage.first_round].iter().filter(|round| round.part == part);
        rounds.flat_map(|round| &round.patches).filter(|patch| !patch.when.is_empty()).count()
    }

    pub(crate) fn begin_next_stage(&mut self) {
        self.stage =
            StageProgress { number: self.stage.number + 1, first_round: self.rounds.len(), ..Default::default() };
    }

    pub(crate) fn stage_rounds(&self) -> usize {
        self.rounds.len() - self.stage.first_round
    }
}
