//! `audit --model` and `--report` with conformal models.

use serde_json::Value;

use super::*;

fn group<'a>(summary: &'a Value, name: &str) -> &'a Value {
    let listed = summary["groups"].as_array().unwrap().iter();
    let mut all =
        listed.flat_map(|group| std::iter::once(group).chain(group["folded"].as_array().into_iter().flatten()));
    all.find(|group| group["name"] == name).unwrap_or_else(|| panic!("`{name}` is not listed"))
}

fn sizes(output: &RecordBatch) -> Vec<f64> {
    match output.column_by_name("prediction_set") {
        Some(sets) => sets.as_list::<i32>().offsets().lengths().map(|classes| classes as f64).collect(),
        None => half_widths(output).iter().map(|half| 2.0 * half).collect(),
    }
}

#[test]
fn coverage_and_size_are_those_of_what_apply_writes() {
    let sandbox = with_visits(6000);
    for (flags, size_name) in [
        (INTERVALS.to_owned(), "width"),
        (format!("{INTERVALS} --range 4,26 --method split"), "width"),
        (SETS.to_owned(), "set size"),
        (format!("{SETS} --method adaptive"), "set size"),
    ] {
        calibrate(&sandbox, &flags);
        let output = applied(&sandbox, "new.parquet");
        let summary = sandbox.ok("audit --input new.parquet --model model.json --depth 1 --tolerance 0.5");
        assert!(summary["size_name"] == size_name && summary["target_coverage"] == 0.9, "{flags}");
        for (shop, coverage) in by_shop(&covered(&output)).into_iter().enumerate() {
            let found = group(&summary, &format!("shop = {}", SHOPS[shop]));
            let size = mean(sizes(&output).into_iter().skip(shop).step_by(3));
            assert!((found["coverage"].as_f64().unwrap() - coverage).abs() < 1e-9, "{flags}");
            assert!((found["size"].as_f64().unwrap() - size).abs() < 1e-6, "{flags}");
        }
    }
}

#[test]
fn only_too_little_coverage_fails() {
    let sandbox = with_visits(9000);
    calibrate(&sandbox, INTERVALS);
    let line = "audit --input new.parquet --model model.json --tolerance 0.02 --report page.html";
    let summary = sandbox.ok(line);
    assert_eq!([&summary["verdict"], &summary["before"]["verdict"]], ["pass", "fail"]);
    assert!(summary["before"]["causes"] == 1 && summary["before"]["groups"][0]["name"] == "shop = we, st");
    let calm = &group(&summary, "shop = north")["before"];
    assert!(calm["coverage"].as_f64().unwrap() > 0.999 && calm["fails"] == false);
    let page = sandbox.text("page.html");
    assert!(page.contains("intervals around p") && page.contains("width before") && !page.contains("NaN"));

    let shifted = sandbox.run(&format!("{line} --gate --label \"y + (shop = 'north')::int\""));
    assert!(shifted.status == Some(1) && shifted.stdout.contains("The clearest is shop = north"), "{}", shifted.stdout);
}

#[test]
fn every_kind_of_model_has_a_page_and_workers_change_nothing() {
    let sandbox = with_visits(3000);
    let worker = Worker::start(&sandbox, "");
    for (flags, words) in [
        (SETS, "set size"),
        ("--score 'abs(y - p)' --by shop --split-by age", "mean threshold"),
        ("--score 'abs(y - p)' --by shop --method replicable --seed 1 --grid-width 0.5", "shop = north"),
        ("--score 'abs(y - p)' --by shop --method adaptive --outliers", "outlier tests"),
    ] {
        calibrate(&sandbox, &format!("{flags} --report page.html"));
        let page = sandbox.text("page.html");
        assert!(page.contains(words) && page.contains("calibrated on") && !page.contains("NaN"), "{flags}");
        let line = "audit --input new.parquet --model model.json --by shop";
        let (alone, shared) = (sandbox.ok(line), sandbox.ok(&format!("{line} --workers {}", worker.address)));
        assert!(alone["groups"] == shared["groups"] && alone["overall"]["coverage"].as_f64().unwrap() > 0.85);
    }
}

#[test]
fn an_unbounded_interval_covers_and_is_said() {
    let sandbox = with_visits(3000);
    calibrate(
        &sandbox,
        "--label y --prediction p --group 'few=p > 19.99' --method adaptive --always-select --min-rows 1",
    );
    let summary = sandbox.ok("audit --input old.parquet --model model.json");
    let few = group(&summary, "few");
    assert!(few["coverage"].as_f64().unwrap() > 0.999 && few["size"].as_f64().unwrap() > 0.0);
    assert!(summary["notes"].to_string().contains("too few rows to bound"));
}

#[test]
fn flags_that_do_not_suit_the_model_are_refused() {
    let sandbox = with_visits(600);
    calibrate(&sandbox, "--score 'abs(y - p)' --method split");
    for flag in ["--property mean", "--label y", "--prediction p"] {
        let named = flag.split(' ').next().unwrap();
        sandbox.run(&format!("audit --input new.parquet --model model.json {flag}")).fails(2, &[named]);
    }
    sandbox.run("conformal --method replicable --plan --report page.html").fails(2, &["--report"]);
}
