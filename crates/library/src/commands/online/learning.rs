//! One run's learning: the learner that a state left, and the rows that wait for their labels.

use levelset_engine::online::{LateLabel, OnlineMethod, OnlineSpec, Row};
use levelset_online::Conditions;
use levelset_store::Result;

use super::{
    calibrated::Calibrated,
    covered::Covered,
    figures::{Figures, LateFigures},
    late::{StoredWaiting, WaitingRows, Whose},
    learner::{Learned, Learner},
    state::Snapshot,
};

pub(super) struct Learning<'a> {
    learner: Box<dyn Learner + 'a>,
    /// None where each label comes with its row.
    waiting: Option<WaitingRows>,
    labelled_before: u64,
}

/// What a run leaves for the state and for the summary.
pub(super) struct Lessons {
    pub learned: Learned,
    pub waiting: Option<StoredWaiting>,
    pub figures: Figures,
    pub late: Option<LateFigures>,
    /// The labels that this run learned from, and that all runs have.
    pub labelled: u64,
    pub labelled_ever: u64,
}

impl<'a> Learning<'a> {
    /// `features` is how many codes a row has.
    pub fn resume(
        spec: &'a OnlineSpec,
        past: Option<Snapshot>,
        features: usize,
        conditions: &mut Conditions,
    ) -> Result<Self> {
        let rows = past.as_ref().map_or(0, |past| past.labels.count);
        let (learned, stored) = past.map(|past| (past.learned, past.waiting)).unzip();
        let stored = stored.flatten().unwrap_or_else(|| StoredWaiting::after(rows));
        let labelled_before = stored.learned;
        let (learner, coverages): (Box<dyn Learner>, &[f64]) = match &spec.method {
            OnlineMethod::Calibrate(method) => {
                let past = learned.map(|learned| (labelled_before, learned));
                (Box::new(Calibrated::new(method, spec.range, past, conditions)?), &[])
            }
            OnlineMethod::Bayes(method) => {
                (Box::new(Covered::new(method, spec.range, learned, conditions)?), &method.coverages)
            }
        };
        let waiting =
            spec.has_late_labels().then(|| WaitingRows::resume(stored, rows, coverages, features, conditions));
        Ok(Self { learner, waiting: waiting.transpose()?, labelled_before })
    }

    /// Calls `read` only if some of those rows wait for a label.
    pub fn find_labels(
        &mut self,
        whose: Whose,
        read: impl FnOnce(&mut dyn FnMut(LateLabel) -> bool) -> Result<()>,
    ) -> Result<()> {
        let waiting = self.waiting.as_mut().filter(|waiting| waiting.wants_labels(whose));
        waiting.map_or(Ok(()), |waiting| waiting.match_labels(read))
    }

    /// Answers the next row in order.
    pub fn step(&mut self, row: &Row, answers: &mut [f64]) -> Result<()> {
        match &mut self.waiting {
            Some(waiting) => waiting.step(&mut *self.learner, row, answers),
            None => self.learner.step(row, answers),
        }
    }

    /// Rows that have waited for `most_runs` are forgotten.
    pub fn finish(mut self, most_runs: u32, conditions: &Conditions) -> Result<Lessons> {
        let finished = self.waiting.map(|waiting| waiting.finish(&mut *self.learner, most_runs, conditions));
        let (waiting, late) = finished.transpose()?.unzip();
        let ((learned, figures), labelled) = (self.learner.finish(conditions), self.learner.labelled());
        Ok(Lessons { learned, waiting, figures, late, labelled, labelled_ever: self.labelled_before + labelled })
    }
}
