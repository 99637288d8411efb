//! Rows encoded to a few bytes each, which every round reads again.

use std::sync::Arc;

use levelset_model::{Code, RoundTables, Track, period::Period, selection::gather};
use serde::{Deserialize, Serialize};

use super::{
    folds::Fold,
    packed::{Floats, Integers},
};

/// Encoded rows of one fold, packed for the cache.
#[derive(Clone, Serialize, Deserialize)]
pub struct Block {
    pub(crate) fold: Fold,
    pub(crate) codes: Vec<Integers>,
    pub(crate) labels: Floats,
    pub(crate) weights: Floats,
    pub(crate) clusters: Integers,
    pub(crate) periods: Integers,
    pub(crate) tracks: Vec<PackedTrack>,
    pub(crate) rounds_taken: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PackedTrack {
    pub inputs: Floats,
    pub levels: Integers,
    /// Each row's shift after `rounds_taken` rounds; only a saving of time.
    pub shifts: Integers,
}

/// A block's rows, unpacked and taken through some rounds of patches. This is what a statistic reads.
#[derive(Clone)]
pub struct EncodedRows {
    pub(crate) fold: Fold,
    /// By column, then row.
    pub(crate) codes: Vec<Vec<Code>>,
    pub(crate) labels: Vec<f64>,
    /// All 1 unless the job has weights.
    pub(crate) weights: Vec<f64>,
    /// Empty without a split key.
    pub(crate) clusters: Vec<Code>,
    /// Empty without `--time`.
    pub(crate) periods: Vec<Period>,
    /// One per part.
    pub(crate) tracks: Vec<Track>,
}

impl EncodedRows {
    /// How many there are, which is at least one.
    pub fn count(&self) -> usize {
        self.labels.len()
    }

    /// The rows at these positions.
    pub(crate) fn gather(&self, rows: &[u32]) -> Self {
        let track = |track: &Track| Track {
            inputs: gather(&track.inputs, rows),
            input_levels: gather(&track.input_levels, rows),
            shifts: gather(&track.shifts, rows),
        };
        Self {
            codes: self.codes.iter().map(|codes| gather(codes, rows)).collect(),
            labels: gather(&self.labels, rows),
            weights: gather(&self.weights, rows),
            clusters: if self.clusters.is_empty() { Vec::new() } else { gather(&self.clusters, rows) },
            periods: if self.periods.is_empty() { Vec::new() } else { gather(&self.periods, rows) },
            tracks: self.tracks.iter().map(track).collect(),
            ..*self
        }
    }

    pub(crate) fn truncated(mut self, rows: usize) -> Self {
        self.codes.iter_mut().chain([&mut self.clusters]).for_each(|codes| codes.truncate(rows));
        [&mut self.labels, &mut self.weights].into_iter().for_each(|values| values.truncate(rows));
        self.periods.truncate(rows);
        for track in &mut self.tracks {
            track.inputs.truncate(rows);
            [&mut track.input_levels, &mut track.shifts].into_iter().for_each(|levels| levels.truncate(rows));
        }
        self
    }
}

impl Block {
    /// The fold that all its rows are in.
    pub fn fold(&self) -> Fold {
        self.fold
    }

    /// The rows at these positions before any round, with other weights.
    pub(crate) fn gather(&self, rows: &[u32], weights: Vec<f64>) -> Self {
        let track = |track: &PackedTrack| PackedTrack {
            inputs: track.inputs.gather(rows),
            levels: track.levels.gather(rows),
            shifts: Integers::Same(0, rows.len()),
        };
        let unless_empty = |values: &Integers| if values.is_empty() { values.clone() } else { values.gather(rows) };
        Self {
            codes: self.codes.iter().map(|codes| codes.gather(rows)).collect(),
            labels: self.labels.gather(rows),
            weights: Floats::pack(weights),
            clusters: unless_empty(&self.clusters),
            periods: unless_empty(&self.periods),
            tracks: self.tracks.iter().map(track).collect(),
            rounds_taken: 0,
            ..*self
        }
    }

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
        let integers = self.codes.iter().chain([&self.clusters, &self.periods]).map(Integers::bytes);
        integers.chain(floats).chain(self.tracks.iter().map(of_track)).sum::<usize>()
            + size_of::<Self>()
            + size_of_val(&self.codes[..])
    }

    /// The rows as they stand after `rounds`, which must agree with every earlier call's as far as both go.
    pub fn after(&mut self, rounds: &[Arc<RoundTables>]) -> EncodedRows {
        let unpack = |track: &PackedTrack| Track {
            inputs: track.inputs.unpack(),
            input_levels: track.levels.unpack(|level| level),
            shifts: track.shifts.unpack(|shift| shift),
        };
        let mut rows = EncodedRows {
            fold: self.fold,
            codes: self.codes.iter().map(|column| column.unpack(|code| code as Code)).collect(),
            labels: self.labels.unpack(),
            weights: self.weights.unpack(),
            clusters: self.clusters.unpack(|cluster| cluster as Code),
            periods: self.periods.unpack(|period| period),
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
