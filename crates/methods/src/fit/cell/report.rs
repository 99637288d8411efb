//! What the theory promises of a `cell` fit, beside what it reached. All errors are on the paper's [0, 1] scale.

use levelset_model::Part;
use serde::Serialize;

use super::Cell;
use crate::{aggregate::encoder::Encoder, fit::progress::Progress};

/// The bounds hold for all groups together with probability 1 − δ.
const DELTA: f64 = 0.05;

/// The error that `cell` reached on one part, beside the bounds that its theory gives.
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
    /// The most patches that the algorithm can make on this part. The theorem needs α ≥ 4L²/m.
    pub patch_bound: Option<f64>,
    /// For a part of a pair: the mass·V̄² that no (group, level, other level) cell reaches at the end, α/m.
    pub cell_bound: Option<f64>,
    pub stuck_cells: usize,
    pub delta: f64,
    /// Bounds on the error in the population. They need independent rows without sampling weights.
    pub error_bound_from_holdout: Option<f64>,
    pub error_bound_from_fit: Option<f64>,
}

impl Cell {
    /// `kept` is the published model's number of rounds.
    pub fn report(
        &self,
        encoder: &Encoder,
        progress: &Progress,
        kept: usize,
        fold_rows: [u64; 3],
        notes: &mut Vec<String>,
    ) -> CellReport {
        let (context, part, is_pair) = (encoder.context(&self.spec), self.spec.part, self.spec.other_edges.is_some());
        let (config, scale, own) = (context.config, context.scale, &progress.parts[part as usize]);
        let reading = progress.history.reading(part, kept);
        let (m, d, patches) = (self.levels as f64, self.groups.len() as f64, kept as f64);
        let range = (scale.origin, scale.origin + scale.step * (m + 1.0));
        let paper_alpha = 4.0 * self.lipschitz * self.lipschitz / m;
        let error = reading.map_or(0.0, |reading| reading.fit_error) / self.gap_scale.powi(2);

        let largest_gap = context.property.identify(range.1, range.0).max(-context.property.identify(range.0, range.1))
            / self.gap_scale;
        let bound = |error: f64, rows: u64, complexity: f64| {
            let x = largest_gap * largest_gap * complexity / rows as f64;
            ((2.0 * x).sqrt() + (error + 10.0 * x / 3.0).sqrt()).powi(2)
        };
        let has_bounds = !config.is_clustered() && !config.has_sampling_weights() && kept > 0 && !is_pair;
        let models = libm::log((patches + 1.0) * (patches + 2.0)) + patches * libm::log(m * m * d);
        let held_out = reading.and_then(|reading| reading.holdout_error).map(|error| error / self.gap_scale.powi(2));

        let (initial_score, initial_error) = own.initial.unwrap_or_default();
        if progress.rounds.is_empty() && own.shortfall.is_none() && part.is_first() {
            notes.push(self.note(initial_error, paper_alpha));
        }
        let patch_bound = match part {
            // The best score is unknown, and at least zero.
            Part::First => initial_score * m * m / self.lipschitz,
            // Lemma E.1 for each of its stages, in which the mean score can fall by at most 1/2.
            Part::Risk => (progress.stage.number / 2) as f64 * m * m / 2.0,
        };
        CellReport {
            levels: self.levels,
            range,
            groups: self.groups.len(),
            alpha: self.alpha,
            lipschitz: self.lipschitz,
            error,
            patches_made: progress.rounds.iter().filter(|round| round.part == part).count(),
            patch_bound: (self.alpha >= paper_alpha).then_some(patch_bound.ceil()),
            stuck_cells: own.stuck_cells,
            cell_bound: is_pair.then_some(self.alpha / m),
            delta: DELTA,
            error_bound_from_holdout: held_out
                .filter(|_| has_bounds)
                .map(|error| bound(error, fold_rows[2], libm::log(d / DELTA))),
            error_bound_from_fit: has_bounds.then(|| bound(error, fold_rows[0], libm::log(d / DELTA) + models)),
        }
    }

    fn note(&self, error: f64, paper_alpha: f64) -> String {
        let alpha = self.alpha;
        match () {
            _ if self.spec.other_edges.is_some() => format!(
                "No patch was made: no cell of either part is off by as much as alpha, {alpha:.2e}, allows. \
                 Give a smaller --alpha, or use --method span."
            ),
            _ if alpha == paper_alpha => format!(
                "No patch was made: the worst group's error, {error:.2e}, is already within the paper's default alpha, \
                 4L²/m = {alpha:.2e}. That allows all rows together to be off by {:.3}. \
                 Give an --alpha under that error, or use --method span.",
                alpha.sqrt() * self.gap_scale
            ),
            _ => format!("No patch was made: the worst group's error, {error:.2e}, is already within --alpha."),
        }
    }
}
