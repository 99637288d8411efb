//! The count tables from which `apply` selects attributes.

use levelset_model::conformal::{Adaptive, Strata, Stratum, Variant};

use super::{counts::Measure, passes::Passes};
use crate::{aggregate::statistic::Aggregator, stats::student};

/// Ranks are exact among this many of the highest scores, and beyond them good to one part in as many.
const FINENESS: usize = 1000;
const MOST_RANKS: usize = 1 << 21;

/// The one-sided t-test that a level is missed more often than `miss_rate`.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub miss_rate: f64,
    pub level: f64,
}

impl Test {
    fn rejects(self, misses: u64, rows: u64) -> bool {
        if rows < 2 || misses == 0 || misses == rows {
            return rows >= 2 && misses == rows;
        }
        let (rate, freedom) = (misses as f64 / rows as f64, rows - 1);
        let t = (rate - self.miss_rate) / (rate * (1.0 - rate) / freedom as f64).sqrt();
        student::tail(t, freedom as f64) < self.level
    }

    /// The statistic rises with the misses. More than `rows` means that none is enough.
    fn fewest_misses(self, rows: u64) -> u64 {
        let (mut too_few, mut enough) = (0, rows + 1);
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            *(if self.rejects(middle, rows) { &mut enough } else { &mut too_few }) = middle;
        }
        enough
    }
}

/// `scores` are the distinct ones of the sample and the greatest of all, rising.
pub(super) fn tabulate<A: Aggregator>(
    passes: &mut Passes<A>,
    layout: &Strata,
    variant: Variant,
    test: Test,
    scores: &[f64],
) -> Result<Adaptive, A::Error> {
    let statistics = passes.statistics(layout, &Measure::Score)?;
    let around_marginal = |class: usize| {
        let threshold = statistics[layout.whole(class)].value.unwrap_or(f64::INFINITY);
        vec![threshold.next_down(), threshold]
    };
    let places = passes.count(layout, &Measure::Score, (0..layout.classes()).map(around_marginal).collect())?;
    let cuts = thinned(scores, layout.count());
    let ranks = variant.outliers.then(|| passes.count(layout, &Measure::Score, vec![cuts.clone()])).transpose()?;

    let mut strata = Vec::new();
    for (index, class, codes) in layout.all().filter(|(index, ..)| statistics[*index].mass > 0) {
        let rows = statistics[index].mass;
        strata.push(Stratum {
            significant_from: [rows, rows + 1].map(|rows| if codes.len() == 1 { test.fewest_misses(rows) } else { 0 }),
            class,
            codes,
            rows,
            threshold: statistics[index].value,
            at: places[index][1],
            above: places[index][2],
            ranks: ranks.as_ref().map_or(Vec::new(), |ranks| reached(&cuts, &ranks[index], rows)),
        });
    }
    Ok(Adaptive { variant, strata })
}

/// Scores at ranks from the top that grow geometrically, so that small p-values keep their precision.
fn thinned(scores: &[f64], strata: usize) -> Vec<f64> {
    let fineness = (MOST_RANKS / strata / 8).clamp(2, FINENESS);
    let ranks = std::iter::successors(Some(0), |rank| Some(rank + (rank / fineness).max(1)));
    let mut cuts: Vec<f64> = ranks.map_while(|rank| scores.iter().nth_back(rank).copied()).collect();
    cuts.reverse();
    cuts
}

/// For each cut whose bin has rows, the rows in that bin and above.
fn reached(cuts: &[f64], counts: &[u64], mut rows: u64) -> Vec<(f64, u64)> {
    let occupied = cuts.iter().zip(counts).filter(|(_, count)| **count > 0);
    let step = |(&cut, &count): (&f64, &u64)| {
        rows -= count;
        (cut, rows + count)
    };
    occupied.map(step).collect()
}
