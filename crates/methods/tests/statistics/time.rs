//! Fits over time, on simulated logs whose true rates in the periods to come are known.

use levelset_methods::*;
use levelset_model::{Fitted, Model, period::numbered};
use rand::{Rng, SeedableRng, rngs::StdRng};
use rayon::prelude::*;

use crate::world::{self, coin, mean, normal, sigmoid};

const SHOPS: usize = 12;

fn config(property: &str, horizon: u32) -> MethodConfig {
    let time = TimeConfig { time: "day".into(), period: Default::default(), horizon, label_delay: 0 };
    MethodConfig { time: Some(time), ..world::design(property) }
}

fn boosted(config: MethodConfig) -> MethodConfig {
    MethodConfig { method: Method::Boost(ShiftConfig::default()), ..config }
}

/// A log of days. A row's logged value is off by `lasting`, and by the shocks of its day and of its shop on that day.
#[derive(Clone, Copy)]
struct Log {
    days: usize,
    rows_per_day: usize,
    shocks: f64,
    /// The correlation of a shock with that of the day before.
    memory: f64,
    /// Of the day, the shop, the age and the logged logit.
    lasting: fn(usize, usize, f64, f64) -> f64,
}

const CALM: Log = Log { days: 28, rows_per_day: 1000, shocks: 0.0, memory: 0.0, lasting: |_, _, _, _| 0.0 };
const STORMY: Log = Log { shocks: 0.4, ..CALM };

fn by_shop(_: usize, shop: usize, _: f64, _: f64) -> f64 {
    0.5 * (shop as f64 * 2.4).sin()
}

impl Log {
    /// `draw` turns a row's logged value and its error into a prediction and a label.
    fn drawn(self, seed: u64, draw: impl Fn(f64, f64, &mut StdRng) -> (f64, f64)) -> Rows {
        let mut rng = StdRng::seed_from_u64(!seed);
        let mut today: [f64; SHOPS + 1] = std::array::from_fn(|_| normal(&mut rng));
        let mut next_day = || {
            today = today.map(|last| self.memory * last + (1.0 - self.memory.powi(2)).sqrt() * normal(&mut rng));
            today
        };
        let shocks: Vec<_> = (0..self.days).map(|_| next_day()).collect();
        let mut periods = Vec::new();
        let rows = world::rows(self.days * self.rows_per_day, SHOPS, seed, |shop, age, rng| {
            let (day, logged) = (periods.len() / self.rows_per_day, 0.8 * normal(rng) - 1.0);
            periods.push(numbered(day as i64).unwrap());
            let shock = self.shocks * (shocks[day][shop] + shocks[day][SHOPS]);
            draw(logged, (self.lasting)(day, shop, age, logged) + shock, rng)
        });
        Rows { periods: Some(periods.into()), ..rows }
    }

    fn events(self, seed: u64) -> Rows {
        self.drawn(seed, |logged, error, rng| (sigmoid(logged), coin(sigmoid(logged + error), rng)))
    }

    /// How much a model lowers the expected log loss on the days after the log.
    fn true_gain(self, model: &Model) -> f64 {
        let mut rng = StdRng::seed_from_u64(0);
        let rows = world::rows(20_000, SHOPS, 0, |shop, age, own| {
            let (logged, shock) = (0.8 * normal(own) - 1.0, self.shocks * 2f64.sqrt() * normal(&mut rng));
            let logit = logged + (self.lasting)(self.days, shop, age, logged);
            (sigmoid(logged), (sigmoid(logit + shock) + sigmoid(logit - shock)) / 2.0)
        });
        gain(model, &rows)
    }
}

fn gain(model: &Model, rows: &Rows) -> f64 {
    let loss = |predictions: &[f64]| mean(model.property.loss_all(predictions, &rows.labels));
    loss(&rows.predictions) - loss(&world::predict(model, rows))
}

fn over_seeds<T: Send>(seeds: u64, run: impl Fn(u64) -> T + Sync + Send) -> Vec<T> {
    (1..=seeds).into_par_iter().map(run).collect()
}

/// The mean true gain of a fit with `--time`, over that of one without.
fn share_of_plain_gain(log: Log, timed: MethodConfig, seeds: u64) -> f64 {
    let plain = MethodConfig { time: None, holdout: 0.2, ..timed.clone() };
    let gains = over_seeds(seeds, |seed| {
        let rows = log.events(seed);
        let without = Rows { periods: None, ..rows.clone() };
        [world::fit(&timed, &rows), world::fit(&plain, &without)].map(|(model, _)| log.true_gain(&model))
    });
    mean(gains.iter().map(|gains| gains[0])) / mean(gains.iter().map(|gains| gains[1]))
}

#[test]
fn without_shocks_it_gives_up_under_three_percent_of_the_gain() {
    type Lasting = fn(usize, usize, f64, f64) -> f64;
    let worlds: [(&str, Lasting); 6] = [
        ("every shop", by_shop),
        ("one shop", |_, shop, _, _| if shop == 3 { 0.8 } else { 0.0 }),
        ("a step in age", |_, _, age, _| if age > 63.0 { 0.6 } else { 0.0 }),
        ("a slope in age", |_, _, age, _| (age - 50.0) / 80.0),
        ("overconfidence", |_, _, _, logged| -0.4 * logged),
        ("an intersection", |_, shop, age, _| if shop < 3 && age < 50.0 { -1.0 } else { 0.0 }),
    ];
    let shares = worlds.map(|(name, lasting)| {
        (name, share_of_plain_gain(Log { lasting, rows_per_day: 2000, ..CALM }, config("probability", 7), 3))
    });
    println!("{shares:.3?}");
    assert!(shares.iter().all(|(_, share)| *share > 0.97), "{shares:?}");
}

#[test]
fn shocks_alone_are_seldom_taken_for_a_gain() {
    for (memory, horizon) in [(0.0, 7), (0.4, 7)] {
        let log = Log { memory, rows_per_day: 250, ..STORMY };
        let runs = over_seeds(100, |seed| {
            let (model, report) = world::fit(&config("probability", horizon), &log.events(seed));
            [f64::from(report.time.unwrap().gain_is_clear), f64::from(report.improved), log.true_gain(&model)]
        });
        let [clear, improved, gain] = [0, 1, 2].map(|figure| mean(runs.iter().map(|run| run[figure])));
        println!("memory {memory}, horizon {horizon}: clear {clear}, improved {improved}, gain {gain:.5}");
        assert!(clear <= 0.05 && (memory > 0.0 || improved <= 0.05), "{memory} {horizon}: {clear} {improved}");
    }
}

#[test]
fn amid_shocks_the_lasting_error_is_found_and_the_claim_comes_true() {
    let log = Log { lasting: by_shop, ..STORMY };
    let runs = over_seeds(40, |seed| {
        let (model, report) = world::fit(&config("probability", 7), &log.events(seed));
        [log.true_gain(&model), report.holdout.gain.unwrap(), report.holdout.gain_standard_error.unwrap()]
    });
    let [gain, claim, error] = [0, 1, 2].map(|figure| mean(runs.iter().map(|run| run[figure])));
    let spread = mean(runs.iter().map(|run| (run[1] - claim).powi(2))).sqrt();
    // A model fitted on a hundred times the days stands for the best possible.
    let best = log
        .true_gain(&world::fit(&config("probability", 7), &Log { days: 2800, rows_per_day: 100, ..log }.events(0)).0);
    println!("gain {gain:.5} of {best:.5}, claim {claim:.5}, error {error:.5}, spread {spread:.5}");
    assert!(gain > 0.85 * best, "{gain} of {best}");
    assert!((0.8 * gain..gain + 3.0 * error / 40f64.sqrt()).contains(&claim), "{claim} for {gain}");
    assert!((0.7..1.4).contains(&(error / spread)), "{error} for {spread}");
}

#[test]
fn a_lasting_error_that_changes_is_followed() {
    type Lasting = fn(usize, usize, f64, f64) -> f64;
    let changes: [(&str, usize, Lasting); 6] = [
        ("turns", 28, |day, shop, _, _| by_shop(day, shop, 0.0, 0.0) * if day < 14 { -1.0 } else { 1.0 }),
        ("begins late", 28, |day, shop, _, _| if day >= 20 && shop < 2 { 1.0 } else { 0.0 }),
        ("all rows, halfway", 28, |day, _, _, _| if day >= 14 { 0.7 } else { 0.0 }),
        ("all rows, late", 28, |day, _, _, _| if day >= 20 { 0.7 } else { 0.0 }),
        ("drifts", 56, |day, _, _, _| day as f64 / 56.0),
        ("moves", 180, |day, shop, _, _| if shop == usize::from(day >= 130) { 1.0 } else { 0.0 }),
    ];
    let mut shares = Vec::new();
    for (name, days, lasting) in changes {
        for shocks in [0.0, 0.15] {
            let log = Log { days, lasting, shocks, rows_per_day: 56_000 / days, ..CALM };
            let gain =
                mean(over_seeds(2, |seed| log.true_gain(&world::fit(&config("probability", 1), &log.events(seed)).0)));
            let truths = world::rows(20_000, SHOPS, 0, |shop, age, rng| {
                let logged = 0.8 * normal(rng) - 1.0;
                (sigmoid(logged), sigmoid(logged + lasting(days, shop, age, logged)))
            });
            let loss = |predictions| mean(config("probability", 1).property.loss_all(predictions, &truths.labels));
            shares.push((name, shocks, gain / (loss(&truths.predictions) - loss(&truths.labels))));
        }
    }
    println!("{shares:.2?}");
    assert!(shares.iter().all(|(.., share)| *share > 0.75), "{shares:?}");
}

#[test]
fn a_weekday_that_is_always_off_is_mended_and_the_others_are_left() {
    let log = Log { lasting: |day, _, _, _| f64::from(day % 7 == 0), shocks: 0.15, ..CALM };
    let (mut rows, mut config) = (log.events(1), config("probability", 7));
    let weekday = |row: usize| row / log.rows_per_day % 7;
    let names = (0..rows.labels.len()).map(|row| weekday(row).to_string());
    rows.features.push(std::sync::Arc::new(arrow::array::StringArray::from_iter_values(names)));
    config.features.push(Feature { name: "weekday".into(), kind: FeatureKind::Categorical });
    let predicted = world::predict(&world::fit(&config, &rows).0, &rows);
    let logit = |chance: f64| (chance / (1.0 - chance)).ln();
    for day in 0..7 {
        let own = (0..predicted.len()).filter(|&row| weekday(row) == day);
        let shift = mean(own.map(|row| logit(predicted[row]) - logit(rows.predictions[row])));
        // Four days of shocks and noise leave an error of about 0.1.
        assert!((shift - f64::from(day == 0)).abs() < 0.35, "{day}: {shift}");
    }
}

#[test]
fn every_property_and_pair_is_mended_for_the_days_to_come() {
    let log = Log { lasting: |day, shop, age, logged| 4.0 * by_shop(day, shop, age, logged), ..STORMY };
    // Labels are normal, with a spread of 1 that the shocks widen a little.
    let (spread, z90) = ((1.0 + 2.0 * log.shocks * log.shocks).sqrt(), 1.2816);
    let cases = [
        ("mean", 0.0, None),
        ("huber:1", 0.0, None),
        ("quantile:0.9", z90, None),
        ("expectile:0.9", 0.8616, None),
        ("mean-variance", 0.0, Some(spread * spread)),
        ("median-mad", 0.0, Some(0.7979 * spread)),
        ("quantile-cvar:0.9", z90, Some((1.755 - z90) * spread)),
    ];
    for (property, above_mean, excess) in cases {
        // Values around 20 are positive, and get the log link.
        for (origin, config) in [(20.0, config(property, 7)), (0.0, boosted(config(property, 7)))] {
            let draw = |logged: f64, error, rng: &mut StdRng| (origin + logged, origin + logged + error + normal(rng));
            let next = Log { shocks: 0.0, days: 4, ..log }
                .drawn(2, |logged, error, _| (origin + logged, origin + logged + error));
            let (model, report) = world::fit(&config, &log.drawn(1, draw));
            let predicted = world::predict_all(&model, &next);
            let errors =
                predicted.values.iter().zip(&next.labels).map(|(value, centre)| value - centre - above_mean * spread);
            let error = mean(errors.map(|error| error * error)).sqrt();
            let risks = predicted.risks.iter().flatten().zip(&predicted.values);
            let side = config.property.risk().map_or(0.0, |risk| risk.side());
            let risk_error = excess
                .map_or(0.0, |excess| mean(risks.map(|(risk, value)| ((risk - side * value) / excess - 1.0).abs())));
            // The input is off by 1.4 or more, and 28 days of shocks alone leave 0.11.
            assert!(error < 0.35 && risk_error < 0.25, "{property} at {origin}: {error} {risk_error}");
            assert!(report.time.unwrap().gain_is_clear, "{property} at {origin}");
        }
    }
}

#[test]
fn predictions_that_are_far_off_are_brought_back() {
    let log = Log { shocks: 0.1, ..CALM };
    let certain =
        log.drawn(1, |logged, error, rng| (if logged > 0.0 { 0.0 } else { 0.001 }, coin(sigmoid(error), rng)));
    let tiny = log.drawn(1, |_, error, rng| (0.01, 50.0 + error + normal(rng)));
    let distant = log.drawn(1, |logged, error, rng| (logged - 1000.0, logged + 50.0 + error + normal(rng)));
    for (property, rows, truth) in
        [("probability", certain, 0.5), ("mean", tiny, 50.0), ("quantile:0.5", distant, 49.0)]
    {
        let predicted = mean(world::predict(&world::fit(&config(property, 1), &rows).0, &rows));
        assert!((predicted / truth - 1.0).abs() < 0.05, "{property}: {predicted}");
    }
}

#[test]
fn trees_find_what_no_pair_of_columns_shows() {
    // Neither a shop nor an age is off by itself.
    let lasting = |_, shop: usize, age: f64, _| if shop.is_multiple_of(2) == (age > 50.0) { 0.6 } else { -0.6 } + f64::from(shop == 0);
    let shallow = MethodConfig { depth: 1, ..config("probability", 7) };
    let stormy = Log { lasting, ..STORMY };
    let [span, boost] = [shallow.clone(), boosted(shallow.clone())]
        .map(|config| stormy.true_gain(&world::fit(&config, &stormy.events(1)).0));
    let share = share_of_plain_gain(Log { lasting, ..CALM }, boosted(shallow), 2);
    println!("span {span:.4}, boost {boost:.4}, share {share:.3}");
    assert!(boost > 2.5 * span && share > 0.97, "{span} {boost} {share}");
}

#[test]
fn trees_do_not_learn_the_luck_that_shrinking_leaves_out() {
    let log = Log { lasting: by_shop, ..STORMY };
    let [span, boost] = [config("probability", 7), boosted(config("probability", 7))]
        .map(|config| mean((1..=6).map(|seed| log.true_gain(&world::fit(&config, &log.events(seed)).0))));
    assert!(span > 0.0 && boost > 0.97 * span, "{span} {boost}");
}

#[test]
fn the_summary_is_that_of_the_forward_models_on_their_own_periods() {
    let rows = Log { lasting: by_shop, ..STORMY }.events(1);
    let (model, report) = world::fit(&config("probability", 7), &rows);
    let steps = report.backtest.as_ref().unwrap();
    assert_eq!(Vec::from_iter(steps.iter().map(|step| [&step.from[..], &step.to[..]])), [["14", "20"], ["21", "27"]]);
    assert_eq!(model.periods.map(|seen| [seen.first, seen.last]).unwrap(), ["0", "27"]);

    let mut daily_gains = Vec::new();
    for (step, ForwardModel { model, from, to }) in steps.iter().zip(&report.forward_models) {
        let Fitted::Values(model) = model else { panic!("it is of classes") };
        assert_eq!(model.periods.as_ref().unwrap().range_in(Default::default()).end() + 1, *from);
        let periods = &rows.periods.as_ref().unwrap().values;
        let of_day = |day| world::take(&rows, &Vec::from_iter((0..periods.len()).filter(|&row| periods[row] == day)));
        let gains: Vec<f64> = (*from..=*to).map(|day| gain(model, &of_day(day))).collect();
        assert!((step.loss_before - step.loss_after - mean(gains.clone())).abs() < 1e-12);
        daily_gains.extend(gains);
    }
    let gain = mean(daily_gains.clone());
    let error = (mean(daily_gains.iter().map(|own| (own - gain).powi(2))) / 13.0).sqrt();
    assert_eq!(report.holdout.rows, 14_000);
    assert!((report.holdout.gain.unwrap() - gain).abs() < 1e-12);
    assert!((report.holdout.gain_standard_error.unwrap() - error).abs() < 1e-12);
}

#[test]
fn a_forward_model_does_not_depend_on_later_labels() {
    // More rows than the sample holds, so that passes over all of them matter.
    let rows = Log { lasting: by_shop, rows_per_day: 6000, ..STORMY }.events(1);
    let mut changed = rows.clone();
    changed.labels[21 * 6000..].reverse();
    let [one, other] = [rows, changed].map(|rows| world::fit(&config("probability", 7), &rows));
    assert_ne!(one.0, other.0);
    for (one, other) in one.1.forward_models.iter().zip(&other.1.forward_models) {
        let (Fitted::Values(one), Fitted::Values(other)) = (&one.model, &other.model) else { panic!("of classes") };
        assert!(one.patch_count() > 0 && one.rounds == other.rounds);
    }
}

#[test]
fn with_too_few_periods_no_gain_is_claimed() {
    for (days, horizon, has_patches) in [(1, 1, false), (2, 1, true), (5, 1, true), (9, 7, true)] {
        let (model, report) = world::fit(
            &config("probability", horizon),
            &Log { days, rows_per_day: 5000, lasting: by_shop, ..CALM }.events(1),
        );
        assert_eq!((model.patch_count() > 0, report.improved, report.holdout.gain), (has_patches, false, None));
        assert!(report.backtest.unwrap().is_empty() && report.notes[0].contains("too few periods"));
    }
}

#[test]
fn batches_and_their_order_change_nothing() {
    let rows = Log { lasting: by_shop, days: 50, rows_per_day: 300, ..STORMY }.events(1);
    let mut rng = StdRng::seed_from_u64(1);
    let batch_of: Vec<usize> = rows.labels.iter().map(|_| rng.random_range(0..7)).collect();
    let batch =
        |batch| world::take(&rows, &Vec::from_iter((0..batch_of.len()).rev().filter(|&row| batch_of[row] == batch)));
    for config in [config("probability", 2), boosted(config("mean-variance", 2))] {
        let (whole, cut) =
            (world::fit(&config, &rows), memory::fit(&config, &Vec::from_iter((0..7).map(batch))).unwrap());
        assert!(whole.1.patches > 0 && whole.0 == cut.0 && whole.1.holdout.gain == cut.1.holdout.gain);
    }
}
