//! The same laws for every property, and compiled rounds against a row-by-row reading of the format.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, StringArray};
use levelset_model::*;
use proptest::{prelude::*, test_runner::RngSeed};

const PROPERTIES: [&str; 5] = ["probability", "mean", "quantile:0.9", "expectile:0.8", "huber:0.2"];

fn property(name: &str) -> PropertyName {
    name.parse().unwrap()
}

#[test]
fn identification_is_zero_at_the_true_value() {
    // For uniform labels: the 0.8-expectile e solves 0.2e² = 0.8(1 − e)².
    let labels: Vec<f64> = (0..10_000).map(|k| (f64::from(k) + 0.5) / 1e4).collect();
    for (name, truth) in PROPERTIES.into_iter().zip([0.5, 0.5, 0.9, 2.0 / 3.0, 0.5]) {
        let mean_at =
            |value: f64| property(name).identify_all(&vec![value; labels.len()], &labels).iter().sum::<f64>() / 1e4;
        assert!(mean_at(truth).abs() < 1e-6, "{name}");
        assert!(mean_at(truth - 0.01) < -1e-3 && mean_at(truth + 0.01) > 1e-3, "{name}");
    }
}

#[test]
fn impossible_parameters_are_refused() {
    for name in ["quantile", "quantile:1", "quantile:90", "expectile:x", "huber:0", "huber:inf", "mean:1", "median"] {
        assert!(name.parse::<PropertyName>().is_err(), "{name}");
    }
    assert_eq!(property(" Quantile:.90").to_string(), "quantile:0.9");
}

fn columns() -> Vec<Column> {
    vec![
        Column::Categorical { name: "shop".into(), values: (0..300).map(|value| value.to_string()).collect() },
        Column::Numeric { name: "age".into(), edges: (1..200).map(f64::from).collect(), whole: true },
        Column::Group { name: "vip".into(), sql: "vip".into() },
    ]
}

fn patches() -> impl Strategy<Value = Patch> {
    let codes =
        (proptest::option::of((0..300u16, 0..80u16)), proptest::option::of((0..200u16, 0..90u16)), any::<bool>());
    (codes, -3000..3000, 0..4000, -900..900, any::<bool>(), proptest::option::weighted(0.1, (-9000..9000, -2000..2000)))
        .prop_map(|((shop, age, vip), first, span, shift, is_leaf, slope)| {
            let columns = columns();
            let shop = shop.map(|(first, more)| {
                let is_met: Vec<bool> =
                    (0..302).map(|code| (first..=(first + more).min(300)).contains(&code) != is_leaf).collect();
                Condition::for_set(&columns[0], &is_met)
            });
            let age = age.map(|(first, more)| {
                let is_met: Vec<bool> =
                    (0..201).map(|code| (first..=first + more).contains(&code) || (is_leaf && code == 0)).collect();
                Condition::for_set(&columns[1], &is_met)
            });
            let vip = vip.then(|| Condition::for_set(&columns[2], &[is_leaf, !is_leaf]));
            Patch {
                when: [shop, age, vip].into_iter().flatten().collect(),
                levels: (first, first + span),
                other_levels: None,
                shift,
                slope: slope.map_or(0.0, |(steps, _)| f64::from(steps) / 65536.0),
                pivot: slope.map_or(0, |(_, pivot)| pivot),
            }
        })
}

type Row = (Option<String>, Option<f64>, bool, f64);

fn naive(model: &Model, (shop, age, vip, input): &Row) -> f64 {
    let logit = (input / (1.0 - input)).ln();
    let start = (logit / model.scale.step + 0.5).floor() as i32;
    let mut shift = 0;
    for round in &model.rounds {
        let holds = |condition: &Condition| match condition {
            Condition::Values { column, values } if column == "shop" => values.contains(shop),
            Condition::Values { .. } => age.is_none(),
            Condition::Interval { from, below, or_null, .. } => {
                age.map_or(*or_null, |age| from.is_none_or(|from| age >= from) && below.is_none_or(|below| age < below))
            }
            Condition::Member { .. } => *vip,
            Condition::Outsider { .. } => !*vip,
            Condition::Except { values, .. } => !values.contains(shop),
        };
        let level = start + shift;
        let applying = round
            .patches
            .iter()
            .filter(|patch| (patch.levels.0..=patch.levels.1).contains(&level) && patch.when.iter().all(holds));
        let most = round.max_shift.unwrap_or(i32::MAX);
        let rounded = |slope: f64, level: i32| (slope * f64::from(level) + 0.5).floor() as i32;
        let intercepts: i32 = applying.clone().map(|patch| patch.shift - rounded(patch.slope, patch.pivot)).sum();
        shift = (shift + intercepts + rounded(applying.map(|patch| patch.slope).sum(), level)).clamp(-most, most);
    }
    let logit = if model.monotone && !model.rounds.is_empty() { f64::from(start) * model.scale.step } else { logit };
    1.0 / (1.0 + (-logit - f64::from(shift) * model.scale.step).exp())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn identification_is_the_slope_of_the_score(prediction in 0.01..0.99f64, label in 0.0..1.0f64) {
        prop_assume!((prediction - label).abs() > 1e-3);
        for property in PROPERTIES.map(property) {
            let slope = (property.score(prediction + 1e-6, label) - property.score(prediction - 1e-6, label)) / 2e-6;
            prop_assert!((slope - property.identify(prediction, label)).abs() < 1e-5, "{property}");
            prop_assert!(property.slope(prediction, label, 0.01) >= 0.0, "{property}");
            prop_assert!(property.score(prediction, label) > property.score(label, label), "{property}");
        }
    }

    #[test]
    fn a_band_counts_the_edges_at_or_under_its_level(
        (first, count, gap) in (-200..200, 0..120, 1..3),
        levels in prop::collection::vec(-400..500, 0..100),
    ) {
        let edges: Vec<Level> = (0..count).map(|at| first + at * gap).collect();
        let counted = |level: &Level| edges.iter().filter(|&edge| edge <= level).count() as Code;
        prop_assert_eq!(bands_of(&levels, &edges), levels.iter().map(counted).collect::<Vec<_>>());
    }

    #[test]
    fn a_saved_model_predicts_as_its_format_says(
        rounds in prop::collection::vec((proptest::option::of(0..2000), prop::collection::vec(patches(), 0..40)), 0..4),
        rows in prop::collection::vec((proptest::option::of(0..320u32), proptest::option::of(-5.0..210.0f64), any::<bool>(), 0.05..0.95f64), 1..200),
        monotone: bool,
    ) {
        let model = Model {
            format_version: FORMAT_VERSION,
            kind: Kind::Span,
            monotone,
            property: property("probability"),
            roles: Roles::default(),
            periods: None,
            scale: Scale { link: Link::Logit, origin: 0.0, step: 1.0 / 1024.0, clamp: (1e-12, 1.0 - 1e-12) },
            risk: None,
            embedding: None,
            support: None,
            columns: columns(),
            rounds: rounds.into_iter().map(|(max_shift, patches)| Round { part: Part::First, max_shift, patches }).collect(),
        }.with_least_version();
        let loaded = Model::from_json(model.to_json().as_bytes()).unwrap();
        prop_assert_eq!(&loaded, &model);

        let rows: Vec<Row> = rows.into_iter().map(|(shop, age, vip, input)| (shop.map(|shop| shop.to_string()), age, vip, input)).collect();
        let features: [ArrayRef; 3] = [
            Arc::new(rows.iter().map(|row| row.0.clone()).collect::<StringArray>()),
            Arc::new(rows.iter().map(|row| row.1).collect::<Float64Array>()),
            Arc::new(rows.iter().map(|row| Some(row.2)).collect::<BooleanArray>()),
        ];
        let (predictor, tables) = Predictor::for_model(&loaded).unwrap();
        let outputs = predictor.predict(&tables, Inputs { predictions: &rows.iter().map(|row| row.3).collect::<Vec<_>>(), risks: None, features: &features }).values;
        for (row, output) in rows.iter().zip(outputs) {
            prop_assert!((output - naive(&model, row)).abs() < 1e-12, "{row:?}");
        }
    }
}
