use levelset_methods::*;
use rand::Rng;

use crate::{rates::assert_rate_at_most, world::*};

#[test]
fn each_property_reaches_its_known_value_in_every_group() {
    // For a standard normal: the 0.9-quantile, the 0.8-expectile, and any symmetric centre.
    for (property, offset) in [("mean", 0.0), ("quantile:0.9", 1.2816), ("expectile:0.8", 0.5492), ("huber:1.5", 0.0)] {
        let (centres, spreads) = ([-4.0, 0.0, 9.0], [1.0, 2.0, 4.0]);
        let data = rows(60_000, 3, 1, |shop, _, rng| (0.0, centres[shop] + spreads[shop] * normal(rng)));
        let (model, report) = fit(&design(property), &data);
        let outputs = predict(&model, &data);
        for shop in 0..3 {
            let error = shop_mean(&outputs, &data, shop) - (centres[shop] + offset * spreads[shop]);
            assert!(error.abs() < 0.06 * spreads[shop], "{property}, shop {shop}: {error}");
        }
        assert!(report.converged, "{property}");
    }
}

#[test]
fn more_rows_than_the_sample_holds_are_calibrated_too() {
    for (property, offset) in [("mean", 0.0), ("quantile:0.9", 1.2816)] {
        let data = rows(700_000, 20, 2, |shop, _, rng| (20.0, 15.0 + shop as f64 / 2.0 + normal(rng)));
        let mut design = design(property);
        design.method = Method::Span(ShiftConfig { tolerance: Tolerance::Absolute(0.002), ..ShiftConfig::default() });
        let (model, report) = fit(&design, &data);
        let outputs = predict(&model, &data);
        let errors =
            outputs.iter().zip(shops(&data)).map(|(output, shop)| (output - 15.0 - shop as f64 / 2.0 - offset).powi(2));
        assert!(mean(errors).sqrt() < 0.08, "{property}");
        assert!(report.rounds.len() < 15, "{property}: {} rounds", report.rounds.len());
    }
}

#[test]
fn calibrated_input_is_seldom_patched() {
    type Draw = fn(&mut rand::rngs::StdRng) -> (f64, f64);
    let worlds: [(&str, Draw); 4] = [
        ("probability", |rng| Some(rng.random_range(0.05..0.95)).map(|p| (p, coin(p, rng))).unwrap()),
        ("probability", |rng| Some(rng.random_range(0.001..0.003)).map(|p| (p, coin(p, rng))).unwrap()),
        ("quantile:0.9", |rng| {
            Some(rng.random_range(5.0..9.0)).map(|centre| (centre + 1.2816, centre + normal(rng))).unwrap()
        }),
        // Rare, heavy-tailed claims: E exp(Z) = e^½.
        ("mean", |rng| {
            Some(rng.random_range(1.0..3.0))
                .map(|size| (0.05 * size * 0.5f64.exp(), coin(0.05, rng) * size * normal(rng).exp()))
                .unwrap()
        }),
    ];
    for (property, draw) in worlds {
        let patched = (0..60)
            .filter(|&seed| fit(&design(property), &rows(6000, 30, seed, |_, _, rng| draw(rng))).1.patches > 0)
            .count();
        assert!(patched <= 5, "{property}: {patched} of 60");
    }
}

#[test]
fn errors_that_cancel_within_a_group_are_found() {
    let data =
        rows(100_000, 2, 3, |_, _, rng| if rng.random() { (0.01, coin(0.04, rng)) } else { (0.04, coin(0.01, rng)) });
    let outputs = predict(&fit(&design("probability"), &data).0, &data);
    let was_low =
        mean(outputs.iter().zip(&data.predictions).filter(|(_, input)| **input == 0.01).map(|(output, _)| *output));
    assert!((was_low - 0.04).abs() < 0.004, "{was_low}");
}

#[test]
fn a_group_that_is_off_tenfold_is_mended_under_the_log_link() {
    let data = rows(40_000, 5, 4, |shop, _, rng| {
        (10.0, rng.sample::<f64, _>(rand_distr::Exp1) * if shop == 0 { 100.0 } else { 10.0 })
    });
    let outputs = predict(&fit(&design("mean"), &data).0, &data);
    assert!((shop_mean(&outputs, &data, 0) / 100.0 - 1.0).abs() < 0.06);
    assert!((shop_mean(&outputs, &data, 1) / 10.0 - 1.0).abs() < 0.06);
}

#[test]
fn a_calm_group_is_not_hidden_by_a_noisy_one() {
    let data =
        rows(20_000, 2, 5, |shop, _, rng| (0.0, if shop == 0 { 0.3 + normal(rng) } else { 100.0 * normal(rng) }));
    let outputs = predict(&fit(&design("mean"), &data).0, &data);
    assert!((shop_mean(&outputs, &data, 0) - 0.3).abs() < 0.06);
}

#[test]
fn a_gap_within_the_tolerance_is_left() {
    let data = rows(100_000, 2, 6, |_, _, rng| (50.0, 50.2 + 0.1 * normal(rng)));
    assert_eq!(fit(&design("mean"), &data).1.patches, 0);
    let mut strict = design("mean");
    strict.method = Method::Span(ShiftConfig { tolerance: "0.01".parse().unwrap(), ..ShiftConfig::default() });
    assert!((mean(predict(&fit(&strict, &data).0, &data)) - 50.2).abs() < 0.011);
}

#[test]
fn tied_labels_under_a_quantile_end_with_a_lower_loss() {
    let data = rows(20_000, 2, 7, |shop, _, rng| (20.0, f64::from(rng.random_range(0..4)) + 3.0 * shop as f64));
    let (model, report) = fit(&design("quantile:0.9"), &data);
    let outputs = predict(&model, &data);
    assert!((shop_mean(&outputs, &data, 0) - 3.0).abs() < 0.3 && (shop_mean(&outputs, &data, 1) - 6.0).abs() < 0.3);
    assert!(report.patches < 300, "{}", report.patches);
}

#[test]
fn luck_shared_by_a_key_is_not_evidence() {
    let mut design = design("probability");
    design.roles.split_by = Some("user".into());
    let is_patched = |seed: u64| {
        let users = rows(300, 5, seed, |_, _, rng| (0.5, coin(0.5, rng)));
        fit(&design, &take(&users, &(0..6000).map(|row| row % 300).collect::<Vec<_>>())).1.patches > 0
    };
    assert_rate_at_most(0.05, (0..200).map(is_patched));
    // What many keys share is still mended.
    let data = take(&miscalibrated(8000, 1), &(0..40_000).map(|row| row % 8000).collect::<Vec<_>>());
    assert!((shop_mean(&predict(&fit(&design, &data).0, &data), &data, 0) - 0.58).abs() < 0.04);
}

#[test]
fn predictions_far_off_in_any_units_reach_the_truth() {
    // The truth is `centre`, with unit noise; a few labels are wild.
    for (property, centre, logged) in [
        ("quantile:0.5", 20.0, 2000.0),
        ("huber:1", 20.0, 0.02),
        ("huber:1.5", 200.0, 100.0),
        ("quantile:0.5", -10.0, -13.0),
        ("quantile:0.5", 1.7e9, 1.7e9 - 3.0),
    ] {
        let mut data = rows(10_000, 2, 8, |_, _, rng| (logged, centre + normal(rng)));
        data.labels[..3].fill(4e9);
        let mut design = design(property);
        design.features.truncate(1);
        data.features.truncate(1);
        let error = mean(predict(&fit(&design, &data).0, &data)) - centre;
        assert!(error.abs() < 0.1, "{property} from {logged}: {error}");
    }
}

#[test]
fn a_quantile_of_mostly_zero_labels_is_found_where_it_is_positive() {
    let rates = [0.1, 0.2, 0.5, 0.8];
    let data =
        rows(8000, 4, 9, |shop, _, rng| (0.0, coin(rates[shop], rng) * 10.0 * rng.sample::<f64, _>(rand_distr::Exp1)));
    let outputs = predict(&fit(&design("quantile:0.75"), &data).0, &data);
    for (shop, rate) in rates.into_iter().enumerate() {
        let truth = 10.0 * (rate / 0.25).ln().max(0.0);
        assert!((shop_mean(&outputs, &data, shop) - truth).abs() < 1.5, "shop {shop}");
    }
}

#[test]
fn a_week_of_days_is_evidence_when_they_agree() {
    let mut design = design("probability");
    design.roles.split_by = Some("day".into());
    let week = |seed: u64, bias: f64| {
        let weather = rows(7, 1, seed, |_, _, rng| (0.0, 0.04 * normal(rng))).labels;
        let mut days = (0..7).cycle();
        let mut data = rows(14_000, 4, seed, |_, _, rng| (0.5, coin(0.5 + bias + weather[days.next().unwrap()], rng)));
        data.units = (0..14_000).map(|row| mix(seed, row % 7)).collect();
        fit(&design, &data).1
    };
    assert!((0..10).filter(|&seed| week(seed, 0.3).patches > 0).count() >= 9);
    assert!((0..30).filter(|&seed| week(seed, 0.0).patches > 0).count() <= 2);
    assert!(week(0, 0.0).notes[0].contains("says little"));
}

#[test]
fn downsampled_negatives_are_as_much_evidence_as_they_hold() {
    let mut design = design("probability");
    design.roles.weight = Some("w".into());
    // One negative in 100 is kept.
    let sampled = |rates: [f64; 2], seed: u64| {
        let mut data =
            rows(4000, 2, seed, |shop, _, rng| (0.015, coin(rates[shop] / (0.01 + 0.99 * rates[shop]), rng)));
        data.weights = Some(data.labels.iter().map(|label| 100.0 - 99.0 * label).collect());
        data
    };
    let data = sampled([0.0075, 0.015], 1);
    let outputs = predict(&fit(&design, &data).0, &data);
    assert!((shop_mean(&outputs, &data, 0) / 0.0075 - 1.0).abs() < 0.15);
    assert!((0..40).filter(|&seed| fit(&design, &sampled([0.015; 2], seed)).1.patches > 0).count() <= 4);
}

/// The mean squared distance from the truth, as a share of the input's. `truth` takes a row's shop and prediction.
fn error_left(outputs: &[f64], data: &Rows, truth: impl Fn(usize, f64) -> f64) -> f64 {
    let truths: Vec<f64> = shops(data).into_iter().zip(&data.predictions).map(|(shop, &p)| truth(shop, p)).collect();
    let error = |values: &[f64]| mean(values.iter().zip(&truths).map(|(value, truth)| (value - truth).powi(2)));
    error(outputs) / error(&data.predictions)
}

/// What is left of the error when two shops are clearly off, and 398 by about the standard error of their 200 rows.
fn faint_error_left(logged: fn(&mut rand::rngs::StdRng) -> f64) -> f64 {
    let truth = |shop: usize, logged: f64| {
        let odds = logged / (1.0 - logged) * if shop < 2 { 3.0 } else { [0.85, 1.0 / 0.85][shop % 2] };
        odds / (1.0 + odds)
    };
    let data = rows(80_000, 400, 1, |shop, _, rng| Some(logged(rng)).map(|p| (p, coin(truth(shop, p), rng))).unwrap());
    error_left(&predict(&fit(&design("probability"), &data).0, &data), &data, truth)
}

#[test]
fn many_gaps_too_faint_to_prove_are_mended_in_part() {
    // The two clear shops hold a sixth of the error. Of the rest, shrinking can remove half at best.
    let left = faint_error_left(|rng| rng.random_range(0.1..0.9));
    assert!((0.3..0.6).contains(&left), "{left}");
}

#[test]
fn faint_gaps_are_left_where_later_rounds_would_fit_their_noise() {
    let left = faint_error_left(|_| 0.5);
    assert!(left < 0.92, "{left}");
}

#[test]
fn one_clear_gap_brings_few_other_patches() {
    let truth = |shop: usize, logged: f64| logged * if shop == 0 { 2.0 } else { 1.0 };
    let patches = |seed: u64| {
        // Skewed labels, with E exp(Z − ½) = 1.
        let data = rows(20_000, 20, seed, |shop, _, rng| {
            let logged = rng.random_range(1.0..4.0);
            (logged, truth(shop, logged) * (normal(rng) - 0.5).exp())
        });
        fit(&design("mean"), &data).1.patches
    };
    let counts: Vec<usize> = (0..12).map(patches).collect();
    assert!(counts.iter().filter(|count| !(1..=8).contains(*count)).count() <= 2, "{counts:?}");
}

#[test]
fn many_idle_columns_do_not_bury_a_gap_in_false_patches() {
    let truth = |shop: usize, _| [0.65, 0.5, 0.5, 0.35][shop];
    let (mut design, mut data) =
        (design("probability"), rows(12_000, 4, 1, |shop, _, rng| (0.5, coin(truth(shop, 0.5), rng))));
    for idle in 0..48 {
        design.features.push(Feature { name: format!("idle {idle}"), kind: FeatureKind::Categorical });
        data.features.push(rows(12_000, 4, 2 + idle, |_, _, _| (0.0, 0.0)).features.remove(0));
    }
    let (model, report) = fit(&design, &data);
    let left = error_left(&predict(&model, &data), &data, truth);
    assert!(left < 0.15, "{left} with {} patches", report.patches);
}
