//! Rows encoded to a few bytes each, which every round reads again.

use std::sync::Arc;

use levelset_model::{Code, Predictor, Round, RoundTables, Track};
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
    labels: Floats,
    weights: Floats,
    clusters: Integers,
    tracks: Vec<PackedTrack>,
    rounds_taken: usize,
}

#[derive(Serialize, Deserialize)]
struct PackedTrack {
    inputs: Floats,
    levels: Integers,
    /// Each row's shift after `rounds_taken` rounds; only a saving of time.
    shifts: Integers,
}

/// A block's rows, unpacked.
#[derive(Clone)]
pub(crate) struct Encoded {
    pub codes: Vec<Vec<Code>>,
    pub labels: Vec<f64>,
    pub weights: Vec<f64>,
    /// Empty without a split key.
    pub clusters: Vec<Code>,
    /// One per part.
    pub tracks: Vec<Track>,
}

impl Encoded {
    pub fn truncated(mut self, rows: usize) -> Self {
        self.codes.iter_mut().chain([&mut self.clusters]).for_each(|codes| codes.truncate(rows));
        [&mut self.labels, &mut self.weights].into_iter().for_each(|values| values.truncate(rows));
        for track in &mut self.tracks {
            track.inputs.truncate(rows);
            [&mut track.input_levels, &mut track.shifts].into_iter().for_each(|levels| levels.truncate(rows));
        }
        self
    }
}

impl Encoder {
    pub fn new(setup: Arc<Setup>) -> Self {
        Self { predictor: Predictor::new(&setup.model(&[])), setup }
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
        let clusters: Vec<Code> = match self.setup.design.is_clustered() {
            true => members.gather(&rows.units).into_iter().map(folds::cluster_of).collect(),
            false => Vec::new(),
        };
        let weights = members.weights.as_ref().map_or(Floats::Whole(Integers::Same(1, len)), |weights| {
            Floats::pack(weights.iter().map(|&weight| self.setup.scaled_weight(weight)).collect())
        });
        let risks = rows.risks.as_ref().map(|risks| members.gather(risks));
        let pack = |track: Track| PackedTrack {
            levels: Integers::pack(&track.input_levels),
            inputs: Floats::pack(track.inputs),
            shifts: Integers::Same(0, len),
        };
        Block {
            fold,
            codes: codes.iter().map(|column| Integers::pack(&members.gather(column))).collect(),
            labels: Floats::pack(members.gather(&rows.labels)),
            weights,
            clusters: Integers::pack(&clusters),
            tracks: self
                .predictor
                .tracks(members.gather(&rows.predictions), risks.as_deref())
                .into_iter()
                .map(pack)
                .collect(),
            rounds_taken: 0,
        }
    }
}

impl Block {
    /// Memory held, with room for the shifts that rounds will add.
    pub fn bytes(&self) -> usize {
        let of_track = |track: &PackedTrack| {
            let shifts = match track.shifts {
                Integers::Same(_, len) => 2 * len,
                _ => track.shifts.bytes(),
            };
            track.inputs.bytes() + track.levels.bytes() + shifts + size_of::<PackedTrack>()
        };
        let floats = [&self.labels, &self.weights].map(Floats::bytes);
        let integers = self.codes.iter().chain([&self.clusters]).map(Integers::bytes);
        integers.chain(floats).chain(self.tracks.iter().map(of_track)).sum::<usize>()
            + size_of::<Self>()
            + size_of_val(&self.codes[..])
    }

    /// The rows as they stand after `rounds`, which must agree with every earlier call's as far as both go.
    pub(crate) fn after(&mut self, rounds: &[Arc<RoundTables>]) -> Encoded {
        let unpack = |track: &PackedTrack| Track {
            inputs: track.inputs.unpack(),
            input_levels: track.levels.unpack(|level| level),
            shifts: track.shifts.unpack(|shift| shift),
        };
        let mut rows = Encoded {
            codes: self.codes.iter().map(|column| column.unpack(|code| code as Code)).collect(),
            labels: self.labels.unpack(),
            weights: self.weights.unpack(),
            clusters: self.clusters.unpack(|cluster| cluster as Code),
            tracks: self.tracks.iter().map(unpack).collect(),
        };
        if self.rounds_taken != rounds.len() {
            let remaining = rounds.get(self.rounds_taken..).unwrap_or_else(|| {
                rows.tracks.iter_mut().for_each(|track| track.shifts.fill(0));
                rounds
            });
            remaining.iter().for_each(|round| round.advance(&mut rows.codes, &mut rows.tracks));
            self.tracks
                .iter_mut()
                .zip(&rows.tracks)
                .for_each(|(packed, track)| packed.shifts = Integers::pack(&track.shifts));
            self.rounds_taken = rounds.len();
        }
        rows
    }
}
