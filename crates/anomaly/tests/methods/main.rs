//! Each method against a known truth, or a naive computation.

mod context;
mod label;
mod rank;
mod threshold;

use rand::{Rng, rngs::StdRng};
use rand_distr::StandardNormal;

fn normal(rng: &mut StdRng) -> f64 {
    rng.sample(StandardNormal)
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = Vec::from_iter(values);
    values.iter().sum::<f64>() / values.len() as f64
}

/// The chance that one of `high` is above one of `low`.
fn auc(high: &[f64], low: &[f64]) -> f64 {
    mean(high.iter().flat_map(|a| low.iter().map(move |b| f64::from(a > b) + 0.5 * f64::from(a == b))))
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| (*name).to_owned()).collect()
}
