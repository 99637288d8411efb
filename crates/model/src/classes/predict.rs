//! A model of classes made ready to run. Fit and apply share this code.

use arrow::array::ArrayRef;

use super::{
    file::{ClassModel, Step},
    patch::{Move, Region, patched},
    tile::{Odds, Tile},
    tree::shift_all,
};
use crate::{
    Code, Coder, Column, ModelError,
    float::ln_all,
    lanes::{LANES, Lanes, by_lane},
    simd::{Wide, widely},
};

/// A step whose patches know their codes.
pub struct ReadyStep {
    step: Step,
    patches: Vec<(Region, Move)>,
}

impl ReadyStep {
    /// Fails if the step does not suit these columns, and this many classes and components.
    pub fn new(step: &Step, columns: &[Column], classes: usize, components: usize) -> Result<Self, String> {
        let is_sound = match step {
            Step::Scale(_) | Step::Patches(_) => true,
            Step::Mix(share) => *share > 0.0 && *share < 1.0,
            Step::Vector { scales, offsets } => scales.len() == classes && offsets.len() == classes,
            Step::Matrix(matrix) => matrix.has_shape(classes, classes),
            Step::Trees(trees) => trees.iter().all(|tree| tree.is_sound(classes, columns.len())),
            Step::Network(network) => network.is_sound(classes, components),
            Step::Quantized(quantized) => quantized.is_sound(classes, components),
        };
        if !is_sound {
            return Err("a step does not agree with its classes, columns or embedding".to_owned());
        }
        let patches = step.patches().iter().map(|patch| Ok((patch.region(columns, classes)?, patch.change)));
        Ok(Self { patches: patches.collect::<Result<_, String>>()?, step: step.clone() })
    }

    /// Takes a tile through this step.
    pub fn advance(&self, tile: &mut Tile) {
        self.advance_from(None, tile);
    }

    /// Takes a tile through some steps, and gives its probabilities.
    pub fn advance_all(steps: &[Self], tile: &mut Tile) -> Vec<Lanes> {
        let odds = steps.iter().fold(None, |before, step| Some(step.advance_from(before, tile)));
        odds.map_or_else(|| tile.probabilities(), Odds::probabilities)
    }

    /// From the odds before the step, if they are at hand, to those after it.
    fn advance_from(&self, odds: Option<Odds>, tile: &mut Tile) -> Odds {
        match &self.step {
            &Step::Scale(scale) => tile.logs.as_flattened_mut().iter_mut().for_each_wide(move |log| *log *= scale),
            Step::Vector { scales, offsets } => {
                for ((logs, scale), offset) in tile.logs.iter_mut().zip(scales).zip(offsets) {
                    *logs = by_lane(|lane| logs[lane] * scale + offset);
                }
            }
            Step::Mix(share) => {
                let (kept, added) = (1.0 - share, share / tile.logs.len() as f64);
                let mut mixed = odds.map_or_else(|| tile.probabilities(), Odds::probabilities);
                mixed.as_flattened_mut().iter_mut().for_each_wide(move |own| *own = kept * *own + added);
                tile.logs.copy_from_slice(&mixed);
                ln_all(tile.logs.as_flattened_mut());
                return Odds { powers: mixed, sums: [1.0; LANES] };
            }
            Step::Matrix(matrix) => tile.logs = matrix.apply(&tile.logs),
            Step::Patches(_) => {
                tile.logs = widely(
                    #[inline(always)]
                    || patched(&self.patches, tile),
                )
            }
            Step::Trees(trees) => widely(
                #[inline(always)]
                || shift_all(trees, tile),
            ),
            Step::Network(network) => tile.logs = network.logits(tile, &network.units(&tile.components)),
            Step::Quantized(quantized) => quantized.shift_all(tile),
        }
        Tile::normalise(&mut tile.logs)
    }
}

/// Calibrates batches of class probabilities with a model.
pub struct ClassPredictor {
    steps: Vec<ReadyStep>,
    coders: Vec<Coder>,
}

impl ClassPredictor {
    /// Fails if the model is damaged.
    pub fn new(model: &ClassModel) -> Result<Self, ModelError> {
        let components = model.embedding.as_ref().map_or(0, |embedding| embedding.width());
        let ready = |step| ReadyStep::new(step, &model.columns, model.classes.names.len(), components);
        Ok(Self {
            steps: model.steps.iter().map(ready).collect::<Result<_, _>>().map_err(ModelError::Damaged)?,
            coders: model.columns.iter().map(Coder::new).collect(),
        })
    }

    /// Each row's code in each column. The arrays are typed as [`Coder::encode`] asks.
    pub fn encode(&self, features: &[ArrayRef]) -> Vec<Vec<Code>> {
        self.coders.iter().zip(features).map(|(coder, array)| coder.encode(array)).collect()
    }

    /// Replaces each class's column of probabilities. Rows whose first is NaN have NaN in all.
    pub fn predict(&self, probabilities: &mut [Vec<f64>], codes: &[Vec<Code>], components: &[Vec<f64>]) {
        let is_missing: Vec<bool> = probabilities[0].iter().map(|first| first.is_nan()).collect();
        for (is_missing, start) in is_missing.chunks(LANES).zip((0..).step_by(LANES)) {
            let mut tile = Tile::new(probabilities, codes, components, start);
            for (column, outputs) in probabilities.iter_mut().zip(ReadyStep::advance_all(&self.steps, &mut tile)) {
                for ((value, output), &is_missing) in column[start..].iter_mut().zip(outputs).zip(is_missing) {
                    *value = if is_missing { f64::NAN } else { output };
                }
            }
        }
    }
}
