//! The plans that jobs run: what `--explain` shows, what `--where` leaves unread, and the room that they keep to.

use std::sync::Arc;

use arrow::{
    array::{Date32Array, Float64Array, RecordBatch, UInt32Array},
    compute::take_record_batch,
    datatypes::DataType,
};
use levelset::{ApplyConfig, FitConfig, InputConfig, Session, SessionConfig};
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use serde_json::json;

use crate::support::*;

#[track_caller]
fn assert_in_order(plan: &str, words: &[&str]) {
    let mut rest = plan;
    for word in words {
        rest = rest.split_once(word).unwrap_or_else(|| panic!("`{word}` is missing or out of place in:\n{plan}")).1;
    }
}

#[test]
fn explain_prints_the_plan_and_writes_nothing() {
    let sandbox = Sandbox::with_logs();
    let before = sandbox.files("");
    let plan = |line: &str| {
        let run = sandbox.run(&format!("{line} --input logs --where 'age > 30' --explain"));
        assert_eq!(run.status, Some(0), "{}", run.stderr);
        run.stdout
    };
    let scan = ["ProjectionExec", "FilterExec", "DataSourceExec: chunks=6, rows=18000", "predicate=age@0 > 30"];
    let fit = format!("fit {CLICKS} --model model.json --state state");
    assert_in_order(&plan(&fit), &[&["AggregateExec: mode=Final", "AggregateExec: mode=Partial"], &scan[..]].concat());
    assert_in_order(&plan("apply --model expected.json --output out"), &[&["WriteExec"], &scan[..]].concat());
    assert_in_order(&plan("online --order-by id --label y --output out"), &scan);

    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "")];
    let placed = plan(&format!("{fit} --workers {},{}", workers[0].address, workers[1].address));
    let stages = ["mode=Final", "DistributedExec", "NetworkCoalesceExec", "input_tasks=2", "mode=PartialReduce"];
    assert_in_order(&placed, &[&stages[..], &scan].concat());
    assert!(workers.iter().all(|worker| worker.metric("rows_read_total") == 0));
    assert_eq!(sandbox.files(""), before);
}

/// Sorted by `id`, `day` and `batch`. `x` has NaN in row groups whose statistics know nothing of it.
fn sorted_logs() -> RecordBatch {
    let logs = clicks(8000, 1);
    let logs = with(&logs, "day", Arc::new(Date32Array::from_iter_values((0..8000).map(|row| 20_000 + row / 1000))));
    let logs = with(&logs, "batch", texts((0..8000).map(|row| format!("b{}", row / 2000))));
    let logs = retyped(&with(&logs, "small", wholes((0..8000).map(|row| row % 3 - 1))), "small", DataType::Int32);
    let x = (0..8000).map(|row| if row % 7 == 0 { f64::NAN } else { f64::from(row) });
    with(&logs, "x", Arc::new(Float64Array::from_iter_values(x)))
}

#[test]
fn a_filter_skips_row_groups_and_changes_no_result() {
    let (sandbox, logs) = (Sandbox::new(), sorted_logs());
    sandbox.write("grouped/logs.parquet", to_parquet(&logs, 500));
    let worker = Worker::start(&sandbox, "");
    let filters = [
        ("id >= 6000", 2000),
        ("id BETWEEN 1200 AND 3700 AND age > 30", 3000),
        ("day >= '2024-10-10'", 2000),
        ("batch = 'b1' OR id < 100", 2500),
        ("x IS NULL", 8000),
        ("CAST(small AS BOOLEAN) = false", 8000),
    ];
    for (filter, most_read) in filters {
        // The folds follow each row's number in its file. No statistics can judge a CASE.
        let fit = "fit --input grouped --label y --prediction p --by shop,batch";
        let unpruned = sandbox.ok(&format!("{fit} --model all.json --where \"CASE WHEN {filter} THEN true END\""));
        let before = worker.metric("rows_read_total");
        let pruned = sandbox.ok(&format!("{fit} --model some.json --where \"{filter}\" --workers {}", worker.address));
        assert_eq!(worker.metric("rows_read_total") - before, most_read, "{filter}");
        assert_eq!((&pruned["rows"], &pruned["holdout"]), (&unpruned["rows"], &unpruned["holdout"]), "{filter}");
        assert_eq!(sandbox.text("some.json"), sandbox.text("all.json"), "{filter}");
    }
}

#[test]
fn a_bad_row_keeps_its_number_under_pruning_and_the_first_file_is_named() {
    let sandbox = Sandbox::new();
    let logs = with(&sorted_logs(), "p", floats((0..8000).map(|row| if row == 7320 { 7.0 } else { 0.5 })));
    sandbox.write("logs/a.parquet", to_parquet(&logs, 500));
    // These fail sooner, on other threads.
    (0..4).for_each(|file| sandbox.parquet(&format!("logs/b{file}.parquet"), &logs.slice(7320, 1)));
    let fit = "fit --input logs --label y --prediction p --model model.json --threads 4";
    sandbox.run(&format!("{fit} --where 'id >= 6000'")).fails(2, &["a.parquet: row 7321,"]);
    sandbox.run(&format!("{fit} --where 'id % (id - id) = 1'")).fails(2, &["a.parquet", "(--where)", "zero"]);
}

#[test]
fn batches_in_memory_give_the_model_and_rows_of_their_file() {
    let (sandbox, logs) = (Sandbox::new(), clicks(6000, 1));
    sandbox.parquet("logs.parquet", &logs);
    sandbox.ok(&format!("fit --input logs.parquet {CLICKS} --split-by id --model file.json"));
    let expected = sandbox.calibrated_by("file.json", "logs.parquet");

    let (model, output) = (sandbox.path("memory.json"), sandbox.path("memory.parquet"));
    let input = || InputConfig::from(vec![logs.slice(0, 10), logs.slice(10, 0), logs.slice(10, 5990)]);
    let keywords = json!({"label": "y", "prediction": "p", "by": ["shop", "age"], "split_by": "id", "model": model});
    let fit = FitConfig { input: input(), ..serde_json::from_value(keywords).unwrap() };
    let apply =
        ApplyConfig { input: input(), ..serde_json::from_value(json!({"model": model, "output": output})).unwrap() };
    let session = Session::new(SessionConfig::default()).unwrap();
    assert!(session.job().fit(&fit).unwrap().report.patches > 0);
    session.job().apply(&apply).unwrap();
    assert_eq!(sandbox.text("memory.json"), sandbox.text("file.json"));
    assert_eq!(numbers(&sandbox.read("memory.parquet"), "calibrated"), expected);

    let mixed = FitConfig { input: vec![logs.clone(), logs.project(&[0]).unwrap()].into(), ..fit };
    assert!(session.job().fit(&mixed).unwrap_err().to_string().contains("batch 1 has other columns"));
}

#[test]
fn past_the_spill_limit_a_fit_reads_again_and_a_sort_names_the_flag() {
    let sandbox = Sandbox::with_logs_in_passes();
    let worker = Worker::start(&sandbox, "--memory-limit 1M --spill-dir spill --spill-limit 128K");
    let summary = sandbox.ok(&format!("fit --input logs {CLICKS} --model model.json --workers {}", worker.address));
    assert_eq!(sandbox.text("model.json"), sandbox.text("expected.json"));
    // Each chunk takes a page of 64K, so two of the six are kept after the first round.
    let rounds = summary["rounds"].as_array().unwrap().len() as u64;
    assert_eq!(worker.metric("rows_read_total"), 2 * 18_000 + (rounds - 1) * 12_000);

    let mut ids: Vec<u32> = (0..30_000).collect();
    ids.shuffle(&mut StdRng::seed_from_u64(1));
    sandbox.parquet("shuffled.parquet", &take_record_batch(&clicks(30_000, 1), &UInt32Array::from(ids)).unwrap());
    let online = "online --input shuffled.parquet --order-by id --label y --output out --memory-limit 1M";
    sandbox.run(&format!("{online} --spill-dir spill --spill-limit 128K")).fails(2, &["--spill-limit"]);
    assert!(!sandbox.path("out").exists() && sandbox.files("spill").is_empty());
}
