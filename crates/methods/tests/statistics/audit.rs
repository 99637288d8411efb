//! `audit` against known truths.

use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::Float64Type;
use levelset_methods::{
    audit::{Audit, AuditReport, GroupAudit, Verdict},
    *,
};
use levelset_model::WeightKind;
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::{rates::*, world::*};

/// With no tolerance, which is the hardest case for false alarms.
fn strict(property: &str) -> MethodConfig {
    MethodConfig { method: Method::Audit { tolerance: Tolerance::Absolute(0.0) }, ..design(property) }
}

fn weighted(property: &str, kind: WeightKind) -> MethodConfig {
    let mut design = strict(property);
    (design.roles.weight, design.roles.weights_are) = (Some("w".into()), kind);
    design
}

fn clustered(property: &str) -> MethodConfig {
    let mut design = strict(property);
    design.roles.split_by = Some("user".into());
    design
}

fn listing(design: &MethodConfig, rows: &Rows, most_groups: usize) -> AuditReport {
    let (setup, profile, mut aggregator) = memory::prepare(design, std::slice::from_ref(rows)).unwrap();
    Audit::new(setup, &profile, None, &mut aggregator).unwrap().report(None, most_groups)
}

fn audit(design: &MethodConfig, rows: &Rows) -> AuditReport {
    listing(design, rows, 1000)
}

fn group<'a>(report: &'a AuditReport, name: &str) -> &'a GroupAudit {
    let mut all = report.groups.iter().flat_map(|group| std::iter::once(group).chain(&group.folded));
    all.find(|group| group.name == name).unwrap_or_else(|| panic!("`{name}` is not listed"))
}

fn causes(report: &AuditReport) -> Vec<&str> {
    report.groups[..report.causes].iter().map(|group| group.name.as_str()).collect()
}

/// The audit promises 5%. With 100 runs, a rate of 15% fails this nine times in ten.
#[track_caller]
fn assert_rarely_fails(design: &MethodConfig, make: impl Fn(u64) -> Rows) {
    assert_rate_at_most(0.05, (0..100).map(|seed| listing(design, &make(seed), 0).verdict == Verdict::Fail));
}

/// Replaces the age by a second categorical column.
fn with_kinds(mut design: MethodConfig, mut rows: Rows, kinds: f64) -> (MethodConfig, Rows) {
    design.features[1] = Feature { name: "kind".into(), kind: FeatureKind::Categorical };
    let kind = |age: &f64| ((age / 100.0 * kinds) as usize).to_string();
    rows.features[1] = Arc::new(StringArray::from_iter_values(
        rows.features[1].as_primitive::<Float64Type>().values().iter().map(kind),
    ));
    (design, rows)
}

#[test]
fn calibrated_probabilities_pass_in_small_groups_and_at_rare_events() {
    for (count, rate) in [(5000, 0.5), (16_000, 0.002)] {
        assert_rarely_fails(&strict("probability"), |seed| {
            rows(count, 100, seed, |_, _, rng| {
                let chance = 2.0 * rate * rng.random::<f64>();
                (chance, coin(chance, rng))
            })
        });
    }
}

#[test]
fn calibrated_means_of_skewed_labels_pass() {
    let lognormal = |shop: usize, _, rng: &mut StdRng| {
        let (scale, spread) = (rng.random_range(1.0..9.0), 0.5 + 0.1 * shop as f64);
        (scale, scale * (spread * normal(rng) - spread * spread / 2.0).exp())
    };
    assert_rarely_fails(&strict("mean"), |seed| rows(6000, 12, seed, lognormal));
    let claims = |_, _, rng: &mut StdRng| (5.0, coin(0.01, rng) * 500.0 * (normal(rng) - 0.5).exp());
    assert_rarely_fails(&strict("mean"), |seed| rows(6000, 12, seed, claims));
}

#[test]
fn a_right_quantile_passes_even_where_labels_tie_with_it() {
    assert_rarely_fails(&strict("quantile:0.99"), |seed| {
        rows(5000, 30, seed, |_, age, rng| (age + 2.326_348, age + normal(rng)))
    });
    // A die's 0.6 quantile is 4, though two thirds of throws are at or under it.
    let throws = |claimed: f64| rows(5000, 3, 1, move |_, _, rng| (claimed, f64::from(rng.random_range(1..=6))));
    let verdicts = [3.0, 4.0, 5.0].map(|claimed| audit(&strict("quantile:0.6"), &throws(claimed)).verdict);
    assert_eq!(verdicts, [Verdict::Fail, Verdict::Pass, Verdict::Fail]);
}

/// One negative in 20 is kept, and weighs 20. The first shop's chance is `factor` times its prediction.
fn downsampled(seed: u64, factor: f64) -> Rows {
    let mut rows = rows(6000, 8, seed, |shop, _, rng| {
        loop {
            let predicted = rng.random_range(0.01..0.05);
            let label = coin(predicted * if shop == 0 { factor } else { 1.0 }, rng);
            if label == 1.0 || rng.random_bool(0.05) {
                return (predicted, label);
            }
        }
    });
    rows.weights = Some(rows.labels.iter().map(|label| 20.0 - 19.0 * label).collect());
    rows
}

#[test]
fn weights_may_depend_on_the_label_or_vary_widely() {
    let design = weighted("probability", WeightKind::Sampling);
    assert_rarely_fails(&design, |seed| downsampled(seed, 1.0));
    assert_eq!(causes(&audit(&design, &downsampled(1, 1.8))), ["shop = 0"]);
    assert_rarely_fails(&design, |seed| {
        let mut rng = StdRng::seed_from_u64(seed + 1000);
        let weights = (0..5000).map(|_| (1.5 * normal(&mut rng)).exp()).collect();
        Rows { weights: Some(weights), ..rows(5000, 20, seed, |_, _, rng| (0.05, coin(0.05, rng))) }
    });
}

/// Each of `users` has one row, repeated between once and `most_copies` times.
fn repeated(users: &Rows, most_copies: usize) -> Rows {
    let copies = |user: usize| std::iter::repeat_n(user, 1 + user * 7 % most_copies);
    take(users, &(0..users.labels.len()).flat_map(copies).collect::<Vec<_>>())
}

/// Every day has its own error, of this standard deviation. The first shop is always `bias` too high.
fn days(count: u64, seed: u64, spread: f64, bias: f64) -> Rows {
    let mut rng = StdRng::seed_from_u64(seed + 1000);
    let effects: Vec<f64> = (0..count).map(|_| spread * normal(&mut rng)).collect();
    let mut day = (0..count as usize).cycle();
    let mut rows = rows(8000, 4, seed, |shop, _, rng| {
        let predicted = rng.random_range(-1.0..1.0);
        (predicted + bias * f64::from(shop == 0), predicted * (1.0 + effects[day.next().unwrap()]) + normal(rng))
    });
    rows.units = (0..8000).map(|row| mix(seed, row % count)).collect();
    rows
}

#[test]
fn rows_of_one_key_are_one_piece_of_evidence() {
    for (users, rate) in [(200, 0.5), (500, 0.03)] {
        let make = |seed| repeated(&rows(users, 6, seed, |_, _, rng| (rate, coin(rate, rng))), 30);
        assert_rarely_fails(&clustered("probability"), make);
        assert_eq!(audit(&strict("probability"), &make(1)).verdict, Verdict::Fail);
    }
    // Errors in the slope cancel over a whole group, but not over its high predictions.
    for count in [7, 40] {
        assert_rarely_fails(&clustered("mean"), |seed| days(count, seed, 0.7, 0.0));
    }
    assert_eq!(causes(&audit(&clustered("mean"), &days(40, 1, 0.3, 0.5)))[0], "shop = 0");
    assert_eq!(audit(&clustered("mean"), &days(1, 1, 0.3, 0.5)).verdict, Verdict::InsufficientData);
}

/// By shop alone, since ranges of ages are slow to test by period.
fn timed(mut design: MethodConfig) -> MethodConfig {
    design.features.truncate(1);
    design.time = Some(TimeConfig { time: "day".into(), period: Default::default(), horizon: 1, label_delay: 0 });
    design
}

/// Each day, and each shop in it, has a shock to its chances. The first shop is always `bias` too high.
fn shocked_days(count: usize, seed: u64, bias: f64) -> Rows {
    let mut rng = StdRng::seed_from_u64(seed + 1000);
    let shocks: Vec<[f64; 5]> = (0..count).map(|_| [(); 5].map(|()| rng.random_range(-0.1..0.1))).collect();
    let mut days = (0..count).cycle();
    let rows = rows(8000, 4, seed, |shop, _, rng| {
        let (chance, luck) = (rng.random_range(0.25..0.5), shocks[days.next().unwrap()]);
        (chance + bias * f64::from(shop == 0), coin(chance + luck[shop] + luck[4], rng))
    });
    spread_over(count, rows)
}

fn spread_over(days: usize, mut rows: Rows) -> Rows {
    rows.features.truncate(1);
    Rows { periods: Some((0..rows.labels.len()).map(|row| (row % days) as i32).collect::<Vec<_>>().into()), ..rows }
}

#[test]
fn with_time_only_a_lasting_gap_fails() {
    let design = timed(strict("probability"));
    for count in [7, 28] {
        assert_rarely_fails(&design, |seed| shocked_days(count, seed, 0.0));
    }
    let untimed = |seed| {
        audit(&MethodConfig { time: None, ..design.clone() }, &Rows { periods: None, ..shocked_days(7, seed, 0.0) })
            .verdict
    };
    assert!((0..20).filter(|&seed| untimed(seed) == Verdict::Fail).count() > 10);
    for count in [28, 200] {
        assert_eq!(causes(&audit(&design, &shocked_days(count, 1, 0.2)))[0], "shop = 0");
    }
    let few = audit(&design, &shocked_days(3, 1, 0.0));
    assert_eq!((few.verdict, few.periods), (Verdict::InsufficientData, Some(3)));
    assert!(few.notes.iter().any(|note| note.contains("too few periods")));
}

#[test]
fn keys_and_periods_are_both_allowed_for() {
    // A user's copies are spread over the days, so days alone take them for independent rows.
    let users = |seed| spread_over(28, repeated(&rows(200, 6, seed, |_, _, rng| (0.5, coin(0.5, rng))), 30));
    assert!(
        (0..20).filter(|&seed| audit(&timed(strict("probability")), &users(seed)).verdict == Verdict::Fail).count()
            > 10
    );
    let both = timed(clustered("probability"));
    assert_rarely_fails(&both, |seed| if seed % 2 == 0 { users(seed) } else { shocked_days(7, seed, 0.0) });
}

#[test]
fn a_cause_is_named_and_its_parents_children_and_neighbours_are_folded() {
    let off_where = |is_off: fn(usize, f64) -> bool| {
        let rows = rows(60_000, 4, 3, |shop, age, rng| {
            let predicted = rng.random_range(0.2..0.4);
            (predicted, coin(predicted + 0.25 * f64::from(is_off(shop, age)), rng))
        });
        let (design, rows) = with_kinds(strict("probability"), rows, 4.0);
        audit(&design, &rows)
    };
    let folded =
        |report: &AuditReport| report.groups[0].folded.iter().map(|group| group.name.clone()).collect::<Vec<_>>();

    let child = off_where(|shop, age| shop == 1 && age < 25.0);
    assert_eq!(causes(&child), ["shop = 1 and kind = 0"]);
    assert!(["shop = 1", "kind = 0", "all rows"].iter().all(|name| folded(&child).contains(&(*name).to_owned())));

    let parent = off_where(|shop, _| shop == 1);
    assert_eq!(causes(&parent), ["shop = 1"]);
    assert!(["shop = 1 and kind = 2", "kind = 3"].iter().all(|name| folded(&parent).contains(&(*name).to_owned())));

    let two = off_where(|shop, age| shop == 1 || (shop == 2 && age >= 75.0));
    assert_eq!(causes(&two), ["shop = 1", "shop = 2 and kind = 3"]);
    assert_eq!(causes(&off_where(|_, _| true)), ["all rows"]);
}

#[test]
fn a_range_of_a_numeric_column_is_one_cause_beyond_the_sample_too() {
    for count in [30_000, 300_000] {
        let report = audit(
            &strict("probability"),
            &rows(count, 3, 5, |_, age, rng| (0.3, coin(0.3 + 0.1 * f64::from(age < 30.0), rng))),
        );
        let edge: f64 = causes(&report)[0].strip_prefix("age < ").unwrap().parse().unwrap();
        assert!((edge - 30.0).abs() < 2.0 && report.causes <= 2, "{:?}", causes(&report));
    }
}

#[test]
fn the_tolerance_and_the_smallest_detectable_gap_mean_what_they_say() {
    let with_events = |events: usize| {
        let mut row = 0..;
        rows(20_000, 1, 1, |_, _, _| (0.3, f64::from(row.next().unwrap() < events)))
    };
    let design =
        MethodConfig { method: Method::Audit { tolerance: Tolerance::Absolute(0.05) }, ..strict("probability") };
    let least = audit(&design, &with_events(6000)).overall.smallest_detectable_gap.unwrap();
    assert!((0.055..0.065).contains(&least), "{least}");
    let fails = |gap: f64| audit(&design, &with_events(((0.3 - gap) * 20_000.0) as usize)).overall.fails;
    assert_eq!([fails(0.045), fails(-least + 2e-4), fails(-least - 2e-4), fails(least)], [false, false, true, true]);
}

#[test]
fn intervals_cover_the_true_gap() {
    let coins = rows(30_000, 300, 1, |_, _, rng| (0.2, coin(0.1, rng)));
    let amounts = rows(30_000, 300, 1, |_, _, rng| (1.1, (normal(rng) - 0.5).exp()));
    for (property, rows, widest) in [("probability", coins, 0.14), ("mean", amounts, 1.0)] {
        let design = MethodConfig {
            method: Method::Audit { tolerance: Tolerance::Absolute(9.0) },
            depth: 1,
            ..strict(property)
        };
        let report = audit(&design, &rows);
        let covers = |group: &GroupAudit| {
            let [low, high] = group.figures.gap_interval.map(Option::unwrap);
            f64::from(low < 0.1 && 0.1 < high)
        };
        let coverage = mean(report.groups.iter().map(covers));
        let width =
            mean(report.groups.iter().map(|group| group.figures.gap_interval).map(|[a, b]| b.unwrap() - a.unwrap()));
        assert!(coverage > 0.94 && width < widest, "{property}: {coverage} {width}");
    }
}

#[test]
fn the_kuiper_statistic_has_its_published_values() {
    let mut pairs = [0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9].into_iter().zip([0.0, 1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 1.0]);
    let plain = rows(8, 1, 1, |_, _, _| pairs.next().unwrap());
    let heavy = Rows { weights: Some(vec![1.0, 2.0, 1.0, 1.0, 3.0, 1.0, 1.0, 2.0]), ..plain.clone() };
    let cases = [
        (audit(&strict("probability"), &plain), [0.125, 0.147_901_994_577, 0.845_154_254_729]),
        (audit(&weighted("probability", WeightKind::Sampling), &heavy), [0.175, 0.168_118_675_015, 1.040_931_353_903]),
    ];
    for (report, expected) in cases {
        let found = [report.overall.kuiper, report.overall.kuiper_sigma, report.mce_z];
        assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-6), "{found:?}");
        assert_eq!(report.verdict, Verdict::InsufficientData);
    }
}

#[test]
fn a_groups_figures_equal_a_naive_computation_in_any_order_of_rows() {
    let rows = rows(3000, 3, 9, |shop, _, rng| {
        let predicted = f64::from(rng.random_range(1..80)) / 100.0;
        (predicted, coin(predicted + 0.05 * shop as f64, rng))
    });
    let mut own: Vec<(f64, f64)> = (0..3000)
        .zip(shops(&rows))
        .filter(|(_, shop)| *shop == 2)
        .map(|(row, _)| (rows.predictions[row], rows.labels[row]))
        .collect();
    own.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut sum, mut least, mut most) = (0.0f64, 0.0f64, 0.0f64);
    for tied in own.chunk_by(|a, b| a.0 == b.0) {
        sum += tied.iter().map(|(predicted, label)| (predicted - label) / own.len() as f64).sum::<f64>();
        (least, most) = (least.min(sum), most.max(sum));
    }
    let report = audit(&strict("probability"), &rows);
    let figures = &group(&report, "shop = 2").figures;
    let expected = [mean(own.iter().map(|row| row.0)), mean(own.iter().map(|row| row.1)), sum, most - least];
    let found = [figures.predicted, figures.observed, figures.gap, figures.kuiper];
    assert!(
        found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-10),
        "{found:?} {expected:?}"
    );
    assert_eq!(figures.rows, own.len() as u64);

    let reversed = Rows { units: rows.units.clone(), ..take(&rows, &(0..3000).rev().collect::<Vec<_>>()) };
    assert_eq!(format!("{:?}", audit(&strict("probability"), &reversed)), format!("{report:?}"));
}

#[test]
fn a_count_weight_is_that_many_copies() {
    for property in ["probability", "mean"] {
        let once = miscalibrated(2000, 4);
        let copies = audit(&strict(property), &take(&once, &(0..6000).map(|row| row / 3).collect::<Vec<_>>()));
        let counted = audit(&weighted(property, WeightKind::Counts), &Rows { weights: Some(vec![3.0; 2000]), ..once });
        assert_eq!(causes(&counted), causes(&copies));
        let [counted, copies] = [&counted, &copies].map(|report| &report.groups[0].figures);
        assert!(counted.rows == copies.rows && (counted.evidence / copies.evidence - 1.0).abs() < 1e-6);
    }
}

#[test]
fn each_part_of_a_pair_has_its_own_findings() {
    let mut design = strict("mean-variance");
    design.roles.risk_prediction = Some("v".into());
    let make = |seed: u64, spread: f64| Rows {
        risks: Some(vec![1.0; 8000]),
        ..rows(8000, 4, seed, |shop, age, rng| (age, age + normal(rng) * if shop == 2 { spread } else { 1.0 }))
    };
    assert_rarely_fails(&design, |seed| make(seed, 1.0));
    let report = audit(&design, &make(1, 1.4));
    let risk = report.risk.as_ref().unwrap();
    assert_eq!((report.verdict, report.causes, causes(risk)), (Verdict::Fail, 0, vec!["shop = 2"]));
    assert!((risk.groups[0].figures.observed - 1.96).abs() < 0.2);
}

#[test]
fn a_pairs_mean_is_judged_at_each_level_of_its_risk() {
    let mut design = strict("mean-variance");
    design.roles.risk_prediction = Some("v".into());
    let variance = |row: usize| [1.0, 4.0][row % 2];
    let mut row = 0..;
    let rows = rows(8000, 2, 1, |_, age, rng| {
        let variance: f64 = variance(row.next().unwrap());
        (age, age + 0.1 * (variance - 2.5) + variance.sqrt() * normal(rng))
    });
    let report = audit(&design, &Rows { risks: Some((0..8000).map(variance).collect()), ..rows });
    let edge =
        causes(&report)[0].strip_prefix("predicted variance < ").unwrap_or_else(|| panic!("{:?}", causes(&report)));
    assert!((1.0..4.0).contains(&edge.parse::<f64>().unwrap()) && !report.overall.fails);
}

#[test]
fn a_parent_that_is_off_through_its_children_is_folded() {
    let mut rows =
        rows(60_000, 6, 3, |shop, age, rng| (0.3, coin(if shop == 0 && age < 50.0 { 0.45 } else { 0.3 }, rng)));
    let ages = arrow::array::AsArray::as_primitive::<arrow::datatypes::Float64Type>(&rows.features[1]);
    let sixths = ages.values().iter().map(|age| ((age * 0.06) as usize).to_string());
    rows.features[1] = std::sync::Arc::new(arrow::array::StringArray::from_iter_values(sixths));
    let mut design = strict("probability");
    design.features[1].kind = FeatureKind::Categorical;
    let report = audit(&design, &rows);
    let mut causes = causes(&report);
    causes.sort_unstable();
    assert_eq!(causes, ["shop = 0 and age = 0", "shop = 0 and age = 1", "shop = 0 and age = 2"]);
    assert!(group(&report, "shop = 0").figures.fails);
}

#[test]
fn a_large_label_shows_in_the_detectable_gap_and_the_notes() {
    let mut rows = rows(2000, 2, 4, |_, _, rng| (100.0, 100.0 + 10.0 * normal(rng)));
    let calm = audit(&strict("mean"), &rows);
    rows.labels[0] = 660.0;
    let large = audit(&strict("mean"), &rows);
    assert!(large.overall.smallest_detectable_gap.unwrap() > 2.0 * calm.overall.smallest_detectable_gap.unwrap());
    let is_noted = |report: AuditReport| report.notes.iter().any(|note| note.contains("make up most of the variance"));
    assert_eq!([calm, large].map(is_noted), [false, true]);
}

#[test]
fn large_keys_that_missed_a_rare_event_raise_no_alarm() {
    let fails = |&seed: &u64| {
        let users = rows(1000, 2, seed, |_, _, rng| (0.02, coin(0.02, rng)));
        let sizes = (0..1000).flat_map(|user| std::iter::repeat_n(user, 2000 / (user + 2)));
        audit(&clustered("probability"), &take(&users, &sizes.collect::<Vec<_>>())).verdict == Verdict::Fail
    };
    assert!((0..40).filter(fails).count() <= 2);
}
