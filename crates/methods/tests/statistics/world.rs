use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StringArray, UInt32Array};
use levelset_methods::*;
use levelset_model::{Inputs, Model, Predictions, Predictor, Roles};
use rand::{Rng, SeedableRng, rngs::StdRng};

pub fn design(property: &str) -> MethodConfig {
    let feature = |name: &str, kind| Feature { name: name.into(), kind };
    MethodConfig {
        property: property.parse().unwrap(),
        roles: Roles::default(),
        method: Method::Span(ShiftConfig::default()),
        features: vec![feature("shop", FeatureKind::Categorical), feature("age", FeatureKind::Numeric)],
        depth: 2,
        holdout: 0.0,
        time: None,
        has_row_ids: false,
    }
}

/// As `fit` is run without `--holdout`.
pub fn by_default(property: &str, method: fn(ShiftConfig) -> Method) -> MethodConfig {
    MethodConfig {
        method: method(ShiftConfig { cross_validation: true, ..ShiftConfig::default() }),
        holdout: 0.2,
        ..design(property)
    }
}

/// Rows with a shop under `shops` and an age under 100; `draw` gives each its prediction and label.
pub fn rows(
    count: usize,
    shops: usize,
    seed: u64,
    mut draw: impl FnMut(usize, f64, &mut StdRng) -> (f64, f64),
) -> Rows {
    let mut rng = StdRng::seed_from_u64(seed);
    let people: Vec<(usize, f64)> =
        (0..count).map(|_| (rng.random_range(0..shops), rng.random_range(0.0..100.0))).collect();
    let (predictions, labels) = people.iter().map(|&(shop, age)| draw(shop, age, &mut rng)).unzip();
    let features: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(people.iter().map(|(shop, _)| shop.to_string()))),
        Arc::new(Float64Array::from_iter_values(people.iter().map(|(_, age)| *age))),
    ];
    Rows {
        predictions,
        risks: None,
        labels,
        weights: None,
        features,
        units: (0..count as u64).map(|row| mix(seed, row)).collect(),
        held_out: None,
        periods: None,
    }
}

pub fn coin(chance: f64, rng: &mut StdRng) -> f64 {
    f64::from(rng.random_bool(chance))
}

pub fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

pub fn loss(design: &MethodConfig, outputs: &[f64], rows: &Rows) -> f64 {
    mean(design.property.loss_all(outputs, &rows.labels))
}

pub fn normal(rng: &mut StdRng) -> f64 {
    rng.sample(rand_distr::StandardNormal)
}

/// Predictions that miss an effect of the shop and one of age.
pub fn miscalibrated(count: usize, seed: u64) -> Rows {
    rows(count, 4, seed, |shop, age, rng| {
        let logged = rng.random_range(0.2..0.5);
        (logged, coin(logged + [0.2, 0.0, -0.1, 0.0][shop] + if age > 70.0 { 0.1 } else { 0.0 }, rng))
    })
}

pub fn take(rows: &Rows, indices: &[usize]) -> Rows {
    let of = |values: &[f64]| indices.iter().map(|&row| values[row]).collect();
    let positions: UInt32Array = indices.iter().map(|&row| row as u32).collect();
    Rows {
        predictions: of(&rows.predictions),
        risks: rows.risks.as_deref().map(of),
        labels: of(&rows.labels),
        weights: rows.weights.as_deref().map(of),
        features: rows.features.iter().map(|array| arrow::compute::take(array, &positions, None).unwrap()).collect(),
        units: indices.iter().map(|&row| rows.units[row]).collect(),
        held_out: None,
        periods: rows.periods.as_ref().map(|own| Vec::from_iter(indices.iter().map(|&row| own.values[row])).into()),
    }
}

pub fn fit(design: &MethodConfig, rows: &Rows) -> (Model, FitReport) {
    memory::fit(design, std::slice::from_ref(rows)).unwrap()
}

pub fn predict(model: &Model, rows: &Rows) -> Vec<f64> {
    predict_all(model, rows).values
}

pub fn predict_all(model: &Model, rows: &Rows) -> Predictions {
    let (predictor, rounds) = Predictor::for_model(model).unwrap();
    predictor.predict(
        &rounds,
        Inputs { predictions: &rows.predictions, risks: rows.risks.as_deref(), features: &rows.features },
    )
}

pub fn shops(rows: &Rows) -> Vec<usize> {
    let names = rows.features[0].as_string::<i32>();
    (0..names.len()).map(|row| names.value(row).parse().unwrap()).collect()
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values: Vec<f64> = values.into_iter().collect();
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn shop_mean(values: &[f64], rows: &Rows, shop: usize) -> f64 {
    mean(values.iter().zip(shops(rows)).filter(|(_, own)| *own == shop).map(|(value, _)| *value))
}
