//! Turns rows into blocks, once profiling has fixed the columns' codes and the scale.

use std::sync::Arc;

use arrow::array::{Float64Array, StringArray};
use levelset_model::{Code, Coder, NULL_CODE, Predictor, Round, RoundTables, Track, simd::Wide};

use crate::{
    error::MethodError,
    profile::{outliers::fenced, resolved::ResolvedConfig},
    rows::{
        block::{Block, PackedTrack},
        input::Rows,
        packed::{Floats, Integers},
        raw::{RawBatch, RawRows},
    },
};

/// A [`ResolvedConfig`] made ready to encode rows and to compute statistics of them.
pub struct Encoder {
    pub resolved: Arc<ResolvedConfig>,
    pub(crate) predictor: Predictor,
}

impl Encoder {
    /// Prepares the coders of the columns and the scale of each part.
    pub fn new(resolved: Arc<ResolvedConfig>) -> Self {
        Self { predictor: Predictor::new(&resolved.model(&[])), resolved }
    }

    /// Turns a round's patches into tables that [`Block::after`] can apply.
    pub fn compile(&self, round: &Round) -> Result<Arc<RoundTables>, MethodError> {
        self.predictor.compile(round).map(Arc::new).map_err(|error| MethodError::Unsuitable(error.to_string()))
    }

    /// Splits rows into folds, and gives a block for each fold that has any.
    pub fn encode(&self, rows: &Rows) -> Vec<Block> {
        self.finish(RawBatch::new(rows, &self.resolved.config))
    }

    /// Does the same for rows that the profiling pass has already split and packed.
    pub fn finish(&self, batch: RawBatch) -> Vec<Block> {
        let of_entries = |(column, entries): (usize, &Option<StringArray>)| {
            entries.as_ref().map(|entries| [vec![NULL_CODE], self.predictor.coder(column).encode(entries)].concat())
        };
        let code_of_key: Vec<Option<Vec<Code>>> = batch.entries.iter().enumerate().map(of_entries).collect();
        batch.folds.into_iter().map(|rows| self.block(rows, &code_of_key)).collect()
    }

    fn block(&self, rows: RawRows, code_of_key: &[Option<Vec<Code>>]) -> Block {
        let RawRows { fold, len, features, labels, predictions, risks, weights, clusters, periods } = rows;
        let fences = self.resolved.fences;
        let (labels, predictions) = (fenced(labels, fences.labels), fenced(predictions, fences.predictions));
        let risks = risks.map(|risks| fenced(risks, fences.risks));
        let weights = weights.map(|weights| fenced(weights, fences.weights));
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
            Floats::pack(weights.unpack().iter().map(|&weight| self.resolved.scaled_weight(weight)).collect_wide())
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
            periods,
            tracks: tracks.into_iter().map(pack).collect(),
            rounds_taken: 0,
        }
    }
}
