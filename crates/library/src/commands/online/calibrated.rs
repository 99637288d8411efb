//! Algorithm 5 over a stream whose groups appear as it goes.

use std::collections::HashMap;

use levelset_engine::online::{CalibrateSpec, Row};
use levelset_online::{Code, Conditions, Crossing, GroupKey, Multicalibrator, Tally, Target, UNSEEN};
use levelset_store::{Error, Result};

use super::{
    figures::{CalibrationFigures, Figures, OnlineGroup},
    learner::{Answered, Learned, Learner, StoredGroup, unfit},
};

const MAX_CELLS: usize = 1 << 24;
const MAX_GROUPS: usize = 500_000;
const GROUPS_LISTED: usize = 1000;

pub(super) struct Calibrated<'a> {
    spec: &'a CalibrateSpec,
    /// V is in units of the range; this brings it to the property's own.
    unit: f64,
    learner: Multicalibrator,
    crossing: Crossing,
    numbers: HashMap<GroupKey, usize>,
    /// In the order of their first labels, which is that of their numbers.
    known: Vec<GroupKey>,
    /// The groups of the present row.
    keys: Vec<GroupKey>,
    groups: Vec<usize>,
    labelled: u64,
    losses: [f64; 2],
}

impl<'a> Calibrated<'a> {
    pub fn new(
        spec: &'a CalibrateSpec,
        range: (f64, f64),
        past: Option<(u64, Learned)>,
        conditions: &mut Conditions,
    ) -> Result<Self> {
        let target = Target::of(&spec.property).ok_or_else(|| Error::invalid("this --property has no online rule"))?;
        let (rows, stored) = match past {
            None => (0, Vec::new()),
            Some((rows, Learned::Groups(stored))) => (rows, stored),
            Some(_) => return Err(unfit()),
        };
        let mut calibrated = Self {
            spec,
            unit: if target == Target::Mean { range.1 - range.0 } else { 1.0 },
            learner: Multicalibrator::new(target, spec.rule, range, spec.levels, spec.seed, rows),
            crossing: Crossing { crossed: spec.by.len(), depth: spec.depth },
            numbers: HashMap::new(),
            known: Vec::new(),
            keys: Vec::new(),
            groups: Vec::new(),
            labelled: 0,
            losses: [0.0; 2],
        };
        for group in stored {
            calibrated.add(conditions.key(group.conditions).ok_or_else(unfit)?, &group.tally)?;
        }
        Ok(calibrated)
    }

    fn add(&mut self, key: GroupKey, tally: &Tally) -> Result<usize> {
        let most = MAX_GROUPS.min(MAX_CELLS / self.spec.levels);
        if self.known.len() == most {
            return Err(Error::invalid(format!(
                "there are more than {most} groups; lower --depth or --levels, or leave columns with many values out of --by"
            )));
        }
        let number = self.learner.add_group(tally).ok_or_else(unfit)?;
        self.numbers.insert(key, number);
        self.known.push(key);
        Ok(number)
    }

    fn stored(&self, conditions: &Conditions) -> Vec<StoredGroup> {
        let group =
            |(&key, number)| StoredGroup { conditions: conditions.spell(key), tally: self.learner.tally(number) };
        self.known.iter().zip(UNSEEN + 1..).map(group).collect()
    }

    /// Makes these the groups of the present row.
    fn enter(&mut self, codes: &[Code]) {
        self.crossing.groups_of(codes, &mut self.keys);
        self.groups.clear();
        self.groups.extend(self.keys.iter().map(|key| self.numbers.get(key).copied().unwrap_or(UNSEEN)));
    }

    /// Learns from the label of the present row, which was answered with `level`.
    fn teach(&mut self, level: usize, prediction: Option<f64>, label: f64) -> Result<()> {
        for at in 0..self.groups.len() {
            if self.groups[at] == UNSEEN {
                self.groups[at] = self.add(self.keys[at], &Tally::default())?;
            }
        }
        self.learner.learn(&self.groups, level, label);
        self.labelled += 1;
        self.losses[0] += prediction.map_or(f64::NAN, |logged| self.spec.property.loss(logged, label));
        self.losses[1] += self.spec.property.loss(self.learner.point(level), label);
        Ok(())
    }
}

impl Learner for Calibrated<'_> {
    fn step(&mut self, row: &Row, answers: &mut [f64]) -> Result<()> {
        self.enter(&row.codes);
        let mixture = self.learner.mixture(&self.groups, row.prediction);
        let level = match row.label {
            Some(_) => self.learner.draw(mixture, &self.groups),
            None => self.learner.draw_unlabelled(mixture, row.moment),
        };
        answers[0] = self.learner.point(level);
        row.label.map_or(Ok(()), |label| self.teach(level, row.prediction, label))
    }

    fn answer(&mut self, row: &Row, number: u64, answers: &mut [f64]) -> Answered {
        self.enter(&row.codes);
        let mixture = self.learner.mixture(&self.groups, row.prediction);
        let level = self.learner.draw_unlabelled(mixture, number);
        answers[0] = self.learner.point(level);
        Answered { codes: row.codes.clone(), prediction: row.prediction, played: vec![level as f64] }
    }

    fn learn(&mut self, row: &Answered, label: f64) -> Result<()> {
        let level = row.played.first().map(|&level| level as usize).filter(|&level| level < self.spec.levels);
        self.enter(&row.codes);
        self.teach(level.ok_or_else(unfit)?, row.prediction, label)
    }

    fn labelled(&self) -> u64 {
        self.labelled
    }

    fn finish(&self, conditions: &Conditions) -> (Learned, Figures) {
        let stored = self.stored(conditions);
        let describe = |group: &StoredGroup| {
            let texts: Vec<&str> = group.conditions.iter().map(|(_, text)| text.as_str()).collect();
            let name = if texts.is_empty() { "all rows".to_owned() } else { texts.join(" and ") };
            OnlineGroup { name, rows: group.tally.rows(), gap: group.tally.gap() * self.unit }
        };
        let mut groups: Vec<OnlineGroup> = stored.iter().map(describe).collect();
        let all_rows = groups.first().map(|all| all.rows as f64);
        let evidence = |group: &OnlineGroup| group.gap.abs() * (group.rows as f64).sqrt();
        groups.sort_by(|a, b| evidence(b).total_cmp(&evidence(a)));
        groups.truncate(GROUPS_LISTED);
        let worst = stored.iter().map(|group| group.tally.error()).fold(0.0, f64::max) * self.unit * self.unit;
        let [loss_before, loss_after] =
            self.losses.map(|total| Some(total / self.labelled as f64).filter(|mean| mean.is_finite()));
        let property = &self.spec.property;
        let figures = CalibrationFigures {
            property: property.clone(),
            gap: property.gap_meaning(),
            loss: property.loss_name(),
            loss_before,
            loss_after,
            multicalibration_error: all_rows.map(|rows| worst / rows),
            group_count: stored.len(),
            groups,
        };
        (Learned::Groups(stored), Figures::Calibration(figures))
    }
}
