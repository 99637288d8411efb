//! Bayesian online conformal prediction over a stream, with one belief for each `--per` key.

use std::collections::HashMap;

use levelset_engine::online::{BayesSpec, Row};
use levelset_model::conformal::Score;
use levelset_online::{Belief, Code, Conditions, GroupKey};
use levelset_store::{Error, Result};

use super::{
    figures::{CoverageFigures, Figures, OnlineCoverage},
    learner::{Answered, Learned, Learner, StoredKey, unfit},
};

/// Distinct scores and bins, over all keys. A key counts as `KEY_SIZE` of them.
const MAX_SIZE: usize = 1 << 23;
const KEY_SIZE: usize = 16;

pub(super) struct Covered<'a> {
    spec: &'a BayesSpec,
    range: (f64, f64),
    positions: HashMap<GroupKey, usize>,
    /// In the order of their first labels.
    beliefs: Vec<(GroupKey, Belief)>,
    /// Answers for a key that has had no label.
    prior: Belief,
    size: usize,
    thresholds: Vec<f64>,
    labelled: u64,
    /// The labelled rows that were answered for this run's coverages.
    scored: u64,
    /// For each coverage: the rows covered, and the sum of their thresholds.
    totals: Vec<(u64, f64)>,
}

impl<'a> Covered<'a> {
    pub fn new(
        spec: &'a BayesSpec,
        range: (f64, f64),
        past: Option<Learned>,
        conditions: &mut Conditions,
    ) -> Result<Self> {
        let mut covered = Self {
            spec,
            range,
            positions: HashMap::new(),
            beliefs: Vec::new(),
            prior: Belief::new(spec.form, range.1 - range.0),
            size: 0,
            thresholds: vec![0.0; spec.coverages.len()],
            labelled: 0,
            scored: 0,
            totals: vec![(0, 0.0); spec.coverages.len()],
        };
        let Learned::Keys(stored) = past.unwrap_or(Learned::Keys(Vec::new())) else { return Err(unfit()) };
        for StoredKey { conditions: spelt, belief } in stored {
            let restored = conditions.key(spelt).zip(Belief::restore(spec.form, range.1 - range.0, belief));
            let (key, belief) = restored.ok_or_else(unfit)?;
            covered.add(key, belief);
        }
        Ok(covered)
    }

    fn add(&mut self, key: GroupKey, belief: Belief) -> usize {
        self.size += KEY_SIZE + belief.size();
        self.positions.insert(key, self.beliefs.len());
        self.beliefs.push((key, belief));
        self.beliefs.len() - 1
    }

    fn add_score(&mut self, position: usize, score: f64) -> Result<()> {
        let belief = &mut self.beliefs[position].1;
        self.size -= belief.size();
        belief.learn(score);
        self.size += belief.size();
        if self.size > MAX_SIZE {
            return Err(Error::invalid(format!(
                "the state would hold more than {MAX_SIZE} distinct scores or bins; use --method bayes-quantized, fewer --levels or a coarser --per"
            )));
        }
        Ok(())
    }

    /// A score is the label's distance from the prediction, or else from the low end of the range.
    fn origin(&self, prediction: Option<f64>) -> f64 {
        prediction.map_or(self.range.0, |prediction| prediction.clamp(self.range.0, self.range.1))
    }

    fn ends(&self, origin: f64, threshold: f64) -> [f64; 2] {
        [(origin - threshold).max(self.range.0), (origin + threshold).min(self.range.1)]
    }

    /// Fills in the answers, and leaves their thresholds in `self.thresholds`.
    fn predict(&mut self, row: &Row, answers: &mut [f64]) {
        let position = self.positions.get(&key_of(&row.codes)).copied();
        let belief = position.map_or(&mut self.prior, |position| &mut self.beliefs[position].1);
        belief.thresholds(&self.spec.coverages, &mut self.thresholds);
        let (origin, each) = (self.origin(row.prediction), answers.len() / self.thresholds.len());
        for (answers, &threshold) in answers.chunks_mut(each).zip(&self.thresholds) {
            answers.copy_from_slice(&self.ends(origin, threshold)[2 - each..]);
        }
    }

    /// Counts how the answers with `self.thresholds` fared.
    fn count(&mut self, prediction: Option<f64>, label: f64) {
        for at in 0..self.totals.len() {
            let [lower, upper] = self.ends(self.origin(prediction), self.thresholds[at]);
            self.totals[at].0 += u64::from(lower <= label && label <= upper);
            self.totals[at].1 += if prediction.is_some() { self.thresholds[at] } else { upper };
        }
        self.scored += 1;
    }

    fn teach(&mut self, codes: &[Code], prediction: Option<f64>, label: f64) -> Result<()> {
        let (key, width) = (key_of(codes), self.range.1 - self.range.0);
        let position = self.positions.get(&key).copied();
        let position = position.unwrap_or_else(|| self.add(key, Belief::new(self.spec.form, width)));
        self.labelled += 1;
        self.add_score(position, Score::distance(self.origin(prediction), label).min(width))
    }
}

fn key_of(codes: &[Code]) -> GroupKey {
    codes.iter().fold(GroupKey::default(), |key, &code| key.and(code))
}

impl Learner for Covered<'_> {
    fn step(&mut self, row: &Row, answers: &mut [f64]) -> Result<()> {
        self.predict(row, answers);
        let Some(label) = row.label else { return Ok(()) };
        self.count(row.prediction, label);
        self.teach(&row.codes, row.prediction, label)
    }

    fn answer(&mut self, row: &Row, _: u64, answers: &mut [f64]) -> Answered {
        self.predict(row, answers);
        Answered { codes: row.codes.clone(), prediction: row.prediction, played: self.thresholds.clone() }
    }

    fn learn(&mut self, row: &Answered, label: f64) -> Result<()> {
        if row.played.len() == self.thresholds.len() {
            self.thresholds.clone_from(&row.played);
            self.count(row.prediction, label);
        }
        self.teach(&row.codes, row.prediction, label)
    }

    fn labelled(&self) -> u64 {
        self.labelled
    }

    fn finish(&self, conditions: &Conditions) -> (Learned, Figures) {
        let mean = |total: f64| (self.scored > 0).then(|| total / self.scored as f64);
        let figures = |(&target, &(covered, thresholds)): (&f64, &(u64, f64))| OnlineCoverage {
            target,
            achieved: mean(covered as f64),
            mean_threshold: mean(thresholds),
        };
        let coverage = self.spec.coverages.iter().zip(&self.totals).map(figures).collect();
        let store = |(key, belief): &(GroupKey, Belief)| StoredKey {
            conditions: conditions.spell(*key),
            belief: belief.store(),
        };
        (
            Learned::Keys(self.beliefs.iter().map(store).collect()),
            Figures::Coverage(CoverageFigures { keys: self.beliefs.len(), coverage }),
        )
    }
}
