//! `compare` and `fit --against`.

use arrow::array::RecordBatch;
use serde_json::Value;

use crate::support::*;

fn log_losses(predictions: &[f64], labels: &[f64]) -> Vec<f64> {
    predictions.iter().zip(labels).map(|(p, y)| -(y * p.ln() + (1.0 - y) * (1.0 - p).ln())).collect()
}

#[track_caller]
fn assert_close(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() / expected - 1.0).abs() < 1e-6, "{value} is not {expected}");
}

/// `expected.json` mends both faults of [`clicks`], and `shop.json` only the shop's.
fn two_models() -> Sandbox {
    let sandbox = Sandbox::with_logs();
    sandbox.ok("fit --input logs --label y --prediction p --by shop --model shop.json");
    sandbox
}

/// [`clicks`] over 30 days, from 1 March 2024.
fn month_of_clicks() -> RecordBatch {
    with(&clicks(24_000, 2), "day", texts((0..24_000).map(|row| format!("2024-03-{:02}", 1 + row / 800))))
}

#[test]
fn the_figures_are_those_of_the_applied_models_alone_and_on_workers() {
    let sandbox = two_models();
    let rows = with(&clicks(6000, 5), "user", wholes((0..6000).map(|row| row / 1000)));
    (0..2).for_each(|file| sandbox.parquet(&format!("new/{file}.parquet"), &rows.slice(file * 3000, 3000)));
    let labels = numbers(&rows, "y");
    let outputs =
        [numbers(&rows, "p"), sandbox.calibrated_by("shop.json", "new"), sandbox.calibrated_by("expected.json", "new")];
    let losses = outputs.map(|predictions| log_losses(&predictions, &labels));
    let line = "compare --input new --model shop.json --model expected.json";
    let summary = sandbox.ok(line);
    for (at, name) in ["logged prediction", "shop.json", "expected.json"].into_iter().enumerate() {
        assert_eq!(summary["models"][at]["name"], name);
        assert_close(&summary["models"][at]["loss"], mean(losses[at].clone()));
    }
    let gains: Vec<f64> = losses[1].iter().zip(&losses[2]).map(|(before, after)| before - after).collect();
    assert_close(&summary["difference"]["gain"], mean(gains.clone()));
    assert!(summary["outcome"] == "better" && summary["notes"][0].as_str().unwrap().contains("records no periods"));

    let by_user = sandbox.ok(&format!("{line} --by shop --group 'old=age >= 65' --split-by user"));
    let old = by_user["groups"].as_array().unwrap().iter().find(|group| group["name"] == "old").unwrap();
    let ages = numbers(&rows, "age");
    assert_close(&old["gain"], mean((0..6000).filter(|&row| ages[row] >= 65.0).map(|row| gains[row])));
    assert_eq!(by_user["difference"]["error_by"], "key");

    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "")];
    let mut shared = sandbox.ok(&format!("{line} --workers {},{}", workers[0].address, workers[1].address));
    assert_eq!(shared.as_object_mut().unwrap().shift_remove("workers").unwrap()["used"], 2);
    assert_eq!(shared, summary);
}

#[test]
fn the_gate_fails_only_if_the_last_is_worse_than_the_one_before() {
    let sandbox = two_models();
    let status = |models: &str| sandbox.run(&format!("compare --input logs --gate {models}")).status;
    assert_eq!(status("--model expected.json --model shop.json"), Some(1));
    assert_eq!(status("--model expected.json --model expected.json"), Some(0));
    assert_eq!(status("--model shop.json"), Some(0));
    let half = "--model shop.json --label 'CASE WHEN id % 2 = 0 THEN y END' --max-missing";
    assert_eq!([status(&format!("{half} 0.4")), status(&format!("{half} 0.6"))], [Some(1), Some(0)]);
    let worse = sandbox.ok("compare --input logs --model expected.json --model shop.json --by age");
    assert!(worse["outcome"] == "worse" && worse["groups"][0]["gain"].as_f64().unwrap() < 0.0);

    // A model of another logged prediction goes on reading its own.
    sandbox.ok("fit --input logs --label y --prediction 'p / 2' --by shop,age --model halved.json");
    let mixed = sandbox.ok("compare --input logs --model halved.json --model shop.json");
    let losses = log_losses(&sandbox.calibrated_by("halved.json", "logs"), &numbers(&sandbox.read("logs"), "y"));
    assert_close(&mixed["models"][1]["loss"], mean(losses));

    sandbox.ok("fit --input logs --label y --prediction p --property mean --model mean.json");
    sandbox.run("compare --input logs --model mean.json --model shop.json").fails(2, &["mean.json", "do not compare"]);
}

#[test]
fn a_pair_and_a_property_in_sql_are_compared_by_their_own_loss() {
    let sandbox = Sandbox::with_logs();
    for flags in ["--property mean-variance", "--identification 'prediction - label'", "--property quantile:0.8"] {
        let fit = format!("fit --input logs --label 'age + 30 * y' --prediction age --by shop {flags} --holdout 0");
        let fitted = sandbox.ok(&format!("{fit} --model model.json"));
        let compared = sandbox.ok("compare --input logs --model model.json");
        assert_eq!((&compared["outcome"], &compared["loss"]), (&"better".into(), &fitted["loss"]), "{flags}");
        assert_close(&compared["models"][0]["loss"], fitted["fit"]["loss_before"].as_f64().unwrap());
        assert_close(&compared["models"][1]["loss"], fitted["fit"]["loss_after"].as_f64().unwrap());
    }
}

#[test]
fn periods_that_a_model_saw_are_left_out() {
    let sandbox = Sandbox::new();
    sandbox.parquet("logs.parquet", &month_of_clicks());
    for (name, last) in [("first", "2024-03-14"), ("second", "2024-03-21")] {
        sandbox.ok(&format!(
            "fit --input logs.parquet {CLICKS} --time day --where \"day <= '{last}'\" --model {name}.json"
        ));
    }
    let line = "compare --input logs.parquet --model second.json --model first.json";
    let summary = sandbox.ok(line);
    assert_eq!([&summary["compared_rows"], &summary["seen_rows"]], [9 * 800, 21 * 800]);
    assert_eq!([&summary["periods"][0]["period"], &summary["difference"]["error_by"]], ["2024-03-22", "period"]);
    assert_eq!(sandbox.ok(&format!("{line} --label-delay 2"))["compared_rows"], 7 * 800);
    // The week from Monday 18 March was seen in part.
    assert_eq!(sandbox.ok(&format!("{line} --period week"))["compared_rows"], 6 * 800);
    let nothing = sandbox.ok(&format!("{line} --where \"day < '2024-03-20'\" --gate"));
    assert!(nothing["outcome"] == "nothing_to_judge" && nothing["models"][1]["loss"].is_null());
}

#[test]
fn a_fit_replaces_the_serving_model_unless_it_is_worse_on_held_out_rows() {
    let sandbox = Sandbox::with_logs_in_passes();
    let fit = |by: &str| format!("fit --input logs --label y --prediction p --by {by} --model m.json --against m.json");
    let first = sandbox.ok(&format!("{} --gate", fit("shop")));
    assert!(first["against"].is_null() && first["notes"].to_string().contains("no model there yet"));

    let better = sandbox.ok(&format!("{} --gate", fit("shop,age")));
    assert_eq!(better["against"]["outcome"], "better");
    assert_eq!(better["against"]["compared_rows"], better["holdout"]["rows"]);
    assert_close(&better["against"]["models"][2]["gain"], better["holdout"]["gain"].as_f64().unwrap());
    assert_close(&better["against"]["models"][1]["loss"], first["holdout"]["loss_after"].as_f64().unwrap());

    let kept = sandbox.run(&format!("{} --gate", fit("shop")));
    kept.fails(1, &[]);
    assert!(kept.stdout.contains("is worse than m.json"), "{}", kept.stdout);
    assert_eq!(sandbox.text("m.json"), sandbox.text("expected.json"));
    assert_eq!(sandbox.ok(&fit("shop"))["model_written"], true);
    assert!(
        sandbox.ok(&format!("{} --gate --holdout 0", fit("age")))["notes"]
            .to_string()
            .contains("no rows were held out")
    );

    sandbox.write("other.csv", "p,y,shop\n0.5,1,a\n");
    sandbox.run(&fit("shop").replace("logs", "other.csv")).fails(2, &["--against m.json", "age"]);
    sandbox.run(&format!("{} --property mean", fit("shop"))).fails(2, &["do not compare"]);
    sandbox.write("m.json", "{");
    sandbox.run(&fit("shop")).fails(2, &["--against m.json", "damaged"]);
}

#[test]
fn with_time_the_forward_check_stands_for_the_new_model_on_later_periods() {
    let sandbox = Sandbox::new();
    sandbox.parquet("logs.parquet", &month_of_clicks());
    let fit = |by: &str, last: u32| {
        format!(
            "fit --input logs.parquet --label y --prediction p --by {by} --time day --where \"day <= '2024-03-{last}'\" \
             --model m.json --against m.json --gate"
        )
    };
    sandbox.ok(&fit("shop,age", 25));
    let next = sandbox.ok(&fit("shop,age", 26));
    let against = &next["against"];
    assert_eq!([&against["periods"][0]["period"], &against["difference"]["error_by"]], ["2024-03-26", "period"]);
    assert_eq!(against["compared_rows"], 800);
    let step = next["backtest"].as_array().unwrap().last().unwrap();
    assert_close(&against["models"][2]["loss"], step["loss_after"].as_f64().unwrap());

    assert!(sandbox.ok(&fit("shop,age", 26))["notes"].to_string().contains("no period after"));
    // A single new night is enough to refuse a model that has lost a column.
    let serving = sandbox.text("m.json");
    sandbox.run(&fit("age", 27)).fails(1, &[]);
    assert_eq!(sandbox.text("m.json"), serving);
}
