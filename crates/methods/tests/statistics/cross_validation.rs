//! Small tables, which are fitted whole, and `auto`.

use levelset_methods::*;
use levelset_model::WeightKind;

use crate::{
    rates::{assert_mean_at_most, assert_rate_at_most},
    world::*,
};

#[test]
fn a_small_table_loses_no_rows_and_a_large_one_keeps_its_holdout() {
    let data = miscalibrated(4000, 1);
    let (model, report) = fit(&by_default("probability", Method::Span), &data);
    assert_eq!(model, fit(&design("probability"), &data).0);
    let folds = report.cross_validation.unwrap();
    assert_eq!((report.fit.rows, report.holdout.rows, folds.rows), (4000, folds.rows, 800 * folds.folds as u64));

    let report = fit(&by_default("probability", Method::Span), &miscalibrated(50_001, 1)).1;
    assert!(report.cross_validation.is_none() && report.fit.rows.abs_diff(40_000) < 400);
}

#[test]
fn the_claimed_gain_is_no_more_than_new_rows_get() {
    let world = |count: usize, seed: u64| {
        rows(count, 12, seed, |shop, _, rng| (0.4, coin(sigmoid(0.12 * shop as f64 - 1.0), rng)))
    };
    let (design, fresh) = (by_default("probability", Method::Span), world(100_000, 1000));
    let (mut excesses, mut flattery, mut misses) = (Vec::new(), Vec::new(), Vec::new());
    for seed in 0..60 {
        let (model, report) = fit(&design, &world(2000, seed));
        let gain = loss(&design, &fresh.predictions, &fresh) - loss(&design, &predict(&model, &fresh), &fresh);
        let excess = report.holdout.gain.unwrap() - gain;
        excesses.push(excess);
        flattery.push(report.fit.loss_before - report.fit.loss_after - gain);
        misses.push(excess > 1.645 * report.holdout.gain_standard_error.unwrap());
    }
    assert_mean_at_most(0.0, &excesses);
    assert_rate_at_most(0.05, misses);
    // The fitting rows' own figure would have failed.
    assert!(mean(flattery) > 0.002);
}

#[test]
fn the_folds_part_a_count_but_not_a_key() {
    let mut counted = rows(40, 2, 5, |_, _, _| (0.5, 0.0));
    counted.labels = (0..40).map(|row| f64::from(row % 2)).collect();
    counted.weights = Some(counted.labels.iter().map(|label| 60.0 - 20.0 * label).collect());
    let mut design = by_default("probability", Method::Span);
    design.features.clear();
    counted.features.clear();
    (design.roles.weight, design.roles.weights_are) = (Some("n".into()), WeightKind::Counts);
    let Holdout { rows: checked, gain, .. } = fit(&design, &counted).1.holdout;
    let truth = 2f64.ln() + 0.4 * 0.4f64.ln() + 0.6 * 0.6f64.ln();
    assert!(checked == 2000 && (gain.unwrap() - truth).abs() < 0.001, "{checked} {gain:?}");

    let single = rows(600, 2, 4, |_, _, rng| (0.5, coin(0.6, rng)));
    let mut design = by_default("probability", Method::Span);
    let independent = fit(&design, &single).1.holdout.gain_standard_error.unwrap();
    design.roles.split_by = Some("user".into());
    let holdout = fit(&design, &take(&single, &Vec::from_iter((0..5400).map(|row| row % 600)))).1.holdout;
    assert!(
        holdout.rows == 5400 && (holdout.gain_standard_error.unwrap() / independent - 1.0).abs() < 0.3,
        "{holdout:?}"
    );
}

/// A fault that neither column shows well by itself.
fn crossed(count: usize, seed: u64) -> Rows {
    rows(count, 4, seed, |shop, age, rng| {
        let logit = normal(rng) - 0.5;
        let error = if shop < 2 { 1.0 } else { -0.5 } * if (30.0..70.0).contains(&age) { 2.0 } else { -0.5 };
        (sigmoid(logit), coin(sigmoid(logit + error), rng))
    })
}

#[test]
fn auto_takes_the_better_method_and_fits_it_on_all_rows() {
    let shallow = |method: fn(ShiftConfig) -> Method| MethodConfig {
        depth: 1,
        method: method(ShiftConfig::default()),
        ..design("probability")
    };
    let data = crossed(6000, 1);
    let (model, report) = fit(&shallow(Method::Auto), &data);
    assert_eq!((report.method, report.fit.rows, report.improved), (MethodName::Boost, 6000, true));
    assert_eq!(model, fit(&shallow(Method::Boost), &data).0);
    let losses = report.cross_validation.unwrap().losses;
    assert!(losses[1].loss < losses[0].loss && Some(losses[1].loss) == report.holdout.loss_after);

    let one_shop = |seed: u64| rows(4000, 4, seed, |shop, _, rng| (0.3, coin(if shop == 0 { 0.6 } else { 0.3 }, rng)));
    let (fresh, auto, boost) = (one_shop(100), shallow(Method::Auto), shallow(Method::Boost));
    let fresh_loss =
        |design: &MethodConfig, seed| loss(design, &predict(&fit(design, &one_shop(seed)).0, &fresh), &fresh);
    assert!(mean((0..6).map(|seed| fresh_loss(&auto, seed) - fresh_loss(&boost, seed))) < 0.0);
}

#[test]
fn auto_leaves_calibrated_input_alone() {
    let design = MethodConfig { holdout: 0.0, ..by_default("probability", Method::Auto) };
    let calibrated = |seed: u64| rows(1000, 4, seed, |_, age, rng| (0.2 + age / 200.0, coin(0.2 + age / 200.0, rng)));
    assert_rate_at_most(0.05, (0..60).map(|seed| fit(&design, &calibrated(seed)).1.patches > 0));
}

#[test]
fn the_summary_says_when_auto_would_do_much_better() {
    let design = MethodConfig { depth: 1, ..by_default("probability", Method::Span) };
    let is_advised = |data: &Rows| fit(&design, data).1.notes.iter().any(|note| note.contains("--method auto"));
    assert!(is_advised(&crossed(6000, 1)));
    assert_rate_at_most(0.05, (0..20).map(|seed| is_advised(&miscalibrated(3000, seed))));
}
