//! `monitor`, and the flags that make other gates fit for a nightly job: `--time` and `--max-missing`.

use std::sync::Arc;

use arrow::{
    array::{Date32Array, Float64Array, RecordBatch},
    compute::filter_record_batch,
};
use serde_json::{Value, json};

use crate::support::*;

const DAYS: usize = 20;
const ROWS_A_DAY: usize = 600;
const LAST_DAY: usize = (DAYS - 1) * ROWS_A_DAY;
const WATCH: &str = "monitor --time day --label y --prediction p --by shop,age,weekday";

/// [`clicks`] from 2025-01-01 to 2025-01-20.
fn log() -> RecordBatch {
    let days = || (0..DAYS * ROWS_A_DAY).map(|row| (row / ROWS_A_DAY) as i32);
    let dated = with(
        &clicks(DAYS * ROWS_A_DAY, 1),
        "day",
        Arc::new(Date32Array::from_iter_values(days().map(|day| 20_089 + day))),
    );
    with(&dated, "weekday", texts(days().map(|day| format!("d{}", day % 7))))
}

/// `change` is given each row's number and value.
fn changed(log: &RecordBatch, column: &str, change: impl Fn(usize, f64) -> Option<f64>) -> RecordBatch {
    let values = numbers(log, column).into_iter().enumerate().map(|(row, value)| change(row, value));
    with(log, column, Arc::new(values.collect::<Float64Array>()))
}

/// The exit status and the summary of a gated command.
fn gated(sandbox: &Sandbox, line: &str, log: &RecordBatch) -> (i32, Value) {
    sandbox.parquet("log.parquet", log);
    let finished = sandbox.run(&format!("{line} --input log.parquet --gate --summary -"));
    (finished.status.unwrap(), serde_json::from_str(&finished.stdout).unwrap())
}

fn first_alarm(summary: &Value) -> [&str; 3] {
    ["name", "period", "figure"].map(|field| summary["alarms"][0][field].as_str().unwrap())
}

#[test]
fn an_ordinary_night_passes_however_wrong_the_predictions_always_are() {
    let (sandbox, log) = (Sandbox::new(), log());
    let (status, summary) = gated(&sandbox, WATCH, &log);
    assert_eq!((status, &summary["verdict"], &summary["alarms"]), (0, &json!("pass"), &json!([])));
    let last = &summary["periods"][DAYS - 1];
    assert_eq!([&last["period"], &last["rows"], &last["labelled"]], [&json!("2025-01-20"), &json!(600), &json!(600)]);
    let gap = mean(numbers(&log, "p")[LAST_DAY..].iter().zip(&numbers(&log, "y")[LAST_DAY..]).map(|(p, y)| p - y));
    assert!(gap < -0.1 && (last["gap"].as_f64().unwrap() - gap).abs() < 1e-12);
    assert!(summary["notes"].to_string().contains("`weekday` has one value in each period"));
}

#[test]
fn each_fault_fails_the_gate_and_names_its_group_and_period() {
    let (sandbox, log) = (Sandbox::new(), log());
    let is_hit = |row: usize| row >= LAST_DAY && row.is_multiple_of(3);
    let without_north = (0..log.num_rows()).map(|row| Some(!is_hit(row))).collect();
    let faults = [
        (changed(&log, "p", |row, p| Some(if is_hit(row) { 1.5 * p } else { p })), "shop = north", "prediction"),
        (filter_record_batch(&log, &without_north).unwrap(), "shop = north", "rows"),
        (changed(&log, "y", |row, y| (row < LAST_DAY || row % 5 == 0).then_some(y)), "all rows", "labelled"),
        (changed(&log, "p", |row, p| (row < LAST_DAY).then_some(p)), "all rows", "rows"),
    ];
    for (log, name, figure) in faults {
        let (status, summary) = gated(&sandbox, WATCH, &log);
        assert_eq!((status, first_alarm(&summary)), (1, [name, "2025-01-20", figure]));
    }
    let (status, summary) = gated(&sandbox, &format!("{WATCH} --until 2025-01-21"), &log);
    assert_eq!((status, first_alarm(&summary)), (1, ["all rows", "2025-01-21", "rows"]));
}

#[test]
fn recent_and_label_delay_choose_what_is_judged() {
    let sandbox = Sandbox::new();
    let unlabelled = changed(&log(), "y", |row, y| (row < LAST_DAY - ROWS_A_DAY).then_some(y));
    let (status, summary) = gated(&sandbox, &format!("{WATCH} --label-delay 2 --max-missing 0"), &unlabelled);
    let last = &summary["periods"][DAYS - 1];
    assert_eq!((status, &summary["rows"]["skipped"], &last["labelled"]), (0, &json!(0), &json!(0)));
    assert!(last["loss"].is_null() && (0.6..0.8).contains(&last["estimated_loss"].as_f64().unwrap()), "{last}");

    let earlier = changed(&log(), "p", |row, p| Some(if row / ROWS_A_DAY == DAYS - 3 { p / 2.0 } else { p }));
    assert_eq!(gated(&sandbox, WATCH, &earlier).0, 0);
    let summary = gated(&sandbox, &format!("{WATCH} --recent 3"), &earlier).1;
    assert_eq!(first_alarm(&summary), ["all rows", "2025-01-18", "prediction"]);
}

#[test]
fn workers_give_the_same_summary_and_page_for_any_property_or_model() {
    let sandbox = Sandbox::new();
    let log = changed(&log(), "y", |row, y| (row < LAST_DAY || row % 5 == 0).then_some(y));
    (0..4).for_each(|file| sandbox.parquet(&format!("logs/{file}.parquet"), &log.slice(file * 3000, 3000)));
    sandbox.ok(&format!("fit --input logs {CLICKS} --property mean-variance --model pair.json"));
    sandbox.ok(&format!("conformal --input logs {CLICKS} --model bounds.json"));
    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "")];
    let own = format!("{CLICKS} --identification 'prediction - label' --weight age");
    for flags in [CLICKS, &own, "--model pair.json", "--model bounds.json"] {
        let line = format!("monitor --input logs --time day {flags}");
        let mut alone = sandbox.ok(&format!("{line} --report alone.html"));
        let shared =
            sandbox.ok(&format!("{line} --report shared.html --workers {},{}", workers[0].address, workers[1].address));
        assert_eq!(
            (first_alarm(&alone), &alone["rows"]["used"]),
            (["all rows", "2025-01-20", "labelled"], &json!(12_000))
        );
        alone["workers"] = shared["workers"].clone();
        assert_eq!((shared, sandbox.text("shared.html")), (alone, sandbox.text("alone.html")));
    }
}

#[test]
fn the_page_has_a_time_axis_and_keeps_users_text_as_text() {
    let (sandbox, log) = (Sandbox::new(), log());
    let shops = texts(
        (0..log.num_rows()).map(|row| if row >= LAST_DAY && row % 3 == 0 { "<script>x" } else { SHOPS[row % 3] }),
    );
    gated(&sandbox, &format!("{WATCH} --report page.html"), &with(&log, "shop", shops));
    let page = sandbox.text("page.html");
    assert!(page.contains("script&#62;x") && !page.contains("<script"));
    assert!(page.contains(">2025-01-11</text>") && page.contains("shop = north: rows"));
}

#[test]
fn wrong_flags_are_named() {
    let sandbox = Sandbox::new();
    sandbox.parquet("log.parquet", &log());
    for (flags, words) in [
        ("", "--time is needed"),
        ("--time day --until yesterday", "--until"),
        ("--time day --until 7", "keep to one kind"),
        ("--time day --until 2024-01-01", "up to the last period"),
        ("--time day --recent 0", "--recent"),
        ("--time day --history 1000", "longer --period"),
        ("--time day --max-missing 20", "a share from 0 to 1"),
    ] {
        sandbox.run(&format!("monitor --input log.parquet {CLICKS} {flags}")).fails(2, &[words]);
    }
}

#[test]
fn no_gate_passes_on_the_few_rows_that_had_labels() {
    let sandbox = Sandbox::new();
    let log = changed(&log(), "y", |row, y| (row % 5 < 2).then_some(y));
    let lines = [WATCH.to_owned(), format!("audit {CLICKS} --tolerance 1"), format!("fit {CLICKS} --model model.json")];
    for line in lines {
        let (status, summary) = gated(&sandbox, &format!("{line} --max-missing 0.5"), &log);
        assert!(status == 1 && summary["notes"][0].as_str().unwrap().starts_with("60.0% of the rows"), "{summary}");
        assert!(!sandbox.path("model.json").exists());
        assert_eq!(gated(&sandbox, &format!("{line} --max-missing 0.7"), &log).0, 0);
    }
}

#[test]
fn conformal_holds_out_the_latest_periods_or_says_that_it_cannot() {
    let (sandbox, log) = (Sandbox::new(), log());
    (0..4).for_each(|file| sandbox.parquet(&format!("logs/{file}.parquet"), &log.slice(file * 3000, 3000)));
    let line = "conformal --input logs --score 'p * 100 + age' --by shop,age --time day";
    let summary = sandbox.ok(&format!("{line} --model alone.json"));
    assert_eq!([&summary["calibration_rows"], &summary["period_coverage"]["periods"]], [5 * ROWS_A_DAY, 5]);
    assert!(summary["patches"].as_u64().unwrap() > 0);
    let worker = Worker::start(&sandbox, "");
    sandbox.ok(&format!("{line} --model shared.json --workers {}", worker.address));
    assert_eq!(sandbox.text("shared.json"), sandbox.text("alone.json"));
    for flags in ["--method adaptive", "--method replicable", "--holdout-where 'age > 70'"] {
        sandbox.run(&format!("{line} {flags} --model refused.json")).fails(2, &["--time"]);
    }
}

#[test]
fn an_audit_counts_periods_and_does_not_miss_labels_that_are_still_coming() {
    let sandbox = Sandbox::new();
    let log = changed(&log(), "y", |row, y| (row < LAST_DAY).then_some(y));
    let audit = format!("audit {CLICKS} --time day --max-missing 0.01");
    assert_eq!(gated(&sandbox, &format!("{audit} --tolerance 1"), &log).0, 1);
    let (status, summary) = gated(&sandbox, &format!("{audit} --tolerance 1 --label-delay 2"), &log);
    assert_eq!((status, &summary["periods"], &summary["rows"]["pending"]), (0, &json!(18), &json!(1200)));
    assert_eq!(gated(&sandbox, &audit, &log).1["verdict"], "fail");
    let one_day = gated(&sandbox, &audit, &log.slice(0, ROWS_A_DAY)).1;
    assert!(one_day["verdict"] == "insufficient_data" && one_day["notes"].to_string().contains("too few periods"));
}
