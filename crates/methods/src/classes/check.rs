//! Trial fits on a part of the sample, scored on another part: folds, the holdout, or later periods.

use std::{collections::BTreeMap, ops::RangeInclusive};

use levelset_model::{classes::Step, period::Period};

use super::table::{Setting, Table};
use crate::{
    aggregate::vectors::{PARTS, Record, VectorSample},
    fit::time::timeline::Timeline,
    rows::folds::{Fold, cluster_of},
    stats::scatter::Scatter,
};

/// The trials together work on about this many numbers, but for a forward check, which needs its steps.
const MOST_NUMBERS: usize = 1 << 22;
const LEAST_FORWARD_STEPS: usize = 3;

/// On fewer rows, one lucky mistake or none would decide a map.
const LEAST_ROWS: f64 = 100.0;

/// Which rows the trials are scored on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Design {
    Folds,
    /// Those that select. The one trial is fitted on the same rows as the published model.
    Holdout,
    Forward,
}

/// A model in the making, with the rows that it is fitted on and those that score it.
pub(super) struct Trial<'a> {
    pub fitting: Vec<&'a Record>,
    pub scored: Vec<&'a Record>,
    /// In a forward check: how many periods it has seen, and those that it is scored on.
    pub periods: Option<(usize, RangeInclusive<Period>)>,
    pub steps: Vec<Step>,
    /// Of each scored row, before any step and after all.
    pub losses: [Vec<f64>; 2],
}

impl<'a> Trial<'a> {
    /// Without steps. There are none where the rows are too few.
    pub fn all(setting: &Setting, sample: &'a VectorSample) -> (Design, Vec<Self>) {
        let trial = |periods, is_fitted: &dyn Fn(&Record) -> bool, is_scored: &dyn Fn(&Record) -> bool| {
            let [fitting, scored] =
                [is_fitted, is_scored].map(|test| Vec::from_iter(sample.records.iter().filter(|own| test(own))));
            let losses = Table::new(setting, &scored, &[]).losses();
            Self { fitting, scored, periods, steps: Vec::new(), losses: [losses.clone(), losses] }
        };
        let affordable = MOST_NUMBERS / (sample.records.len() * setting.width()).max(1);
        let timeline = Timeline::of(&setting.coding.resolved).filter(|timeline| !timeline.steps.is_empty());
        let (design, mut trials): (_, Vec<Self>) = if let Some(Timeline { periods, steps, .. }) = timeline {
            let forward = |at: usize| {
                let (fitted, scored) = (steps[at].fitted, &steps[at].scored);
                // A sample has few rows of one period, so a model is scored until the next takes over.
                let next = steps.get(at + 1).map_or(periods.len(), |next| next.scored.start);
                let served = periods[scored.start]..=periods[if sample.is_complete { scored.end } else { next } - 1];
                let is_fitted = |own: &Record| own.period <= periods[fitted - 1];
                trial(Some((fitted, served.clone())), &is_fitted, &|own| served.contains(&own.period))
            };
            let first = steps.len().saturating_sub(affordable.max(LEAST_FORWARD_STEPS));
            (Design::Forward, (first..steps.len()).map(forward).collect())
        } else if setting.coding.is_whole {
            let folds = if sample.is_complete { affordable.clamp(1, PARTS.into()) as u8 } else { 1 };
            let fold = |fold| trial(None, &|own| own.part != fold, &|own| own.part == fold);
            (Design::Folds, (0..folds).map(fold).collect())
        } else {
            let is_in = |fold: Fold| move |own: &Record| own.fold == fold as u8;
            (Design::Holdout, vec![trial(None, &is_in(Fold::Fit), &is_in(Fold::Select))])
        };
        let rows: f64 = sample.records.iter().map(|own| setting.copies(own.weight())).sum();
        trials.retain(|trial| rows >= LEAST_ROWS && !trial.fitting.is_empty() && !trial.scored.is_empty());
        (design, trials)
    }

    /// Its fitting rows and its scored rows, after its steps.
    pub fn table(&self, setting: &Setting, is_scored: bool) -> Table {
        Table::new(setting, if is_scored { &self.scored } else { &self.fitting }, &self.steps)
    }
}

/// How two models' losses compare on the scored rows.
#[derive(Clone, Copy)]
pub(super) struct Score {
    pub rows: u64,
    /// The mean loss of each.
    pub losses: [f64; 2],
    pub gain: f64,
    /// Of the gain, by row, split key or period, whichever is largest.
    pub standard_error: f64,
    /// Of that error.
    pub freedom: f64,
}

impl Score {
    /// Takes some trials, each with its scored rows' losses under the two models. None without any.
    pub fn of<'t>(setting: &Setting, trials: impl Iterator<Item = (&'t Trial<'t>, [&'t [f64]; 2])>) -> Option<Self> {
        let [has_keys, has_periods] = setting.clusterings();
        let (mut rows, mut weight, mut sums, mut squares) = (0.0, 0.0, [0.0; 2], 0.0);
        let mut clusters: [BTreeMap<Period, [f64; 2]>; 2] = Default::default();
        for (trial, [before, after]) in trials {
            for ((record, before), after) in trial.scored.iter().zip(before).zip(after) {
                let (own, gain) = (record.weight(), before - after);
                let copies = setting.copies(own);
                (rows, weight, sums) = (rows + copies, weight + own, [sums[0] + own * before, sums[1] + own * after]);
                squares += own * own / copies * gain * gain;
                let keys = [has_keys.then(|| cluster_of(record.unit).into()), has_periods.then_some(record.period)];
                for (clusters, key) in clusters.iter_mut().zip(keys).filter_map(|(own, key)| Some((own, key?))) {
                    let cluster = clusters.entry(key).or_default();
                    *cluster = [cluster[0] + own * gain, cluster[1] + own];
                }
            }
        }
        let (mut variance, mut freedom) = ((squares - (sums[0] - sums[1]).powi(2) / rows).max(0.0), rows - 1.0);
        for scatter in clusters.iter().filter(|own| own.len() > 1).map(|own| Scatter::of(own.values().copied())) {
            variance = variance.max(scatter.variance().unwrap_or(0.0));
            freedom = freedom.min(scatter.concentration.recip() - 1.0);
        }
        (weight > 0.0).then(|| Self {
            rows: rows as u64,
            losses: sums.map(|sum| sum / weight),
            gain: (sums[0] - sums[1]) / weight,
            standard_error: variance.sqrt() / weight,
            freedom,
        })
    }

    /// Of the trials' models as they stand, against the input.
    pub fn so_far(setting: &Setting, trials: &[Trial]) -> Option<Self> {
        Self::of(setting, trials.iter().map(|trial| (trial, trial.losses.each_ref().map(Vec::as_slice))))
    }
}
