//! What a calibration asks of the rows, and how a block adds to the answers. All are integer counts.

use std::sync::Arc;

use levelset_model::{Level, Part, RoundTables, conformal::Strata};
use serde::{Deserialize, Serialize};

use super::order::{Bin, Windows};
use crate::{Block, Design, Encoder, block::Encoded, folds::Fold};

/// A sampling weight of 1 is this much mass. Any other row or count is 1.
const WEIGHT_MASS: f64 = 65536.0;

/// Rounding can leave an estimated shift this many levels short.
const MOST_NUDGES: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CountQuestion {
    pub(super) scope: Scope,
    pub(super) bins: Bins,
}

/// Which rows are counted, how they are divided, and by what value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Scope {
    pub held_out_only: bool,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Bins {
    Windows(Windows),
    /// For each class, as many rising values. A bin ends at each, and one more holds the rest.
    Cuts(Vec<Vec<f64>>),
}

#[derive(Serialize, Deserialize)]
pub struct Counts(pub(super) Binned);

#[derive(Serialize, Deserialize)]
pub(super) enum Binned {
    Windows(Vec<Bin>),
    /// By stratum, then bin.
    Cuts(Vec<u64>),
}

pub(super) fn mass_per_row(design: &Design) -> f64 {
    if design.has_sampling_weights() { WEIGHT_MASS } else { 1.0 }
}

pub(super) fn mass(design: &Design, weight: f64) -> u64 {
    (weight * mass_per_row(design) + 0.5) as u64
}

impl CountQuestion {
    pub fn blank(&self) -> Counts {
        Counts(match &self.bins {
            Bins::Windows(windows) => Binned::Windows(windows.blank()),
            Bins::Cuts(cuts) => Binned::Cuts(vec![0; self.scope.strata.count() * (cuts[0].len() + 1)]),
        })
    }
}

impl Counts {
    /// `self` must have begun as this question's blank.
    pub fn add(&mut self, question: &CountQuestion, encoder: &Encoder, rounds: &[Arc<RoundTables>], block: &mut Block) {
        let Scope { held_out_only, strata, measure } = &question.scope;
        if *held_out_only && block.fold == Fold::Fit {
            return;
        }
        let rows = block.after(rounds);
        let shortfalls = match measure {
            Measure::Score => None,
            Measure::Shortfall { complete } => Some(shortfalls(encoder, &rows, complete)),
        };
        let values = shortfalls.as_ref().unwrap_or(&rows.labels);
        let masses: Vec<u64> = rows.weights.iter().map(|&weight| mass(&encoder.setup.design, weight)).collect();
        let classes: Vec<usize> = match strata.classes() {
            1 => vec![0; values.len()],
            _ => rows.tracks[0].inputs.iter().map(|&class| class as usize).collect(),
        };
        let faces = strata.locate(&classes, &rows.codes);
        match (&mut self.0, &question.bins) {
            (Binned::Windows(bins), Bins::Windows(windows)) => {
                faces.for_each(|strata| windows.add(bins, &strata, values, &masses));
            }
            (Binned::Cuts(counts), Bins::Cuts(cuts)) => {
                let bin = |(&class, &value): (&usize, &f64)| cuts[class].partition_point(|&cut| cut < value);
                let (bins, width): (Vec<usize>, _) = (classes.iter().zip(values).map(bin).collect(), cuts[0].len() + 1);
                for strata in faces {
                    let rows = strata.iter().zip(&bins).zip(&masses);
                    rows.for_each(|((stratum, bin), mass)| counts[stratum * width + bin] += mass);
                }
            }
            _ => unreachable!("an answer belongs to its question"),
        }
    }

    pub fn merge(&mut self, other: &Counts) {
        match (&mut self.0, &other.0) {
            (Binned::Windows(bins), Binned::Windows(others)) => {
                bins.iter_mut().zip(others).for_each(|(bin, other)| bin.merge(other));
            }
            (Binned::Cuts(counts), Binned::Cuts(others)) => {
                counts.iter_mut().zip(others).for_each(|(count, other)| *count += other);
            }
            _ => unreachable!("only answers to one question merge"),
        }
    }
}

/// Checked against the very arithmetic of `apply`, so that no tied score is lost to rounding.
fn shortfalls(encoder: &Encoder, rows: &Encoded, complete: &[usize]) -> Vec<f64> {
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
        let other = encoder.setup.columns[column].other_code();
        let unlisted = shifts.iter_mut().zip(&rows.codes[column]).filter(|(_, code)| Some(**code) == other);
        unlisted.for_each(|(shift, _)| *shift = 0);
    }
    let shortfall = |row: usize| match reached[row] < rows.labels[row] {
        true => f64::INFINITY,
        false => f64::from(needed[row] - shifts[row]),
    };
    (0..shifts.len()).map(shortfall).collect()
}
