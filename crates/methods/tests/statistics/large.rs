//! Input of over eight times the sample, where a fit takes as few passes as it can.

use levelset_methods::{Method, MethodConfig};
use rand::Rng;

use crate::world::*;

const ROWS: usize = 1_100_000;

/// Of the standard normal at 0.9.
const QUANTILE: f64 = 1.281_551_6;

#[test]
fn a_quantile_of_many_thin_groups_settles_in_few_rounds_that_each_help() {
    let centre = |shop: usize| 10.0 + (shop as f64).sin();
    let mut data = rows(ROWS, 1000, 1, |shop, _, rng| (10.0 + QUANTILE, centre(shop) + normal(rng)));
    let mut design = design("quantile:0.9");
    design.features.truncate(1);
    data.features.truncate(1);
    let (model, report) = fit(&design, &data);
    assert!(report.converged && model.rounds.len() <= 6, "{} rounds", model.rounds.len());
    assert!(report.rounds.windows(2).all(|pair| pair[1].fit_loss < pair[0].fit_loss));
    let errors = predict(&model, &data).into_iter().zip(shops(&data)).map(|(own, shop)| own - centre(shop) - QUANTILE);
    let spread = mean(errors.map(|error| error * error)).sqrt();
    assert!(spread < 0.15, "{spread}");
}

#[test]
fn variances_far_beyond_the_limit_on_a_shift_are_reached_in_few_rounds() {
    let deviations = [0.1, 1.0, 10.0];
    let data = rows(ROWS, 3, 2, |shop, _, rng| {
        let centre = rng.random_range(-1.0..1.0);
        (centre, centre + deviations[shop] * normal(rng))
    });
    let (model, report) = fit(&design("mean-variance"), &data);
    assert!(report.converged && model.rounds.len() <= 3, "{} rounds", model.rounds.len());
    let variances = predict_all(&model, &data).risks.unwrap();
    for (shop, deviation) in deviations.into_iter().enumerate() {
        let ratio = shop_mean(&variances, &data, shop) / deviation.powi(2);
        assert!((ratio - 1.0).abs() < 0.03, "{ratio}");
    }
}

#[test]
fn trees_keep_their_best_round_though_most_rounds_get_no_check() {
    let truth = |shop: usize, age: f64| 1.0 + 0.3 * f64::from(shop.is_multiple_of(2) == (age > 50.0));
    let mut data =
        rows(2_400_000, 100, 3, |shop, age, rng| (1.15, truth(shop, age) * (1.5 * normal(rng) - 1.125).exp()));
    data.held_out = Some((0..data.labels.len()).map(|row| row % 10 == 0).collect());
    let design = MethodConfig { holdout: 0.1, ..by_default("mean", Method::Boost) };
    let (mut model, report) = fit(&design, &data);
    let last = report.rounds.last().unwrap().round;
    assert!(report.improved && report.rounds.len() <= last, "{:?}", report.rounds);

    let selects = |row: &usize| row.is_multiple_of(10) && data.units[*row].is_multiple_of(2);
    let selecting = take(&data, &Vec::from_iter((0..data.labels.len()).filter(selects)));
    let kept = report.rounds.iter().find(|check| check.round == model.rounds.len()).unwrap().selection_loss.unwrap();
    assert!((loss(&design, &predict(&model, &selecting), &selecting) / kept - 1.0).abs() < 1e-9);
    while model.rounds.pop().is_some() {
        assert!(loss(&design, &predict(&model, &selecting), &selecting) > kept);
    }
}
