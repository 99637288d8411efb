//! Calibration with `--time`. Rows of a period share its luck, so a new period is not just more rows like these.

use std::collections::BTreeMap;

use levelset_model::period::Period;
use serde::{Deserialize, Serialize};

use super::counts::Scope;
use crate::{
    aggregate::{encoder::Encoder, statistic::Statistic},
    rows::{block::EncodedRows, folds::Fold},
};

/// With fewer periods, the worst of them says little of the next.
const FEW_PERIODS: usize = 5;

/// How coverage varied between the periods that a threshold was calibrated on.
#[derive(Debug, Serialize)]
pub struct PeriodCoverage {
    /// How many periods those were.
    pub periods: usize,
    /// The coverage of the worst.
    pub lowest: f64,
    /// The coverage of the best.
    pub highest: f64,
}

/// For each period, the mass that is covered and the mass that is missed.
pub(super) type PeriodMasses = BTreeMap<Period, [u64; 2]>;

/// Asks for the [`PeriodMasses`] when a measure is covered up to `most`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PeriodCounts {
    pub(super) scope: Scope,
    pub(super) most: f64,
}

impl Statistic for PeriodCounts {
    const NAME: &'static str = "ScorePeriods";
    type Partial = PeriodMasses;

    fn uses(&self, fold: Fold) -> bool {
        self.scope.uses(fold)
    }

    fn empty(&self, _: &Encoder) -> PeriodMasses {
        PeriodMasses::new()
    }

    fn update(&self, partial: &mut PeriodMasses, encoder: &Encoder, rows: EncodedRows) {
        let measured = self.scope.measured(encoder, &rows);
        for ((&period, &value), &mass) in rows.periods.iter().zip(&measured.values).zip(&measured.masses) {
            if mass > 0 {
                partial.entry(period).or_default()[usize::from(value > self.most)] += mass;
            }
        }
    }

    fn merge(partial: &mut PeriodMasses, other: PeriodMasses) {
        for (period, [covered, missed]) in other {
            let own = partial.entry(period).or_default();
            *own = [own[0] + covered, own[1] + missed];
        }
    }
}

/// The mass to cover beyond the target, so that it would still be met with one more period as bad as the worst.
///
/// Conformal risk control (Angelopoulos et al., 2024) adds a period that misses every row, which needs nine periods for
/// a coverage of 0.9 and makes all answers far wider. The worst that was seen stands in for that bound.
pub(super) fn allowance(masses: &PeriodMasses, miss_rate: f64) -> f64 {
    let excess = |&[covered, missed]: &[u64; 2]| missed as f64 - miss_rate * (covered + missed) as f64;
    let total: u64 = masses.values().flatten().sum();
    masses.values().map(excess).fold(0.0, f64::max).min(miss_rate * total as f64 / 2.0)
}

impl PeriodCoverage {
    pub(super) fn of(masses: &PeriodMasses) -> Self {
        let shares = || masses.values().map(|&[covered, missed]| covered as f64 / (covered + missed) as f64);
        Self { periods: masses.len(), lowest: shares().fold(1.0, f64::min), highest: shares().fold(0.0, f64::max) }
    }

    pub(super) fn note(&self) -> String {
        let Self { periods, lowest, highest } = self;
        match *periods < FEW_PERIODS {
            true => format!(
                "There are too few periods to calibrate on ({periods}) to show how periods differ, so a new one may be far from the target."
            ),
            false => format!(
                "Coverage is meant to hold on average over periods like these, not in each: in {periods} it ran from {lowest:.3} to {highest:.3}."
            ),
        }
    }
}
