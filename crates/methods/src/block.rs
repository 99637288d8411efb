//! Rows encoded to a few bytes each, which every round reads again.

use std::sync::Arc;

use levelset_model::{Code, Level, Predictor, Round, RoundTables};
use serde::{Deserialize, Serialize};

use crate::{
    MethodError, Rows, Setup,
    folds::{self, FOLDS, Fold, Members},
    packed::{Floats, Integers},
};

/// A [`Setup`] made ready to encode rows and to answer questions about them.
pub struct Encoder {
    pub setup: Arc<Setup>,
    pub(crate) predictor: Predictor,
}

/// Rows of one fold.
#[derive(Serialize, Deserialize)]
pub struct Block {
    pub(crate) fold: Fold,
    codes: Vec<Integers>,
    inputs: Floats,
    labels: Floats,
    weights: Floats,
    clusters: Integers,
    levels: Integers,
    /// Each row's shift after `rounds_taken` rounds; only a saving of time.
    shifts: Integers,
    rounds_taken: usize,
}

pub(crate) struct Unpacked {
    pub codes: Vec<Vec<Code>>,
    pub inputs: Vec<f64>,
    pub labels: Vec<f64>,
    pub weights: Vec<f64>,
    /// Empty without a split key.
    pub clusters: Vec<Code>,
    pub input_levels: Vec<Level>,
    pub shifts: Vec<Level>,
}

impl Unpacked {
    pub fn levels(&self) -> Vec<Level> {
        self.input_levels.iter().zip(&self.shifts).map(|(level, shift)| level + shift).collect()
    }
}

impl Encoder {
    pub fn new(setup: Arc<Setup>) -> Self {
        let predictor = Predictor::new(setup.kind(), &setup.scale, &setup.columns);
        Self { predictor, setup }
    }

    pub fn compile(&self, round: &Round) -> Result<Arc<RoundTables>, MethodError> {
        self.predictor.compile(round).map(Arc::new).map_err(|error| MethodError::Unsuitable(error.to_string()))
    }

    pub fn encode(&self, rows: &Rows) -> Vec<Block> {
        let codes = self.predictor.encode(&rows.features);
        let folds = FOLDS.into_iter().zip(folds::split(rows, &self.setup.design));
        let occupied = folds.filter(|(_, members)| !members.rows.is_empty());
        occupied.map(|(fold, members)| self.encode_fold(rows, &codes, fold, &members)).collect()
    }

    pub(crate) fn encode_fold(&self, rows: &Rows, codes: &[Vec<Code>], fold: Fold, members: &Members) -> Block {
        let len = members.rows.len();
        let inputs = members.gather(&rows.predictions);
        let clusters: Vec<Code> = match self.setup.design.is_clustered() {
            true => members.gather(&rows.units).into_iter().map(folds::cluster_of).collect(),
            false => Vec::new(),
        };
        let weights = members.weights.as_ref().map_or(Floats::Whole(Integers::Same(1, len)), |weights| {
            Floats::pack(weights.iter().map(|&weight| self.setup.scaled_weight(weight)).collect())
        });
        Block {
            fold,
            codes: codes.iter().map(|column| Integers::pack(&members.gather(column))).collect(),
            levels: Integers::pack(&self.setup.scale.levels(&inputs)),
            inputs: Floats::pack(inputs),
            labels: Floats::pack(members.gather(&rows.labels)),
            weights,
            clusters: Integers::pack(&clusters),
            shifts: Integers::Same(0, len),
            rounds_taken: 0,
        }
    }
}

impl Block {
    /// Memory held, with room for the shifts that rounds will add.
    pub fn bytes(&self) -> usize {
        let floats = [&self.inputs, &self.labels, &self.weights].map(Floats::bytes);
        let integers = self.codes.iter().chain([&self.clusters, &self.levels]).map(Integers::bytes);
        let shifts = match self.shifts {
            Integers::Same(_, len) => 2 * len,
            _ => self.shifts.bytes(),
        };
        integers.chain(floats).sum::<usize>() + shifts + size_of::<Self>() + size_of_val(&self.codes[..])
    }

    /// The rows as they stand after `rounds`, which must agree with every earlier call's as far as both go.
    pub(crate) fn after(&mut self, rounds: &[Arc<RoundTables>]) -> Unpacked {
        let mut rows = Unpacked {
            codes: self.codes.iter().map(|column| column.unpack(|code| code as Code)).collect(),
            inputs: self.inputs.unpack(),
            labels: self.labels.unpack(),
            weights: self.weights.unpack(),
            clusters: self.clusters.unpack(|cluster| cluster as Code),
            input_levels: self.levels.unpack(|level| level),
            shifts: self.shifts.unpack(|shift| shift),
        };
        if self.rounds_taken != rounds.len() {
            let remaining = rounds.get(self.rounds_taken..).unwrap_or_else(|| {
                rows.shifts.fill(0);
                rounds
            });
            remaining.iter().for_each(|round| round.advance(&rows.codes, &rows.input_levels, &mut rows.shifts));
            (self.shifts, self.rounds_taken) = (Integers::pack(&rows.shifts), rounds.len());
        }
        rows
    }
}
