use std::collections::BTreeMap;

use levelset_methods::*;
use rand::Rng;

use crate::world::*;

const DEVIATIONS: [f64; 3] = [1.0, 2.0, 4.0];

/// Of the standard normal at 0.95.
const QUANTILE: f64 = 1.644_853_6;
const CVAR: f64 = 2.062_712_8;

fn pair_design(property: &str, data: &Rows) -> MethodConfig {
    let mut design = design(property);
    design.roles.risk_prediction = data.risks.as_ref().map(|_| "risk".into());
    design
}

/// Shops with the three deviations about `centre`, and a first part that is this many deviations from it.
fn gaussian(count: usize, centre: f64, first: f64, risk: Option<f64>) -> Rows {
    let mut data =
        rows(count, 3, 1, |shop, _, rng| (centre + first * DEVIATIONS[shop], centre + DEVIATIONS[shop] * normal(rng)));
    data.risks = risk.map(|risk| vec![risk; count]);
    data
}

/// Each shop's mean of each part, after a fit.
fn fitted(design: &MethodConfig, data: &Rows) -> Vec<(f64, f64)> {
    let (model, report) = fit(design, data);
    assert!(report.converged && report.fit.loss_after < report.fit.loss_before, "{:?}", report.notes);
    let predicted = predict_all(&model, data);
    let risks = predicted.risks.unwrap();
    (0..3).map(|shop| (shop_mean(&predicted.values, data, shop), shop_mean(&risks, data, shop))).collect()
}

#[test]
fn a_wrong_variance_is_mended_when_the_mean_is_right() {
    for logged in [Some(3.0), None] {
        let data = gaussian(200_000, 5.0, 0.0, logged);
        for ((mean, variance), deviation) in
            fitted(&pair_design("mean-variance", &data), &data).into_iter().zip(DEVIATIONS)
        {
            assert!(
                (mean - 5.0).abs() < 0.05 && (variance / deviation.powi(2) - 1.0).abs() < 0.05,
                "{mean} {variance}"
            );
        }
    }
}

#[test]
fn a_wrong_cvar_is_mended_in_either_tail_and_of_either_sign() {
    // About −20, the upper CVaR is negative, where FZ0 has no logarithm.
    let cases =
        [("quantile-cvar:0.95", 0.0, 1.0), ("quantile-cvar:0.95", -20.0, 1.0), ("quantile-cvar:0.05", 0.0, -1.0)];
    for (property, centre, side) in cases {
        let data = gaussian(200_000, centre, side * QUANTILE, Some(centre + side * 7.0));
        for ((_, cvar), deviation) in fitted(&pair_design(property, &data), &data).into_iter().zip(DEVIATIONS) {
            assert!(((cvar - centre) / (side * CVAR * deviation) - 1.0).abs() < 0.03, "{property}: {cvar}");
        }
    }
}

#[test]
fn both_parts_of_each_pair_reach_the_truth_from_a_wrong_start() {
    // The 0.9 expectile of the standard normal is 0.8616, and its variantile 0.2556.
    type Truth = fn(f64) -> (f64, f64);
    let truths: [(&str, Truth); 3] = [
        ("median-mad", |deviation| (0.0, 0.7979 * deviation)),
        ("quantile-cvar:0.95", |deviation| (QUANTILE * deviation, CVAR * deviation)),
        ("expectile-variantile:0.9", |deviation| (0.8616 * deviation, 0.2556 * deviation * deviation)),
    ];
    let data = gaussian(60_000, 0.0, 0.4, None);
    for (property, truth) in truths {
        for method in [design(property).method, Method::Boost(ShiftConfig::default())] {
            let design = MethodConfig { method, ..pair_design(property, &data) };
            for ((first, risk), deviation) in fitted(&design, &data).into_iter().zip(DEVIATIONS) {
                let (true_first, true_risk) = truth(deviation);
                assert!((first - true_first).abs() < 0.08 * deviation, "{property}: {first} for {true_first}");
                assert!((risk / true_risk - 1.0).abs() < 0.07, "{property}: {risk} for {true_risk}");
            }
        }
    }
}

#[test]
fn an_error_that_shows_only_along_the_other_part_is_found() {
    let mut data = rows(40_000, 2, 2, |_, _, rng| (0.0, normal(rng)));
    data.risks = Some((0..40_000).map(|row| [1.0, 4.0][row % 2]).collect());
    data.labels =
        data.labels.iter().enumerate().map(|(row, noise)| [0.5 + noise, 2.0 * noise - 0.5][row % 2]).collect();
    let predicted = predict_all(&fit(&pair_design("mean-variance", &data), &data).0, &data);
    let of_half = |values: &[f64], half: usize| mean(values.iter().copied().skip(half).step_by(2));
    let risks = predicted.risks.unwrap();
    for (half, (true_mean, true_variance)) in [(0.5, 1.0), (-0.5, 4.0)].into_iter().enumerate() {
        assert!((of_half(&predicted.values, half) - true_mean).abs() < 0.06);
        assert!((of_half(&risks, half) / true_variance - 1.0).abs() < 0.06);
    }
}

#[test]
fn awkward_labels_give_finite_and_ordered_output_and_say_so() {
    type Draw = fn(usize, f64) -> f64;
    let cases: [(Draw, &str); 4] = [
        (|_, _| 2.0, "no risk"),
        (|_, draw| (3.0 * draw).floor(), "tied"),
        (|shop, draw| if shop == 0 { 0.0 } else { 10.0 * draw }, "unchecked: 1, such as shop = 0"),
        (|_, draw| (1.0 - draw).powf(-0.9), "few or heavy"),
    ];
    for (label, words) in cases {
        let mut data = rows(6000, 3, 3, |shop, _, rng| (2.5, label(shop, rng.random())));
        // Half of the logged CVaRs are under their quantile.
        data.risks = Some((0..6000).map(|row| [1.0, 4.0][row % 2]).collect());
        for property in ["quantile-cvar:0.6", "mean-variance"] {
            let (model, report) = fit(&pair_design(property, &data), &data);
            let predicted = predict_all(&model, &data);
            let is_cvar = property.contains("cvar");
            for (first, risk) in predicted.values.iter().zip(predicted.risks.unwrap()) {
                assert!(first.is_finite() && risk.is_finite() && risk >= if is_cvar { *first } else { 0.0 });
            }
            assert!(!is_cvar || report.notes.iter().any(|note| note.contains(words)), "{words}: {:?}", report.notes);
        }
    }
}

#[test]
fn cell_leaves_no_cell_of_either_part_beyond_its_bound() {
    let (levels, alpha) = (10, 0.03);
    // The means start right, so the paper's printed loop would stop at once.
    let mut data = rows(6000, 3, 4, |shop, _, rng| {
        let chance = [1.0, 3.0, 5.0][shop] / 11.0;
        (chance, coin(chance, rng))
    });
    data.features.truncate(1);
    data.risks = Some(vec![0.03; 6000]);
    let mut design = pair_design("mean-variance", &data);
    design.features.truncate(1);
    design.method = Method::Cell { levels, alpha: Some(alpha), range: Some((0.0, 1.0)) };
    let (model, report) = fit(&design, &data);
    let risk_cell = report.risk.unwrap().cell.unwrap();
    assert!(report.converged && risk_cell.patches_made > 0);
    assert_eq!(risk_cell.cell_bound, Some(alpha / 10.0));

    let predicted = predict_all(&model, &data);
    let mut cells: BTreeMap<_, [f64; 3]> = BTreeMap::new();
    for (row, (risk, shop)) in predicted.risks.unwrap().into_iter().zip(shops(&data)).enumerate() {
        let error = predicted.values[row] - data.labels[row];
        for group in [None, Some(shop)] {
            let sums = cells.entry((group, predicted.values[row].to_bits(), risk.to_bits())).or_default();
            *sums = [sums[0] + 1.0, sums[1] + error, sums[2] + (risk - error * error) / risk_cell.range.1];
        }
    }
    for [rows, first, second] in cells.into_values() {
        assert!(first.abs().max(second.abs()).powi(2) / rows / 6000.0 < alpha / 10.0);
    }
}

#[test]
fn a_calm_group_is_not_drowned_by_one_a_million_times_as_variable() {
    let deviations = [1.0, 2.0, 1000.0];
    let mut data = rows(30_000, 3, 2, |shop, _, rng| (0.0, deviations[shop] * normal(rng)));
    data.risks = Some(shops(&data).into_iter().map(|shop| [20.0, 20.0, 1e6][shop]).collect());
    for ((_, variance), deviation) in fitted(&pair_design("mean-variance", &data), &data).into_iter().zip(deviations) {
        assert!((variance / (deviation * deviation) - 1.0).abs() < 0.1, "{variance}");
    }
}

#[test]
fn a_cvar_that_was_logged_as_positive_may_turn_negative() {
    let centres = [0.0, -10.0, 0.0];
    let mut data = rows(60_000, 3, 3, |shop, _, rng| (2.0, centres[shop] + DEVIATIONS[shop] * normal(rng)));
    data.risks = Some(vec![3.0; 60_000]);
    let design = pair_design("quantile-cvar:0.95", &data);
    assert!(fit(&design, &data).1.fit.loss_after.abs() < 100.0);
    for (shop, (_, cvar)) in fitted(&design, &data).into_iter().enumerate() {
        assert!((cvar - centres[shop] - CVAR * DEVIATIONS[shop]).abs() < 0.1 * DEVIATIONS[shop], "{cvar}");
    }
}
