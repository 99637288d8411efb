//! Inputs that break other calibration tools.

use std::sync::Arc;

use arrow::{array::StringArray, compute::concat_batches, datatypes::DataType};

use crate::support::*;

const PLAIN: &str = "--label y --prediction p";

#[test]
fn two_files_are_as_one() {
    let sandbox = Sandbox::new();
    sandbox.write("two/a.csv", format!("p,y\n{}", "0.5,0\n".repeat(100)));
    sandbox.write("two/b.csv", format!("p,y\n{}", "0.5,1\n".repeat(300)));
    sandbox.write("one.csv", format!("p,y\n{}{}", "0.5,0\n".repeat(100), "0.5,1\n".repeat(300)));
    assert_eq!(sandbox.model("two", PLAIN), sandbox.model("one.csv", PLAIN));
    assert!((sandbox.calibrated("two")[0] - 0.75).abs() < 0.06);
}

#[test]
fn equal_rows_are_split_fairly() {
    let sandbox = Sandbox::new();
    let logged = floats((0..100_000).map(|row| [0.1, 0.3, 0.6][row % 3]));
    let cells = texts((0..100_000).map(|row| (row % 6).to_string()));
    sandbox.parquet("t.parquet", &table([("p", logged), ("g", cells), ("y", coins(100_000, |_| 0.4))]));
    let summary = sandbox.ok(&format!("fit --input t.parquet {PLAIN} --by g --model model.json"));
    assert!(summary["fit"]["rows"].as_u64().unwrap().abs_diff(80_000) < 600);
    for group in summary["worst_groups"].as_array().unwrap().iter().filter(|group| group["name"] != "all rows") {
        assert!(group["rows"].as_u64().unwrap().abs_diff(13_333) < 250, "{group}");
        assert!(
            (group["gap_before"].as_f64().unwrap() - group["holdout_gap_before"].as_f64().unwrap()).abs() < 0.05,
            "{group}"
        );
    }
}

#[test]
fn a_zero_weight_is_no_row() {
    let (sandbox, flags) = (Sandbox::new(), format!("{CLICKS} --weight w"));
    let kept = with(&clicks(3000, 1), "w", floats((0..3000).map(|row| 1.0 + f64::from(row % 4))));
    let void = with(&with(&clicks(500, 2), "shop", texts(["ghost"; 500])), "w", floats([0.0; 500]));
    sandbox.parquet("kept.parquet", &kept);
    sandbox.parquet("all.parquet", &concat_batches(kept.schema_ref(), [&void, &kept]).unwrap());
    assert_eq!(sandbox.model("all.parquet", &flags), sandbox.model("kept.parquet", &flags));
    let rows = &sandbox.ok(&format!("fit --input all.parquet {flags} --model model.json"))["rows"];
    assert_eq!([&rows["read"], &rows["used"], &rows["skipped"], &rows["zero_weight"]], [3500, 3000, 500, 500]);
}

#[test]
fn rescaled_weights_change_nothing() {
    let sandbox = Sandbox::new();
    let weighted = |scale: f64| {
        let weights = floats((0..3000).map(|row| scale * (1.0 + f64::from(row % 5))));
        sandbox.calibrate(&with(&clicks(3000, 1), "w", weights), &format!("{CLICKS} --weight w"))
    };
    let expected = weighted(1.0);
    assert_ne!(expected, numbers(&clicks(3000, 1), "p"));
    assert_eq!(weighted(1e-4), expected);
    assert_eq!(weighted(1.0 / 9000.0), expected);
}

#[test]
fn a_count_of_three_is_three_copies() {
    let (sandbox, logs) = (Sandbox::new(), clicks(1500, 1));
    let copies = sandbox.calibrate(&concat_batches(logs.schema_ref(), [&logs; 3]).unwrap(), CLICKS);
    assert_eq!(sandbox.calibrate(&logs, &format!("{CLICKS} --weight 3 --weights-are counts")), copies[..1500]);
}

#[test]
fn sampling_weights_restore_the_true_rate() {
    let weights = floats((0..2000).map(|row| [99.0, 1.0][row % 2]));
    let logs = table([("p", floats([0.5; 2000])), ("y", wholes((0..2000).map(|row| row % 2))), ("w", weights)]);
    let output = Sandbox::new().calibrate(&logs, &format!("{PLAIN} --weight w"))[0];
    assert!((output - 0.01).abs() < 0.006, "{output}");
}

#[test]
fn certain_predictions_are_corrected() {
    for (low, data_type) in [(0.0, DataType::Float64), (0.0, DataType::Float32), (5e-324, DataType::Float64)] {
        let logs = table([
            ("p", floats((0..30_000).map(|row| [low, 1.0, 0.5][row % 3]))),
            ("y", coins(30_000, |row| [0.012, 0.97, 0.5][row % 3])),
        ]);
        let outputs = Sandbox::new().calibrate(&retyped(&logs, "p", data_type), PLAIN);
        assert!(
            (outputs[0] - 0.012).abs() < 0.007 && (outputs[1] - 0.97).abs() < 0.01 && (outputs[2] - 0.5).abs() < 0.02,
            "{:?}",
            &outputs[..3]
        );
    }
}

#[test]
fn a_mean_scales_with_its_units() {
    for offset in [0.0, -5.0] {
        let (sandbox, logs) = (Sandbox::new(), clicks(4000, 1));
        let scaled = |factor: f64| {
            let times = |name| floats(numbers(&logs, name).into_iter().map(|value| (value + offset) * factor));
            sandbox
                .calibrate(&with(&with(&logs, "p", times("p")), "y", times("y")), &format!("{CLICKS} --property mean"))
        };
        let (small, large) = (scaled(1.0), scaled(1e8));
        assert!(mean(small.iter().step_by(3).copied()) - offset > 0.45);
        assert!(small.iter().zip(large).all(|(small, large)| (large / small / 1e8 - 1.0).abs() < 1e-9));
    }
}

#[test]
fn calibrated_scores_are_left_alone() {
    let logged: Vec<f64> = (0..1000).map(|row| (f64::from(row) + 0.5) / 1000.0).collect();
    let logs = table([("p", floats(logged.clone())), ("y", coins(1000, |row| logged[row]))]);
    assert_eq!(Sandbox::new().calibrate(&logs, PLAIN), logged);
}

#[test]
fn a_coin_flip_per_user_is_no_gain() {
    let (sandbox, flips) = (Sandbox::new(), numbers(&table([("y", coins(200, |_| 0.5))]), "y"));
    let users = || wholes((0..10_000).map(|row| row % 200));
    sandbox.parquet(
        "t.parquet",
        &table([
            ("user", users()),
            ("p", floats(vec![0.5; 10_000])),
            ("y", floats((0..10_000).map(|row| flips[row % 200]))),
        ]),
    );
    let summary = sandbox
        .ok(&format!("fit --input t.parquet {PLAIN} --by user --categorical user --split-by user --model model.json"));
    assert_eq!(
        [summary["fit"]["rows"].as_u64().unwrap() % 50, summary["holdout"]["rows"].as_u64().unwrap() % 50],
        [0, 0]
    );
    assert_eq!(summary["improved"], false);
    assert_eq!(summary["holdout"]["loss_after"], summary["holdout"]["loss_before"]);
}

#[test]
fn null_nan_and_empty_are_groups_of_their_own() {
    let rates = [0.1, 0.35, 0.65, 0.9];
    let groups: StringArray = (0..12_000).map(|row| [Some("a"), None, Some("nan"), Some("")][row % 4]).collect();
    let logs = table([
        ("g", Arc::new(groups) as _),
        ("p", floats(vec![0.5; 12_000])),
        ("y", coins(12_000, |row| rates[row % 4])),
    ]);
    let outputs = Sandbox::new().calibrate(&logs, &format!("{PLAIN} --by g"));
    assert!(outputs.iter().zip(rates).all(|(output, rate)| (output - rate).abs() < 0.04), "{:?}", &outputs[..4]);
}

#[test]
fn apply_binds_by_name_whatever_the_types() {
    let sandbox = Sandbox::new();
    let logs =
        retyped(&with(&clicks(3000, 1), "code", wholes((0..3000).map(|row| 100 + row % 3))), "code", DataType::Int32);
    let expected = sandbox.calibrate(&logs, &format!("{PLAIN} --by code,shop,age --categorical code"));
    let dictionary = DataType::Dictionary(Box::new(DataType::Int8), Box::new(DataType::Utf8));
    for changed in [
        with(&logs.project(&[5, 3, 2, 1]).unwrap(), "extra", floats([1.0; 3000])),
        retyped(&retyped(&logs, "code", DataType::Int64), "shop", dictionary),
        retyped(&retyped(&logs, "code", DataType::Utf8), "shop", DataType::LargeUtf8),
        retyped(&retyped(&logs, "code", DataType::Float64), "age", DataType::Utf8),
        retyped(&logs, "shop", DataType::Binary),
    ] {
        sandbox.parquet("new.parquet", &changed);
        assert_eq!(sandbox.calibrated("new.parquet"), expected, "{}", changed.schema());
    }
}

#[test]
fn an_unseen_category_gets_the_other_patches() {
    let sandbox = Sandbox::new();
    sandbox.calibrate(&clicks(30_000, 1), CLICKS);
    sandbox.write("new.csv", "shop,age,p\nmoon,30,0.25\nmoon,75,0.25\nnorth,30,0.25\n");
    let outputs = sandbox.calibrated("new.csv");
    assert!(outputs[1] > outputs[0] + 0.15 && outputs[2] > outputs[0] + 0.1, "{outputs:?}");
    assert_eq!(sandbox.ok("apply --input new.csv --model model.json --output out.csv")["unseen"]["shop"], 2);
}

#[test]
fn constant_null_and_mostly_zero_features_work() {
    let gains = floats((0..20_000).map(|row| if row % 25 < 23 { 0.0 } else { f64::from(row) }));
    let empty = arrow::array::new_null_array(&DataType::Float64, 20_000);
    let labels = coins(20_000, |row| if row % 25 < 23 { 0.2 } else { 0.7 });
    let logs = table([
        ("same", wholes(vec![4; 20_000])),
        ("empty", empty),
        ("gain", gains),
        ("p", floats(vec![0.24; 20_000])),
        ("y", labels),
    ]);
    let outputs = Sandbox::new().calibrate(&logs, &format!("{PLAIN} --by same,empty,gain"));
    assert!(
        (outputs[0] - 0.2).abs() < 0.015 && (mean(outputs.iter().skip(24).step_by(25).copied()) - 0.7).abs() < 0.05
    );
}

#[test]
fn tiny_and_one_sided_inputs_give_finite_output() {
    let sandbox = Sandbox::new();
    for rows in [
        "0,0\n1,1\n".to_owned(),
        "0.3,0\n".repeat(500),
        "0.1,0\n0.2,1\n0.3,0\n0.4,1\n0.5,0\n".to_owned(),
        "0,0\n".repeat(99),
    ] {
        for flags in ["", "--property mean", "--property quantile:0.9", "--method cell --alpha 1e-3"] {
            sandbox.write("t.csv", format!("p,y\n{rows}"));
            let summary = sandbox.ok(&format!("fit --input t.csv {PLAIN} {flags} --model model.json"));
            assert!(
                summary["fit"]["loss_after"].as_f64().unwrap() <= summary["fit"]["loss_before"].as_f64().unwrap(),
                "{flags}"
            );
            assert!(sandbox.calibrated("t.csv").iter().all(|output| (0.0..=1.0).contains(output)), "{flags}");
        }
    }
    for nothing in ["p,y\n", "p,y\n0.5,\n", ""] {
        sandbox.write("t.csv", nothing);
        sandbox.run(&format!("fit --input t.csv {PLAIN} --model none.json")).fails(2, &["no rows"]);
    }
}

#[test]
fn truth_values_are_labels_and_other_codings_get_their_mend() {
    let (sandbox, logs) = (Sandbox::new(), clicks(3000, 1));
    let expected = sandbox.calibrate(&logs, CLICKS);
    let truths = retyped(&logs, "y", DataType::Boolean);
    assert_eq!(sandbox.calibrate(&truths, CLICKS), expected);
    assert_eq!(sandbox.calibrate(&retyped(&truths, "y", DataType::Utf8), CLICKS), expected);

    let signed = with(&logs, "y", floats(numbers(&logs, "y").into_iter().map(|label| 2.0 * label - 1.0)));
    let percent = with(&logs, "p", floats(numbers(&logs, "p").into_iter().map(|p| 100.0 * p)));
    for (miscoded, column, mend) in [(signed, "`y`", "--label 'y > 0'"), (percent, "`p`", "--prediction 'p / 100'")] {
        sandbox.parquet("bad.parquet", &miscoded);
        sandbox
            .run(&format!("fit --input bad.parquet {CLICKS} --model none.json"))
            .fails(2, &["bad.parquet", column, mend]);
        let other = if column == "`y`" { "--prediction p" } else { "--label y" };
        let mended = sandbox.calibrate(&miscoded, &format!("{mend} {other} --by shop,age"));
        assert!(mended.iter().zip(&expected).all(|(mended, expected)| (mended - expected).abs() < 1e-9));
    }
}

#[test]
fn odd_column_names_work_unquoted() {
    let (sandbox, logs) = (Sandbox::new(), clicks(3000, 1));
    let expected = sandbox.calibrate(&logs, CLICKS);
    let odd = table(["select", "größe", "user:age", "model.score", "Label"].into_iter().zip(logs.columns().to_vec()));
    assert_eq!(
        sandbox
            .calibrate(&odd, "--label Label --prediction model.score --by größe,user:age --split-by select --weight 1")
            .len(),
        3000
    );
    assert_eq!(sandbox.calibrate(&odd, "--label Label --prediction model.score --by größe,user:age"), expected);
    assert_eq!(
        sandbox.calibrate(&odd, "--label 'Label > 0' --prediction 'model.score * 1' --by größe,user:age"),
        expected
    );
}

#[test]
fn a_column_of_very_many_values_keeps_its_frequent_ones() {
    let sandbox = Sandbox::new();
    let users = texts((0..40_000).map(|row| if row % 10 == 0 { "robot".to_owned() } else { format!("user {row}") }));
    let logs = table([
        ("user", users),
        ("p", floats(vec![0.3; 40_000])),
        ("y", coins(40_000, |row| if row % 10 == 0 { 0.9 } else { 0.3 })),
    ]);
    let outputs = sandbox.calibrate(&logs, &format!("{PLAIN} --by user"));
    assert!((outputs[0] - 0.9).abs() < 0.03 && (outputs[1] - 0.3).abs() < 0.02);
    let summary = sandbox.ok(&format!("fit --input table.parquet {PLAIN} --by user --holdout 0 --model model.json"));
    assert_eq!(summary["pooled"], serde_json::json!([{"column": "user", "values_kept": 1, "share_of_rows": 0.9}]));
}

#[test]
fn named_groups_and_depth_reach_what_single_columns_miss() {
    let sandbox = Sandbox::new();
    let bit = |place: i64| wholes((0..16_000).map(move |row| (row >> place) & 1));
    let labels = coins(16_000, |row| if (row & 7).count_ones() % 2 == 1 { 0.7 } else { 0.3 });
    let logs = table([("a", bit(0)), ("b", bit(1)), ("c", bit(2)), ("p", floats(vec![0.5; 16_000])), ("y", labels)]);
    assert_eq!(sandbox.calibrate(&logs, &format!("{PLAIN} --by a,b,c"))[1], 0.5);
    for flags in ["--by a,b,c --depth 3", "--group 'odd=(a + b + c) % 2 = 1' --group 'never=nullif(a, a) = 1'"] {
        let outputs = sandbox.calibrate(&logs, &format!("{PLAIN} {flags}"));
        assert!((outputs[1] - 0.7).abs() < 0.05 && (outputs[0] - 0.3).abs() < 0.05, "{flags}");
    }
}
