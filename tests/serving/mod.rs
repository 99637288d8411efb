//! Serving from Rust: one row, and batches in memory. `tests/python/test_serving.py` has every kind of model.

mod example;

use std::fs;

use arrow::{array::AsArray, datatypes::Float64Type};
use levelset::{ApplyConfig, Calibrator};
use levelset_model::{Output, RowError, RowPredictor, Value};

use crate::support::*;

#[test]
fn the_docs_example_gives_what_apply_gives() {
    assert!(include_str!("../../docs/serving.md").contains(include_str!("example.rs")));
    let sandbox = Sandbox::new();
    let flights = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/flights.parquet");
    sandbox.model(flights, "--label late --prediction p_late --by carrier,month");
    sandbox.write("row.csv", "p_late,carrier,month\n0.2,UA,7\n");
    let (json, wanted) = (fs::read(sandbox.path("model.json")).unwrap(), sandbox.calibrated("row.csv")[0]);
    assert!(wanted > 0.22);
    assert_eq!(example::chance_of_delay(&json).unwrap(), Some(wanted));
}

#[test]
fn a_row_brings_the_value_of_sql_and_a_batch_has_it_computed() {
    let (sandbox, rows) = (Sandbox::new(), clicks(6000, 1));
    sandbox.parquet("rows.parquet", &rows);
    sandbox.model("rows.parquet", "--label y --prediction p --by shop --group 'old=age > 50'");
    let json = fs::read(sandbox.path("model.json")).unwrap();
    let applied = Calibrator::new(&json, &ApplyConfig::default()).unwrap().apply(&[rows], 1).unwrap().batches;
    let calibrated = applied[0]["calibrated"].as_primitive::<Float64Type>();
    assert_eq!(calibrated.values()[..], sandbox.calibrated("rows.parquet"));

    let predictor = RowPredictor::from_json(&json).unwrap();
    assert_eq!(predictor.inputs(), ["p", "shop", "age > 50"]);
    let predict = |p: Value| predictor.predict_one(&[("p", p), ("shop", Value::Null), ("age > 50", true.into())]);
    assert!(predict(0.2.into()).unwrap().number("calibrated").is_some());
    assert_eq!(predict(None::<f64>.into()).unwrap().0, [("calibrated", Output::Null)]);
    assert_eq!(predict(1.5.into()), Err(RowError::Invalid("p".to_owned(), "a probability")));
    assert_eq!(predictor.predict_one(&[("p", 0.2.into())]), Err(RowError::Missing("shop".to_owned())));
}
