//! Rows encoded to a few bytes each, which every round reads again.

use std::sync::Arc;

use arrow::array::{Float64Array, StringArray};
use levelset_model::{Code, Coder, NULL_CODE, Predictor, Round, RoundTables, Track, simd::Wide};
use serde::{Deserialize, Serialize};

use crate::{
    MethodError, RawBatch, Rows, Setup,
    folds::Fold,
    packed::{Floats, Integers},
    raw::RawRows,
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
        self.finish(RawBatch::new(rows, &self.setup.design))
    }

    pub fn finish(&self, batch: RawBatch) -> Vec<Block> {
        let of_entries = |(column, entries): (usize, &Option<StringArray>)| {
            entries.as_ref().map(|entries| [vec![NULL_CODE], self.predictor.coder(column).encode(entries)].concat())
        };
        let code_of_key: Vec<Option<Vec<Code>>> = batch.entries.iter().enumerate().map(of_entries).collect();
        batch.folds.into_iter().map(|rows| self.block(rows, &code_of_key)).collect()
    }

    fn block(&self, rows: RawRows, code_of_key: &[Option<Vec<Code>>]) -> Block {
        let RawRows { fold, len, features, labels, predictions, risks, weights, clusters } = rows;
        let codes =
            |(column, values): (usize, Floats)| match (self.predictor.coder(column), &code_of_key[column], values) {
                (_, Some(codes), keys) => keys.whole().translate(0, codes),
                (Coder::Group, _, flags) => flags.whole().clone(),
                (coder, _, Floats::Whole(values @ Integers::Bytes(least, _))) => {
                    let possible =
                        Float64Array::from_iter_values((0..256).map(|above| f64::from(least) + f64::from(above)));
                    values.translate(least, &coder.encode(&possible))
                }
                (coder, _, numbers) => Integers::pack(&coder.encode(&Float64Array::from(numbers.unpack()))),
            };
        let weights = weights.map_or(Floats::Whole(Integers::Same(1, len)), |weights| {
            Floats::pack(weights.unpack().iter().map(|&weight| self.setup.scaled_weight(weight)).collect_wide())
        });
        let tracks = self.predictor.tracks(predictions.unpack(), risks.map(|risks| risks.unpack()).as_deref());
        let mut packed_inputs = Some(predictions);
        let pack = |track: Track| PackedTrack {
            levels: Integers::pack(&track.input_levels),
            inputs: packed_inputs.take().unwrap_or_else(|| Floats::pack(track.inputs)),
            shifts: Integers::Same(0, len),
        };
        Block {
            fold,
            codes: features.into_iter().enumerate().map(codes).collect(),
            labels,
            weights,
            clusters,
            tracks: tracks.into_iter().map(pack).collect(),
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
