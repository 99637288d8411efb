//! Class probabilities, embeddings and `decide`. Their statistics are tested in `levelset-methods`.

mod commands;
mod decide;
mod forms;
mod stored;

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, RecordBatch},
    datatypes::Float64Type,
};
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::{
    decision::{applied, assert_the_same_on_workers, sandbox_with},
    support::*,
};

const NAMES: [&str; 3] = ["cat", "dog", "eel"];
const COLUMNS: &str =
    "--label animal --class-probability cat=p_cat --class-probability dog=p_dog --class-probability eel=p_eel";
const LIST: &str = "--label animal --class-probabilities p --classes cat,dog,eel";

fn lists(rows: impl IntoIterator<Item = Option<Vec<f64>>>) -> ArrayRef {
    Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(
        rows.into_iter().map(|row| Some(row?.into_iter().map(Some))),
    ))
}

/// A column of lists. Null is empty.
fn listed(table: &RecordBatch, name: &str) -> Vec<Vec<f64>> {
    let lists = table.column_by_name(name).unwrap().as_list::<i32>().iter();
    lists.map(|own| own.map_or(Vec::new(), |own| own.as_primitive::<Float64Type>().values().to_vec())).collect()
}

/// The logged probabilities miss cats in the first shop, and dogs in the rows whose id 5 divides, which lie apart in
/// the embedding `z`.
fn animals(count: usize, seed: u64) -> RecordBatch {
    let mut rng = StdRng::seed_from_u64(seed);
    let shares = |weights: [f64; 3]| weights.map(|own| own / weights.iter().sum::<f64>());
    let logged = Vec::from_iter((0..count).map(|_| shares([0; 3].map(|_| (5.0 * rng.random::<f64>()).exp()))));
    let label = |(row, [cat, dog, eel]): (usize, &[f64; 3])| {
        let odds = |divisor: usize| if row.is_multiple_of(divisor) { 6.0 } else { 1.0 };
        let (truth, draw) = (shares([cat * odds(3), dog * odds(5), *eel]), rng.random::<f64>());
        NAMES[usize::from(draw > truth[0]) + usize::from(draw > truth[0] + truth[1])]
    };
    let labels: Vec<&str> = logged.iter().enumerate().map(label).collect();
    let embedding =
        |row: usize| Some(Vec::from_iter((0..4).map(|_| rng.random::<f64>() + 9.0 * f64::from(row.is_multiple_of(5)))));
    table([
        ("id", wholes(0..count as i64)),
        ("shop", texts((0..count).map(|row| SHOPS[row % 3]))),
        ("day", wholes((0..count).map(|row| (row * 20 / count) as i64))),
        ("z", lists((0..count).map(embedding))),
        ("p", lists(logged.iter().map(|own| Some(own.to_vec())))),
        ("p_cat", floats(logged.iter().map(|own| own[0]))),
        ("p_dog", floats(logged.iter().map(|own| own[1]))),
        ("p_eel", floats(logged.iter().map(|own| own[2]))),
        ("animal", texts(labels)),
    ])
}

/// The mean log loss of a column of lists.
fn loss(rows: &RecordBatch, column: &str) -> f64 {
    let labels = rows.column_by_name("animal").unwrap().as_string::<i32>();
    let position = |row: usize| NAMES.iter().position(|name| *name == labels.value(row)).unwrap();
    mean(listed(rows, column).iter().enumerate().map(|(row, own)| -own[position(row)].ln()))
}
