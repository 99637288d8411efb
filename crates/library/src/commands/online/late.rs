//! Labels that come late, or never.
//!
//! A row is answered at once, and waits with its answer. When its label is known, the learner is told of the answer
//! that the row really got. So the figures and the guarantee are of what was served.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use levelset_engine::online::{LateLabel, Row};
use levelset_online::{Code, Conditions, GroupKey, NO_CONDITION};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{
    figures::LateFigures,
    learner::{Answered, Learner, unfit},
};

/// Rows wait in memory and in the state's file, where each takes some 60 bytes.
const MAX_WAITING: usize = 2_000_000;

/// A place in the order of `--order-by`.
type Time = [u64; 2];

/// Before every row.
const AT_ONCE: Time = [0, 0];

/// The waiting rows, as a state keeps them. Their codes are positions in `conditions`, from 1.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredWaiting {
    /// How many labels all runs have learned from.
    pub learned: u64,
    /// What the rows' thresholds were for.
    coverages: Vec<f64>,
    conditions: Vec<(usize, String)>,
    /// When each label becomes known, the label, and its row. The earliest is first.
    due: Vec<(Time, f64, Answered)>,
    /// The hash of each row's id, the runs that it has waited for, and the row. The oldest is first.
    unlabelled: Vec<(u64, u32, Answered)>,
}

/// Which waiting rows are meant.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Whose {
    EarlierRuns,
    ThisRun,
}

struct Unlabelled {
    id: u64,
    runs_waited: u32,
    row: Answered,
}

/// Stands between the rows and a learner, and holds each label back until its time.
pub(super) struct WaitingRows {
    /// By the time of the label, and then by the order in which they began to wait.
    due: BTreeMap<(Time, u64), (f64, Answered)>,
    queued: u64,
    unlabelled: VecDeque<Unlabelled>,
    coverages: Vec<f64>,
    /// Rows and labels of all runs.
    answered: u64,
    learned: u64,
    figures: LateFigures,
}

impl WaitingRows {
    /// `answered` is how many rows earlier runs have had, and `features` how many codes a row has.
    pub fn resume(
        stored: StoredWaiting,
        answered: u64,
        coverages: &[f64],
        features: usize,
        conditions: &mut Conditions,
    ) -> Result<Self> {
        let mut codes = vec![NO_CONDITION];
        for (feature, text) in stored.conditions {
            codes.push(conditions.code(feature, text).ok_or_else(unfit)?);
        }
        let restore = |mut row: Answered| {
            let own = row.codes.iter().map(|&code| codes.get(code as usize).copied());
            row.codes = own.collect::<Option<Vec<_>>>().filter(|own| own.len() == features).ok_or_else(unfit)?;
            if stored.coverages != coverages {
                row.played.clear();
            }
            Ok::<_, Error>(row)
        };
        let mut waiting = Self {
            due: BTreeMap::new(),
            queued: 0,
            unlabelled: VecDeque::new(),
            coverages: coverages.to_vec(),
            answered,
            learned: stored.learned,
            figures: LateFigures::default(),
        };
        for (time, label, row) in stored.due {
            waiting.queue(time, label, restore(row)?)?;
        }
        for (id, runs, row) in stored.unlabelled {
            waiting.unlabelled.push_back(Unlabelled { id, runs_waited: runs.saturating_add(1), row: restore(row)? });
        }
        Ok(waiting)
    }

    /// Teaches the labels that were known before this row, and then answers it.
    pub fn step(&mut self, learner: &mut dyn Learner, row: &Row, answers: &mut [f64]) -> Result<()> {
        self.teach_before(learner, row.time)?;
        let answered = learner.answer(row, self.answered, answers);
        self.answered += 1;
        match (row.label, row.id) {
            (Some(label), _) => {
                self.queue(row.label_time.map_or(AT_ONCE, |time| time.max(row.time)), label, answered)?
            }
            (None, Some(id)) => self.unlabelled.push_back(Unlabelled { id, runs_waited: 0, row: answered }),
            (None, None) => {}
        }
        if self.unlabelled.len() > MAX_WAITING {
            self.unlabelled.pop_front();
            self.figures.forgotten += 1;
        }
        Ok(())
    }

    /// Whether any of these rows waits for a label from `--labels`.
    pub fn wants_labels(&self, whose: Whose) -> bool {
        self.unlabelled.back().is_some_and(|last| whose == Whose::EarlierRuns || last.runs_waited == 0)
    }

    /// Gives the waiting rows their labels. `read` offers each label, and fails if the offer is refused.
    /// Labels of other rows are passed over, so the same ones may come again and again.
    pub fn match_labels(&mut self, read: impl FnOnce(&mut dyn FnMut(LateLabel) -> bool) -> Result<()>) -> Result<()> {
        let mut found: HashMap<u64, Option<(f64, Time)>> = self.unlabelled.iter().map(|one| (one.id, None)).collect();
        self.check_ids(found.len())?;
        read(&mut |LateLabel { id, label, time }| match found.get_mut(&id) {
            Some(known) => {
                let time = time.unwrap_or(AT_ONCE);
                let (first_label, first_time) = known.get_or_insert((label, time));
                *first_time = time.min(*first_time);
                *first_label == label
            }
            None => true,
        })?;
        for one in std::mem::take(&mut self.unlabelled) {
            match found[&one.id] {
                Some((label, time)) => self.queue(time, label, one.row).map(|()| self.figures.matched += 1)?,
                None => self.unlabelled.push_back(one),
            }
        }
        Ok(())
    }

    /// Teaches the labels that have no time to wait for, and forgets the rows that have waited for `most_runs`.
    pub fn finish(
        mut self,
        learner: &mut dyn Learner,
        most_runs: u32,
        conditions: &Conditions,
    ) -> Result<(StoredWaiting, LateFigures)> {
        self.teach_before(learner, [0, 1])?;
        self.check_ids(self.unlabelled.iter().map(|one| one.id).collect::<HashSet<_>>().len())?;
        let before = self.unlabelled.len();
        self.unlabelled.retain(|one| one.runs_waited < most_runs);
        let figures = LateFigures {
            unlabelled: self.unlabelled.len() as u64,
            not_yet_due: self.due.len() as u64,
            forgotten: self.figures.forgotten + (before - self.unlabelled.len()) as u64,
            ..self.figures
        };

        // Codes are renumbered by first use, so that the state does not depend on how the rows were cut into runs.
        let (mut listed, mut numbers) = (Vec::new(), HashMap::from([(NO_CONDITION, NO_CONDITION)]));
        let mut store = |mut row: Answered| {
            for code in &mut row.codes {
                *code = *numbers.entry(*code).or_insert_with(|| {
                    listed.extend(conditions.spell(GroupKey::default().and(*code)));
                    listed.len() as Code
                });
            }
            row
        };
        let due = self.due.into_iter().map(|((time, _), (label, row))| (time, label, store(row))).collect();
        let unlabelled = self.unlabelled.into_iter().map(|one| (one.id, one.runs_waited, store(one.row))).collect();
        Ok((
            StoredWaiting { learned: self.learned, coverages: self.coverages, conditions: listed, due, unlabelled },
            figures,
        ))
    }

    fn queue(&mut self, time: Time, label: f64, row: Answered) -> Result<()> {
        self.due.insert((time, self.queued), (label, row));
        self.queued += 1;
        if self.due.len() > MAX_WAITING {
            return Err(Error::invalid(format!(
                "more than {MAX_WAITING} rows wait for their --label-time at once; keep labels for only a sample of the rows"
            )));
        }
        Ok(())
    }

    fn teach_before(&mut self, learner: &mut dyn Learner, now: Time) -> Result<()> {
        while let Some(first) = self.due.first_entry().filter(|first| first.key().0 < now) {
            let (label, row) = first.remove();
            learner.learn(&row, label)?;
            self.learned += 1;
        }
        Ok(())
    }

    fn check_ids(&self, distinct: usize) -> Result<()> {
        match self.unlabelled.len() - distinct {
            0 => Ok(()),
            repeats => Err(Error::invalid(format!(
                "--row-id must tell rows apart, but {repeats} of the rows that wait for a label have another's id"
            ))),
        }
    }
}

impl StoredWaiting {
    /// For a state that has had no waiting rows so far.
    pub fn after(learned: u64) -> Self {
        Self { learned, ..Self::default() }
    }
}
