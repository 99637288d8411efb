use levelset_methods::{
    audit::{Audit, AuditReport, Verdict},
    classes::ClassAudit,
};
use levelset_model::WeightKind;
use rayon::prelude::*;

use super::*;
use crate::{rates::assert_rate_at_most, world::design};

/// Without a tolerance, so that chance alone decides.
fn config() -> MethodConfig {
    MethodConfig { method: Method::Audit { tolerance: Tolerance::Absolute(0.0) }, ..design("probability") }
}

fn audit(world: World, config: &MethodConfig, rows: VectorRows, components: usize) -> AuditReport {
    let (resolved, profile, mut blocks) = memory::prepare(config, std::slice::from_ref(&rows.rows)).unwrap();
    let mut top_label = Audit::new(resolved.clone(), &profile, None, &mut blocks).unwrap();
    top_label.is_of_top_label = true;
    let (mut report, mut rows) = (top_label.report(None, 20), [rows]);
    rows[0].numbers.truncate(1 + world.classes + components);
    ClassAudit::new(&world.names(), components, (resolved, &profile), &rows[..]).unwrap().join(&mut report, None, 20);
    report
}

fn failures(runs: u64, run: impl Fn(u64) -> AuditReport + Sync) -> Vec<bool> {
    (0..runs).into_par_iter().map(|seed| run(seed).verdict == Verdict::Fail).collect()
}

#[test]
fn right_probabilities_fail_at_most_one_audit_in_twenty() {
    for world in [
        RIGHT,
        World { classes: 60, spread: 4.0, rows: 2000, ..RIGHT },
        World { classes: 100, spread: 0.5, rows: 2000, ..RIGHT },
    ] {
        assert_rate_at_most(0.05, failures(100, |seed| audit(world, &config(), world.draw(seed).rows, 0)));
    }
}

#[test]
fn nor_do_more_fail_under_the_luck_of_days_or_uneven_weights() {
    let lucky = World { luck: 0.9, rows: 8000, ..RIGHT };
    assert_rate_at_most(0.05, failures(100, |seed| audit(lucky, &over_days(config()), lucky.draw(seed).rows, 0)));
    let mut weighted = config();
    (weighted.roles.weight, weighted.roles.weights_are) = (Some("w".into()), WeightKind::Sampling);
    assert_rate_at_most(
        0.05,
        failures(100, |seed| {
            let (mut rows, mut rng) = (RIGHT.draw(seed).rows, StdRng::seed_from_u64(!seed));
            rows.rows.weights =
                Some((0..RIGHT.rows).map(|_| (1.5 * rng.sample::<f64, _>(StandardNormal)).exp()).collect());
            audit(RIGHT, &weighted, rows, 0)
        }),
    );
}

#[test]
fn large_counts_and_one_wild_weight_raise_no_alarm() {
    let (few, mut weighted) = (World { rows: 100, ..RIGHT }, config());
    (weighted.roles.weight, weighted.roles.weights_are) = (Some("w".into()), WeightKind::Counts);
    assert_eq!(audit(few, &weighted, few.counted(1, 1e5), 0).verdict, Verdict::Pass);
    let mut rows = RIGHT.draw(1).rows;
    rows.rows.weights = Some((0..RIGHT.rows).map(|row| if row == 5 { 1e9 } else { 1.0 }).collect());
    weighted.roles.weights_are = WeightKind::Sampling;
    let [plain, wild] = [audit(RIGHT, &config(), RIGHT.draw(1).rows, 0), audit(RIGHT, &weighted, rows, 0)];
    assert!(wild.verdict == Verdict::Pass && (wild.loss.unwrap() - plain.loss.unwrap()).abs() < 1e-6);
}

#[test]
fn a_class_that_is_off_in_one_shop_is_named_with_its_true_gap() {
    let world =
        World { rows: 20_000, classes: 12, fault: |own, logits| logits[7] += f64::from(own.shop == 3), ..RIGHT };
    let rows = world.draw(1).rows;
    let report = audit(world, &config(), rows.clone(), 0);
    let worst = &report.groups[0];
    assert_eq!((report.verdict, &*worst.name, worst.class.as_deref()), (Verdict::Fail, "shop = s3", Some("7")));
    assert!(report.causes <= 2 && worst.folded_count > 0, "{}", report.causes);

    let shops = arrow::array::AsArray::as_string::<i32>(&rows.rows.features[0]);
    let members = Vec::from_iter((0..world.rows).filter(|&row| shops.value(row) == "s3"));
    let gap = mean(members.iter().map(|&row| rows.numbers[8][row] - f64::from(rows.numbers[0][row] == 7.0)));
    assert_eq!(worst.figures.rows, members.len() as u64);
    assert!((worst.figures.gap - gap).abs() < 5e-4, "{} for {gap}", worst.figures.gap);
    let loss = mean((0..world.rows).map(|row| -rows.numbers[1 + rows.numbers[0][row] as usize][row].ln()));
    assert!((report.loss.unwrap() - loss).abs() < 1e-6);
}

#[test]
fn the_local_error_is_the_papers_and_exceeds_that_of_right_probabilities_only_where_they_are_wrong() {
    let small = World { rows: 600, classes: 3, ..RIGHT };
    let VectorRows { numbers, .. } = small.draw(1).rows;
    let local = audit(small, &config(), small.draw(1).rows, 2).local.unwrap();
    let mut gaps = Vec::new();
    for (class, row) in (0..3).flat_map(|class| (0..600).map(move |row| (class, row))) {
        let bin = |row: usize| (numbers[1 + class][row] * 15.0) as usize;
        let others = Vec::from_iter((0..600).filter(|&other| bin(other) == bin(row)));
        let distance = |other: usize| (4..6).map(|at| (numbers[at][row] - numbers[at][other]).powi(2)).sum::<f64>();
        let kernel = |other: &usize| (-distance(*other) / (2.0 * local.lce_bandwidth.powi(2))).exp();
        let gap = |other: &usize| {
            kernel(other) * (numbers[1 + class][*other] - f64::from(numbers[0][*other] == class as f64))
        };
        gaps.extend(
            (others.len() > 20)
                .then(|| (others.iter().map(gap).sum::<f64>() / others.iter().map(kernel).sum::<f64>()).abs()),
        );
    }
    assert!(
        (local.lce - mean(gaps.clone())).abs() < 1e-9
            && (local.mlce - gaps.into_iter().fold(0.0, f64::max)).abs() < 1e-9
    );

    let ratio = |world: World| {
        let local = audit(world, &config(), world.draw(2).rows, 2).local.unwrap();
        local.lce / local.lce_if_calibrated
    };
    assert!((0.85..1.15).contains(&ratio(RIGHT)));
    assert!(ratio(World { fault: |own, logits| logits[0] += 2.0 * own.place[0], ..RIGHT }) > 1.5);
}
