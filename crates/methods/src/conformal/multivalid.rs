//! Quantile multicalibration of the score (Jung, Noarov, Ramalingam and Roth, "Batch Multivalid Conformal
//! Prediction", 2023), and then one conformal shift of every threshold, taken from rows that had no say in the fit.

use levelset_model::{
    Column, Level, Mover, Patch, Round,
    conformal::{Patched, Thresholds},
    patch_count,
};

use super::{calibration::Calibration, counts::Measure};
use crate::{
    aggregate::statistic::Aggregator,
    fit::{fitter::Fitter, progress::Progress, span::Manner},
};

/// A holdout that is expected to have fewer misses than this costs more than groups can gain.
const LEAST_MISSES: f64 = 5.0;

impl<A: Aggregator> Calibration<'_, A> {
    pub(super) fn multivalid(&mut self, holdout: Option<f64>) -> Result<Thresholds, A::Error> {
        let (resolved, coverage) = (self.resolved, self.config.coverage);
        let held_out = self.profile.folds[1].rows + self.profile.folds[2].rows;
        match holdout {
            Some(_) if resolved.columns.is_empty() => return self.split(),
            Some(0.0) => {
                self.report.notes.push("Nothing was held out, so coverage of new rows is not guaranteed.".into())
            }
            Some(_) if (held_out as f64) * coverage.miss_rate() < LEAST_MISSES => {
                self.report
                    .notes
                    .push("The rows are too few to fit groups and hold some out, so all get one threshold.".into());
                return self.split();
            }
            _ => (self.passes.held_out_only, self.report.calibration_rows) = (true, held_out),
        }
        if self.report.calibration_rows < coverage.least_rows() {
            return Err(self.too_little_data().into());
        }

        let mut fitter = Fitter {
            manner: Manner::Eager,
            timeline: None,
            ..Fitter::new(resolved.clone(), self.profile, Progress::default())
        };
        while fitter.progress.stage.number == 0 {
            fitter.step(self.passes.aggregator)?;
        }
        let Progress { mut rounds, history, parts: [part, _], .. } = fitter.progress;
        // The held-out rows must not pick the round, or they would no longer be exchangeable with new ones.
        let best = history.checks.iter().min_by(|a, b| a.fit_loss.total_cmp(&b.fit_loss));
        rounds.truncate(best.map_or(0, |check| check.round));
        self.passes.rounds.clone_from(&rounds);

        let is_complete = |column: &Column| {
            column.other_code().is_some() && resolved.pooled.iter().all(|pooled| pooled.column != column.name())
        };
        let complete: Vec<usize> =
            (0..resolved.columns.len()).filter(|&at| is_complete(&resolved.columns[at])).collect();
        let measure = Measure::Shortfall { complete: complete.clone() };
        let mut shift = self.statistic(&measure)? as Level;
        if let Some(why) = part.shortfall {
            // Ties keep some groups above the target. To pay for that, a lower threshold would take others under it.
            shift = shift.max(0);
            self.report.converged = false;
            self.report.notes.push(why);
        }

        let (scale, start) = (resolved.parts[0].scale.clone(), self.profile.folds[0].predictions.most);
        let marginal = Mover::new(&scale).moved(&[start], &[shift])[0];
        self.compare_groups(marginal, Some((&measure, f64::from(shift))))?;
        self.report.patches = patch_count(&rounds);
        let last = Patch { when: Vec::new(), levels: scale.level_range(), other_levels: None, shift };
        rounds.push(Round { part: Default::default(), max_shift: None, patches: vec![last] });
        Ok(Thresholds::Multivalid(Patched { start, marginal, complete, scale, rounds }))
    }
}
