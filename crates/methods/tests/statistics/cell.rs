use levelset_methods::*;
use levelset_model::Column;
use rand::Rng;

use crate::world::*;

fn cell_design(property: &str, levels: u16, alpha: Option<f64>) -> MethodConfig {
    let mut design = design(property);
    design.features.truncate(1);
    design.method = Method::Cell { levels, alpha, range: Some((0.0, 1.0)) };
    design
}

/// Algorithm 1 as printed, for a mean: the final predictions, the patches and the error.
fn algorithm_one(data: &Rows, shop_order: &[usize], m: usize, alpha: f64) -> (Vec<f64>, usize, f64) {
    let (n, shops, point) = (data.labels.len(), shops(data), |level: usize| level as f64 / (m + 1) as f64);
    let mut levels: Vec<usize> =
        data.predictions.iter().map(|p| ((p * (m + 1) as f64).round() as usize).clamp(1, m)).collect();
    let groups: Vec<Option<usize>> = std::iter::once(None).chain(shop_order.iter().copied().map(Some)).collect();
    for patches in 0.. {
        let members = |group: Option<usize>, level| {
            (0..n)
                .filter(|&row| levels[row] == level && group.is_none_or(|shop| shops[row] == shop))
                .collect::<Vec<_>>()
        };
        let gap = |rows: &[usize], level| {
            if rows.is_empty() { 0.0 } else { point(level) - mean(rows.iter().map(|&row| data.labels[row])) }
        };
        let error = |group, level| {
            Some(members(group, level)).map(|rows| rows.len() as f64 / n as f64 * gap(&rows, level).powi(2)).unwrap()
        };
        let worst_group =
            groups.iter().map(|&group| (1..=m).map(|level| error(group, level)).sum()).fold(0.0, f64::max);
        if worst_group <= alpha {
            return (levels.into_iter().map(point).collect(), patches, worst_group);
        }
        let cells = groups.iter().flat_map(|&group| (1..=m).map(move |level| (group, level)));
        let (group, level) = cells.max_by(|a, b| error(a.0, a.1).total_cmp(&error(b.0, b.1))).unwrap();
        let rows = members(group, level);
        let best = (1..=m).min_by(|&a, &b| gap(&rows, a).abs().total_cmp(&gap(&rows, b).abs())).unwrap();
        assert_ne!(best, level, "the naive loop would not end");
        rows.into_iter().for_each(|row| levels[row] = best);
    }
    unreachable!()
}

#[test]
fn it_is_algorithm_one() {
    // The last is more than the sample holds, so that each patch takes passes.
    for (seed, count) in (0..).zip([2000, 2000, 2000, 2000, 270_000]) {
        let mut data =
            rows(count, 4, seed, |shop, _, rng| (rng.random(), 0.2 * shop as f64 + 0.3 * rng.random::<f64>()));
        data.features.truncate(1);
        let (model, report) = fit(&cell_design("mean", 15, Some(1e-3)), &data);
        let Column::Categorical { values, .. } = &model.columns[0] else { panic!("shop is categorical") };
        let order: Vec<usize> = values.iter().map(|shop| shop.parse().unwrap()).collect();
        let (expected, patches, error) = algorithm_one(&data, &order, 15, 1e-3);
        assert!(patches > 10 && report.converged);
        assert_eq!(report.patches, patches);
        assert!((report.cell.unwrap().error - error).abs() < 1e-9);
        assert!(
            predict(&model, &data).iter().zip(expected).all(|(output, expected)| (output - expected).abs() < 1e-12)
        );
    }
}

#[test]
fn the_default_alpha_keeps_its_patch_bound_or_explains_itself() {
    let mut data = rows(5000, 2, 1, |shop, _, rng| (0.5, coin([0.05, 0.95][shop], rng)));
    data.features.truncate(1);
    let report = fit(&cell_design("probability", 100, None), &data).1;
    let cell = report.cell.unwrap();
    assert_eq!((cell.alpha, report.patches), (0.04, 2));
    // C is half the squared error, about 1/8, and m² is 10,000.
    assert!((cell.patch_bound.unwrap() - 1250.0).abs() < 10.0 && cell.error <= 0.04);

    let mut mild = miscalibrated(5000, 1);
    mild.features.truncate(1);
    let (model, report) = fit(&cell_design("probability", 100, None), &mild);
    assert!(!report.improved && report.notes[0].contains("default alpha"));
    assert_eq!(predict(&model, &mild), mild.predictions);
}

#[test]
fn the_holdout_bound_covers_the_true_error() {
    let truth = [0.1, 0.4, 0.8];
    let mut data = rows(30_000, 3, 2, |shop, _, rng| (0.5, coin(truth[shop], rng)));
    data.features.truncate(1);
    let mut design = cell_design("probability", 20, Some(1e-3));
    design.holdout = 0.4;
    let (model, report) = fit(&design, &data);
    let outputs = predict(&model, &data);
    let true_error: f64 = (0..3).map(|shop| (shop_mean(&outputs, &data, shop) - truth[shop]).powi(2) / 3.0).sum();
    // The groups are all rows, three shops and the null shop.
    let x = (5.0f64 / 0.05).ln() / report.holdout.rows as f64;
    let expected =
        ((2.0 * x).sqrt() + (report.holdout.multicalibration_error_after.unwrap() + 10.0 * x / 3.0).sqrt()).powi(2);
    let bound = report.cell.unwrap().error_bound_from_holdout.unwrap();
    assert!((bound - expected).abs() < 1e-12 && true_error < bound && bound < 0.02);
}

#[test]
fn an_alpha_that_ties_put_out_of_reach_is_reported() {
    let mut data = rows(2000, 2, 3, |shop, _, _| (0.9, 0.3 * shop as f64));
    data.features.truncate(1);
    let report = fit(&cell_design("quantile:0.5", 10, Some(1e-6)), &data).1;
    assert!(!report.converged && report.cell.unwrap().stuck_cells > 0);
    assert!(report.notes.iter().any(|note| note.contains("not reached")));
}
