//! Quantile multicalibration of the score (Jung, Noarov, Ramalingam and Roth, "Batch Multivalid Conformal
//! Prediction", 2023), and then one conformal shift of every threshold, taken from rows that had no say in the fit.

use std::sync::Arc;

use levelset_model::{
    Column, Level, Mover, Patch, Round,
    conformal::{Patched, Thresholds},
    patch_count,
};

use super::{calibration::Calibration, counts::Measure};
use crate::{
    aggregate::{encoded_sample::EncodedSample, encoder::Encoder, statistic::Aggregator},
    fit::{
        progress::Progress,
        span::Manner,
        stages::Stages,
        time::{self, timeline::Timeline},
    },
};

/// A holdout that is expected to have fewer misses than this costs more than groups can gain.
const LEAST_MISSES: f64 = 5.0;

/// Fewer periods cannot tell a group's lasting difference from its luck.
const LEAST_FITTED_PERIODS: usize = 3;

const NOTHING_HELD_OUT: &str = "Nothing was held out, so coverage of new rows is not guaranteed.";

/// The thresholds' patches, and why they fall short if they do.
struct Fitted {
    rounds: Vec<Round>,
    shortfall: Option<String>,
}

impl<A: Aggregator> Calibration<'_, A> {
    pub(super) fn multivalid(&mut self, holdout: Option<f64>) -> Result<Thresholds, A::Error> {
        let (resolved, holdout_share) = (self.resolved, holdout.unwrap_or(0.0));
        let fitted = match Timeline::of(resolved) {
            _ if holdout.is_some() && resolved.columns.is_empty() => None,
            Some(timeline) => self.fit_early_periods(&timeline, holdout_share)?,
            None => self.fit_rows(holdout)?,
        };
        let Some(Fitted { mut rounds, shortfall }) = fitted else { return self.split() };
        self.passes.rounds.clone_from(&rounds);

        let is_complete = |column: &Column| {
            column.other_code().is_some() && resolved.pooled.iter().all(|pooled| pooled.column != column.name())
        };
        let complete: Vec<usize> =
            (0..resolved.columns.len()).filter(|&at| is_complete(&resolved.columns[at])).collect();
        let measure = Measure::Shortfall { complete: complete.clone() };
        let mut shift = self.statistic(&measure)? as Level;
        if let Some(why) = shortfall {
            // Ties keep some groups above the target. To pay for that, a lower threshold would take others under it.
            shift = shift.max(0);
            self.report.converged = false;
            self.report.notes.push(why);
        }

        let (scale, start) = (resolved.parts[0].scale.clone(), self.profile.folds[0].predictions.most);
        let marginal = Mover::new(&scale).moved(&[start], &[shift])[0];
        self.compare_groups(marginal, Some((&measure, f64::from(shift))))?;
        self.report.patches = patch_count(&rounds);
        let last = Patch { levels: scale.level_range(), shift, ..Patch::default() };
        rounds.push(Round { part: Default::default(), max_shift: None, patches: vec![last] });
        Ok(Thresholds::Multivalid(Patched { start, marginal, complete, scale, rounds }))
    }

    /// None if the rows are too few.
    fn fit_rows(&mut self, holdout: Option<f64>) -> Result<Option<Fitted>, A::Error> {
        let (resolved, coverage) = (self.resolved, self.config.coverage);
        let held_out = self.profile.folds[1].rows + self.profile.folds[2].rows;
        match holdout {
            Some(0.0) => self.report.notes.push(NOTHING_HELD_OUT.into()),
            Some(_) if (held_out as f64) * coverage.miss_rate() < LEAST_MISSES => {
                self.report
                    .notes
                    .push("The rows are too few to fit groups and hold some out, so all get one threshold.".into());
                return Ok(None);
            }
            _ => (self.passes.held_out_only, self.report.calibration_rows) = (true, held_out),
        }
        if self.report.calibration_rows < coverage.least_rows() {
            return Err(self.too_little_data().into());
        }

        let encoder = Arc::new(Encoder::new(resolved.clone()));
        let sample = EncodedSample::new(&encoder, self.profile);
        let mut stages = Stages { manner: Manner::Shifts, ..Stages::new(encoder, sample, Progress::default()) };
        while stages.progress.stage.number == 0 {
            stages.step(self.passes.aggregator)?;
        }
        let Progress { mut rounds, history, parts: [part, _], .. } = stages.progress;
        // The held-out rows must not pick the round, or they would no longer be exchangeable with new ones.
        let best = history.checks.iter().min_by(|a, b| a.fit_loss.total_cmp(&b.fit_loss));
        rounds.truncate(best.map_or(0, |check| check.round));
        Ok(Some(Fitted { rounds, shortfall: part.shortfall }))
    }

    /// Holds out this share of the periods, the latest. None if the periods or their rows are too few.
    fn fit_early_periods(&mut self, timeline: &Timeline, holdout: f64) -> Result<Option<Fitted>, A::Error> {
        let blocks = timeline.blocks() - (holdout * timeline.blocks() as f64).ceil() as usize;
        let first_period = blocks.checked_sub(1).and_then(|last| timeline.edges.get(last)).copied();
        let later = self.resolved.periods.iter().filter(|(period, _)| Some(*period) >= first_period);
        let held_out: u64 = later.map(|(_, rows)| rows).sum();
        if blocks < LEAST_FITTED_PERIODS || (held_out as f64) * self.config.coverage.miss_rate() < LEAST_MISSES {
            let note =
                "The periods or their rows are too few to fit groups and hold some out, so all get one threshold.";
            self.report.notes.push(note.into());
            return Ok(None);
        }
        self.report.notes.extend(first_period.is_none().then(|| NOTHING_HELD_OUT.into()));
        (self.passes.first_period, self.report.calibration_rows) = (first_period, held_out);
        let rounds = time::fit_first_blocks(self.resolved, self.profile, timeline, blocks, self.passes.aggregator)?;
        Ok(Some(Fitted { rounds, shortfall: None }))
    }
}
