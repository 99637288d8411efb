//! `audit`, as users run it.

use serde_json::Value;

use crate::support::*;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn names(groups: &Value) -> Vec<&str> {
    groups.as_array().unwrap().iter().map(|group| group["name"].as_str().unwrap()).collect()
}

fn audit(table: &arrow::array::RecordBatch, flags: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.parquet("table.parquet", table);
    sandbox.ok(&format!("audit --input table.parquet --label y --prediction p {flags}"))
}

#[test]
fn the_gate_fails_on_logs_and_passes_on_their_model() {
    let sandbox = Sandbox::with_logs();
    let logged = sandbox.ok(&format!("audit --input logs {CLICKS}"));
    assert_eq!((&logged["verdict"], &logged["rows"]["used"]), (&"fail".into(), &18_000.into()));
    assert_eq!(names(&logged["groups"])[0], "shop = north");
    assert!(names(&logged["groups"])[1].starts_with("age >= 6"));
    let gated = sandbox.run(&format!("audit --input logs {CLICKS} --gate"));
    assert_eq!(gated.status, Some(1));
    assert!(gated.stdout.lines().last().unwrap().starts_with("Verdict: fail."), "{}", gated.stdout);
    assert_eq!(sandbox.ok(&format!("audit --input logs {CLICKS} --gate --tolerance 0.6"))["verdict"], "pass");

    let mended = sandbox.ok("audit --input logs --model expected.json --gate --tolerance 10%");
    assert_eq!([&mended["verdict"], &mended["before"]["verdict"]], ["pass", "fail"]);
    assert_eq!(mended["before"]["loss"], logged["loss"]);
    let north = mended["groups"].as_array().unwrap().iter().find(|group| group["name"] == "shop = north").unwrap();
    assert_eq!(north["before"]["gap"], logged["groups"][0]["gap"]);

    sandbox.ok("apply --input logs --model expected.json --output applied");
    let applied = sandbox.ok("audit --input applied --label y --prediction calibrated --by shop,age --tolerance 10%");
    assert_eq!([&applied["overall"], &applied["loss"]], [&mended["overall"], &mended["loss"]]);
}

#[test]
fn every_property_and_pair_passes_when_right_and_names_the_shop_that_is_not() {
    // Labels are uniform from 0 to 12, or in the first shop 2 higher, or twice as far from 6.
    let labels = |moved: fn(f64) -> f64| {
        let label = |row: usize| (row / 3) as f64 * 0.012 + 0.006;
        floats((0..3000).map(|row| if row % 3 == 0 { moved(label(row)) } else { label(row) }))
    };
    let sandbox = Sandbox::new();
    let shops = texts((0..3000).map(|row| SHOPS[row % 3]));
    let columns = [("right", labels(|y| y)), ("high", labels(|y| y + 2.0)), ("wide", labels(|y| 2.0 * y - 6.0))];
    sandbox.parquet("table.parquet", &table(columns.into_iter().chain([("shop", shops)])));
    for (property, prediction, risk) in [
        ("mean", 6, None),
        ("huber:1", 6, None),
        ("quantile:0.75", 9, None),
        ("expectile:0.9", 9, None),
        ("mean-variance", 6, Some(12.0)),
        ("median-mad", 6, Some(3.0)),
        ("quantile-cvar:0.75", 9, Some(10.5)),
        ("expectile-variantile:0.9", 9, Some(2.7)),
    ] {
        let flags = risk.map(|risk| format!("--risk-prediction {risk}")).unwrap_or_default();
        let line =
            format!("audit --input table.parquet --by shop --property {property} --prediction {prediction} {flags}");
        assert_eq!(sandbox.ok(&format!("{line} --label right"))["verdict"], "pass", "{property}");
        let wrong = sandbox.ok(&format!("{line} --label {}", if risk.is_some() { "wide" } else { "high" }));
        let part = if risk.is_some() { &wrong["risk"] } else { &wrong };
        assert!(
            part["causes"] == 1 && names(&part["groups"])[0] == "shop = north",
            "{property}: {}",
            part["groups"][0]
        );
    }
}

#[test]
fn workers_and_threads_change_nothing() {
    let sandbox = Sandbox::with_logs();
    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "")];
    let cases = [
        format!("{CLICKS} --split-by 'id % 500'"),
        format!("{CLICKS} --property quantile:0.5 --weight age --group 'old=age > 60'"),
        format!("{CLICKS} --property mean-variance --risk-prediction 'p * (1 - p)'"),
        format!("{CLICKS} --identification 'prediction - label'"),
        "--model expected.json".to_owned(),
    ];
    for flags in cases {
        let mut alone = sandbox.ok(&format!("audit --input logs {flags} --threads 1"));
        let shared =
            sandbox.ok(&format!("audit --input logs {flags} --workers {},{}", workers[0].address, workers[1].address));
        assert_eq!(shared["workers"]["used"], 2);
        alone["workers"] = shared["workers"].clone();
        assert!(shared == alone, "{flags}");
    }
}

#[test]
fn equal_predictions_are_pooled_in_any_order() {
    let halves = |label: fn(i64) -> bool| {
        table([("p", floats([0.5; 1000])), ("y", wholes((0..1000).map(|row| label(row).into())))])
    };
    let (sorted, alternating) = (audit(&halves(|row| row < 500), ""), audit(&halves(|row| row % 2 == 0), ""));
    assert_eq!(sorted, alternating);
    assert_eq!(
        (&sorted["verdict"], number(&sorted["mce"]), number(&sorted["multicalibration_error"])),
        (&"pass".into(), 0.0, 0.0)
    );
}

#[test]
fn a_missing_weight_or_label_is_skipped_and_counted() {
    let with_nan = |at: usize| floats((0..100).map(|row| if row == at { f64::NAN } else { 1.0 }));
    let summary = audit(&table([("p", floats([0.5; 100])), ("y", with_nan(3)), ("w", with_nan(7))]), "--weight w");
    assert_eq!([&summary["rows"]["skipped"], &summary["groups"][0]["rows"]], [2, 98]);
    assert_eq!(summary["verdict"], "fail");
}

#[test]
fn two_small_categories_with_opposite_gaps_are_both_named() {
    let kind = |row: usize| ["high", "low"].get(row / 1000).unwrap_or(&["a", "b"][row % 2]).to_owned();
    let labels = (0..22_000).map(|row| i64::from(row / 2 % 10 < *[3, 7].get(row / 1000).unwrap_or(&5)));
    let summary = audit(
        &table([("kind", texts((0..22_000).map(kind))), ("p", floats([0.5; 22_000])), ("y", wholes(labels))]),
        "--by kind",
    );
    assert_eq!((&summary["causes"], &names(&summary["groups"])[..2]), (&2.into(), &["kind = high", "kind = low"][..]));
    assert_eq!([0, 1].map(|index| number(&summary["groups"][index]["gap"])), [0.2, -0.2]);
}

#[test]
fn swapped_rare_rates_are_seen_though_the_mean_is_right() {
    let predictions = floats((0..100_000).map(|row| if row < 50_000 { 0.001 } else { 0.004 }));
    let labels = wholes((0..100_000).map(|row| i64::from(row % if row < 50_000 { 250 } else { 1000 } == 0)));
    let summary = audit(&table([("p", predictions), ("y", labels)]), "");
    let worst = &summary["groups"][0];
    assert!(summary["verdict"] == "fail" && number(&worst["gap"]).abs() < 1e-9);
    assert!((number(&worst["worst_range"]["gap"]) + 0.003).abs() < 1e-9 && worst["worst_range"]["rows"] == 50_000);
}

#[test]
fn what_is_left_out_is_said() {
    // 5,000 shops: 60 with 50 rows each, and the rest with one.
    let shops = texts((0..7940).map(|row| format!("s{}", if row < 3000 { row / 50 } else { row })));
    let logs = table([
        ("shop", shops),
        ("n", wholes((0..7940).map(|row| row % 10))),
        ("p", floats([0.5; 7940])),
        ("y", coins(7940, |_| 0.5)),
    ]);
    let summary = audit(&logs, "--by shop,n --max-groups 5 --group \"first=n = 0 and shop = 's1'\"");
    let left_out = &summary["left_out"];
    assert_eq!([&left_out["pooled"][0]["values_kept"], &left_out["small_groups"]], [60, 600]);
    assert_eq!(
        names(&summary["groups"]).len() as f64 + number(&left_out["unlisted_groups"]),
        number(&summary["groups_tested"])
    );
    assert!(names(&summary["groups"]).contains(&"first"));
    assert!(summary["notes"][0].as_str().unwrap().contains("`shop` has too many values"));
}

#[test]
fn few_events_are_no_pass_and_extreme_input_gives_numbers() {
    let sandbox = Sandbox::new();
    for (rows, flags, verdict) in [
        ("0,0\n1,1", "", "insufficient_data"),
        ("0.5,1", "--property mean", "insufficient_data"),
        (&"0.001,0\n".repeat(2000)[..], "", "insufficient_data"),
        (&"0,1\n".repeat(20)[..], "", "fail"),
        (&"7,7\n".repeat(40)[..], "--property huber:1", "pass"),
        (&"1e60,-1e60\n".repeat(400)[..], "--property expectile:0.9", "fail"),
    ] {
        sandbox.write("rows.csv", format!("p,y\n{rows}\n"));
        let line = format!("audit --input rows.csv --label y --prediction p {flags} --report page.html");
        let summary = sandbox.ok(&line);
        assert_eq!(summary["verdict"], verdict, "{rows:.20}");
        assert!(
            ["gap", "p_value", "evidence", "kuiper"].iter().all(|field| summary["overall"][field].is_number())
                && summary["mce"].is_number()
        );
        assert!(!sandbox.text("page.html").contains("NaN"), "{rows:.20}");
        assert_eq!(sandbox.run(&format!("{line} --gate")).status, Some(i32::from(verdict != "pass")));
    }
}

#[test]
fn wrong_flags_are_refused_with_a_mend() {
    let sandbox = Sandbox::with_logs();
    sandbox.run("audit --input logs --prediction p").fails(2, &["--label"]);
    sandbox.run(&format!("audit --input logs {CLICKS} --property mean-variance")).fails(2, &["--risk-prediction"]);
    sandbox.run("audit --input logs --model expected.json --property mean").fails(2, &["`probability`"]);
    sandbox.run("audit --input logs --model missing.json").fails(2, &["missing.json"]);
}

#[test]
fn a_call_may_hold_commas_and_an_empty_group_is_named() {
    let sandbox = Sandbox::new();
    sandbox.parquet("logs.parquet", &clicks(3000, 1));
    let flags = r#"--by 'least(age, 30),shop' --group "typo=shop = 'North'""#;
    let summary = sandbox.ok(&format!("audit --input logs.parquet --label y --prediction p {flags}"));
    assert!(summary["groups"].to_string().contains("least(age, 30)"));
    assert!(summary["notes"].to_string().contains("No row is in the group `typo`"));
}
