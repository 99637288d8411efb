//! Input of over eight times the sample, where `span` takes as few passes as it can.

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
