//! ReCal (arXiv 2608.23638): round the threshold up to a shared grid, so that two samples give the very same one.

use levelset_model::conformal::Coverage;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    error::MethodError,
    stats::{
        buckets,
        hash::{mix, uniform},
    },
};

/// Where the quantile is one tied value, the grid is this share of it.
const TIED_WIDTH: f64 = 1.0 / 1024.0;

/// What the sites agree on beforehand.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Protocol {
    /// Without one, the grid is fixed and two sites land at most one step apart.
    pub seed: Option<u64>,
    /// ρ: the chance that two sites' thresholds differ.
    pub disagreement: f64,
    /// ε: the coverage that may be given beyond the target.
    pub excess: f64,
    /// δ: the chance that the bounds fail.
    pub failure: f64,
    /// κ: the greatest density of the score near the threshold, over the least.
    pub density_ratio: f64,
    pub planned_rows: Option<u64>,
    pub grid_width: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Plan {
    pub rows_needed: u64,
    /// From a pilot.
    pub density: Option<f64>,
    pub grid_width: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Replication {
    pub fingerprint: String,
    pub grid_width: f64,
    pub grid_offset: f64,
    /// The threshold is this many widths from the offset.
    pub grid_point: i64,
    pub rows_needed: u64,
    pub enough_rows: bool,
    /// From this site's own estimate of the density; none without a seed.
    pub disagreement_bound: Option<f64>,
}

/// Scores, each with how many rows it stands for.
pub(super) struct Scores {
    pub values: Vec<f64>,
    pub counts: Vec<f64>,
}

impl Scores {
    /// The quantiles that lie this share of the smaller tail under the coverage, at it, and above it.
    fn around(&self, coverage: Coverage, reach: f64) -> [f64; 3] {
        let distinct = buckets::distinct(self.values.iter().copied(), &self.counts);
        [-reach, 0.0, reach].map(|side| buckets::quantile(&distinct, coverage.share() + side * coverage.smaller_tail()))
    }

    /// The paper's estimate: one half places a window, and the other is counted in it. None where scores are tied.
    fn pilot_density(&self, coverage: Coverage) -> Option<f64> {
        let half = self.values.len() / 2;
        let first = Scores { values: self.values[..half].to_vec(), counts: self.counts[..half].to_vec() };
        let [low, middle, high] = first.around(coverage, 0.25);
        let second = self.values[half..].iter().zip(&self.counts[half..]);
        let near: f64 =
            second.filter(|(value, _)| (*value - middle).abs() <= (high - low) / 2.0).map(|(_, count)| count).sum();
        (high > low).then(|| near.max(1.0) / ((high - low) * self.counts[half..].iter().sum::<f64>()))
    }

    /// From all rows and a wider window, since here the noise itself sets sites apart.
    fn own_density(&self, coverage: Coverage) -> Option<f64> {
        let [low, _, high] = self.around(coverage, 0.5);
        (high > low).then(|| coverage.smaller_tail() / (high - low))
    }
}

/// Bₙ: how far apart, in coverage, two sites' order statistics lie on average.
fn spread(coverage: Coverage, rows: u64) -> f64 {
    (2.0 * coverage.share() * coverage.miss_rate() / rows as f64).sqrt() + std::f64::consts::SQRT_2 / rows as f64
}

impl Protocol {
    pub fn rows_needed(&self, coverage: Coverage) -> u64 {
        let Protocol { disagreement, excess, failure, density_ratio, .. } = *self;
        let (confidence, steepness) = (libm::log(2.0 / failure), 32.0 * density_ratio * density_ratio);
        let needed = match self.seed {
            Some(_) => (steepness * coverage.share() * coverage.miss_rate() / (disagreement * disagreement))
                .max(8.0 * confidence),
            None => steepness * confidence,
        };
        // A whole number must not round up for the last bit of a float.
        (needed / (excess * excess) * (1.0 - 1e-12)).ceil() as u64
    }

    pub fn plan(&self, coverage: Coverage) -> Plan {
        Plan { rows_needed: self.rows_needed(coverage), density: None, grid_width: None }
    }

    pub(super) fn plan_from(&self, coverage: Coverage, pilot: &Scores) -> Result<Plan, MethodError> {
        let density = pilot.pilot_density(coverage).ok_or_else(|| {
            MethodError::Unsuitable(
                "the pilot's scores are too few or too tied near the threshold to have a density; \
                 give more rows, or choose a --grid-width under the gap between tied scores"
                    .into(),
            )
        })?;
        let plan = self.plan(coverage);
        let width = self.width(coverage, self.planned_rows.unwrap_or(plan.rows_needed), density);
        // Three digits, so that it can be passed on by hand.
        Ok(Plan { density: Some(density), grid_width: format!("{width:.2e}").parse().ok(), ..plan })
    }

    fn width(&self, coverage: Coverage, rows: u64, density: f64) -> f64 {
        match self.seed {
            Some(_) => 2.0 * self.density_ratio * spread(coverage, rows) / (density * self.disagreement),
            None => self.excess / (2.0 * density),
        }
    }

    fn uniform(&self, purpose: u64) -> f64 {
        self.seed.map_or(0.0, |seed| uniform(mix(seed, purpose)))
    }

    /// A site's own width, rounded to a shared ladder of doublings so that most sites arrive at the same one.
    fn own_width(&self, coverage: Coverage, rows: u64, density: Option<f64>, statistic: f64) -> f64 {
        let tied = if statistic == 0.0 { TIED_WIDTH } else { statistic.abs() * TIED_WIDTH };
        let width = density.map_or(tied, |density| self.width(coverage, self.planned_rows.unwrap_or(rows), density));
        libm::exp2((libm::log2(width) - self.uniform(1)).round() + self.uniform(1))
    }

    /// The threshold for the order statistic of `rows` scores, of which `sample` is a sample.
    pub(super) fn round(
        &self,
        coverage: Coverage,
        statistic: f64,
        rows: u64,
        sample: &Scores,
    ) -> Result<(f64, Replication), MethodError> {
        let density = sample.own_density(coverage);
        let grid_width = self.grid_width.unwrap_or_else(|| self.own_width(coverage, rows, density, statistic));
        let grid_offset = grid_width * self.uniform(0);
        let value = |point: i64| grid_offset + grid_width * point as f64;
        let near = ((statistic - grid_offset) / grid_width).clamp(-1e15, 1e15).floor() as i64;
        let is_first_above = |&point: &i64| value(point - 1) < statistic && statistic <= value(point);
        let grid_point = (near - 1..=near + 2).find(is_first_above).ok_or_else(|| {
            MethodError::Unsuitable(format!(
                "a grid of width {grid_width:e} is too fine for scores near {statistic}; raise --grid-width"
            ))
        })?;

        let words = [coverage.share().to_bits(), grid_width.to_bits(), grid_offset.to_bits(), grid_point as u64];
        let bound = |density: f64| (self.density_ratio * spread(coverage, rows) / (density * grid_width)).min(1.0);
        let rows_needed = self.rows_needed(coverage);
        let replication = Replication {
            fingerprint: format!("{:016x}", xxh3_64(words.map(u64::to_le_bytes).as_flattened())),
            grid_width,
            grid_offset,
            grid_point,
            rows_needed,
            enough_rows: rows >= rows_needed,
            disagreement_bound: self.seed.and(density).map(bound),
        };
        Ok((value(grid_point), replication))
    }

    pub(super) fn warnings(&self, replication: &Replication, rows: u64) -> Vec<String> {
        let Replication { rows_needed, enough_rows, disagreement_bound, grid_width, .. } = *replication;
        let mut warnings = Vec::new();
        if !enough_rows {
            let (aim, cost) = match self.seed {
                Some(_) if self.grid_width.is_none() => {
                    ("agreement", "The grid is coarser instead, so coverage may be well above the target")
                }
                Some(_) => ("agreement", "Sites may differ more often, or cover more"),
                None => ("agreement to one step", "Sites may land further apart"),
            };
            warnings.push(format!(
                "{rows} rows are too few for the {aim} asked for within an excess coverage of {}: that needs {rows_needed}. {cost}.",
                self.excess
            ));
        }
        if let Some(bound) = disagreement_bound.filter(|&bound| bound > self.disagreement) {
            warnings.push(format!(
                "With {rows} rows and a grid of width {grid_width}, two sites may differ with a chance of up to {bound:.2}, \
                 not {}; add rows or raise --grid-width.",
                self.disagreement
            ));
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    const PAPER: Protocol = Protocol {
        seed: Some(0),
        disagreement: 0.1,
        excess: 0.02,
        failure: 0.05,
        density_ratio: 1.0,
        planned_rows: None,
        grid_width: None,
    };

    fn ninety() -> Coverage {
        "0.9".parse().unwrap()
    }

    #[test]
    fn the_planner_gives_the_papers_sizes() {
        assert_eq!(PAPER.rows_needed(ninety()), 720_000);
        assert_eq!(Protocol { disagreement: 0.9, ..PAPER }.rows_needed(ninety()), 73_778);
        assert_eq!(Protocol { seed: None, ..PAPER }.rows_needed(ninety()), 295_111);
    }

    #[test]
    fn the_plug_in_width_is_the_papers() {
        assert_eq!(ninety().rank(25_001), 22_501);
        assert!((spread(ninety(), 25_000) - 0.00273985).abs() < 1e-8);
        assert!((PAPER.width(ninety(), 25_000, 1.0) - 0.054797).abs() < 1e-6);
        assert!((Protocol { density_ratio: 1.5, ..PAPER }.width(ninety(), 25_000, 1.0) - 0.082196).abs() < 1e-6);
    }

    /// The share of pairs of sites that differ, and the mean coverage, with uniform scores and a fresh seed per pair.
    fn pairs(rows: u64, width: f64) -> (f64, f64) {
        const PAIRS: u32 = 100_000;
        let (mut rng, rank) = (StdRng::seed_from_u64(1), ninety().rank(rows + 1));
        let statistic = rand_distr::Beta::new(rank as f64, (rows + 1 - rank) as f64).unwrap();
        let (mut differing, mut coverage) = (0, 0.0);
        for seed in 0..PAIRS {
            let protocol = Protocol { seed: Some(seed.into()), grid_width: Some(width), ..PAPER };
            let nothing = Scores { values: Vec::new(), counts: Vec::new() };
            let [a, b] = [(); 2].map(|()| protocol.round(ninety(), rng.sample(statistic), rows, &nothing).unwrap());
            assert_eq!(a.0 == b.0, a.1.fingerprint == b.1.fingerprint);
            differing += u32::from(a.0 != b.0);
            coverage += a.0;
        }
        (f64::from(differing) / f64::from(PAIRS), coverage / f64::from(PAIRS))
    }

    #[test]
    fn sites_differ_and_cover_as_simulated() {
        let table =
            [(0.054797, 0.039, 0.927), (0.082196, 0.026, 0.941), (0.026833, 0.080, 0.913), (0.040249, 0.053, 0.920)];
        for (width, mismatch, coverage) in table {
            let found = pairs(25_000, width);
            assert!((found.0 - mismatch).abs() < 0.003 && (found.1 - coverage).abs() < 0.001, "{width}: {found:?}");
        }
        let with_four_times_the_rows = pairs(100_000, 0.026833).0;
        assert!((with_four_times_the_rows - 0.040).abs() < 0.003, "{with_four_times_the_rows}");
    }
}
