//! Pairs, users' own properties, and what cannot be calibrated.

use arrow::array::RecordBatch;
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::support::*;

const FLAGS: &str = "--label y --prediction p --by shop";

/// Row k is in shop k mod 3, whose labels are uniform from 0 to 1, 2 or 3. Every prediction is 1.
fn uniform(count: usize) -> RecordBatch {
    let mut rng = StdRng::seed_from_u64(1);
    table([
        ("shop", texts((0..count).map(|row| SHOPS[row % 3]))),
        ("p", floats(vec![1.0; count])),
        ("y", floats((0..count).map(|row| rng.random::<f64>() * (1 + row % 3) as f64))),
    ])
}

#[track_caller]
fn assert_near(outputs: &[f64], truth: impl Fn(f64) -> f64, share: f64) {
    for (output, width) in outputs.iter().zip([1.0, 2.0, 3.0]) {
        assert!((output / truth(width) - 1.0).abs() < share, "{output} for {}", truth(width));
    }
}

#[test]
fn a_sql_quantile_agrees_with_the_built_in_one() {
    let (sandbox, rows) = (Sandbox::new(), uniform(15_000));
    let built_in = sandbox.calibrate(&rows, &format!("{FLAGS} --property quantile:0.8"));
    let sql = "CASE WHEN label <= prediction THEN 0.2 ELSE -0.8 END";
    let own = sandbox.calibrate(&rows, &format!("{FLAGS} --property sql --identification '{sql}'"));
    assert!(sandbox.text("model.json").contains(sql));
    assert_near(&own, |width| built_in[width as usize - 1], 0.02);
    assert_near(&own, |width| 0.8 * width, 0.03);
}

#[test]
fn a_ratio_and_the_entropic_risk_reach_their_truths() {
    let (sandbox, rows) = (Sandbox::new(), uniform(15_000));
    let fit = |sql: &str| sandbox.calibrate(&rows, &format!("{FLAGS} --property sql --identification '{sql}'"));
    assert_near(&fit("prediction * label - label * label"), |width| 2.0 * width / 3.0, 0.04);
    assert_near(&fit("1 - exp(label - prediction)"), |width| (width.exp_m1() / width).ln(), 0.04);
}

#[test]
fn a_pair_adds_its_risk_whether_built_in_or_in_sql() {
    let (sandbox, rows) = (Sandbox::new(), uniform(15_000));
    for property in
        ["mean-variance", "sql --identification 'prediction - label' --risk-score 'power(label - prediction, 2)'"]
    {
        assert_near(&sandbox.calibrate(&rows, &format!("{FLAGS} --property {property}")), |width| width / 2.0, 0.05);
        assert_near(&numbers(&sandbox.read("out.parquet"), "calibrated_risk"), |width| width * width / 12.0, 0.07);
    }
}

#[test]
fn sql_that_identifies_nothing_is_refused_with_its_values() {
    let sandbox = Sandbox::new();
    sandbox.parquet("rows.parquet", &uniform(300));
    for (sql, words) in [
        ("label - prediction", &["must rise", "at label"][..]),
        ("exp(prediction) + label", &["must change sign", "its mean is"]),
        ("ln(label - prediction)", &["no finite number", "prediction 1"]),
        ("prediction - sqrt(label - 1)", &["--identification `prediction - sqrt", "square root of a negative"]),
        ("prediction - lable", &["lable"]),
        ("prediction - random()", &["random"]),
    ] {
        let line =
            format!("fit --input rows.parquet {FLAGS} --model model.json --property sql --identification '{sql}'");
        sandbox.run(&line).fails(2, words);
    }
}

#[test]
fn an_error_of_the_sql_on_a_row_outside_the_sample_is_reported_as_it_is() {
    let (sandbox, rows) = (Sandbox::new(), uniform(600));
    let labels = numbers(&rows, "y").into_iter().enumerate().map(|(row, y)| if row == 599 { -1.0 } else { y });
    let held_out = wholes((0..600).map(|row| i64::from(row >= 500)));
    sandbox.parquet("rows.parquet", &with(&with(&rows, "y", floats(labels)), "late", held_out));
    let flags = "--identification 'prediction - sqrt(label)' --holdout-where 'late = 1'";
    sandbox
        .run(&format!("fit --input rows.parquet {FLAGS} {flags} --model model.json"))
        .fails(2, &["--identification", "square root of a negative"]);
}

#[test]
fn what_is_not_elicitable_is_refused_with_the_pair_to_use() {
    for (name, mend) in [("variance", "mean-variance"), ("cvar:0.99", "quantile-cvar:0.99"), ("wang", "No pair")] {
        let line = format!("fit --input rows.parquet {FLAGS} --model model.json --property {name}");
        Sandbox::new().run(&line).fails(2, &["cannot be calibrated alone", mend]);
    }
}

#[test]
fn each_property_that_fails_alone_has_a_counterexample() {
    let listed = Sandbox::new().ok("properties");
    let entries = listed["properties"].as_array().unwrap();
    assert!(entries.iter().all(|entry| (entry["reach"] == "alone") == entry["counterexample"].is_null()));

    let example = &entries.iter().find(|entry| entry["name"] == "cvar").unwrap()["counterexample"];
    let [first, second]: [Vec<f64>; 2] = serde_json::from_value(example["groups"].clone()).unwrap();
    let upper_half = |mut labels: Vec<f64>| {
        labels.sort_by(f64::total_cmp);
        mean(labels.split_off(labels.len() / 2))
    };
    assert_eq!(example["together"], upper_half([&first[..], &second[..]].concat()));
    assert_eq!([upper_half(first), upper_half(second)], [example["each"].as_f64().unwrap(); 2]);
    assert_ne!(example["each"], example["together"]);
}

#[test]
fn sql_reaches_truths_that_are_negative_or_far_away() {
    let (sandbox, rows) = (Sandbox::new(), uniform(15_000));
    let logarithms = sandbox.calibrate(&rows, &format!("{FLAGS} --identification 'prediction - ln(label)'"));
    assert!(
        (logarithms[0] + 1.0).abs() < 0.05 && (logarithms[1] + 1.0 - 2f64.ln()).abs() < 0.05,
        "{:?}",
        &logarithms[..3]
    );

    let far = numbers(&rows, "y").into_iter().enumerate().map(|(row, y)| if row % 3 == 2 { y + 8.0 } else { y });
    let flags = format!("{FLAGS} --identification '1 - exp(label - prediction)'");
    let entropic = sandbox.calibrate(&with(&rows, "y", floats(far)), &flags);
    assert_near(&entropic, |width| (width.exp_m1() / width).ln() + if width == 3.0 { 8.0 } else { 0.0 }, 0.1);
}
