//! The sample, encoded and taken through the rounds. It guides a fit; the evidence is always all rows.

use std::{iter::repeat_n, sync::Arc};

use levelset_model::{
    Code, Level, Link, Round, RoundTables, Scale,
    selection::{gather, positions},
};

use super::{encoder::Encoder, part::PartRows};
use crate::{
    error::MethodError,
    profile::{family::MIN_GROUP_ROWS, first_pass::Profile},
    rows::{
        block::{Block, EncodedRows},
        folds::{self, Fold},
        raw::RawBatch,
    },
    stats::buckets,
};

const EVEN_BANDS: usize = 8;

/// Slopes are taken over this share of the typical residual, to each side.
const WINDOW_SHARE: f64 = 0.3;

/// The sample is in order of hash, so its first rows are a sample too. These suffice for a quantile.
const ROWS_FOR_QUANTILES: usize = 1 << 16;

const SLIGHT_INFLATION: f64 = 8.0;

/// Passes over rows in memory take this many at a time, which keeps their vectors in the cache.
const BLOCK_ROWS: usize = 8192;

#[derive(Clone)]
pub(crate) struct EncodedSample {
    block: Block,
    /// How many rows of the input each row stands for.
    pub counts: Vec<f64>,
    /// Fitting rows per sample row; none when the sample is all of them.
    pub inflation: Option<f64>,
    compiled: Vec<Arc<RoundTables>>,
}

impl EncodedSample {
    pub fn new(encoder: &Encoder, profile: &Profile) -> Self {
        let config = &encoder.resolved.config;
        let rows = profile.sample.to_rows(config);
        let block = encoder.finish(RawBatch::of(&rows, config, &folds::unsplit(&rows))).remove(0);
        let counts = profile.sample.counts(config);
        let inflation =
            (!profile.sample.is_complete()).then(|| profile.folds[0].rows as f64 / counts.iter().sum::<f64>());
        Self { block, counts, inflation, compiled: Vec::new() }
    }

    /// A smaller sample: its first rows.
    pub fn first(&self, rows: usize) -> Self {
        let rows = Vec::from_iter(0..rows.min(self.counts.len()) as u32);
        let block = self.block.gather(&rows, self.block.weights.gather(&rows).unpack());
        Self { block, counts: gather(&self.counts, &rows), inflation: None, compiled: self.compiled.clone() }
    }

    /// A table of its own, in which each row has a new count.
    pub fn subset(&self, counts: &[f64]) -> Self {
        let (rows, weights) =
            (positions(counts.iter().map(|&count| u8::from(count > 0.0)).collect()), self.block.weights.unpack());
        let weight = |&row: &u32| weights[row as usize] * counts[row as usize] / self.counts[row as usize];
        let block = self.block.gather(&rows, rows.iter().map(weight).collect());
        Self { block, counts: gather(counts, &rows), inflation: None, compiled: Vec::new() }
    }

    /// Its rows as a pass reads them: each copy on its own, unless it is part of a count weight.
    pub fn blocks(&self, encoder: &Encoder, fold: Fold) -> Vec<Block> {
        let (has_counts, weights) = (encoder.resolved.config.has_counts(), self.block.weights.unpack());
        let copies = |row: u32| if has_counts { 1.0 } else { self.counts[row as usize] };
        let rows: Vec<u32> =
            (0..self.counts.len() as u32).flat_map(|row| repeat_n(row, copies(row) as usize)).collect();
        let weight = |&row: &u32| weights[row as usize] / copies(row);
        let block = |rows: &[u32]| Block { fold, ..self.block.gather(rows, rows.iter().map(weight).collect()) };
        rows.chunks(BLOCK_ROWS).map(block).collect()
    }

    /// Empty without a split key.
    pub fn clusters(&self) -> Vec<Code> {
        self.block.clusters.unpack(|cluster| cluster as Code)
    }

    pub fn after(&mut self, encoder: &Encoder, rounds: &[Round]) -> Result<EncodedRows, MethodError> {
        for round in rounds.iter().skip(self.compiled.len()) {
            self.compiled.push(encoder.compile(round)?);
        }
        Ok(self.block.after(&self.compiled[..rounds.len()]))
    }

    /// Its first rows before any round, and the rounds so far.
    pub fn first_rows(&mut self, rows: usize) -> (EncodedRows, &[Arc<RoundTables>]) {
        (self.block.after(&[]).truncated(rows), &self.compiled)
    }

    /// Whether what was fitted to the sample's noise is lost among the other rows.
    pub fn is_slight(&self) -> bool {
        self.inflation.is_some_and(|inflation| inflation >= SLIGHT_INFLATION)
    }

    /// A complete sample is used whole, so that a count weight equals copies.
    pub fn enough(&self) -> usize {
        self.inflation.map_or(usize::MAX, |_| ROWS_FOR_QUANTILES).min(self.counts.len())
    }

    pub fn even_edges(&self, levels: &[Level], bands: usize) -> Vec<Level> {
        even_edges(&levels[..self.enough()], &self.counts, bands)
    }

    /// Even bands, and one more for the rows at either end of the clamp, whose true level is unknown.
    pub fn band_edges(&self, levels: &[Level], scale: &Scale) -> Vec<Level> {
        self.edges_with_ends(levels, scale, EVEN_BANDS)
    }

    /// The same for any number of even bands.
    pub fn edges_with_ends(&self, levels: &[Level], scale: &Scale, bands: usize) -> Vec<Level> {
        let mut edges = self.even_edges(levels, bands);
        let (lowest, highest) = scale.level_range();
        for end in [lowest, highest] {
            let rows: f64 =
                levels.iter().zip(&self.counts).filter(|(level, _)| **level == end).map(|(_, rows)| rows).sum();
            let others = levels.iter().copied().filter(|&level| level != end);
            if rows * self.inflation.unwrap_or(1.0) >= MIN_GROUP_ROWS {
                edges.extend(others.min_by_key(|level| level.abs_diff(end)).map(|next| (end + next).div_euclid(2) + 1));
            }
        }
        edges.sort_unstable();
        edges.dedup();
        edges
    }

    /// The half-width, in levels, over which slopes are taken.
    pub fn window(&self, rows: &PartRows, scale: &Scale) -> f64 {
        let residuals =
            rows.outputs.iter().zip(&rows.labels).map(|(&output, label)| (output - label).abs() / scale.gain(output));
        let typical = buckets::quantile_of(residuals.take(self.enough()), &self.counts, 0.5);
        let most = if scale.link == Link::Identity { f64::from(1 << 26) } else { scale.step.recip() };
        (WINDOW_SHARE * typical.min(most)).round().max(4.0)
    }
}

/// The edges of about this many bands of equal size.
pub(crate) fn even_edges(levels: &[Level], counts: &[f64], bands: usize) -> Vec<Level> {
    let distinct = buckets::distinct(levels.iter().map(|&level| f64::from(level)), counts);
    let counts: Vec<f64> = distinct.iter().map(|(_, count)| *count).collect();
    let edge = |cut: usize| ((distinct[cut - 1].0 + distinct[cut].0) / 2.0).floor() as Level + 1;
    buckets::cuts(&counts, bands).into_iter().map(edge).collect()
}
