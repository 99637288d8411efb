//! Each method from end to end.

use arrow::array::{Array, Float64Array};

use super::*;

#[test]
fn multivalid_covers_the_shop_that_split_does_not() {
    let sandbox = with_visits(18_000);
    for flags in [INTERVALS, SETS, &format!("{SETS} --class-score cumulative")] {
        calibrate(&sandbox, &format!("{flags} --method split"));
        let shares = by_shop(&covered(&applied(&sandbox, "new.parquet")));
        assert!(shares[2] < 0.8 && (mean(shares) - 0.9).abs() < 0.01, "{shares:?}");
        assert_eq!(calibrate(&sandbox, flags)["method"], "multivalid");
        let shares = by_shop(&covered(&applied(&sandbox, "new.parquet")));
        assert!(shares.iter().all(|share| (share - 0.9).abs() < 0.02), "{flags}: {shares:?}");
    }
}

#[test]
fn a_given_score_needs_no_label_and_new_rows_need_no_score() {
    let sandbox = with_visits(9000);
    calibrate(&sandbox, "--score 'y - p' --by shop --coverage 0.25");
    sandbox.parquet("shops.parquet", &table([("shop", texts(SHOPS))]));
    let thresholds = numbers(&applied(&sandbox, "shops.parquet"), "threshold");
    assert!(
        thresholds.iter().zip([-0.5, -1.0, -3.0]).all(|(found, truth)| (found / truth - 1.0).abs() < 0.15),
        "{thresholds:?}"
    );
}

#[test]
fn adaptive_names_the_attribute_that_it_protects() {
    let sandbox = with_visits(6000);
    for (flags, variant) in
        [(SETS, ""), (SETS, "--always-select"), (SETS, "--label-conditional"), (INTERVALS, "--attributes 2")]
    {
        calibrate(&sandbox, &format!("{flags} --method adaptive {variant}"));
        let output = applied(&sandbox, "new.parquet");
        assert!(output["selected_attribute"].as_string::<i32>().iter().all(|names| names.unwrap().starts_with("shop")));
        let shares = by_shop(&covered(&output));
        assert!(shares.iter().all(|&share| share > 0.875), "{variant}: {shares:?}");
    }
}

#[test]
fn outliers_get_p_values_among_their_peers() {
    let sandbox = with_visits(6000);
    calibrate(&sandbox, "--score 'abs(y - p)' --by shop,age --method adaptive --outliers");
    let probes = with(&with(&visits(3, 3), "p", floats([0.0; 3])), "y", floats([3.0; 3]));
    sandbox.parquet("probes.parquet", &probes);
    let output = applied(&sandbox, "probes.parquet");
    let p_values = numbers(&output, "p_value");
    assert!(p_values[..2] == [1.0 / 2001.0; 2] && (p_values[2] - 0.5).abs() < 0.04, "{p_values:?}");
    assert_eq!(numbers(&output, "outlier"), [1.0, 1.0, 0.0]);
}

#[test]
fn two_sites_that_share_a_plan_write_the_same_file() {
    let sandbox = with_visits(30_000);
    sandbox.parquet("pilot.parquet", &visits(30_000, 3));
    let flags = format!("{INTERVALS} --method replicable --density-ratio 1");
    assert_eq!(sandbox.ok(&format!("conformal {flags} --plan"))["rows_needed"], 720_000);
    let plan = sandbox.ok(&format!("conformal {flags} --plan --input pilot.parquet --planned-rows 30000"));
    // A third of the errors are even over 0 to 6.
    assert!((plan["density"].as_f64().unwrap() * 18.0 - 1.0).abs() < 0.2, "{plan}");

    let site = |name: &str, seed: u64| {
        let line = format!(
            "conformal --input {name}.parquet {flags} --seed {seed} --grid-width {} --model {name}.json --summary -",
            plan["grid_width"]
        );
        let finished = sandbox.run(&line);
        assert!(finished.stderr.contains("30000 rows are too few") && finished.summary()["enough_rows"] == false);
        (finished.summary()["fingerprint"].clone(), sandbox.text(&format!("{name}.json")))
    };
    let first = site("old", 7);
    assert_eq!(first, site("new", 7));
    assert_ne!(first.0, site("new", 8).0);

    let relaxed = calibrate(&sandbox, &format!("{flags} --seedless --excess 0.08"));
    assert!(
        relaxed["enough_rows"] == true && relaxed["notes"] == serde_json::json!([]) && relaxed["grid_offset"] == 0.0
    );
}

#[test]
fn workers_write_the_same_bytes() {
    let (sandbox, rows) = (Sandbox::new(), visits(6000, 1));
    (0..4).for_each(|file| sandbox.parquet(&format!("logs/{file}.parquet"), &rows.slice(file * 1500, 1500)));
    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "--memory-limit 1M")];
    let on_workers = format!("--workers {},{}", workers[0].address, workers[1].address);
    for flags in [
        INTERVALS.to_owned(),
        format!("{SETS} --method split"),
        format!("{INTERVALS} --method replicable"),
        format!("{SETS} --method adaptive --attributes 2 --label-conditional"),
        "--score y --by shop --method adaptive --outliers".to_owned(),
    ] {
        let [here, there] = ["--threads 1", &on_workers].map(|place| {
            sandbox.ok(&format!("conformal --input logs {flags} {place} --model model.json"));
            sandbox.ok(&format!("apply --input logs --model model.json {place} --output out.csv --overwrite"));
            (sandbox.text("model.json"), sandbox.text("out.csv"))
        });
        assert!(here == there, "{flags}");
    }
    assert!(workers.iter().all(|worker| worker.metric("rows_read_total") > 0));
}

#[test]
fn rows_without_a_prediction_are_skipped_and_then_left_null() {
    let sandbox = Sandbox::new();
    let holed = |rows: &RecordBatch, name: &str| {
        let values = numbers(rows, name).into_iter().enumerate().map(|(row, value)| (row != 1).then_some(value));
        with(rows, name, std::sync::Arc::new(values.collect::<Float64Array>()))
    };
    sandbox.parquet("old.parquet", &holed(&holed(&visits(100, 1), "p"), "p_dog"));
    for (flags, column) in [(INTERVALS, "upper"), (SETS, "prediction_set")] {
        assert_eq!(calibrate(&sandbox, flags)["rows"]["missing"], 1);
        let output = applied(&sandbox, "old.parquet");
        assert!(output[column].null_count() == 1 && output[column].is_null(1));
    }
}

/// Fixtures are never rewritten; a new version adds one.
#[test]
fn version_1_models_answer_as_they_did() {
    let (sandbox, fixtures) =
        (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/conformal-v1"));
    for name in ["multivalid", "split", "replicable", "adaptive", "outliers"] {
        sandbox
            .ok(&format!("apply --input '{fixtures}/rows.csv' --model '{fixtures}/{name}.json' --output {name}.csv"));
        let expected = std::fs::read_to_string(format!("{fixtures}/{name}.csv")).unwrap();
        assert_eq!(sandbox.text(&format!("{name}.csv")), expected);
    }
}
