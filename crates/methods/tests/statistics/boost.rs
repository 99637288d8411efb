use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use levelset_methods::*;
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::{rates::*, world::*};

fn boosted(mut design: MethodConfig) -> MethodConfig {
    design.method = Method::Boost(ShiftConfig::default());
    design
}

/// Columns `x0`, `x1`, … from 0 to 1, a tenth of them null. The truth is high in a box of the first three, and where
/// the fourth is null.
fn boxed(property: &str, count: usize, width: usize, seed: u64) -> (MethodConfig, Rows, Vec<f64>) {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut column = || (0..count).map(|_| rng.random_bool(0.9).then(|| rng.random())).collect();
    let columns: Vec<Vec<Option<f64>>> = (0..width).map(|_| column()).collect();
    let is_inside = |row: usize| columns[..3].iter().all(|column| column[row].is_some_and(|value| value > 0.43));
    let truth: Vec<f64> = (0..count)
        .map(|row| 0.2 + 0.5 * f64::from(is_inside(row)) + 0.2 * f64::from(columns[3][row].is_none()))
        .collect();
    let mut data = rows(count, 1, seed + 1, |_, _, rng| (0.3, normal(rng)));
    for (label, &truth) in data.labels.iter_mut().zip(&truth) {
        *label = if property == "probability" { coin(truth, &mut rng) } else { truth + 0.3 * *label };
    }
    data.features = columns.into_iter().map(|column| Arc::new(Float64Array::from(column)) as ArrayRef).collect();
    let features = (0..width).map(|at| Feature { name: format!("x{at}"), kind: FeatureKind::Numeric }).collect();
    (MethodConfig { features, ..design(property) }, data, truth)
}

fn squared_error(predictions: &[f64], truth: &[f64]) -> f64 {
    mean(predictions.iter().zip(truth).map(|(prediction, truth)| (prediction - truth).powi(2)))
}

#[test]
fn trees_find_a_box_that_pairs_of_columns_miss() {
    // The claims are of the mean over data sets. Each property has three, each with its own rows.
    let run = |(seed, property): (u64, &str)| {
        let ((design, data, _), (_, fresh, truth)) =
            (boxed(property, 12_000, 5, 4 * seed + 1), boxed(property, 5000, 5, 4 * seed + 3));
        let [span, boost] = [design.clone(), boosted(design)].map(|design| fit(&design, &data).0);
        let [span, boost] = [span, boost].map(|model| squared_error(&predict(&model, &fresh), &truth));
        println!("{property}: {} {}", boost / span, boost / squared_error(&fresh.predictions, &truth));
        (boost / span, boost / squared_error(&fresh.predictions, &truth))
    };
    let properties = ["probability", "mean", "expectile:0.5", "huber:0.5"].into_iter().cycle();
    let (of_span, of_input): (Vec<f64>, Vec<f64>) = (0..12).zip(properties).map(run).unzip();
    assert_mean_at_most(0.7, &of_span);
    assert_mean_at_most(0.05, &of_input);
}

#[test]
fn a_quantile_starts_from_span_and_finds_the_box_too() {
    let ((design, data, _), (_, fresh, truth)) =
        (boxed("quantile:0.5", 12_000, 5, 1), boxed("quantile:0.5", 5000, 5, 3));
    let error = squared_error(&predict(&fit(&boosted(design), &data).0, &fresh), &truth);
    assert!(error < 0.1 * squared_error(&fresh.predictions, &truth), "{error}");
}

#[test]
fn among_a_hundred_columns_it_names_those_that_matter() {
    let (design, data, _) = boxed("probability", 8000, 100, 5);
    let report = fit(&boosted(design), &data).1;
    let importance = report.column_importance.unwrap();
    let mut named: Vec<&str> = importance[..4].iter().map(|one| one.column.as_str()).collect();
    named.sort_unstable();
    assert_eq!(named, ["x0", "x1", "x2", "x3"]);
    assert!((importance.iter().map(|one| one.share).sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn an_update_size_is_the_root_mean_square_of_the_change() {
    let (design, data, _) = boxed("probability", 4000, 4, 6);
    let (mut model, report) = fit(&boosted(design), &data);
    model.rounds.truncate(1);
    let expected = squared_error(&predict(&model, &data), &data.predictions).sqrt();
    assert!((report.rounds[1].update_size.unwrap() / expected - 1.0).abs() < 1e-9);
    assert_eq!(report.updates_are_falling, Some(true));
}

#[test]
fn calibrated_input_is_mostly_left_alone() {
    let is_changed = |seed: u64| {
        let data = rows(200 << (seed % 5), 8, seed, |_, _, rng| {
            let chance = rng.random_range(0.05..0.6);
            (chance, coin(chance, rng))
        });
        fit(&boosted(design("probability")), &data).1.improved
    };
    assert_rate_at_most(0.05, (0..100).map(is_changed));
}

#[test]
fn weights_say_which_rows_count() {
    let mut data = rows(8000, 4, 7, |_, _, rng| (0.5, coin(0.5, rng)));
    let odds = [0.1, 1.0, 3.0, 0.5];
    data.weights =
        Some(data.labels.iter().zip(shops(&data)).map(|(&label, shop)| odds[shop] * label + 1.0 - label).collect());
    let mut design = boosted(design("probability"));
    design.roles.weight = Some("w".into());
    let outputs = predict(&fit(&design, &data).0, &data);
    for (shop, odds) in odds.into_iter().enumerate() {
        assert!((shop_mean(&outputs, &data, shop) - odds / (1.0 + odds)).abs() < 0.035, "{shop}");
    }
}

#[test]
fn beyond_the_sample_leaves_come_from_all_rows_in_any_order() {
    let (design, data, truth) = boxed("probability", 400_000, 4, 8);
    let (design, model) = (boosted(design.clone()), fit(&boosted(design), &data).0);
    assert!(squared_error(&predict(&model, &data), &truth) < 5e-4);
    let backwards: Vec<usize> = (0..400_000).rev().collect();
    let batches: Vec<Rows> = backwards.chunks(30_001).map(|indices| take(&data, indices)).collect();
    assert_eq!(memory::fit(&design, &batches).unwrap().0.to_json(), model.to_json());
}

#[test]
fn gross_overconfidence_is_mended_at_least_as_well_as_by_span() {
    let world = |seed: u64| {
        rows(10_000, 4, seed, |_, _, rng| {
            Some(normal(rng)).map(|truth| (3.0 * truth, truth + 0.3 * normal(rng))).unwrap()
        })
    };
    let (data, fresh) = (world(1), world(2));
    let [span, boost] = [design("mean"), boosted(design("mean"))]
        .map(|design| squared_error(&predict(&fit(&design, &data).0, &fresh), &fresh.labels));
    assert!(boost <= span && span < 0.095, "{boost} {span}");
}

#[test]
fn counted_rows_grow_trees_as_their_copies_would() {
    // An effect of three columns together. Each cell has a row of events and a row of the rest.
    let bits = |row: usize| [row >> 1 & 1, row >> 2 & 1, row >> 3 & 1];
    let truth = |row: usize| 0.2 + 0.1 * bits(row)[0] as f64 + 0.4 * bits(row).iter().product::<usize>() as f64;
    let (mut design, mut data, _) = boxed("probability", 16, 4, 1);
    design.features.truncate(3);
    (design.roles.weight, design.roles.weights_are, design.depth) =
        (Some("n".into()), levelset_model::WeightKind::Counts, 1);
    let column =
        |at: usize| Arc::new(Float64Array::from_iter_values((0..16).map(|row| bits(row)[at] as f64))) as ArrayRef;
    data.features = (0..3).map(column).collect();
    data.labels = (0..16).map(|row| f64::from(row % 2)).collect();
    data.weights = Some((0..16).map(|row| (2000.0 * [1.0 - truth(row), truth(row)][row % 2]).round()).collect());
    let outputs = predict(&fit(&boosted(design), &data).0, &data);
    assert!((0..16).all(|row| (outputs[row] - truth(row)).abs() < 0.03), "{outputs:?}");
}
