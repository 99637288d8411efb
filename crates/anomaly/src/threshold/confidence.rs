//! How likely a score is to be flagged if the rows were drawn again (ExCeeD; Perini, Vercruyssen and Davis, 2020).
//!
//! Of n rows, the k = ⌊nγ⌋ highest are flagged. If a share q of all scores lies above a row's, it is flagged with the
//! chance P = Pr[Binomial(n, q) < k]. Where γ is uncertain, P is averaged over its posterior.

use super::contamination::Contamination;
use crate::special::{beta_tails, bisect};

pub(super) struct Stability {
    rows: f64,
    /// The possible values of k, each with its chance.
    flagged: Vec<(f64, f64)>,
}

impl Stability {
    pub fn new(rows: u64, contamination: &Contamination) -> Self {
        let rows = rows as f64;
        let all: Vec<(f64, f64)> =
            contamination.0.iter().map(|&(share, chance)| ((rows * share).floor(), chance)).collect();
        let pooled = |same: &[(f64, f64)]| (same[0].0, same.iter().map(|(_, chance)| chance).sum());
        Self { rows, flagged: all.chunk_by(|a, b| a.0 == b.0).map(pooled).collect() }
    }

    /// 1 − P and P, each exact where it is small.
    fn chances(&self, above: f64) -> (f64, f64) {
        // By Bernstein's inequality, a count further than this from its mean has a chance under 1e-20.
        let reach = 10.0 * (self.rows * above * (1.0 - above)).sqrt() + 35.0;
        self.flagged.iter().fold((0.0, 0.0), |(passed, flagged), &(k, chance)| {
            let (no, yes) = match k - self.rows * above {
                gap if k == 0.0 || gap < -reach => (1.0, 0.0),
                gap if gap > reach => (0.0, 1.0),
                _ => beta_tails(k, self.rows - k + 1.0, above),
            };
            (passed + chance * no, flagged + chance * yes)
        })
    }

    /// |2P − 1| for a score that `rank` rows do not exceed.
    pub fn confidence(&self, rank: u64) -> f64 {
        let (passed, flagged) = self.chances((self.rows + 1.0 - rank as f64) / (self.rows + 2.0));
        (2.0 * ((1.0 - passed.min(flagged)) - 0.5)).max(0.0)
    }

    /// The shares q between which both P and 1 − P are at least `tail`.
    pub fn doubtful_shares(&self, tail: f64) -> (f64, f64) {
        (
            bisect(0.0, 1.0, |above| self.chances(above).0 >= tail),
            bisect(0.0, 1.0, |above| self.chances(above).1 < tail),
        )
    }

    /// The ranks outside which the confidence rounds to 1.
    pub fn doubtful_ranks(&self) -> (u64, u64) {
        let (least, most) = self.doubtful_shares(1e-17);
        let rank = |above: f64| (self.rows + 1.0 - above * (self.rows + 2.0)).clamp(1.0, self.rows);
        (rank(most).floor() as u64, rank(least).ceil() as u64)
    }
}
