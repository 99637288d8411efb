use levelset_methods::classes::ClassMethod;
use levelset_model::{
    WeightKind,
    classes::{Move, Step},
    embedding::Embedding,
    lanes::Affine,
};
use rayon::prelude::*;

use super::*;
use crate::{
    rates::assert_rate_at_most,
    world::{by_default, design},
};

fn config() -> MethodConfig {
    by_default("probability", Method::Span)
}

fn fit_rows(world: World, config: &MethodConfig, method: ClassMethod, mut rows: VectorRows) -> (ClassModel, FitReport) {
    let mut model = world.blank();
    if matches!(method, ClassMethod::Local | ClassMethod::Quantized) {
        let components = Affine { weights: vec![1.0, 0.0, 0.0, 1.0], offsets: vec![0.0; 2] };
        model.embedding =
            Some(Arc::new(Embedding { source: "z".into(), name: "z".into(), components, centres: Vec::new() }));
    } else {
        rows.numbers.truncate(1 + world.classes);
    }
    let (resolved, profile, _) = memory::prepare(config, std::slice::from_ref(&rows.rows)).unwrap();
    let (model, report) = classes::fit(model, method, (resolved, &profile), &[rows][..]).unwrap();
    assert_eq!(ClassModel::from_json(model.to_json().as_bytes()).unwrap(), model);
    (model, report)
}

fn fit(world: World, method: ClassMethod, seed: u64) -> (ClassModel, FitReport) {
    let config = if world.luck > 0.0 { over_days(config()) } else { config() };
    fit_rows(world, &config, method, world.draw(seed).rows)
}

/// The share of the logged probabilities' divergence from the truth that a model leaves.
fn left(world: World, model: &ClassModel) -> f64 {
    world.divergence(model) / world.divergence(&world.blank())
}

fn in_groups(own: Traits, logits: &mut [f64]) {
    logits.iter_mut().for_each(|logit| *logit *= if own.shop == 1 { 0.4 } else { 1.0 });
    logits[2] += 1.5 * f64::from(own.age > 60.0);
}

#[test]
fn right_probabilities_are_seldom_changed_and_hardly_harmed() {
    let fits: Vec<_> = (0..40).into_par_iter().map(|seed| fit(RIGHT, ClassMethod::Span, seed)).collect();
    assert_rate_at_most(0.05, fits.iter().map(|(_, report)| report.improved));
    assert!(mean(fits.iter().map(|(model, _)| RIGHT.divergence(model))) < 3e-4);
}

#[test]
fn a_temperature_is_found_from_three_classes_to_a_thousand() {
    for classes in [3, 200, 1000] {
        let world = World {
            classes,
            rows: 3000,
            spread: 4.0,
            fault: |_, logits| logits.iter_mut().for_each(|own| *own /= 2.0),
            ..RIGHT
        };
        let (model, _) = fit(world, ClassMethod::Span, 1);
        assert!(
            matches!(model.steps[0], Step::Scale(scale) if (scale - 0.5).abs() < 0.04),
            "{classes}: {:?}",
            model.steps[0]
        );
        assert!(left(world, &model) < 0.02, "{classes}: {}", left(world, &model));
    }
}

#[test]
fn the_matrix_is_the_least_of_its_penalised_loss() {
    let world = World { classes: 3, fault: |_, logits| logits[0] += 0.7 + 0.5 * logits[1], ..RIGHT };
    let (numbers, (model, _)) = (world.draw(1).rows.numbers, fit(world, ClassMethod::Span, 1));
    let (scale, best) = match &model.steps[..] {
        [Step::Scale(scale), Step::Mix(_), Step::Matrix(matrix), ..] => (*scale, matrix),
        [Step::Mix(_), Step::Matrix(matrix), ..] => (1.0, matrix),
        other => panic!("{other:?}"),
    };
    let objective = |all: &[f64]| {
        let loss = mean((0..world.rows).map(|row| {
            let x = softmax(&[1, 2, 3].map(|at| scale * numbers[at][row].ln()));
            let x = [0, 1, 2].map(|at| (4000.0 * x[at] + 1.0 / 3.0) / 4001.0);
            let logits = [0, 1, 2].map(|k| all[9 + k] + (0..3).map(|j| all[3 * k + j] * x[j].ln()).sum::<f64>());
            -softmax(&logits)[numbers[0][row] as usize].ln()
        }));
        let penalty = |(at, own): (usize, &f64)| match at {
            0 | 4 | 8 => 3.0 * (own - 1.0).powi(2),
            9.. => 3.0 * own * own,
            _ => 6.0 * own * own,
        };
        loss + all.iter().enumerate().map(penalty).sum::<f64>() / world.rows as f64
    };
    let best = [&best.weights[..], &best.offsets].concat();
    for (at, step) in (0..12).flat_map(|at| [(at, -0.02), (at, 0.02)]) {
        let mut moved = best.clone();
        moved[at] += step;
        assert!(objective(&moved) > objective(&best), "{at}");
    }
}

#[test]
fn groups_get_a_temperature_and_a_shift_whether_or_not_the_sample_holds_all_rows() {
    for (rows, most_left) in [(20_000, 0.08), (200_000, 0.015)] {
        let world = World { rows, fault: in_groups, ..RIGHT };
        let (model, report) = fit(world, ClassMethod::Span, 1);
        println!("{rows}: {} patches leave {}", report.patches, left(world, &model));
        assert!(left(world, &model) < most_left, "{rows}: {}", left(world, &model));
        assert!(
            model.steps.iter().flat_map(Step::patches).any(|own| matches!(own.change, Move::Scale(by) if by < 0.6))
        );
        let gain = world.divergence(&world.blank()) - world.divergence(&model);
        assert!(
            (report.holdout.gain.unwrap() - gain).abs() < 3.0 * report.holdout.gain_standard_error.unwrap() + 0.004
        );
        assert!(report.improved && report.patches < 40, "{}", report.patches);
    }
}

#[test]
fn a_small_group_that_is_far_off_is_mended_among_millions_of_rows() {
    const YOUNG: f64 = 18.04;
    let world = World { rows: 2_000_000, fault: |own, logits| logits[3] -= 4.0 * f64::from(own.age < YOUNG), ..RIGHT };
    let Drawn { mut rows, truth } = world.draw(1);
    let ages = rows.rows.features[1].as_any().downcast_ref::<Float64Array>().unwrap().values().clone();
    let shops = ages.iter().map(|&age| if age < YOUNG { "rare" } else { "usual" });
    rows.rows.features[0] = Arc::new(StringArray::from_iter_values(shops));
    let (model, report) = fit_rows(world, &config(), ClassMethod::Span, rows.clone());
    let (predictor, mut outputs) = (ClassPredictor::new(&model).unwrap(), rows.numbers[1..=world.classes].to_vec());
    predictor.predict(&mut outputs, &predictor.encode(&rows.rows.features), &[]);
    let gap = mean((0..world.rows).filter(|&row| ages[row] < YOUNG).map(|row| outputs[3][row] - truth[row][3]));
    assert!(report.converged && gap.abs() < 0.015, "{gap}");
}

#[test]
fn a_class_that_the_model_rules_out_comes_back_and_one_never_seen_does_no_harm() {
    let world = World {
        rows: 10_000,
        fault: |own, logits| logits[3..].copy_from_slice(&[if own.shop == 2 { 2.0 } else { -30.0 }, -60.0]),
        ..RIGHT
    };
    let mut rows = world.draw(1).rows;
    rows.numbers[4].fill(0.0);
    let (model, report) = fit_rows(world, &config(), ClassMethod::Span, rows);
    assert!(report.notes[0].ends_with("as its label: 4."), "{:?}", report.notes);
    assert!(
        report.holdout.loss_before.unwrap() > 2.0 && report.holdout.loss_after.unwrap() < 0.75,
        "{:?}",
        report.holdout
    );
    assert!(model.steps.iter().any(|step| !step.patches().is_empty()));
}

#[test]
fn counts_give_what_their_rows_would() {
    let world = World { fault: in_groups, rows: 300, ..RIGHT };
    for holdout in [0.0, 0.2] {
        let mut counted = MethodConfig { holdout, ..design("probability") };
        (counted.roles.weight, counted.roles.weights_are) = (Some("n".into()), WeightKind::Counts);
        let (model, report) = fit_rows(world, &counted, ClassMethod::Span, world.counted(1, 1000.0));
        assert!((report.fit.rows as f64 / 300_000.0 - 1.0 + holdout).abs() < 0.01, "{}", report.fit.rows);
        assert!(report.holdout.gain_standard_error.unwrap() < 0.005 && report.improved, "{:?}", report.holdout);
        assert!(
            model.steps.iter().flat_map(Step::patches).any(|own| matches!(own.change, Move::Scale(by) if by < 0.6))
        );
    }
}

#[test]
fn over_days_only_what_lasts_is_patched_and_later_days_check_it() {
    let lucky = World { rows: 20_000, luck: 0.6, ..RIGHT };
    let patched = |seed| fit(lucky, ClassMethod::Span, seed).0.steps.iter().any(|step| !step.patches().is_empty());
    assert_rate_at_most(0.2, (0..10).into_par_iter().map(patched).collect::<Vec<_>>());
    let world = World { fault: in_groups, luck: 0.3, ..lucky };
    let (model, report) = fit(world, ClassMethod::Span, 1);
    let steps = report.backtest.unwrap();
    assert_eq!((steps.len(), report.forward_models.len(), &*steps[0].from), (3, 3, "1970-01-23"));
    assert!(report.time.unwrap().gain_is_clear && left(world, &model) < 0.2, "{}", left(world, &model));
}

#[test]
fn each_learner_finds_what_patches_cannot() {
    let by_place = World {
        rows: 6000,
        fault: |own, logits| logits[0] += 3.0 * (2.0 * own.place[0]).sin() * own.place[1].signum(),
        ..RIGHT
    };
    let wavy =
        World { rows: 12_000, fault: |own, logits| logits[own.shop % 5] += 1.2 * (own.age / 3.0).sin(), ..RIGHT };
    for (world, method, most_left) in
        [(by_place, ClassMethod::Local, 0.4), (by_place, ClassMethod::Quantized, 0.7), (wavy, ClassMethod::Auto, 0.8)]
    {
        let [plain, learnt] = [ClassMethod::Span, method].map(|own| world.divergence(&fit(world, own, 1).0));
        assert!(learnt < most_left * plain, "{method:?}: {learnt} of {plain}");
    }
}
