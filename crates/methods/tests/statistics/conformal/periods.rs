//! Calibration with `--time`, against the true coverage of new periods.

use rand::{SeedableRng, rngs::StdRng};
use statrs::distribution::{ContinuousCDF, Normal};

use super::*;
use crate::{
    rates::*,
    world::{mean, normal, rows},
};

const SHOPS: usize = 4;

/// A score's logarithm is normal. Each shop has a shock of this size each day, and the first has a lasting `shift`.
fn days(count: usize, seed: u64, shock: f64, shift: f64) -> Rows {
    let mut rng = StdRng::seed_from_u64(seed + 1000);
    let shocks: Vec<[f64; SHOPS]> = (0..count).map(|_| [(); SHOPS].map(|()| shock * normal(&mut rng))).collect();
    let mut days = (0..count).cycle();
    let mut rows = rows(8000, SHOPS, seed, |shop, _, rng| {
        (0.0, (shocks[days.next().unwrap()][shop] + shift * f64::from(shop == 0) + normal(rng)).exp())
    });
    rows.features.truncate(1);
    Rows { periods: Some((0..8000).map(|row| row % count as i32).collect::<Vec<_>>().into()), ..rows }
}

/// Each shop's true coverage in a new period.
fn coverages(model: &ConformalModel, shock: f64, shift: f64) -> Vec<f64> {
    let shops = arrow::array::StringArray::from_iter_values((0..SHOPS).map(|shop| shop.to_string()));
    let covered = |(shop, threshold): (usize, f64)| {
        Normal::new(shift * f64::from(shop == 0), shock.hypot(1.0)).unwrap().cdf(threshold.ln())
    };
    thresholds(model, &[Arc::new(shops)]).into_iter().enumerate().map(covered).collect()
}

fn multivalid() -> CalibrationConfig {
    design(ConformalMethod::Multivalid { depth: 1, holdout: Some(0.25), tolerance: Tolerance::default() })
}

#[test]
fn new_periods_are_covered_on_average_and_their_luck_is_not_patched() {
    for config in [design(ConformalMethod::Split), multivalid()] {
        let runs: Vec<_> = (0..40).map(|seed| calibrated(&config, &[days(20, seed, 0.5, 0.0)]).unwrap()).collect();
        let misses: Vec<f64> = runs.iter().map(|(model, _)| 1.0 - mean(coverages(model, 0.5, 0.0))).collect();
        assert_mean_at_most(0.1, &misses);
        assert!(mean(misses) > 0.08);
        assert_rate_at_most(0.05, runs.iter().map(|(_, report)| report.patches > 0));
    }
    let untimed = |seed| calibrated(&multivalid(), &[Rows { periods: None, ..days(20, seed, 0.5, 0.0) }]).unwrap().1;
    assert!((0..20).filter(|&seed| untimed(seed).patches > 0).count() > 5);
}

#[test]
fn a_lasting_difference_is_mended() {
    let worst = |seed| {
        let (model, report) = calibrated(&multivalid(), &[days(28, seed, 0.2, 1.5)]).unwrap();
        assert_eq!(report.period_coverage.unwrap().periods, 7);
        1.0 - coverages(&model, 0.2, 1.5)[0]
    };
    // One threshold for all rows misses a third of that shop's.
    assert_mean_at_most(0.12, &(0..10).map(worst).collect::<Vec<_>>());
}

#[test]
fn too_few_periods_get_one_threshold_and_a_note() {
    let report = calibrated(&multivalid(), &[days(2, 1, 0.2, 1.5)]).unwrap().1;
    assert_eq!(report.method, "split");
    assert!(report.notes.iter().any(|note| note.contains("too few periods")), "{:?}", report.notes);
}
