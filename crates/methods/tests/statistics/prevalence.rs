//! Estimates under covariate shift, and how often their intervals hold the truth.

use std::sync::Arc;

use arrow::array::StringArray;
use levelset_methods::{
    prevalence::{Counter, Estimate, PrevalenceSums, Weighting},
    *,
};
use levelset_model::Model;
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::world::*;

const BOOST: Method = Method::Boost(ShiftConfig {
    link: None,
    tolerance: Tolerance::Percent(1.0),
    monotone: false,
    cross_validation: false,
});
const CELL: Method = Method::Cell { levels: 20, alpha: Some(1e-4), range: None };

fn estimate(model: &Model, rows: &Rows) -> Estimate {
    let (weighting, mut tallies) = (Weighting::default(), PrevalenceSums::default());
    Counter::new(model, weighting).unwrap().add(rows, None, &mut tallies).unwrap();
    tallies.overall(model.support.as_ref(), weighting)
}

fn holds(estimate: &Estimate, rows: &Rows) -> bool {
    (estimate.lower.unwrap()..=estimate.upper.unwrap()).contains(&mean(rows.labels.iter().copied()))
}

fn by_shop() -> MethodConfig {
    let mut design = design("probability");
    design.features.truncate(1);
    design
}

/// Shop 0 has this share of the rows. Its events are rarer, and its scores 0.8 too high on the logit scale.
fn two_shops(count: usize, share: f64, seed: u64) -> Rows {
    let mut shops = Vec::new();
    let rows = rows(count, 1, seed, |_, _, rng| {
        let shop = usize::from(!rng.random_bool(share));
        shops.push(["0", "1"][shop]);
        let logit = [-2.0, 1.5][shop] + 1.5 * normal(rng);
        let chance = |logit: f64| 1.0 / (1.0 + (-logit).exp());
        (chance(logit + [0.8, 0.0][shop]), coin(chance(logit), rng))
    });
    Rows { features: vec![Arc::new(StringArray::from(shops))], ..rows }
}

#[test]
fn the_bias_is_within_two_percent_at_every_shift() {
    // The share of shop 0, the true prevalence, and the raw mean's relative bias, each for unlimited rows.
    let shifts = [(0.01, 0.7401, 0.001), (0.5, 0.4679, 0.115), (0.99, 0.1956, 0.547)];
    let design = MethodConfig { holdout: 0.2, ..by_shop() };
    let models: Vec<Model> = (0..40).map(|seed| fit(&design, &two_shops(10_000, 0.5, seed)).0).collect();
    for (share, truth, raw_bias) in shifts {
        let one = |(seed, model)| estimate(model, &two_shops(4000, share, seed));
        let estimates: Vec<Estimate> = (100..).zip(&models).map(one).collect();
        let bias = |figure: fn(&Estimate) -> f64| mean(estimates.iter().map(figure)) / truth - 1.0;
        assert!(bias(|one| one.estimate).abs() < 0.02, "{share}: {}", bias(|one| one.estimate));
        assert!((bias(|one| one.raw_mean) - raw_bias).abs() < 0.01, "{share}: {}", bias(|one| one.raw_mean));
    }
}

#[test]
fn the_interval_allows_for_the_fit_s_own_noise() {
    let (mut held, mut held_by_chance_alone) = (0, 0);
    let new = two_shops(10_000, 0.95, 1000);
    for seed in 0..100 {
        let one = estimate(&fit(&by_shop(), &two_shops(1500, 0.5, seed)).0, &new);
        held += usize::from(holds(&one, &new));
        let error = (one.estimate - mean(new.labels.iter().copied())).abs();
        held_by_chance_alone += usize::from(error < 1.96 * one.chance_standard_error);
        assert!(one.upper.unwrap() - one.lower.unwrap() < 0.1, "{one:?}");
    }
    assert!(held >= 90 && held_by_chance_alone < 60, "{held}, {held_by_chance_alone}");
}

#[test]
fn standard_errors_are_those_of_a_stratified_sample() {
    let flat = |count, shops, seed| rows(count, shops, seed, |_, _, rng| (0.3, coin(0.3, rng)));
    let old = flat(8000, 4, 1);
    let one = estimate(&fit(&by_shop(), &old).0, &flat(500, 1, 2));
    let in_shop = shops(&old).iter().filter(|&&shop| shop == 0).count() as f64;
    assert!((one.chance_standard_error / (0.21_f64 / 500.0).sqrt() - 1.0).abs() < 1e-9);
    assert!((one.model_standard_error.unwrap() / (0.21 / in_shop).sqrt() - 1.0).abs() < 0.01, "{one:?}");
}

#[test]
fn rows_that_share_a_split_key_widen_the_interval() {
    let (mut design, mut rng) = (by_shop(), StdRng::seed_from_u64(1));
    let people = rows(400, 1, 1, |_, _, _| (0.5, coin(0.5, &mut rng)));
    let copies: Vec<usize> = (0..400 * 25).map(|row| row % 400).collect();
    let old = Rows { units: copies.iter().map(|&row| people.units[row]).collect(), ..take(&people, &copies) };
    design.roles.split_by = Some("person".into());
    for method in [design.method.clone(), CELL] {
        let error =
            estimate(&fit(&MethodConfig { method, ..design.clone() }, &old).0, &people).model_standard_error.unwrap();
        assert!((error / (0.25_f64 / 400.0).sqrt() - 1.0).abs() < 0.3, "{error}");
    }
}

#[test]
fn the_support_has_the_gaps_that_the_published_model_leaves() {
    let mut old = miscalibrated(6000, 3);
    let held_out: Vec<bool> = (0..6000).map(|row| row % 4 == 0).collect();
    let fitting = take(&old, &(0..6000).filter(|&row| !held_out[row]).collect::<Vec<_>>());
    old.held_out = Some(held_out);
    // Held-out labels that contradict the others, so that the fit is thrown away.
    let mut contradicted = old.clone();
    let opposite = shops(&old).into_iter().map(|shop| f64::from(shop == 2));
    contradicted.labels.iter_mut().zip(opposite).step_by(4).for_each(|(label, opposite)| *label = opposite);

    for method in [design("probability").method, BOOST, CELL] {
        for (rows, is_patched) in [(&old, true), (&contradicted, false)] {
            let model = fit(&MethodConfig { method: method.clone(), ..design("probability") }, rows).0;
            assert_eq!(!model.rounds.is_empty(), is_patched);
            let gaps: Vec<f64> = predict(&model, &fitting).iter().zip(&fitting.labels).map(|(f, y)| f - y).collect();
            let levelset_model::Column::Categorical { values, .. } = &model.columns[0] else { panic!("not the shop") };
            let table = &model.support.as_ref().unwrap().tables[1];
            for (cell, shop) in (1..).zip(values.iter().map(|shop| shop.parse().unwrap())) {
                assert_eq!(table.rows[cell], shops(&fitting).iter().filter(|&&own| own == shop).count() as u64);
                assert!((table.gap(cell) - shop_mean(&gaps, &fitting, shop)).abs() < 1e-4, "{method:?}");
            }
        }
    }
}

#[test]
fn an_unseen_group_is_counted_and_widens_the_interval() {
    let flat = |shops, seed| rows(4000, shops, seed, |_, _, rng| (0.3, coin(0.3, rng)));
    let (model, new) = (fit(&by_shop(), &flat(3, 1)).0, flat(4, 2));
    let (familiar, strange) = (estimate(&model, &flat(3, 2)), estimate(&model, &new));
    let share = mean(shops(&new).iter().map(|&shop| f64::from(shop == 3)));
    assert_eq!([familiar.unseen_share, strange.unseen_share], [Some(0.0), Some(share)]);
    // The new shop's rate could be anything.
    assert!(strange.upper.unwrap() > 0.3 + share * 0.7 && strange.lower.unwrap() < 0.3 - share * 0.3, "{strange:?}");
    assert!(familiar.upper.unwrap() < 0.34, "{familiar:?}");
}
