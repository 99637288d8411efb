//! What the theory promises of a `cell` fit, beside what it reached. All errors are on the paper's [0, 1] scale.

use serde::Serialize;

use super::{Cell, MAX_PATCHES};
use crate::Progress;

/// The bounds hold for all groups together with probability 1 − δ.
const DELTA: f64 = 0.05;

#[derive(Debug, Serialize)]
pub struct CellReport {
    pub levels: usize,
    pub range: (f64, f64),
    pub groups: usize,
    pub alpha: f64,
    pub lipschitz: f64,
    /// The published model's error on fitting rows.
    pub error: f64,
    pub patches_made: usize,
    /// The most patches that Algorithm 1 can make. The theorem needs α ≥ 4L²/m.
    pub patch_bound: Option<f64>,
    pub stuck_cells: usize,
    pub delta: f64,
    /// Bounds on the error in the population. They need independent rows without sampling weights.
    pub error_bound_from_holdout: Option<f64>,
    pub error_bound_from_fit: Option<f64>,
}

impl Cell {
    pub fn report(&self, progress: &Progress, kept: usize, fold_rows: [u64; 3], notes: &mut Vec<String>) -> CellReport {
        let (design, scale) = (&self.setup.design, &self.setup.scale);
        let check = &progress.history.checks[kept];
        let (m, d, patches) = (self.levels as f64, self.groups.len() as f64, check.patches as f64);
        let range = (scale.origin, scale.origin + scale.step * (m + 1.0));
        let paper_alpha = 4.0 * self.lipschitz * self.lipschitz / m;
        let error = check.fit_multicalibration_error / self.gap_scale.powi(2);

        let largest_gap = design.property.identify(range.1, range.0).max(-design.property.identify(range.0, range.1))
            / self.gap_scale;
        let bound = |error: f64, rows: u64, complexity: f64| {
            let x = largest_gap * largest_gap * complexity / rows as f64;
            ((2.0 * x).sqrt() + (error + 10.0 * x / 3.0).sqrt()).powi(2)
        };
        let has_bounds = !design.is_clustered() && !design.has_sampling_weights() && kept > 0;
        let models = libm::log((patches + 1.0) * (patches + 2.0)) + patches * libm::log(m * m * d);
        let held_out = check.holdout_multicalibration_error.map(|error| error / self.gap_scale.powi(2));

        notes.extend(self.note(progress, paper_alpha));
        CellReport {
            levels: self.levels,
            range,
            groups: self.groups.len(),
            alpha: self.alpha,
            lipschitz: self.lipschitz,
            error,
            patches_made: progress.rounds.len(),
            // The best score is unknown, and at least zero.
            patch_bound: (self.alpha >= paper_alpha)
                .then(|| (progress.cell.initial_score * m * m / self.lipschitz).ceil()),
            stuck_cells: progress.cell.stuck.len(),
            delta: DELTA,
            error_bound_from_holdout: held_out
                .filter(|_| has_bounds)
                .map(|error| bound(error, fold_rows[2], libm::log(d / DELTA))),
            error_bound_from_fit: has_bounds.then(|| bound(error, fold_rows[0], libm::log(d / DELTA) + models)),
        }
    }

    fn note(&self, progress: &Progress, paper_alpha: f64) -> Option<String> {
        let (alpha, error, stuck) = (self.alpha, progress.cell.initial_error, progress.cell.stuck.len());
        match (progress.converged == Some(true), progress.rounds.len()) {
            (true, 0) if alpha == paper_alpha => Some(format!(
                "No patch was made: the worst group's error, {error:.2e}, is already within the paper's default alpha, \
                 4L²/m = {alpha:.2e}. That allows all rows together to be off by {:.3}. \
                 Give an --alpha under that error, or use --method span.",
                alpha.sqrt() * self.gap_scale
            )),
            (true, 0) => {
                Some(format!("No patch was made: the worst group's error, {error:.2e}, is already within --alpha."))
            }
            (true, _) => None,
            (false, MAX_PATCHES) => Some(format!("--alpha was not reached within the limit of {MAX_PATCHES} patches.")),
            (false, _) => {
                Some(format!("--alpha was not reached: no grid point improves the {stuck} cells that are still off."))
            }
        }
    }
}
