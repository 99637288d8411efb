//! Bayesian online conformal prediction over a stream, with one belief for each `--per` key.

use std::collections::HashMap;

use levelset_engine::online::{BayesSpec, Row};
use levelset_model::conformal::Score;
use levelset_online::{Belief, Conditions, GroupKey};
use levelset_store::{Error, Result};

use super::{
    figures::{CoverageFigures, Figures, OnlineCoverage},
    learner::{Learned, Learner, StoredKey, unfit},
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

    fn learn(&mut self, position: usize, score: f64) -> Result<()> {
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
}

impl Learner for Covered<'_> {
    fn step(&mut self, row: &Row, answers: &mut [f64]) -> Result<()> {
        let key = row.codes.iter().fold(GroupKey::default(), |key, &code| key.and(code));
        let position = self.positions.get(&key).copied();
        let belief = position.map_or(&mut self.prior, |position| &mut self.beliefs[position].1);
        belief.thresholds(&self.spec.coverages, &mut self.thresholds);

        // A score is the label's distance from the prediction, or else from the low end of the range.
        let (low, high) = self.range;
        let origin = row.prediction.map_or(low, |prediction| prediction.clamp(low, high));
        let ends = |threshold: f64| [(origin - threshold).max(low), (origin + threshold).min(high)];
        let each = answers.len() / self.thresholds.len();
        for (answers, &threshold) in answers.chunks_mut(each).zip(&self.thresholds) {
            answers.copy_from_slice(&ends(threshold)[2 - each..]);
        }

        let Some(label) = row.label else { return Ok(()) };
        let score = Score::distance(origin, label).min(high - low);
        for (total, &threshold) in self.totals.iter_mut().zip(&self.thresholds) {
            let [lower, upper] = ends(threshold);
            total.0 += u64::from(lower <= label && label <= upper);
            total.1 += if row.prediction.is_some() { threshold } else { upper };
        }
        self.labelled += 1;
        let position = position.unwrap_or_else(|| self.add(key, Belief::new(self.spec.form, high - low)));
        self.learn(position, score)
    }

    fn finish(&self, conditions: &Conditions) -> (Learned, Figures) {
        let mean = |total: f64| (self.labelled > 0).then(|| total / self.labelled as f64);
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
