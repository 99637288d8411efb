//! `--monotone`: with the other columns fixed, the output never falls as the prediction rises.

use levelset_methods::*;
use levelset_model::{Model, period::PeriodUnit};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::world::*;

const PROPERTIES: [&str; 4] = ["probability", "mean", "quantile:0.7", "mean-variance"];

fn monotone(property: &str, method: fn(ShiftConfig) -> Method) -> MethodConfig {
    MethodConfig { method: method(ShiftConfig { monotone: true, ..ShiftConfig::default() }), ..design(property) }
}

/// Whether some of these rows' output falls anywhere on a grid that has several predictions to a level.
fn falls(model: &Model, data: &Rows) -> bool {
    let inner = (0..40_000).map(|step| sigmoid(f64::from(step) / 4000.0 - 5.0));
    let grid: Vec<f64> = [0.0, 1e-12].into_iter().chain(inner).chain([1.0 - 1e-12, 1.0]).collect();
    (0..12).any(|row| {
        let copies = Rows { predictions: grid.clone(), ..take(data, &vec![row; grid.len()]) };
        !predict(model, &copies).is_sorted()
    })
}

/// In one shop the truth falls as the prediction rises, in another it bends, and for the old it is flat.
fn unruly(seed: u64, is_event: bool) -> Rows {
    let mut data = rows(5000, 3, seed, |shop, age, rng| {
        let logit = 1.5 * normal(rng);
        let truth = sigmoid([-logit, 2.0 * logit.sin(), 2.0 * logit][shop] * f64::from(age < 80.0));
        (sigmoid(logit), if is_event { coin(truth, rng) } else { truth * (0.2 * normal(rng)).exp() })
    });
    data.periods = Some(Vec::from_iter((0..5000).map(|row| row / 400)).into());
    data
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_output_never_falls(seed: u64, property in 0..4usize, has_trees: bool, has_time in prop::bool::weighted(0.25)) {
        let (mut design, mut data) = (monotone(PROPERTIES[property], if has_trees { Method::Boost } else { Method::Span }), unruly(seed, property == 0));
        design.time = has_time.then(|| TimeConfig { time: "day".into(), period: PeriodUnit::Day, horizon: 1, label_delay: 0 });
        data.periods.take_if(|_| !has_time);
        let (model, report) = fit(&design, &data);
        prop_assert!(model.patch_count() > 0 && !falls(&model, &data));
        if property < 3 {
            prop_assert!((report.fit.loss_before - loss(&design, &data.predictions, &data)).abs() < 1e-12);
            prop_assert!((report.fit.loss_after - loss(&design, &predict(&model, &data), &data)).abs() < 1e-12);
        }
    }
}

#[test]
fn without_the_flag_it_may_fall() {
    let data = Rows { periods: None, ..unruly(1, true) };
    assert!(falls(&fit(&design("probability"), &data).0, &data));
}

#[test]
fn most_of_the_gain_is_kept_where_the_truth_is_monotone() {
    let world = |seed: u64| {
        rows(20_000, 3, seed, |shop, age, rng| {
            let logit = 1.5 * normal(rng) - 1.0;
            let truth = [logit.min(-0.5), logit.max(-1.5), 1.6 * logit][shop] + 0.3 * f64::from(age > 60.0);
            (sigmoid(logit), coin(sigmoid(truth), rng))
        })
    };
    let (data, fresh) = (world(1), world(2));
    for method in [Method::Span, Method::Boost] {
        let free = MethodConfig { method: method(ShiftConfig::default()), ..design("probability") };
        let gain = |design: &MethodConfig| {
            loss(design, &fresh.predictions, &fresh) - loss(design, &predict(&fit(design, &data).0, &fresh), &fresh)
        };
        let share = gain(&monotone("probability", method)) / gain(&free);
        assert!(share > 0.9, "{share}");
    }
}
