//! How much memory a method will take beside its cached rows, known before it starts.

use levelset_model::grid::Grid;

use super::{
    family::{AUDIT_BANDS, PERIOD_BLOCKS, USUAL_BANDS},
    first_pass::Profile,
    resolved::ResolvedConfig,
};
use crate::{
    config::{FeatureKind, Method, MethodConfig},
    rows::folds::CLUSTERS,
};

/// The rows of a batch, of which a thread holds a few copies.
const BATCH_ROWS: usize = 8192;

const SUM_BYTES: usize = size_of::<i64>();

/// What a search keeps beside each entry of the sums: how its patches have changed that entry.
const SEARCH_BYTES: usize = 5 * SUM_BYTES;

/// A search holds each sampled code packed, unpacked, and gathered for one group.
const SAMPLED_CODE_BYTES: usize = 6;

/// Estimates, in bytes. Passes and searches take turns, so the two do not add up.
#[derive(Clone, Copy, Debug)]
pub struct MemoryNeed {
    /// For each thread of a pass: its sums and its batch.
    pub per_thread: usize,
    /// For whoever turns the sums into patches or findings.
    pub search: usize,
}

impl Profile {
    /// The most memory that one thread takes to profile this many rows.
    pub fn thread_bytes(config: &MethodConfig, rows: u64) -> usize {
        let of_value = |kind: &FeatureKind| if matches!(kind, FeatureKind::Group { .. }) { 2 } else { 16 };
        let row_bytes: usize = config.features.iter().map(|feature| of_value(&feature.kind)).sum();
        Self::new(config).sample.most_bytes(rows) + rows.min(BATCH_ROWS as u64) as usize * row_bytes
    }
}

impl ResolvedConfig {
    /// Grows with the groups and the columns, and not with the rows.
    pub fn memory_need(&self) -> MemoryNeed {
        let (config, family) = (&self.config, self.joint.as_ref().map_or(&self.family, |joint| &joint.family));
        let lanes = self.parts[0].fitting_units.len();
        let by_cluster = 2 * CLUSTERS * usize::from(config.is_clustered());
        // The sums of a cell: in a pass, and in a search.
        let (summed, searched) = match config.method {
            Method::Audit { .. } => {
                let by_period = 2 * CLUSTERS * usize::from(config.time.is_some());
                let sums = (AUDIT_BANDS * 2 * (lanes - 1) + by_cluster + by_period) * self.parts.len() * SUM_BYTES;
                // The findings about the groups take about as much as their sums.
                (sums, 2 * sums)
            }
            Method::Cell { levels, .. } => [4 * usize::from(levels) * SUM_BYTES; 2].into(),
            _ if config.time.is_some() => (4 * PERIOD_BLOCKS * SUM_BYTES, 2 * 4 * PERIOD_BLOCKS * SUM_BYTES),
            _ => {
                let sums = (USUAL_BANDS * lanes + by_cluster) * SUM_BYTES;
                (sums + 2 * USUAL_BANDS * SUM_BYTES, sums + USUAL_BANDS * SEARCH_BYTES)
            }
        };
        let cells = |grids: &[Grid]| grids.iter().map(Grid::cells).sum::<usize>();
        let (sums, columns) = (summed * cells(&family.cover.grids), self.columns.len());
        let sample = self.sample_rows * columns * SAMPLED_CODE_BYTES;
        MemoryNeed {
            per_thread: sums + 4 * BATCH_ROWS * columns,
            search: sums.max(searched * cells(&family.grouping_sets)) + sample,
        }
    }
}
