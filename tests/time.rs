//! `fit --time`: reading times, the summary's claims, and the same bytes however the job runs.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Date32Array, RecordBatch, TimestampMillisecondArray},
    datatypes::DataType,
};
use serde_json::{Value, json};

use crate::support::*;

const DAYS: usize = 20;
const ROWS: usize = 300 * DAYS;

/// 1 February 2001, a Thursday.
const FIRST_DAY: i32 = 11_354;

fn days() -> impl Iterator<Item = usize> {
    (0..ROWS).map(|row| row * DAYS / ROWS)
}

fn log(time: ArrayRef) -> RecordBatch {
    with(&clicks(ROWS, 1), "day", time)
}

fn dated() -> RecordBatch {
    log(Arc::new(Date32Array::from_iter_values(days().map(|day| FIRST_DAY + day as i32))))
}

fn fit(input: &str, flags: &str) -> String {
    format!("fit --input {input} {CLICKS} --model model.json {flags}")
}

fn model(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.text("model.json")).unwrap()
}

#[test]
fn the_summary_gives_the_forward_check_and_the_model_its_periods() {
    let sandbox = Sandbox::new();
    sandbox.parquet("log.parquet", &dated());
    let summary = sandbox.ok(&fit("log.parquet", "--time day --horizon 5 --gate"));
    let ends: Vec<_> =
        summary["backtest"].as_array().unwrap().iter().map(|step| [&step["from"], &step["to"]]).collect();
    assert_eq!(json!(ends), json!([["2001-02-11", "2001-02-15"], ["2001-02-16", "2001-02-20"]]));
    assert_eq!(
        [&summary["fit"]["rows"], &summary["holdout"]["rows"], &summary["backtest"][0]["rows"]],
        [6000, 3000, 1500]
    );
    assert_eq!(summary["time"]["gain_is_clear"], true);
    let periods = json!({"time": "day", "period": "day", "first": "2001-02-01", "last": "2001-02-20"});
    assert_eq!((&model(&sandbox)["periods"], &model(&sandbox)["format_version"]), (&periods, &json!(2)));

    let text = sandbox.run(&fit("log.parquet", "--time day --horizon 5 --report page.html")).stdout;
    assert!(text.contains("2001-02-16") && text.contains("a clear gain"), "{text}");
    assert!(sandbox.text("page.html").contains("forward check"));

    let summary = sandbox.ok(&fit("log.parquet", "--time day --period week"));
    assert_eq!((&summary["time"]["first"], &summary["time"]["periods"]), (&json!("2001-01-29"), &json!(4)));
    assert!(summary["holdout"]["gain"].is_null() && summary["notes"][0].as_str().unwrap().contains("too few periods"));
    // With nothing to judge by, a first night still gets its model. One period gives none.
    assert_eq!(sandbox.ok(&fit("log.parquet", "--time day --period week --gate"))["improved"], false);
    assert_eq!(sandbox.run(&fit("log.parquet", "--time day --period month --gate")).status, Some(1));
}

#[test]
fn every_clear_spelling_of_a_day_gives_the_same_patches() {
    let sandbox = Sandbox::new();
    let fitted = |table: &RecordBatch, time: &str| {
        sandbox.parquet("log.parquet", table);
        let summary = sandbox.ok(&fit("log.parquet", &format!("--time \"{time}\"")));
        (model(&sandbox)["rounds"].clone(), summary["time"]["last"].clone())
    };
    let expected = fitted(&dated(), "day");
    assert!(expected.0[0]["patches"].is_array());
    let spelt = |spell: fn(usize) -> String| log(texts(days().map(|day| spell(day + 1))));
    let evenings = days().map(|day| (i64::from(FIRST_DAY) + day as i64) * 86_400_000 + 86_399_999);
    for (table, time) in [
        (log(Arc::new(TimestampMillisecondArray::from_iter_values(evenings).with_timezone("+09:00"))), "day"),
        (retyped(&dated(), "day", DataType::Utf8), "day"),
        (spelt(|day| format!("2001-02-{day:02}T23:30:00+05:00")), "day"),
        (spelt(|day| format!("{day} Feb 2001 7:05")), "day"),
        (log(wholes(days().map(|day| 2001_0201 + day as i64))), "day"),
        (spelt(|day| format!("{day:02}/02/2001")), "to_date(day, '%d/%m/%Y')"),
        (log(wholes(days().map(|day| 981_000_000 + 86_400 * day as i64))), "to_timestamp_seconds(day)"),
    ] {
        assert_eq!(fitted(&table, time), expected, "{:?}", table.column_by_name("day").unwrap().slice(0, 1));
    }
    assert_eq!(fitted(&log(wholes(days().map(|day| day as i64 - 3))), "day"), (expected.0, json!("16")));
}

#[test]
fn a_doubtful_time_is_refused_with_its_cure() {
    let sandbox = Sandbox::new();
    for (first, second, words) in [
        ("03/02/2001", "04/02/2001", "to_date("),
        ("981158400", "981244800", "to_timestamp_seconds("),
        ("1.5", "2.5", "floor("),
        ("2001-02-03", "7", "dates in some rows and numbers in others"),
    ] {
        sandbox.write("log.csv", format!("shop,age,p,y,day\na,1,0.5,1,{first}\na,2,0.5,0,{second}\n"));
        sandbox.run(&fit("log.csv", "--time day")).fails(2, &["--time", words]);
    }
    for (flags, words) in [
        ("--time day --method cell", "cell"),
        ("--time day --holdout-where 'age > 1'", "--holdout-where"),
        ("--time day --horizon 0", "--horizon"),
        ("--horizon 7", "--time"),
    ] {
        sandbox.run(&fit("log.csv", flags)).fails(2, &[words]);
    }
}

#[test]
fn the_labels_of_the_last_periods_are_not_used() {
    let (sandbox, clean) = (Sandbox::new(), dated());
    let fitted = |label: &dyn Fn(usize, f64) -> f64| {
        let labels = days().zip(numbers(&clean, "y")).map(|(day, own)| label(day, own));
        sandbox.parquet("log.parquet", &with(&clean, "y", floats(labels)));
        (sandbox.ok(&fit("log.parquet", "--time day --label-delay 3")), sandbox.text("model.json"))
    };
    let (summary, expected) = fitted(&|_, own| own);
    assert_eq!((&summary["time"]["last"], &summary["rows"]["missing"]), (&json!("2001-02-17"), &json!(900)));
    // The last day counts as one of the three even though it has no label at all.
    assert_eq!(
        fitted(&|day, own| if day == 19 {
            f64::NAN
        } else if day >= 17 {
            1.0
        } else {
            own
        })
        .1,
        expected
    );
    sandbox.run(&fit("log.parquet", "--time day --label-delay 20")).fails(2, &["--label-delay"]);
}

#[test]
fn without_it_the_summary_says_what_its_gain_is_for() {
    let sandbox = Sandbox::new();
    sandbox.parquet("plain.parquet", &clicks(ROWS, 1));
    sandbox.parquet("dated.parquet", &dated());
    sandbox.write("dated.csv", to_csv(&dated(), b','));
    for input in ["plain.parquet", "dated.parquet", "dated.csv"] {
        let notes = sandbox.ok(&fit(input, ""))["notes"].to_string();
        assert!(
            notes.contains("rows like these") && notes.contains("--time day") == input.starts_with("dated"),
            "{notes}"
        );
    }
}

#[test]
fn threads_workers_and_a_restart_change_no_byte() {
    let sandbox = Sandbox::new();
    (0..3).for_each(|file| sandbox.parquet(&format!("logs/{file}.parquet"), &dated().slice(file * ROWS / 3, ROWS / 3)));
    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "")];
    for flags in ["", "--method boost --property mean-variance", "--method auto --monotone"] {
        let line = fit("logs", &format!("--time day --horizon 3 --label-delay 1 {flags}"));
        let run = |more: &str| (sandbox.ok(&format!("{line} {more}"))["backtest"].clone(), sandbox.text("model.json"));
        let expected = run("--threads 1");
        assert_eq!(run("--threads 3 --memory-limit 1M"), expected);
        assert_eq!(run(&format!("--workers {},{}", workers[0].address, workers[1].address)), expected);

        // The coordinator dies at the last stage, and its successor has only the checkpoint's models.
        let proxy = Proxy::start(Some(workers[0].address));
        proxy.plan("ForwardSums", 0, 1, Fault::Pause);
        let held = format!("{line} --state state --workers {} --worker-timeout 200", proxy.address);
        let coordinator = Process::start(sandbox.command(&held));
        proxy.wait_until_fired();
        coordinator.kill();
        sandbox.run(&format!("{line} --state state --period week")).fails(2, &["--period was"]);
        let summary = sandbox.ok(&format!("{line} --state state"));
        assert!(summary["resumed_rounds"].as_u64().unwrap() > 0);
        assert_eq!((summary["backtest"].clone(), sandbox.text("model.json")), expected);
    }
}

#[test]
fn a_row_with_a_far_later_date_is_left_out() {
    let sandbox = Sandbox::new();
    let day = |(row, day): (usize, usize)| if row == 5 { 47_000 } else { FIRST_DAY + day as i32 };
    let stray = log(Arc::new(Date32Array::from_iter_values(days().enumerate().map(day))));
    let unlabelled = numbers(&stray, "y").into_iter().enumerate().map(|(row, y)| if row == 5 { f64::NAN } else { y });
    for table in [with(&stray, "y", floats(unlabelled)), stray] {
        sandbox.parquet("log.parquet", &table);
        for (delay, last) in [(0, "2001-02-20"), (3, "2001-02-17")] {
            let run = sandbox.run(&fit("log.parquet", &format!("--time day --label-delay {delay}")));
            run.fails(0, &["long after 2001-02-20"]);
            assert_eq!(model(&sandbox)["periods"]["last"], last);
        }
    }
}

#[test]
fn the_newest_period_is_judged_where_periods_are_joined_into_blocks() {
    let sandbox = Sandbox::new();
    sandbox.parquet("log.parquet", &clicks(ROWS, 1));
    let night = |last: usize| {
        sandbox.ok(&fit("log.parquet", &format!("--time 'id % 60' --where 'id % 60 <= {last}' --against model.json")))
    };
    night(58);
    assert_eq!(night(59)["against"]["periods"][0]["period"], "59");
}

#[test]
fn a_serving_model_that_does_harm_is_named_when_the_gate_keeps_it() {
    let sandbox = Sandbox::new();
    sandbox.parquet("log.parquet", &dated());
    sandbox.ok(&fit("log.parquet", "--time day --where \"day < '2001-02-11'\""));
    // The model behind the logs is mended.
    sandbox.ok("apply --input log.parquet --model model.json --output out.parquet");
    let applied = sandbox.read("out.parquet");
    sandbox.parquet("log.parquet", &with(&dated(), "p", floats(numbers(&applied, "calibrated"))));
    let run = sandbox.run(&fit("log.parquet", "--time day --against model.json --gate --tolerance 0.3"));
    assert!(run.status == Some(1) && run.stdout.contains("To retire it"), "{}", run.stdout);
}

#[test]
fn a_storm_at_the_end_of_the_log_does_not_make_the_fit_diverge() {
    let (sandbox, flights) = (Sandbox::new(), include_bytes!("../examples/flights_2001.parquet"));
    sandbox.write("flights.parquet", flights);
    let summary = sandbox.ok(
        "fit --input flights.parquet --label late --prediction p --by origin,dest,weekday,hour,distance --time day \
         --label-delay 2 --where \"day < '2001-03-03'\" --model model.json",
    );
    for step in summary["backtest"].as_array().unwrap() {
        assert!(step["loss_after"].as_f64().unwrap() < 1.2 * step["loss_before"].as_f64().unwrap(), "{step}");
    }
}
