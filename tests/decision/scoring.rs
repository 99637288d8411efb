//! `anomaly threshold`, `context` and `rank`.

use arrow::datatypes::DataType;

use super::*;

const THRESHOLD: &str = "anomaly threshold --input rows.parquet --model model.json";
const CONTEXT: &str = "anomaly context --input rows.parquet --model model.json";
const RANK: &str = "anomaly rank --input rows.parquet --model model.json --prediction p";

#[test]
fn a_given_contamination_flags_that_share_and_abstains_beside_the_threshold() {
    let sandbox = sandbox_with(&readings(4000));
    let summary = sandbox.ok(&format!("{THRESHOLD} --score s --contamination 0.05"));
    let rows = applied(&sandbox, "--input rows.parquet");
    assert_eq!((rows["anomaly"].data_type(), rows["abstain"].data_type()), (&DataType::Boolean, &DataType::Boolean));
    assert_eq!((numbers(&rows, "anomaly"), &summary["flagged"]), (numbers(&rows, "label"), &200.into()));
    assert!((mean(numbers(&rows, "abstain")) - summary["expected_abstention"].as_f64().unwrap()).abs() < 0.002);
    let least = summary["min_confidence"].as_f64().unwrap();
    assert_eq!(
        numbers(&rows, "abstain"),
        Vec::from_iter(numbers(&rows, "confidence").iter().map(|&own| f64::from(own <= least)))
    );
    let bolder = sandbox.ok(&format!("{THRESHOLD} --score s --contamination 0.05 --min-confidence 0.9 --costs 2,0,0"));
    assert!(bolder["expected_abstention"].as_f64().unwrap() < 0.015 && bolder["cost_bound"].as_f64().unwrap() < 0.1);
}

#[test]
fn an_estimated_contamination_has_an_interval() {
    let sandbox = sandbox_with(&readings(800));
    let summary = sandbox.ok(&format!("{THRESHOLD} --score s --score 'a + b'"));
    let [lower, upper] = [0, 1].map(|end| summary["contamination"]["interval"][end].as_f64().unwrap());
    assert!(
        lower < 0.05 && 0.05 < upper && (summary["contamination"]["mean"].as_f64().unwrap() - 0.05).abs() < 0.02,
        "{summary}"
    );
    assert_eq!(summary["sampled_rows"], 800);
}

#[test]
fn ties_are_noted_and_rows_without_a_score_get_nulls() {
    let sandbox = sandbox_with(&readings(400));
    let summary = sandbox.ok(&format!("{THRESHOLD} --score label --contamination 0.2"));
    assert!(summary["flagged"] == 20 && summary["notes"][0].as_str().unwrap().contains("380 rows are tied"));
    sandbox.write("new.csv", "id,other\n1,0\n2,\n3,1\n4,inf\n");
    let command = "apply --input new.csv --model model.json --prediction other --output -";
    sandbox.run(command).fails(2, &["row 4", "finite"]);
    let written = sandbox.run(&format!("{command} --skip-invalid")).stdout;
    assert_eq!(
        Vec::from_iter(written.lines().map(|line| line.split(',').nth(2).unwrap())),
        ["anomaly", "false", "", "true", ""]
    );
}

#[test]
fn a_value_is_judged_by_its_context_however_that_is_typed() {
    let sandbox = sandbox_with(&readings(600));
    sandbox.ok(&format!("{CONTEXT} --value v --by 'a,id % 3' --categorical 'id % 3'"));
    sandbox.write("new.csv", "id,a,v\n0,0,0\n2.0,0,0\n2,0,20\n1,,5\n,0,5\n");
    let summary = sandbox.ok("apply --input new.csv --model model.json --output out.parquet");
    assert_eq!((&summary["rows"]["missing"], &summary["unseen"]["id % 3"]), (&1.into(), &1.into()));
    let [score, lower, upper] =
        ["normalcy", "normalcy_lower", "normalcy_upper"].map(|name| numbers(&sandbox.read("out.parquet"), name));
    assert!(score[0].abs() < 1.0 && upper[1] < -20.0 && score[2].abs() < 1.0 && score[3].is_nan(), "{score:?}");
    assert!(lower[4] < 0.0 && upper[4] - lower[4] > 5.0 * (upper[0] - lower[0]), "{lower:?} {upper:?}");
}

#[test]
fn candidates_are_ranked_by_a_prediction_that_only_apply_reads() {
    let sandbox = sandbox_with(&readings(800));
    assert_eq!(sandbox.ok(&format!("{RANK} --features a,b --label label"))["contamination"], 0.05);
    sandbox.write("new.csv", "a,b,p\n0.9,0.9,0.8\n50,50,1\n0,0,0.01\n");
    let quality = numbers(&applied(&sandbox, "--input new.csv"), "quality");
    assert!(quality[0] > 0.15 && quality[1] == 0.05 && quality[2] < 0.05, "{quality:?}");
    sandbox.run("apply --input new.csv --model model.json --prediction a --output -").fails(2, &["not a probability"]);
}

#[test]
fn workers_threads_and_the_order_of_rows_change_nothing() {
    let sandbox = sandbox_with(&readings(600));
    for command in [
        "anomaly threshold --score s --score a",
        "anomaly context --value v --by a,shop",
        "anomaly rank --features a,b --label label --prediction label",
    ] {
        assert_the_same_on_workers(&sandbox, command);
    }
    // The samples are now smaller than the input.
    assert_the_same_on_workers(
        &sandbox_with(&readings(28_000)),
        "anomaly rank --features a --label label --prediction label",
    );
}

#[test]
fn a_config_file_has_a_table_for_both_words_and_for_the_first() {
    let mut sandbox = sandbox_with(&readings(400));
    let file = "input = 'rows.parquet'\ncontamination = 0.4\n[anomaly]\nmodel = 'm.json'\ncontamination = 0.3\n\
                [anomaly.threshold]\nscore = ['s']\ncontamination = 0.2\ncosts = [1, 2]\n[match]\nmodel = 'other.json'\n";
    sandbox.write("job.toml", file);
    assert_eq!(sandbox.ok("anomaly threshold --config job.toml")["contamination"]["mean"], 0.2);
    assert!(sandbox.path("m.json").exists());
    sandbox.set("LEVELSET_CONTAMINATION", "0.1");
    assert_eq!(sandbox.ok("anomaly threshold --config job.toml")["contamination"]["mean"], 0.1);
    assert!(sandbox.run("anomaly threshold --config job.toml --explain").stdout.contains("count_scores"));
    sandbox.write("job.toml", file.replace("costs", "features"));
    sandbox.run("anomaly threshold --config job.toml").fails(2, &["unknown key `features`"]);
}

#[test]
fn rows_without_an_answer_are_refused_with_the_cause_and_no_model() {
    let sandbox = sandbox_with(&readings(400));
    for (command, flags, words) in [
        (THRESHOLD, "--score 1", "is constant"),
        (THRESHOLD, "--score 1 --contamination 0.1", "is constant"),
        (THRESHOLD, "--score s --contamination 0", "above 0"),
        (THRESHOLD, "--score s --contamination 0.001", "under one of the 400 rows"),
        (THRESHOLD, "--score 'id % 2'", "could not be estimated"),
        (THRESHOLD, "--score s --score sho --contamination 0.1", "did you mean `shop`"),
        (THRESHOLD, "--score shop", "is not a number"),
        (THRESHOLD, "--score s --where 'id < 0'", "no rows"),
        (THRESHOLD, "--score 'nullif(s, s)'", "400 lack a value"),
        (THRESHOLD, "--score s --costs 1", "two or three costs"),
        (CONTEXT, "--value 7 --by a", "no spread"),
        (CONTEXT, "--value v --by a,v", "never odd"),
        (CONTEXT, "--value v --by a --where 'id < 5'", "20 rows are needed"),
        (RANK, "--features a --label 0", "no row has the label 1"),
        (RANK, "--features a --label 1", "with the label 0"),
        (RANK, "--features a --label id", "neither 1"),
    ] {
        sandbox.run(&format!("{command} {flags}")).fails(2, &[words]);
    }
    assert!(!sandbox.path("model.json").exists());
    sandbox.run("anomaly threshold --input rows.parquet --score s --model rows.parquet").fails(2, &["would replace"]);
}
