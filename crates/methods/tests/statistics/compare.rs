//! Comparisons of two models whose true difference is known.

use std::sync::Arc;

use arrow::array::StringArray;
use levelset_methods::{
    Feature, FeatureKind, Method, MethodConfig, MethodError, ResolvedConfig, RowPeriods, Rows, TimeConfig, Tolerance,
    compare::{self, Comparison, ComparisonReport, ComparisonSums, Contender, LossScorer, Outcome},
    memory, mix,
};
use levelset_model::{Patch, Roles, Round, WeightKind, period::PeriodUnit};
use rand::{Rng, SeedableRng, rngs::StdRng};
use rand_distr::StandardNormal;

/// The two models move the logit of every row down and up by this much.
const MOVE: f64 = 0.25;

fn config() -> MethodConfig {
    MethodConfig {
        property: "probability".parse().unwrap(),
        roles: Roles::default(),
        method: Method::Audit { tolerance: Tolerance::default() },
        features: vec![Feature { name: "g".into(), kind: FeatureKind::Categorical }],
        depth: 1,
        holdout: 0.0,
        time: None,
        has_row_ids: false,
    }
}

fn timed() -> MethodConfig {
    MethodConfig {
        time: Some(TimeConfig { time: "day".into(), period: PeriodUnit::Day, horizon: 1, label_delay: 0 }),
        ..config()
    }
}

/// A batch for each day, predicted at `logged`. The true logit is `lasting` higher, plus the day's shock.
fn days(seed: u64, (days, rows): (i32, usize), logged: f64, lasting: f64, shock: f64) -> Vec<Rows> {
    let mut rng = StdRng::seed_from_u64(seed);
    let day = |day: i32| {
        let logit = (logged / (1.0 - logged)).ln() + lasting + shock * rng.sample::<f64, _>(StandardNormal);
        Rows {
            predictions: vec![logged; rows],
            risks: None,
            labels: (0..rows).map(|_| f64::from(rng.random_bool(1.0 / (1.0 + (-logit).exp())))).collect(),
            weights: None,
            features: vec![Arc::new(StringArray::from_iter_values((0..rows).map(|row| (row % 20).to_string())))],
            units: (0..rows as u64).map(|row| mix(day as u64, row)).collect(),
            held_out: None,
            periods: Some(RowPeriods { values: vec![day; rows], latest: None }),
        }
    };
    (0..days).map(day).collect()
}

fn run(config: &MethodConfig, batches: &[Rows], seen: i32) -> ComparisonReport {
    run_on(&memory::prepare(config, batches).unwrap().0, batches.to_vec(), seen)
}

/// The model that moves up, against the one that moves down. The days before `seen` are left out.
/// Like runs share one `resolved`, since profiling would take most of their time.
fn run_on(resolved: &Arc<ResolvedConfig>, mut batches: Vec<Rows>, seen: i32) -> ComparisonReport {
    batches.iter_mut().filter(|_| resolved.config.time.is_none()).for_each(|rows| rows.periods = None);
    let contender = |sign: f64| {
        let scale = resolved.model(&[]).scale;
        let shift = (sign * MOVE / scale.step) as i32;
        let patch = Patch { levels: scale.level_range(), shift, ..Patch::default() };
        let round = Round { part: Default::default(), max_shift: None, patches: vec![patch] };
        Contender::of(sign.to_string(), resolved.model(&[round]).into())
    };
    let comparison = Comparison::new(resolved.clone(), vec![contender(-1.0), contender(1.0)]);
    let pass = |comparison: &Comparison| {
        let (scorer, mut total) = (LossScorer::new(comparison)?, ComparisonSums::default());
        for rows in &batches {
            let mut sums = ComparisonSums::default();
            scorer.add(rows, &mut sums)?;
            total.merge(sums);
        }
        Ok::<_, MethodError>(total)
    };
    compare::compare(comparison.without_periods(vec![-1..=seen - 1]), pass).unwrap()
}

/// The most of `runs` that may show something with a chance of `rate` each: three standard deviations over the mean.
fn at_most(runs: u64, rate: f64) -> usize {
    (runs as f64 * rate + 3.0 * (runs as f64 * rate * (1.0 - rate)).sqrt()) as usize
}

#[test]
fn equally_good_models_are_told_apart_once_in_20_despite_daily_shocks() {
    const RUNS: u64 = 200;
    let alarms = |config: &MethodConfig, seen: i32| {
        let (resolved, ..) = memory::prepare(config, &days(0, (10, 100), 0.5, 0.0, 0.6)).unwrap();
        let reports = (0..RUNS).map(|seed| {
            let mut batches = days(seed, (10, 100), 0.5, 0.0, 0.6);
            for (day, rows) in batches.iter_mut().enumerate().filter(|_| config.roles.split_by.is_some()) {
                rows.units.fill(mix(seed, day as u64));
            }
            run_on(&resolved, batches, seen)
        });
        reports.filter(|report| report.outcome != Outcome::NoClearDifference).count()
    };
    let keyed = MethodConfig { roles: Roles { split_by: Some("day".into()), ..Roles::default() }, ..config() };
    for (config, seen) in [(timed(), 0), (timed(), 9), (keyed, 0)] {
        let alarms = alarms(&config, seen);
        assert!((1..=at_most(RUNS, 0.05)).contains(&alarms), "{alarms} with {seen} days seen");
    }
    // Rows alone mistake the shocks for a difference.
    assert!(alarms(&config(), 0) > RUNS as usize / 4);
}

#[test]
fn a_worse_model_is_found_in_a_single_new_period() {
    let log = |seed| days(seed, (10, 500), 0.5, -0.8, 0.1);
    let (resolved, ..) = memory::prepare(&timed(), &log(0)).unwrap();
    let reports = (0..40).map(|seed| run_on(&resolved, log(seed), 9));
    assert!(reports.filter(|report| report.outcome == Outcome::Worse).count() >= 36);
}

#[test]
fn groups_without_an_event_are_not_significant() {
    // Most groups have 200 rows and no event, so all their rows gain the very same.
    let is_alarm = |seed: &u64| {
        run(&config(), &days(*seed, (1, 4000), 0.002, 0.0, 0.0), 0)
            .groups
            .iter()
            .any(|group| group.significant && group.gain < 0.0)
    };
    assert!((0..40).filter(is_alarm).count() <= at_most(40, 0.05));
}

#[test]
fn the_error_by_period_is_that_of_the_daily_means() {
    let batches = days(1, (8, 300), 0.5, 0.0, 0.6);
    // At a prediction of a half, a row gains 2·MOVE·(y − ½).
    let gains: Vec<f64> =
        batches.iter().map(|rows| 2.0 * MOVE * (rows.labels.iter().sum::<f64>() / 300.0 - 0.5)).collect();
    let mean = gains.iter().sum::<f64>() / 8.0;
    let error = (gains.iter().map(|gain| (gain - mean).powi(2)).sum::<f64>() / 7.0 / 8.0).sqrt();
    let found = run(&timed(), &batches, 0).difference.unwrap();
    assert!((found.gain - mean).abs() < 1e-9 && (found.gain_standard_error - error).abs() < 1e-9, "{found:?}");
}

#[test]
fn a_count_is_as_many_rows_and_the_scale_of_sampling_weights_is_nothing() {
    let batches = days(2, (3, 400), 0.3, 0.2, 0.0);
    let weighted = |weights_are: WeightKind, weight: f64| {
        let roles = Roles { weight: Some("w".into()), weights_are, ..Roles::default() };
        let weigh = |rows: &Rows| Rows { weights: Some(vec![weight; 400]), ..rows.clone() };
        run(&MethodConfig { roles, ..config() }, &Vec::from_iter(batches.iter().map(weigh)), 0)
    };
    let pairs = [
        (weighted(WeightKind::Counts, 2.0), run(&config(), &[&batches[..], &batches[..]].concat(), 0)),
        (weighted(WeightKind::Sampling, 1e-9), run(&config(), &batches, 0)),
    ];
    for (weighted, plain) in pairs {
        let [found, expected] = [&weighted, &plain].map(|report| report.difference.unwrap().gain_interval);
        assert_eq!(weighted.compared_rows, plain.compared_rows);
        assert!((0..2).all(|end| (found[end] - expected[end]).abs() < 1e-9), "{found:?} {expected:?}");
    }
}
