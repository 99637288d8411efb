//! Sums over unlabelled rows, for each value of `--per` and each cell of the model's support.

use std::collections::BTreeMap;

use arrow::array::StringArray;
use foldhash::HashMap;
use levelset_model::{Code, Inputs, Model, ModelError, Predictor, RoundTables, Scale, Support, bands_of};
use serde::{Deserialize, Serialize};

use crate::{error::MethodError, rows::input::Rows};

/// How weights were meant, and what they were divided by before they were summed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Weighting {
    pub is_sampling: bool,
    pub unit: f64,
}

impl Default for Weighting {
    fn default() -> Self {
        Self { is_sampling: false, unit: 1.0 }
    }
}

const MAX_KEYS: usize = 10_000;
const MAX_CELLS: usize = 1 << 22;

/// Integer steps in 1. With weights up to `WEIGHTS.end`, the squares of 10¹² of them still fit.
const STEPS: f64 = (1u128 << 66) as f64;
const WEIGHTS: std::ops::Range<f64> = 1.0 / 1024.0..1024.0;

fn steps(value: f64) -> i128 {
    (value * STEPS) as i128
}

pub(super) fn value(steps: i128) -> f64 {
    steps as f64 / STEPS
}

/// Wrapping, since a first pass may meet weights that are too large; its sums are then thrown away.
fn add<const N: usize>(sums: &mut [i128; N], terms: &[i128; N]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = sum.wrapping_add(*term));
}

/// With weight w, calibrated probability f and prediction h.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ValueSums {
    pub rows: u64,
    /// Σ w, Σ wf, Σ wh, Σ wf(1 − f), Σ w² and Σ w²f.
    pub totals: [i128; 6],
    /// Σ w over rows in a cell that had no fitting row.
    pub unseen: i128,
    /// Σ w and Σ wf(1 − f), by table and cell.
    pub cells: BTreeMap<(u32, u32), [i128; 2]>,
}

impl ValueSums {
    /// Adds the sums of other rows.
    pub fn merge(&mut self, other: &ValueSums) {
        self.rows += other.rows;
        self.unseen = self.unseen.wrapping_add(other.unseen);
        add(&mut self.totals, &other.totals);
        other.cells.iter().for_each(|(cell, sums)| add(self.cells.entry(*cell).or_default(), sums));
    }
}

/// The sums of some unlabelled rows, for each value of `--per`. They merge to the same bytes in any order.
#[derive(Default, Serialize, Deserialize)]
pub struct PrevalenceSums {
    pub(super) by_key: BTreeMap<Option<String>, ValueSums>,
    largest_weight: f64,
}

impl PrevalenceSums {
    pub fn merge(&mut self, other: &PrevalenceSums) {
        self.largest_weight = self.largest_weight.max(other.largest_weight);
        other.by_key.iter().for_each(|(key, sums)| self.by_key.entry(key.clone()).or_default().merge(sums));
    }

    /// If weights were too large or small for these sums, what to divide them by when they are summed again.
    pub fn better_unit(&self) -> Option<f64> {
        (self.largest_weight > 0.0 && !WEIGHTS.contains(&self.largest_weight)).then_some(self.largest_weight)
    }

    /// Fails if `--per` has so many values that the sums would take too much memory.
    pub fn check_size(&self) -> Result<(), MethodError> {
        let excess = match self.by_key.values().map(|sums| sums.cells.len()).sum::<usize>() {
            _ if self.by_key.len() > MAX_KEYS => format!("over {MAX_KEYS} values"),
            cells if cells > MAX_CELLS => format!("over {MAX_CELLS} combinations with the model's groups"),
            _ => return Ok(()),
        };
        Err(MethodError::Unsuitable(format!("--per has {excess}; use a coarser column or expression, or --where")))
    }
}

/// Calibrates unlabelled rows with a model, and adds them to [`PrevalenceSums`].
pub struct Counter {
    predictor: Predictor,
    rounds: Vec<RoundTables>,
    scale: Scale,
    support: Support,
    unit: f64,
}

impl Counter {
    /// Fails if the model's rounds or support do not agree with its columns.
    pub fn new(model: &Model, weighting: Weighting) -> Result<Self, ModelError> {
        if model.support.as_ref().is_some_and(|support| !support.is_sound(&model.columns)) {
            return Err(ModelError::Damaged("its support does not agree with its columns".into()));
        }
        let (predictor, rounds) = Predictor::for_model(model)?;
        let support = model.support.clone().unwrap_or_default();
        Ok(Self { predictor, rounds, scale: model.scale.clone(), support, unit: weighting.unit })
    }

    /// The rows' labels are not read. `keys` has each row's value of `--per`.
    pub fn add(
        &self,
        rows: &Rows,
        keys: Option<&StringArray>,
        partial: &mut PrevalenceSums,
    ) -> Result<(), MethodError> {
        let inputs = Inputs { predictions: &rows.predictions, risks: None, features: &rows.features };
        let calibrated = self.predictor.predict(&self.rounds, inputs).values;
        let mut codes = self.predictor.encode(&rows.features);
        codes.push(bands_of(&self.scale.levels(&calibrated), &self.support.bands));

        let mut members: HashMap<Option<&str>, Vec<usize>> = HashMap::default();
        let keys = keys.into_iter().flatten().chain(std::iter::repeat(None));
        for (row, key) in (0..calibrated.len()).zip(keys) {
            members.entry(key).or_default().push(row);
        }
        let mut scratch = vec![[0; 2]; self.support.tables.iter().map(|table| table.rows.len()).max().unwrap_or(0)];
        for (key, members) in members {
            let sums = partial.by_key.entry(key.map(str::to_owned)).or_default();
            let mut terms = Vec::with_capacity(members.len());
            for &row in &members {
                let w = rows.weights.as_ref().map_or(1.0, |weights| weights[row]) / self.unit;
                let (f, h) = (calibrated[row], rows.predictions[row]);
                let own = [w, w * f, w * h, w * f * (1.0 - f), w * w, w * w * f].map(steps);
                add(&mut sums.totals, &own);
                terms.push([own[0], own[3]]);
                partial.largest_weight = partial.largest_weight.max(w);
            }
            sums.rows += members.len() as u64;
            self.add_cells(&codes, &members, &terms, &mut scratch, sums);
        }
        partial.check_size()
    }

    /// `scratch` is all zero before and after.
    fn add_cells(
        &self,
        codes: &[Vec<Code>],
        members: &[usize],
        terms: &[[i128; 2]],
        scratch: &mut [[i128; 2]],
        sums: &mut ValueSums,
    ) {
        let mut is_unseen = vec![false; members.len()];
        for (index, table) in self.support.tables.iter().enumerate() {
            let is_of_groups = table.axes.iter().all(|axis| axis.column + 1 < codes.len());
            let mut touched = Vec::new();
            for ((&row, terms), is_unseen) in members.iter().zip(terms).zip(&mut is_unseen) {
                let cell = table
                    .axes
                    .iter()
                    .fold(0, |cell, axis| cell * axis.classes + axis.class_of(codes[axis.column][row]));
                if scratch[cell][0] == 0 && terms[0] != 0 {
                    touched.push(cell);
                }
                add(&mut scratch[cell], terms);
                *is_unseen |= is_of_groups && table.rows[cell] == 0;
            }
            for cell in touched {
                add(sums.cells.entry((index as u32, cell as u32)).or_default(), &std::mem::take(&mut scratch[cell]));
            }
        }
        let unseen = terms.iter().zip(is_unseen).filter(|(_, is_unseen)| *is_unseen);
        sums.unseen = unseen.fold(sums.unseen, |sum, (terms, _)| sum.wrapping_add(terms[0]));
    }
}
