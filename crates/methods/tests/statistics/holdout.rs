use levelset_methods::*;

use crate::world::*;

fn log_loss(prediction: f64, label: f64) -> f64 {
    -(if label == 1.0 { prediction } else { 1.0 - prediction }).ln()
}

/// The last third is held out; of that, the rows of odd unit give the reported figures.
fn with_holdout(mut data: Rows) -> (Rows, Vec<usize>) {
    let count = data.labels.len();
    data.held_out = Some((0..count).map(|row| row >= count / 3 * 2).collect());
    let reporting = (count / 3 * 2..count).filter(|&row| data.units[row] % 2 == 1).collect();
    (data, reporting)
}

#[test]
fn reported_figures_are_those_of_the_published_model() {
    let (data, reporting) = with_holdout(miscalibrated(30_000, 1));
    let (model, report) = fit(&design("probability"), &data);
    let outputs = predict(&model, &data);
    let after = |row: usize| log_loss(outputs[row], data.labels[row]);
    let gains: Vec<f64> =
        reporting.iter().map(|&row| log_loss(data.predictions[row], data.labels[row]) - after(row)).collect();
    let gain = mean(gains.iter().copied());
    let error = (mean(gains.iter().map(|own| (own - gain).powi(2))) / (gains.len() - 1) as f64).sqrt();

    assert_eq!(report.holdout.rows, reporting.len() as u64);
    assert!((report.holdout.loss_after.unwrap() - mean(reporting.iter().map(|&row| after(row)))).abs() < 1e-12);
    assert!((report.holdout.gain.unwrap() - gain).abs() < 1e-12);
    assert!((report.holdout.gain_standard_error.unwrap() - error).abs() < 1e-12);
    assert!((report.fit.loss_after - mean((0..20_000).map(after))).abs() < 1e-12);
    assert_eq!(report.worst_groups[0].name, "shop = 0");
    assert!((report.worst_groups[0].gap_before.unwrap() + 0.23).abs() < 0.02);
}

#[test]
fn held_out_labels_never_choose_a_patch() {
    let (data, _) = with_holdout(miscalibrated(30_000, 2));
    let mut flipped = data.clone();
    flipped.labels[20_000..].iter_mut().for_each(|label| *label = 1.0 - *label);
    let fit_losses = |data: &Rows| {
        fit(&design("probability"), data)
            .1
            .rounds
            .iter()
            .map(|round| (round.patches, round.fit_loss))
            .collect::<Vec<_>>()
    };
    assert_eq!(fit_losses(&data), fit_losses(&flipped));
}

#[test]
fn a_model_that_either_half_shows_to_be_worse_is_not_published() {
    let (data, reporting) = with_holdout(rows(30_000, 2, 3, |_, _, rng| (0.5, coin(0.8, rng))));
    for (rows, outcome) in [(reporting, Verdict::WorseOnHoldout), ((20_000..30_000).collect(), Verdict::NoRoundHelped)]
    {
        let mut drifted = data.clone();
        rows.into_iter().for_each(|row| drifted.labels[row] = 1.0 - drifted.labels[row]);
        let (model, report) = fit(&design("probability"), &drifted);
        assert_eq!((report.outcome, report.improved, model.rounds.len()), (outcome, false, 0));
        assert_eq!(report.holdout.loss_after, report.holdout.loss_before);
    }
}

#[test]
fn copies_of_a_key_do_not_shrink_the_standard_error() {
    let mut design = design("probability");
    design.holdout = 0.4;
    let single = rows(10_000, 2, 4, |_, _, rng| (0.5, coin(0.8, rng)));
    let independent = fit(&design, &single).1.holdout.gain_standard_error.unwrap();
    design.roles.split_by = Some("user".into());
    let copied = take(&single, &(0..90_000).map(|row| row % 10_000).collect::<Vec<_>>());
    let clustered = fit(&design, &copied).1.holdout.gain_standard_error.unwrap();
    assert!((clustered / independent - 1.0).abs() < 0.3, "{clustered} against {independent}");
}

#[test]
fn a_count_is_divided_between_the_folds() {
    let mut data = rows(40, 2, 5, |shop, _, _| (0.5, shop as f64));
    data.weights = Some((0..40).map(|row| if row % 2 == 0 { 400.0 } else { 4600.0 }).collect());
    let mut design = design("probability");
    (design.holdout, design.roles.weight, design.roles.weights_are) =
        (0.2, Some("n".into()), levelset_model::WeightKind::Counts);
    let report = fit(&design, &data).1;
    assert!(report.fit.rows.abs_diff(80_000) < 500 && report.holdout.rows.abs_diff(10_000) < 400);
}
