//! `monitor` on simulated logs, whose faults are known.

use arrow::{array::AsArray, datatypes::Float64Type};
use levelset_methods::{
    audit::Verdict,
    monitor::{Figure, MonitorOptions, MonitorPartial, MonitorPass, MonitorReport, monitor},
    *,
};
use levelset_model::WeightKind;
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::{rates::*, world::*};

const SHOPS: usize = 5;
const LAST: i32 = 28;

fn options() -> MonitorOptions {
    MonitorOptions { recent: 1, history: 56, label_delay: 0, until: None, seasons: vec![7], is_of_coverage: false }
}

fn watch_as(config: &MethodConfig, options: &MonitorOptions, batches: &[Rows]) -> MonitorReport {
    let run = |request: &_| {
        let (pass, mut total) = (MonitorPass::new(request), MonitorPartial::default());
        for rows in batches {
            let mut partial = MonitorPartial::default();
            pass.add(&mut partial, rows, None);
            total.merge(partial);
        }
        Ok::<_, MethodError>(total)
    };
    monitor(config, options, &|period| period.to_string(), run).unwrap()
}

fn watch(property: &str, days: &[Rows]) -> MonitorReport {
    watch_as(&design(property), &options(), days)
}

fn on_day(day: i32, rows: Rows) -> Rows {
    Rows { periods: Some(vec![day; rows.labels.len()].into()), ..rows }
}

/// Days 0 to [`LAST`], with quiet weekends. Predictions are always too low, and each day and each shop in it has a
/// shock of this size, with heavy tails. `draw` is given a row's logged value and its error.
fn log_of(seed: u64, shock: f64, draw: impl Fn(f64, f64, &mut StdRng) -> (f64, f64)) -> Vec<Rows> {
    let mut rng = StdRng::seed_from_u64(seed + 5000);
    let day = |day: i32| {
        let size = 900.0 * (0.1 * normal(&mut rng)).exp() * if day % 7 >= 5 { 0.5 } else { 1.0 };
        let luck: Vec<f64> = (0..=SHOPS).map(|_| shock * rng.sample(rand_distr::StudentT::new(4.0).unwrap())).collect();
        let rows = rows(size as usize, SHOPS, seed * 100 + day as u64, |shop, age, rng| {
            draw(0.2 * shop as f64 + age / 100.0 + 0.3 * normal(rng), 0.3 + luck[shop] + luck[SHOPS], rng)
        });
        on_day(day, rows)
    };
    (0..=LAST).map(day).collect()
}

fn clicks(seed: u64, shock: f64, log_odds: f64) -> Vec<Rows> {
    let chance = |logit: f64| 1.0 / (1.0 + (-logit - log_odds).exp());
    log_of(seed, shock, |logged, error, rng| (chance(logged), coin(chance(logged + error), rng)))
}

fn amounts(seed: u64, shock: f64) -> Vec<Rows> {
    log_of(seed, shock, |logged, error, rng| (logged.exp(), (logged + error + normal(rng) - 0.5).exp()))
}

/// `change` is given each row of the last day with its shop, and says whether it stays.
fn with_fault(mut days: Vec<Rows>, mut change: impl FnMut(usize, &mut f64, &mut f64) -> bool) -> Vec<Rows> {
    let mut last = days.pop().unwrap();
    let shops = shops(&last);
    let stays = |&(row, shop): &(usize, usize)| change(shop, &mut last.predictions[row], &mut last.labels[row]);
    let kept: Vec<usize> = shops.into_iter().enumerate().filter(stays).map(|(row, _)| row).collect();
    days.push(on_day(LAST, take(&last, &kept)));
    days
}

fn names(report: &MonitorReport, figure: Figure) -> Vec<&str> {
    report.alarms.iter().filter(|alarm| alarm.figure == figure).map(|alarm| alarm.name.as_str()).collect()
}

#[test]
fn ordinary_nights_rarely_fail() {
    type Log = fn(u64) -> Vec<Rows>;
    let kinds: [(&str, Log); 5] = [
        ("probability", |seed| clicks(seed, 0.0, -2.0)),
        ("probability", |seed| clicks(seed, 0.25, -2.0)),
        ("probability", |seed| clicks(seed, 0.1, -7.0)),
        ("mean", |seed| amounts(seed, 0.1)),
        ("quantile:0.9", |seed| amounts(seed, 0.1)),
    ];
    let fails = |kind: usize, seed: u64| watch(kinds[kind].0, &kinds[kind].1(seed)).verdict != Verdict::Pass;
    assert_rate_at_most(0.05, (0..200).map(|run| fails(run % 5, run as u64)));
}

#[test]
fn planted_faults_are_found_and_named() {
    type Fault = fn(usize, &mut f64, &mut f64) -> bool;
    let faults: [(Figure, &str, Fault); 4] = [
        (Figure::Prediction, "shop = 2", |shop, prediction, _| {
            *prediction *= if shop == 2 { 1.3 } else { 1.0 };
            true
        }),
        (Figure::Rows, "shop = 2", |shop, _, _| shop != 2),
        (Figure::Labelled, "all rows", |_, prediction, label| {
            *label = if prediction.to_bits() % 5 < 3 { f64::NAN } else { *label };
            true
        }),
        (Figure::Gap, "all rows", |_, _, label| {
            *label = 0.0;
            true
        }),
    ];
    for (figure, name, fault) in faults {
        let is_missed = |seed: u64| {
            let report = watch("probability", &with_fault(clicks(seed, 0.2, -2.0), fault));
            assert!(report.alarms.iter().all(|alarm| alarm.period == "28"));
            names(&report, figure).first() != Some(&name)
        };
        assert_rate_at_most(0.05, (0..30).map(is_missed));
    }
}

#[test]
fn one_wild_row_neither_raises_an_alarm_nor_hides_one() {
    for (day, is_label) in [(10, false), (10, true), (28, false), (28, true)] {
        let spoil = |mut days: Vec<Rows>| {
            let row = shops(&days[day]).iter().position(|&shop| shop == 2).unwrap();
            *if is_label { &mut days[day].labels[row] } else { &mut days[day].predictions[row] } = 2_147_483_647.0;
            watch("mean", &days)
        };
        assert_eq!(spoil(amounts(1, 0.05)).verdict, Verdict::Pass);
        let doubled = with_fault(amounts(1, 0.05), |shop, prediction, _| {
            *prediction *= if shop == 2 { 2.0 } else { 1.0 };
            true
        });
        assert_eq!(names(&spoil(doubled), Figure::Prediction)[0], "shop = 2");
    }
}

#[test]
fn an_old_fault_does_not_hide_a_new_one() {
    let mut days = with_fault(clicks(2, 0.2, -2.0), |shop, _, _| shop != 2);
    for day in [9, 22] {
        let kept: Vec<usize> =
            shops(&days[day]).iter().enumerate().filter(|own| *own.1 != 2).map(|own| own.0).collect();
        days[day] = on_day(day as i32, take(&days[day], &kept));
    }
    assert_eq!(names(&watch("probability", &days), Figure::Rows), ["shop = 2"]);
}

#[test]
fn late_labels_are_waited_for_and_their_loss_is_estimated() {
    for (property, mut days) in [("probability", clicks(3, 0.0, -2.0)), ("huber:1", amounts(3, 0.0))] {
        let complete = watch(property, &days);
        // The labels that come first are the large ones.
        days[27..]
            .iter_mut()
            .flat_map(|day| &mut day.labels)
            .filter(|label| **label < 1.0)
            .for_each(|label| *label = f64::NAN);
        assert_eq!(watch(property, &days).verdict, Verdict::Fail);
        let waiting = MonitorOptions { label_delay: 2, ..options() };
        let report = watch_as(&design(property), &waiting, &days);
        assert_eq!((report.verdict, report.missing_share), (Verdict::Pass, 0.0));
        let judged: Vec<_> =
            report.periods[25..].iter().map(|period| (period.unusual, period.loss.is_some())).collect();
        assert_eq!(judged, [(None, true), (Some(false), true), (None, false), (Some(false), false)]);
        let truth = mean(complete.periods.iter().map(|period| period.loss.unwrap()));
        assert!((report.periods[28].estimated_loss.unwrap() / truth - 1.0).abs() < 0.04, "{property}");

        days[26].labels[100..].fill(f64::NAN);
        let alarms = watch_as(&design(property), &waiting, &days).alarms;
        assert_eq!((alarms[0].figure, alarms[0].period.as_str()), (Figure::Labelled, "26"));
    }
}

#[test]
fn a_periods_figures_equal_a_naive_computation_however_rows_are_cut() {
    let mut days = amounts(4, 0.1);
    for day in &mut days {
        day.weights =
            Some(day.features[1].as_primitive::<Float64Type>().values().iter().map(|age| age.floor() + 1.0).collect());
        day.labels.iter_mut().step_by(9).for_each(|label| *label = f64::NAN);
    }
    for kind in [WeightKind::Sampling, WeightKind::Counts] {
        let mut config = design("mean");
        (config.roles.weight, config.roles.weights_are) = (Some("w".into()), kind);
        let report = watch_as(&config, &options(), &days);
        let (day, figures) = (&days[12], &report.periods[12]);
        let weights = day.weights.as_ref().unwrap();
        let average = |value: &dyn Fn(usize) -> f64| {
            let known = || (0..weights.len()).filter(|&row| !value(row).is_nan());
            known().map(|row| weights[row] * value(row)).sum::<f64>() / known().map(|row| weights[row]).sum::<f64>()
        };
        let gap = |row: usize| day.predictions[row] - day.labels[row];
        let expected = [average(&|row| day.predictions[row]), average(&gap), average(&|row| gap(row).powi(2))];
        let found = [figures.prediction, figures.gap, figures.loss].map(Option::unwrap);
        assert!(
            found.iter().zip(expected).all(|(found, expected)| (found / expected - 1.0).abs() < 1e-12),
            "{found:?} {expected:?}"
        );
        let rows = if kind == WeightKind::Counts { weights.iter().sum::<f64>() as usize } else { weights.len() };
        assert_eq!(figures.rows, rows as u64);

        let halves = days.iter().zip(0..).flat_map(|(day, number)| {
            [0, 1].map(|half| on_day(number, take(day, &(half..day.labels.len()).step_by(2).collect::<Vec<_>>())))
        });
        let mut halves: Vec<Rows> = halves.collect();
        halves.reverse();
        assert_eq!(format!("{:?}", watch_as(&config, &options(), &halves)), format!("{report:?}"));
    }
}

#[test]
fn an_empty_period_is_an_alarm_unless_such_periods_usually_are() {
    let days = clicks(5, 0.1, -2.0);
    let until = |last: i64, days: &[Rows]| {
        watch_as(&design("probability"), &MonitorOptions { until: Some(last), ..options() }, days)
    };
    let report = until(29, &days);
    assert_eq!((report.alarms[0].period.as_str(), report.alarms[0].value, report.periods[29].rows), ("29", 0.0, 0));
    let with_early_row = [&days[..], &[on_day(-9000, take(&days[0], &[0]))]].concat();
    assert_eq!(until(29, &with_early_row).alarms[0].period, "29");
    let weekdays: Vec<Rows> =
        days.iter().zip(0..).filter(|(_, day)| day % 7 < 5).map(|(rows, _)| rows.clone()).collect();
    let verdicts = [26, 27, 28, 29].map(|last| until(last, &weekdays).verdict);
    assert_eq!(verdicts, [Verdict::Pass, Verdict::Pass, Verdict::Pass, Verdict::Fail]);

    let no_predictions = with_fault(days.clone(), |_, prediction, _| {
        *prediction = f64::NAN;
        true
    });
    assert_eq!(names(&watch("probability", &no_predictions), Figure::Rows), ["all rows"]);
    let stray = [&days[..], &[on_day(9000, take(&days[0], &[0]))]].concat();
    let report = watch("probability", &stray);
    assert_eq!((report.verdict, report.period.as_str()), (Verdict::Pass, "28"));
    assert_eq!(watch("probability", &days[..7]).verdict, Verdict::InsufficientData);
}

#[test]
fn a_pairs_second_part_is_watched_too() {
    let mut config = design("mean-variance");
    config.roles.risk_prediction = Some("v".into());
    let mut days = log_of(6, 0.02, |logged, error, rng| (logged, logged + error + normal(rng)));
    days.iter_mut().for_each(|day| day.risks = Some(vec![1.0; day.labels.len()]));
    assert_eq!(watch_as(&config, &options(), &days).verdict, Verdict::Pass);
    let wider = with_fault(days, |shop, prediction, label| {
        *label += if shop == 2 { 1.5 * (*label - *prediction - 0.3) } else { 0.0 };
        true
    });
    assert_eq!(names(&watch_as(&config, &options(), &wider), Figure::RiskGap)[0], "shop = 2");
}
