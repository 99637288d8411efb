//! Expressions that reach into structs, lists, maps and the probabilities that Spark ML and BigQuery ML log.

use std::sync::Arc;

use arrow::array::{Float64Builder, MapBuilder, StringBuilder};

use crate::support::*;

/// With a `model.json` that changes nothing.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("one.csv", "p,y\n0.5,1\n0.5,0\n");
    sandbox.model("one.csv", "--label y --prediction p --property mean");
    sandbox
}

/// Null reads as -1.
fn values(sandbox: &Sandbox, input: &str, sql: &str) -> Vec<f64> {
    let values = sandbox.calibrated(&format!("{input} --prediction {}", shlex::try_quote(sql).unwrap()));
    values.into_iter().map(|value| if value.is_nan() { -1.0 } else { value }).collect()
}

#[test]
fn fields_elements_and_keys_are_reached_in_any_order() {
    let sandbox = sandbox();
    sandbox.write(
        "rows.jsonl",
        "{\"a\": {\"Bs\": [{\"c\": 1}, {\"c\": 2}]}, \"at\": 2}\n{\"a\": {\"Bs\": [{\"c\": 3}]}, \"at\": 1}\n",
    );
    for sql in ["a.Bs[2].c", "A.bs[2].C", "a['Bs'][2]['c']"] {
        assert_eq!(values(&sandbox, "rows.jsonl", sql), [2.0, -1.0], "{sql}");
    }
    assert_eq!(values(&sandbox, "rows.jsonl", "a.bs[\"at\"].c"), [2.0, 3.0]);
    for (sql, words) in [("a.bs[0].c", "count from 1"), ("a.bs", "a[2]"), ("a.cs", "cs")] {
        sandbox
            .run(&format!("apply --input rows.jsonl --model model.json --output o --prediction {sql}"))
            .fails(2, &[words]);
    }

    let mut scores = MapBuilder::new(None, StringBuilder::new(), Float64Builder::new());
    for key in ["late", "early"] {
        scores.keys().append_value(key);
        scores.values().append_value(0.25);
        scores.append(true).unwrap();
    }
    sandbox.parquet("map.parquet", &table([("scores", Arc::new(scores.finish()) as _)]));
    assert_eq!(values(&sandbox, "map.parquet", "scores['late']"), [0.25, -1.0]);
}

#[test]
fn an_element_of_a_spark_vector_is_the_same_dense_or_sparse() {
    let sandbox = sandbox();
    let rows = [
        r#"{"v": {"type": 1, "values": [0.25, 0.75, 0.0]}}"#,
        r#"{"v": {"type": 0, "size": 3, "indices": [1, 2], "values": [0.125, 0.875]}}"#,
        r#"{"v": {"type": 0, "size": 3, "indices": [0], "values": [1.0]}}"#,
        r#"{"v": null}"#,
    ];
    sandbox.write("rows.jsonl", rows.join("\n"));
    for sql in ["v[2]", "v.values[2]", "v['values'][2]"] {
        assert_eq!(values(&sandbox, "rows.jsonl", sql), [0.75, 0.125, 0.0, -1.0], "{sql}");
    }
    assert_eq!(values(&sandbox, "rows.jsonl", "v[4]"), [-1.0; 4]);
}

#[test]
fn a_label_finds_its_probability_wherever_it_is_listed() {
    let sandbox = sandbox();
    let rows = [
        r#"{"probs": [{"label": 1, "prob": 0.75}, {"label": 0, "prob": 0.25}]}"#,
        r#"{"probs": [{"label": 0, "prob": 0.875}, {"label": 1, "prob": 0.125}]}"#,
        r#"{"probs": []}"#,
    ];
    sandbox.write("rows.jsonl", rows.join("\n"));
    assert_eq!(values(&sandbox, "rows.jsonl", "probs['1']"), [0.75, 0.125, -1.0]);
    assert_eq!(values(&sandbox, "rows.jsonl", "probs[1].prob"), [0.75, 0.875, -1.0]);
}
