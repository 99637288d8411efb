//! What users stored with a release opens in every later one. Fixtures are never rewritten; a new version adds one.

use crate::support::*;

const ROWS: &str = include_str!("fixtures/rows.csv");

#[test]
fn version_1_models_predict_as_they_did() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", ROWS);
    sandbox.write("expected.csv", include_str!("fixtures/model-v1/expected.csv"));
    let models = [
        include_str!("fixtures/model-v1/logit.json"),
        include_str!("fixtures/model-v1/log.json"),
        include_str!("fixtures/model-v1/identity.json"),
        include_str!("fixtures/model-v1/cell.json"),
    ];
    for (column, model) in models.into_iter().enumerate() {
        sandbox.write("model.json", model);
        let expected: Vec<f64> = sandbox
            .text("expected.csv")
            .lines()
            .skip(1)
            .map(|line| line.split(',').nth(column).unwrap().parse().unwrap())
            .collect();
        assert_eq!(sandbox.calibrated("rows.csv")[..expected.len()], expected);
    }
}

#[test]
fn version_1_trees_and_pairs_predict_as_they_did() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", include_str!("fixtures/conformal-v1/rows.csv"));
    for (model, expected) in [
        (include_str!("fixtures/model-v1/boost.json"), include_str!("fixtures/model-v1/boost.csv")),
        (include_str!("fixtures/model-v1/pair.json"), include_str!("fixtures/model-v1/pair.csv")),
    ] {
        sandbox.write("model.json", model);
        sandbox.ok("apply --input rows.csv --model model.json --output out.csv --overwrite");
        assert_eq!(sandbox.text("out.csv"), expected);
    }
}

#[test]
fn a_version_2_model_predicts_as_it_did() {
    let (sandbox, expected) = (Sandbox::new(), include_str!("fixtures/model-v2/periods.csv"));
    sandbox.write("rows.csv", ROWS.lines().take(expected.lines().count()).collect::<Vec<_>>().join("\n"));
    sandbox.write("model.json", include_str!("fixtures/model-v2/periods.json"));
    sandbox.ok("apply --input rows.csv --model model.json --output out.csv");
    assert_eq!(sandbox.text("out.csv"), expected);
}

#[test]
fn version_3_models_predict_as_they_did() {
    let sandbox = Sandbox::new();
    for (model, expected) in [
        (include_str!("fixtures/model-v3/slopes.json"), include_str!("fixtures/model-v3/slopes.csv")),
        (include_str!("fixtures/model-v3/monotone.json"), include_str!("fixtures/model-v3/monotone.csv")),
    ] {
        sandbox.write("rows.csv", ROWS.lines().take(expected.lines().count()).collect::<Vec<_>>().join("\n"));
        sandbox.write("model.json", model);
        sandbox.ok("apply --input rows.csv --model model.json --output out.csv --overwrite");
        assert_eq!(sandbox.text("out.csv"), expected);
    }
}

/// The summary of a fit that goes on from a stored start and its first round.
fn resumed(start: &str, progress: &str, flags: &str) -> serde_json::Value {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", ROWS);
    // The stored listing names the file by its place and time, which are this test's own.
    let modified =
        sandbox.path("rows.csv").metadata().unwrap().modified().unwrap().duration_since(std::time::UNIX_EPOCH).unwrap();
    let start = start
        .replace("PATH", sandbox.path("rows.csv").canonicalize().unwrap().to_str().unwrap())
        .replace("MODIFIED", &modified.as_nanos().to_string());
    sandbox.write("state/checkpoint-00000001.json", start);
    sandbox.write("state/checkpoint-00000002.json", progress);
    let summary = sandbox.ok(&format!("fit --input rows.csv {CLICKS} {flags} --state state --model model.json"));
    assert_eq!(summary["resumed_rounds"], 1);
    assert_eq!(summary["improved"], true);
    summary
}

#[test]
fn a_version_1_checkpoint_resumes() {
    let start = include_str!("fixtures/state-v1/checkpoint-00000001.json");
    resumed(start, include_str!("fixtures/state-v1/checkpoint-00000002.json"), "--holdout 0");
    // It keeps the holdout that it began with, though a new fit of so small a table would have none.
    let start = include_str!("fixtures/state-v1/default-start.json");
    assert!(resumed(start, include_str!("fixtures/state-v1/default-progress.json"), "")["cross_validation"].is_null());
}

#[test]
fn a_version_2_checkpoint_resumes() {
    let (start, progress) =
        (include_str!("fixtures/state-v2/start.json"), include_str!("fixtures/state-v2/progress.json"));
    assert_eq!(resumed(start, progress, "--method auto --monotone")["fit"]["rows"], 1500);
}

#[test]
fn a_damaged_or_newer_model_is_a_clear_error() {
    let (sandbox, model) = (Sandbox::new(), include_str!("fixtures/model-v1/logit.json"));
    sandbox.write("rows.csv", ROWS);
    for (content, words) in [
        (model[..model.len() / 2].to_owned(), "damaged"),
        (ROWS.to_owned(), "not a levelset model"),
        (r#"{"format_version": 2, "parts": []}"#.to_owned(), "format version 2"),
        (model.replace("\"step\": 0.0009765625", "\"step\": 0"), "scale"),
        (model.replace("\"name\":\"shop\"", "\"name\":\"store\""), "unknown column"),
        (model.replace("\"shift\"", "\"shfit\""), "shfit"),
    ] {
        sandbox.write("model.json", content);
        sandbox.run("apply --input rows.csv --model model.json --output out").fails(2, &["model.json", words]);
    }
}
