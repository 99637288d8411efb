//! Input that would take much memory: it gives the same results in little, or the job says what it needs.

use serde_json::Value;

use crate::support::*;

#[test]
fn a_limit_that_cannot_be_kept_is_named_with_what_is_needed() {
    let sandbox = Sandbox::with_logs();
    let fit = |limit: &str| {
        let run = sandbox.run(&format!("fit --input logs {CLICKS} --model model.json --memory-limit {limit}"));
        assert_eq!((run.status, sandbox.text("model.json")), (Some(0), sandbox.text("expected.json")));
        run.stderr.matches("cannot be kept: the job needs about 224M").count()
    };
    assert_eq!([fit("100M"), fit("200M")], [1, 0]);
}

#[test]
fn a_long_value_that_comes_after_the_room_for_texts_is_still_listed() {
    let (sandbox, rows) = (Sandbox::new().in_passes(), 6000);
    let frequent = "late".repeat(500);
    let text = |row: usize| if row < 5800 { format!("{row:x>2000}") } else { frequent.clone() };
    sandbox.parquet("logs.parquet", &with(&clicks(rows, 1), "text", texts((0..rows).map(text))));
    let worker = Worker::start(&sandbox, "");
    let fit = "fit --input logs.parquet --label y --prediction p --by text --model model.json";
    sandbox.ok(&format!("{fit} --workers {}", worker.address));
    let model: Value = serde_json::from_str(&sandbox.text("model.json")).unwrap();
    assert_eq!(model["columns"][0]["values"], Value::from([frequent]));
    assert_eq!(worker.metric("rows_read_total"), 2 * rows as u64);
}

#[test]
fn long_values_pass_through_a_filter_in_small_batches() {
    let (sandbox, rows) = (Sandbox::with_logs(), 700);
    let long = texts((0..rows).map(|row| ["a", "b"][row % 2].repeat(50_000)));
    sandbox.parquet("long.parquet", &with(&clicks(rows, 1), "text", long.clone()));
    sandbox.ok("apply --input long.parquet --model expected.json --output out --where 'id >= 0' --memory-limit 200M");
    assert_eq!(sandbox.read("out").column_by_name("text"), Some(&long));
    // A part ends only between batches.
    assert!(sandbox.files("out").iter().filter(|file| file.ends_with(".parquet")).count() > 1);
}
