//! The default method: shift the group and run of bands with the strongest evidence, until only noise is left.

mod evidence;
mod search;
mod simulation;
mod step;

use levelset_model::{Level, Link, Round, RoundTables};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

use self::{evidence::Judge, search::Search, simulation::Simulation};
use crate::{
    Block, Encoder, MethodError, Oracle, Profile, Progress, Tolerance,
    block::Unpacked,
    buckets,
    family::MIN_GROUP_ROWS,
    fitter::ask_sums,
    folds::{Fold, Members},
    pass::Lens,
};

pub(crate) const USUAL_BANDS: usize = 10;
const EVEN_BANDS: usize = 8;

/// Bands follow the predictions for this many rounds. Then they stand still, so that the fit can end.
const ROUNDS_OF_NEW_BANDS: usize = 2;
const MAX_ROUNDS: usize = 40;

/// The fit gives up after this many rounds without a new best loss.
const PATIENCE: usize = 3;

/// After this many, the limit on a row's shift is wider than the clamp.
const MOST_LOOSENINGS: u32 = 6;

/// With fewer independent units than this, finding nothing says little.
const FEW_UNITS: f64 = 30.0;

/// Slopes are taken over this share of the typical residual, to each side.
const WINDOW_SHARE: f64 = 0.3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SpanProgress {
    edges: Vec<Level>,
    /// Under a log link a row may move by a factor of e, and the exponent doubles whenever that holds back a patch.
    loosenings: u32,
    pub note: Option<String>,
}

pub(crate) struct Span {
    encoder: Encoder,
    sample: Block,
    sample_counts: Vec<f64>,
    /// Fitting rows per sample row; none when the sample is all of them.
    sample_inflation: Option<f64>,
    compiled: Vec<Arc<RoundTables>>,
    pub tolerance: f64,
}

impl Span {
    pub fn new(encoder: Encoder, profile: &Profile, tolerance: Tolerance) -> Self {
        let design = &encoder.setup.design;
        let fitting = &profile.folds[0];
        let rows = profile.sample.to_rows(design);
        let members = Members { rows: (0..rows.labels.len() as u32).collect(), weights: rows.weights.clone() };
        let sample = encoder.encode_fold(&rows, &encoder.predictor.encode(&rows.features), Fold::Fit, &members);
        let sample_counts = profile.sample.counts(design);
        let inflation = fitting.rows as f64 / sample_counts.iter().sum::<f64>();
        let mean_label = fitting.weighted_labels.value() / fitting.weight.value();
        let tolerance = match tolerance {
            Tolerance::Absolute(gap) => gap,
            Tolerance::Percent(percent) => percent / 100.0 * design.property.tolerance_base(mean_label),
        };
        let sample_inflation = (!profile.sample.is_complete()).then_some(inflation);
        Self { encoder, sample, sample_counts, sample_inflation, compiled: Vec::new(), tolerance }
    }

    /// One pass over the rows, and one round of patches chosen from it.
    pub fn step<O: Oracle>(&mut self, progress: &mut Progress, oracle: &mut O) -> Result<(), O::Error> {
        let setup = &*self.encoder.setup.clone();
        let done = progress.rounds.len();
        let rows = self.sample_after(&progress.rounds)?;
        if done < ROUNDS_OF_NEW_BANDS {
            progress.span.edges = self.band_edges(&rows.levels());
        }
        let window = self.window(&rows);
        let lens = Lens { edges: progress.span.edges.clone(), window: Some(window), as_logged: false };
        let sums = ask_sums(oracle, &progress.rounds, lens)?;
        let patches = progress.patch_count();
        let exact = progress.history.record(setup, done, patches, &sums)?.fitting;
        let clusters = sums.clusters.as_ref().map(|clusters| clusters.by_face(&setup.family)).transpose()?;
        drop(sums);

        let max_shift = (setup.scale.link == Link::Log)
            .then(|| (f64::from(1 << progress.span.loosenings) / setup.scale.step) as Level);
        let simulation = Simulation::new(
            &self.encoder,
            rows,
            &exact,
            &progress.span.edges,
            window,
            max_shift,
            self.sample_inflation,
        )?;
        let judge = Judge::new(setup, &exact, clusters.as_ref(), simulation.kurtosis(), self.tolerance);
        let units = judge.independent_units;
        let search = Search::new(setup, simulation, judge);
        if done == 0 && !search.rejects_calibration() {
            let mut note =
                "No group is off by more than chance and the tolerance allow, so the model changes nothing.".to_owned();
            if units < FEW_UNITS {
                note += &format!(" That says little: the rows are worth only {units:.0} independent ones.");
            }
            progress.span.note = Some(note);
            progress.converged = Some(true);
            return Ok(());
        }
        let chosen = search.run(&progress.span.edges);
        let is_loosened = chosen.was_held_back && progress.span.loosenings < MOST_LOOSENINGS;
        progress.span.loosenings += u32::from(is_loosened);

        let checks = &progress.history.checks;
        let best = (0..checks.len()).min_by(|&a, &b| checks[a].fit_loss.total_cmp(&checks[b].fit_loss)).unwrap_or(0);
        let unfinished = match () {
            _ if chosen.patches.is_empty() && !chosen.was_held_back && !chosen.was_stuck => None,
            _ if chosen.patches.is_empty() && !chosen.was_held_back => {
                Some("no shift closes them, as happens when labels are tied")
            }
            _ if done >= best + PATIENCE + progress.span.loosenings as usize => {
                Some("further rounds did not lower the loss")
            }
            _ if done == MAX_ROUNDS => Some("the fit reached its limit of rounds"),
            _ => {
                progress.rounds.push(Round { max_shift, patches: chosen.patches });
                return Ok(());
            }
        };
        progress.converged = Some(unfinished.is_none());
        progress.span.note = unfinished.map(|why| format!("Some significant gaps remain: {why}."));
        Ok(())
    }

    fn sample_after(&mut self, rounds: &[Round]) -> Result<Unpacked, MethodError> {
        for round in &rounds[self.compiled.len()..] {
            self.compiled.push(self.encoder.compile(round)?);
        }
        Ok(self.sample.after(&self.compiled))
    }

    /// Even bands, and one more for the rows at either end of the clamp, whose true level is unknown.
    fn band_edges(&self, levels: &[Level]) -> Vec<Level> {
        let distinct = buckets::distinct(levels.iter().map(|&level| f64::from(level)), &self.sample_counts);
        let counts: Vec<f64> = distinct.iter().map(|(_, count)| *count).collect();
        let mut cuts = buckets::cuts(&counts, EVEN_BANDS);
        let (lowest, highest) = self.encoder.setup.scale.level_range();
        let last = distinct.len() - 1;
        let is_crowded = |at: usize, end: Level| {
            last > 0
                && distinct[at].0 == f64::from(end)
                && counts[at] * self.sample_inflation.unwrap_or(1.0) >= MIN_GROUP_ROWS
        };
        cuts.extend(is_crowded(0, lowest).then_some(1).into_iter().chain(is_crowded(last, highest).then_some(last)));
        cuts.sort_unstable();
        cuts.dedup();
        cuts.into_iter().map(|cut| ((distinct[cut - 1].0 + distinct[cut].0) / 2.0).floor() as Level + 1).collect()
    }

    /// The half-width, in levels, over which slopes are taken.
    fn window(&self, rows: &Unpacked) -> f64 {
        let scale = &self.encoder.setup.scale;
        let outputs = self.encoder.predictor.outputs(&rows.inputs, &rows.input_levels, &rows.shifts);
        let residuals =
            outputs.iter().zip(&rows.labels).map(|(&output, label)| (output - label).abs() / scale.gain(output));
        let typical = buckets::quantile(&buckets::distinct(residuals, &self.sample_counts), 0.5);
        let most = if scale.link == Link::Identity { f64::from(1 << 26) } else { scale.step.recip() };
        (WINDOW_SHARE * typical.min(most)).round().max(4.0)
    }
}
