//! How far chance alone can take the gap of some rows, and the intervals that follow from it.

use super::{
    gap_sums::GapSums,
    sums::{AuditScope, PartSums},
};
use crate::stats::{scatter::Scatter, tails};

/// Until this many bounded terms have been seen on a side, the next may be as large as the bound allows.
pub(super) const ENOUGH_TERMS: f64 = 30.0;

/// ln 0.025
const EACH_END_OF_INTERVAL: f64 = -3.688_879_454_113_936;

const HALVINGS: usize = 16;
const MOST_DOUBLINGS: usize = 24;

/// Some of a group's rows: those in a run of bands.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub totals: GapSums,
    /// How many times the variance of independent rows is usual for such a group.
    pub inflation: f64,
    /// Between the values of a split key, and between periods.
    pub scatters: [Option<Scatter>; 2],
}

pub(super) struct Noise {
    is_count: bool,
    is_bounded: bool,
    share: Option<f64>,
    /// The size of the negative terms that make up their variance, and of the positive ones.
    term_sizes: [f64; 2],
    /// The variance of V over all rows.
    usual_variance: f64,
}

impl Noise {
    pub fn new(scope: AuditScope, sums: &PartSums, all: &GapSums) -> Self {
        let term_sizes = sums.moments.each_ref().map(|[count, squares, cubes]| {
            let seen = if squares.value() > 0.0 { cubes.value() / squares.value() } else { 0.0 };
            let is_unsure = scope.is_bounded() && count.value() < ENOUGH_TERMS;
            if is_unsure { seen.max(all.weight_squared / all.weight) } else { seen }
        });
        Self {
            is_count: scope.is_count(),
            is_bounded: scope.is_bounded(),
            share: scope.share(),
            term_sizes,
            usual_variance: all.squares_about(all.mean_gap()) / all.weight_squared,
        }
    }

    /// Whether, of many rows, about three or fewer make up the variance.
    pub fn is_ruled_by_few(&self, all: &GapSums) -> bool {
        let largest = self.term_sizes[0].max(self.term_sizes[1]);
        !self.is_bounded && all.rows > ENOUGH_TERMS && 3.0 * largest * largest > all.squares
    }

    /// For a bounded V: the expected weight of the outcome that lowers it, and of the one that raises it.
    pub fn outcomes(&self, totals: &GapSums) -> [f64; 2] {
        match self.share {
            Some(share) => [(1.0 - share) * totals.weight, share * totals.weight],
            None => [totals.predictions, totals.weight - totals.predictions],
        }
    }

    /// The variance of Σ wV that independent rows with these labels have.
    pub fn seen_variance(&self, totals: &GapSums) -> f64 {
        let [lowering, raising] = self.outcomes(totals);
        match self.is_count {
            true => ((lowering - totals.gap) * (raising + totals.gap) / totals.weight).min(totals.variance).max(0.0),
            false => totals.squares_about(totals.mean_gap()),
        }
    }

    /// The standard deviation of the mean of V that the Kuiper statistic is measured in.
    pub fn kuiper_sigma(&self, run: &Run) -> f64 {
        let variance = if self.is_bounded { run.totals.variance } else { self.seen_variance(&run.totals) };
        (variance * run.inflation).sqrt() / run.totals.weight
    }

    /// A quick z² for an excess, as if the sum were normal, and again with Bernstein's allowance for rare terms.
    pub fn rough_scores(&self, totals: &GapSums, side: f64, excess: f64) -> [f64; 2] {
        let (variance, term) = match self.is_count {
            true => (totals.variance, 1.0),
            false => (totals.squares, 2.0 * self.term_sizes[usize::from(side < 0.0)]),
        };
        [variance, variance + term * excess / 3.0].map(|variance| excess * excess / (variance + f64::MIN_POSITIVE))
    }

    /// How far Σ wV lies beyond a mean of `margin`, on `side` (±1). A label that equals its quantile may count as
    /// either.
    pub fn excess(totals: &GapSums, side: f64, margin: f64) -> f64 {
        side * totals.gap - margin * totals.weight - if side > 0.0 { totals.ties } else { 0.0 }
    }

    /// The log of the chance of a gap this far out on `side`, were the true gap only `margin` on that side.
    pub fn tail(&self, run: &Run, side: f64, margin: f64) -> f64 {
        let Run { totals, inflation, scatters } = run;
        let excess = Self::excess(totals, side, margin);
        let by_rows = if self.is_count {
            let (outcomes, moved) = (self.outcomes(totals), margin * totals.weight);
            let (expected, others) =
                (outcomes[usize::from(side > 0.0)] + moved, outcomes[usize::from(side < 0.0)] - moved);
            let variance = totals.variance + moved.abs();
            tails::count(excess / inflation, expected / inflation, others / inflation, variance / inflation)
        } else {
            // A group that varies more than usual is taken to have larger rare terms too.
            let spread = self.seen_variance(totals) / (self.usual_variance * totals.weight_squared + f64::MIN_POSITIVE);
            let stretch = if self.is_bounded { 1.0 } else { spread.max(1.0).sqrt() };
            let opposing = stretch * self.term_sizes[usize::from(side < 0.0)];
            tails::empirical(excess / inflation, totals.squares_about(side * margin) / inflation, opposing)
        };
        let by_clusters = scatters.iter().flatten().map(|&Scatter { squares, concentration }| {
            let t = excess * ((1.0 - concentration).max(0.0) / (squares + f64::MIN_POSITIVE)).sqrt();
            tails::of_clusters(t.min(1e150), concentration.recip() - 1.0)
        });
        by_clusters.fold(by_rows, f64::max)
    }

    /// The 95% interval of the mean of V. An end is None where the rows are too few to bound it.
    pub fn interval(&self, run: &Run) -> [Option<f64>; 2] {
        // Wrong predictions say nothing of the labels' variance.
        let run = Run { totals: GapSums { variance: f64::INFINITY, ties: 0.0, ..run.totals }, ..*run };
        let gap = run.totals.mean_gap();
        [1.0, -1.0].map(|side| {
            let is_rejected = |distance: f64| self.tail(&run, side, side * gap - distance) < EACH_END_OF_INTERVAL;
            let room = self.room(&run.totals, -side).map(|room| (room + side * gap).max(0.0));
            first_true(is_rejected, self.step(&run), room).or(room).map(|distance| gap - side * distance)
        })
    }

    /// The least gap over all of a run, in the harder direction that has one, whose tail beyond `tolerance` would be
    /// under `level`.
    pub fn detectable(&self, run: &Run, tolerance: f64, level: f64) -> Option<f64> {
        let seen = &run.totals;
        let on_side = |side: f64| {
            let is_found = |distance: f64| {
                let moved = side * (tolerance + distance) - seen.mean_gap();
                let (gap, cross) = (seen.gap + moved * seen.weight, seen.cross + moved * seen.weight_squared);
                let totals = GapSums { gap, cross, squares: seen.squares_about(-moved), ..*seen };
                self.tail(&Run { totals, ..*run }, side, tolerance) < level
            };
            let room = self.room(seen, side).map(|room| (room - tolerance).max(0.0));
            first_true(is_found, self.step(run), room).map(|distance| tolerance + distance)
        };
        [1.0, -1.0].into_iter().filter_map(on_side).reduce(f64::max)
    }

    /// The largest gap on `side` that a bounded V can have.
    fn room(&self, totals: &GapSums, side: f64) -> Option<f64> {
        self.is_bounded.then(|| self.outcomes(totals)[usize::from(side < 0.0)] / totals.weight)
    }

    /// A distance in gaps to start a search from.
    fn step(&self, Run { totals, .. }: &Run) -> f64 {
        let term = if self.is_count { 1.0 } else { self.term_sizes[0].min(self.term_sizes[1]) };
        ((self.seen_variance(totals).sqrt() + term) / totals.weight).max(totals.mean_gap().abs() * 1e-6).max(1e-150)
    }
}

/// The least distance, up to `most`, from which `holds` is true.
fn first_true(holds: impl Fn(f64) -> bool, step: f64, most: Option<f64>) -> Option<f64> {
    let doublings = (0..MOST_DOUBLINGS).map(|doubling| (step * f64::from(1 << doubling)).min(most.unwrap_or(f64::MAX)));
    let (mut low, mut high) = (0.0, doublings.into_iter().find(|&distance| holds(distance))?);
    for _ in 0..HALVINGS {
        let middle = (low + high) / 2.0;
        *if holds(middle) { &mut high } else { &mut low } = middle;
    }
    Some(high)
}
