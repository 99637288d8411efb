//! `prevalence`, against the rows that `apply` writes.

use arrow::array::RecordBatch;
use serde_json::Value;

use crate::support::*;

const ESTIMATE: &str = "prevalence --input new.parquet --model expected.json";

fn unlabelled(count: usize) -> RecordBatch {
    clicks(count, 2).project(&[0, 1, 2, 3]).unwrap()
}

#[track_caller]
fn assert_near(figure: &Value, expected: f64) {
    assert!((figure.as_f64().unwrap() - expected).abs() < 1e-9, "{figure} is not {expected}");
}

#[test]
fn the_estimate_is_the_mean_of_what_apply_writes() {
    let (sandbox, new) = (Sandbox::with_logs(), unlabelled(3000));
    sandbox.parquet("new.parquet", &new);
    let calibrated = sandbox.calibrated_by("expected.json", "new.parquet");
    let summary = sandbox.ok(&format!("{ESTIMATE} --per shop"));
    assert_near(&summary["estimate"], mean(calibrated.iter().copied()));
    assert_near(&summary["raw_mean"], mean(numbers(&new, "p")));
    assert_near(&summary["unseen_share"], 0.0);
    let truth = 0.25 + 0.25 / 3.0 + 0.25 * 15.0 / 62.0;
    let [lower, upper] = ["lower", "upper"].map(|end| summary[end].as_f64().unwrap());
    assert!(lower < truth && truth < upper && upper - lower < 0.05, "{summary}");
    for (index, shop) in SHOPS.into_iter().enumerate() {
        let own = &summary["per"][index];
        assert_eq!((own["value"].as_str(), own["rows"].as_u64()), (Some(shop), Some(1000)));
        assert_near(&own["estimate"], mean(calibrated.iter().copied().skip(index).step_by(3)));
    }
    let text = sandbox.run(&format!("{ESTIMATE} --per shop")).stdout;
    assert!(text.contains("süd") && text.lines().last().unwrap().contains("(95% interval "), "{text}");
}

#[test]
fn weights_of_any_scale_give_the_weighted_mean() {
    let (sandbox, new) = (Sandbox::with_logs(), unlabelled(600));
    sandbox.parquet("new.parquet", &new);
    let (calibrated, ages) = (sandbox.calibrated_by("expected.json", "new.parquet"), numbers(&new, "age"));
    let expected = mean(calibrated.iter().zip(&ages).map(|(value, age)| value * age)) / mean(ages);
    let plain = sandbox.ok(&format!("{ESTIMATE} --weight age"));
    assert_near(&plain["estimate"], expected);
    for scale in ["1e-30", "1e30"] {
        let scaled = sandbox.ok(&format!("{ESTIMATE} --weight 'age * {scale}'"));
        ["estimate", "lower", "upper"]
            .iter()
            .for_each(|name| assert_near(&scaled[name], plain[name].as_f64().unwrap()));
    }
    let once = sandbox.ok(ESTIMATE)["chance_standard_error"].as_f64().unwrap();
    for (count, root) in [(4, 2.0), (1_000_000, 1000.0)] {
        let copies = sandbox.ok(&format!("{ESTIMATE} --weight {count} --weights-are counts"));
        assert_near(&copies["chance_standard_error"], once / root);
    }
}

#[test]
fn unseen_values_and_missing_predictions_are_counted() {
    let sandbox = Sandbox::with_logs();
    sandbox.write("new.csv", "shop,age,p\nnorth,30,0.2\nnorth,40,\neast,30,0.2\nsüd,50,0.3\n,70,0.2\n");
    let summary = sandbox.ok("prevalence --input new.csv --model expected.json --per shop");
    assert_eq!([&summary["rows"]["used"], &summary["rows"]["skipped"]], [4, 1]);
    assert_near(&summary["unseen_share"], 0.5);
    assert!(summary["notes"][0].as_str().unwrap().contains("never saw"));
    let per = summary["per"].as_array().unwrap().iter();
    let unseen: Vec<_> = per.map(|one| (one["value"].as_str(), one["unseen_share"].as_f64().unwrap())).collect();
    assert_eq!(unseen, [(Some("east"), 1.0), (Some("north"), 0.0), (Some("süd"), 0.0), (None, 1.0)]);
}

#[test]
fn workers_and_threads_change_nothing() {
    let sandbox = Sandbox::with_logs();
    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "")];
    let command = "prevalence --input logs --model expected.json --per age --weight id";
    let mut alone = sandbox.ok(&format!("{command} --threads 1"));
    let shared = sandbox.ok(&format!("{command} --workers {},{}", workers[0].address, workers[1].address));
    assert_eq!(shared["workers"]["used"], 2);
    alone["workers"] = shared["workers"].clone();
    assert_eq!(shared, alone);
}

#[test]
fn stored_models_give_their_figures_with_or_without_a_support() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", include_str!("fixtures/rows.csv"));
    sandbox.write("with.json", include_str!("fixtures/model-v1/support.json"));
    sandbox.write("without.json", include_str!("fixtures/model-v1/logit.json"));
    let summary = sandbox.ok("prevalence --input rows.csv --model with.json --where 'age > 50'");
    for (name, expected) in
        [("estimate", 0.455795776451637), ("lower", 0.398036980353795), ("upper", 0.518997382410823)]
    {
        assert_near(&summary[name], expected);
    }
    let summary = sandbox.ok("prevalence --input rows.csv --model without.json");
    assert_near(&summary["estimate"], mean(sandbox.calibrated_by("without.json", "rows.csv")));
    assert!(summary["lower"].is_null() && summary["notes"][0].as_str().unwrap().contains("no interval"));
}

#[test]
fn what_has_no_prevalence_is_refused_with_its_cause() {
    let sandbox = Sandbox::with_logs();
    sandbox.write("mean.json", include_str!("fixtures/model-v1/log.json"));
    sandbox.write("damaged.json", sandbox.text("expected.json").replacen("\"rows\":[", "\"rows\":[1,", 1));
    for (flags, words) in [
        ("--model mean.json", "--property probability"),
        ("--model damaged.json", "support"),
        ("--model expected.json --per shpo", "did you mean `shop`"),
        ("--model expected.json --per id", "over 10000 values"),
        ("--model expected.json --where 'id < 0'", "no rows"),
        ("--model expected.json --weight 0", "zero weight"),
        ("--model expected.json --weights-are counts", "needs --weight"),
        ("--model expected.json --prediction 'p * 100'", "is not a probability"),
    ] {
        sandbox.run(&format!("prevalence --input logs {flags}")).fails(2, &[words]);
    }
}
