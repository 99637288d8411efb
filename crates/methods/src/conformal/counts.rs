//! What a calibration counts in the rows. All counts are integers.

use levelset_model::{Level, Part, conformal::Strata, period::Period};
use serde::{Deserialize, Serialize};

use super::order::{Bin, Windows};
use crate::{
    aggregate::{encoder::Encoder, statistic::Statistic},
    config::MethodConfig,
    rows::{block::EncodedRows, folds::Fold},
};

/// A sampling weight of 1 is this much mass. Any other row or count is 1.
const WEIGHT_MASS: f64 = 65536.0;

/// Rounding can leave an estimated shift this many levels short.
const MOST_NUDGES: usize = 3;

/// Which rows are counted, how they are divided, and by what value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Scope {
    pub held_out_only: bool,
    /// Rows of earlier periods were fitted on, and have no mass.
    pub first_period: Option<Period>,
    pub strata: Strata,
    pub measure: Measure,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Measure {
    Score,
    /// By how many levels a row's threshold must rise to reach its score.
    /// A row whose category one of the `complete` columns does not list has not moved.
    Shortfall {
        complete: Vec<usize>,
    },
}

pub(super) fn mass_per_row(config: &MethodConfig) -> f64 {
    if config.has_sampling_weights() { WEIGHT_MASS } else { 1.0 }
}

pub(super) fn mass(config: &MethodConfig, weight: f64) -> u64 {
    (weight * mass_per_row(config) + 0.5) as u64
}

/// Each row's measure, its mass, and the class whose strata it falls in.
pub(super) struct Measured {
    pub values: Vec<f64>,
    pub masses: Vec<u64>,
    classes: Vec<usize>,
}

impl Scope {
    pub fn uses(&self, fold: Fold) -> bool {
        !self.held_out_only || fold != Fold::Fit
    }

    pub fn measured(&self, encoder: &Encoder, rows: &EncodedRows) -> Measured {
        let mut masses: Vec<u64> = rows.weights.iter().map(|&weight| mass(&encoder.resolved.config, weight)).collect();
        let fitted = masses.iter_mut().zip(&rows.periods).filter(|(_, period)| Some(**period) < self.first_period);
        fitted.for_each(|(mass, _)| *mass = 0);
        Measured {
            values: match &self.measure {
                Measure::Score => rows.labels.clone(),
                Measure::Shortfall { complete } => shortfalls(encoder, rows, complete),
            },
            masses,
            classes: match self.strata.classes() {
                1 => vec![0; rows.labels.len()],
                _ => rows.tracks[0].inputs.iter().map(|&class| class as usize).collect(),
            },
        }
    }
}

/// Asks for a histogram of each stratum's window, in the search for its order statistic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WindowCounts {
    pub(super) scope: Scope,
    pub(super) windows: Windows,
}

impl Statistic for WindowCounts {
    const NAME: &'static str = "ScoreWindows";
    type Partial = Vec<Bin>;

    fn uses(&self, fold: Fold) -> bool {
        self.scope.uses(fold)
    }

    fn empty(&self, _: &Encoder) -> Vec<Bin> {
        self.windows.blank()
    }

    fn update(&self, partial: &mut Vec<Bin>, encoder: &Encoder, rows: EncodedRows) {
        let Measured { values, masses, classes } = self.scope.measured(encoder, &rows);
        for strata in self.scope.strata.locate(&classes, &rows.codes) {
            self.windows.add(partial, &strata, &values, &masses);
        }
    }

    fn merge(partial: &mut Vec<Bin>, other: Vec<Bin>) {
        partial.iter_mut().zip(&other).for_each(|(bin, other)| bin.merge(other));
    }
}

/// Asks for the mass between given cuts, by stratum and then bin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CutCounts {
    pub(super) scope: Scope,
    /// For each class, as many rising values. A bin ends at each, and one more holds the rest.
    pub(super) cuts: Vec<Vec<f64>>,
}

impl Statistic for CutCounts {
    const NAME: &'static str = "ScoreCuts";
    type Partial = Vec<u64>;

    fn uses(&self, fold: Fold) -> bool {
        self.scope.uses(fold)
    }

    fn empty(&self, _: &Encoder) -> Vec<u64> {
        vec![0; self.scope.strata.count() * (self.cuts[0].len() + 1)]
    }

    fn update(&self, partial: &mut Vec<u64>, encoder: &Encoder, rows: EncodedRows) {
        let Measured { values, masses, classes } = self.scope.measured(encoder, &rows);
        let bin = |(&class, &value): (&usize, &f64)| self.cuts[class].partition_point(|&cut| cut < value);
        let bins: Vec<usize> = classes.iter().zip(&values).map(bin).collect();
        let width = self.cuts[0].len() + 1;
        for strata in self.scope.strata.locate(&classes, &rows.codes) {
            let rows = strata.iter().zip(&bins).zip(&masses);
            rows.for_each(|((stratum, bin), mass)| partial[stratum * width + bin] += mass);
        }
    }

    fn merge(partial: &mut Vec<u64>, other: Vec<u64>) {
        partial.iter_mut().zip(other).for_each(|(count, other)| *count += other);
    }
}

/// Checked against the very arithmetic of `apply`, so that no tied score is lost to rounding.
fn shortfalls(encoder: &Encoder, rows: &EncodedRows, complete: &[usize]) -> Vec<f64> {
    let (part, track) = (encoder.predictor.part(Part::First), &rows.tracks[0]);
    let highest = part.scale.level_range().1;
    let levels = part.scale.levels(&rows.labels);
    let mut needed: Vec<Level> =
        levels.iter().zip(&track.input_levels).map(|(level, input)| level - 1 - input).collect();
    let mut reached = Vec::new();
    for nudges in 0..=MOST_NUDGES {
        reached = part.outputs(&track.inputs, &track.input_levels, &needed);
        for (row, needed) in needed.iter_mut().enumerate() {
            let may_rise = nudges < MOST_NUDGES && track.input_levels[row] + *needed < highest;
            *needed += Level::from(may_rise && reached[row] < rows.labels[row]);
        }
    }
    let mut shifts = track.shifts.clone();
    for &column in complete {
        let other = encoder.resolved.columns[column].other_code();
        let unlisted = shifts.iter_mut().zip(&rows.codes[column]).filter(|(_, code)| Some(**code) == other);
        unlisted.for_each(|(shift, _)| *shift = 0);
    }
    let shortfall = |row: usize| match reached[row] < rows.labels[row] {
        true => f64::INFINITY,
        false => f64::from(needed[row] - shifts[row]),
    };
    (0..shifts.len()).map(shortfall).collect()
}
