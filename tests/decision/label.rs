//! `anomaly label`, round by round.

use std::collections::BTreeSet;

use serde_json::Value;

use super::*;

const ROUND: &str = "anomaly label --features a,b --score s --row-id id --output next.parquet --overwrite";
const ALONE: &str = "--input rows.parquet --state state --model model.json";

/// The summary, and the ids that are asked for.
#[track_caller]
fn round(sandbox: &Sandbox, flags: &str) -> (Value, BTreeSet<u64>) {
    let summary = sandbox.ok(&format!("{ROUND} {flags}"));
    (summary, numbers(&sandbox.read("next.parquet"), "id").into_iter().map(|id| id as u64).collect())
}

fn answer(sandbox: &Sandbox, ids: &BTreeSet<u64>) {
    let lines: String = ids.iter().map(|id| format!("{id},{}\n", id.is_multiple_of(20))).collect();
    sandbox.write("labels.csv", format!("id,label\n{lines}"));
}

#[test]
fn no_row_is_asked_for_twice_and_workers_play_the_same_rounds() {
    // The input is larger than the sample, and row 0 is labelled unasked.
    let sandbox = sandbox_with(&readings(24_000));
    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "")];
    let shared = format!(
        "--input logs --state shared --model shared.json --workers {},{}",
        workers[0].address, workers[1].address
    );
    let mut labelled = BTreeSet::from_iter(0..40);
    for number in 1..=4 {
        answer(&sandbox, &labelled);
        let (summary, asked) = round(&sandbox, &format!("{ALONE} --labels labels.csv --threads 1"));
        assert_eq!(
            (&summary["round"], &summary["labelled"], asked.len()),
            (&number.into(), &labelled.len().into(), 10)
        );
        assert_eq!(round(&sandbox, &format!("{shared} --labels labels.csv")).1, asked);
        assert_eq!(sandbox.text("shared.json"), sandbox.text("model.json"));
        assert!(summary["notes"][0].as_str().unwrap().contains("a sample of 20000 of the 24000 rows"));
        assert!(asked.iter().all(|&id| labelled.insert(id)));
    }
    let rows = applied(&sandbox, "--input rows.parquet");
    let (chances, labels) = (numbers(&rows, "anomaly_probability"), numbers(&rows, "label"));
    let mean_of =
        |label: f64| mean(chances.iter().zip(&labels).filter(|(_, own)| **own == label).map(|(chance, _)| *chance));
    assert!(mean_of(1.0) > 0.8 && mean_of(0.0) < 0.3 && mean(numbers(&rows, "abstain")) <= 0.5);
}

#[test]
fn a_run_that_died_after_its_state_was_saved_is_repeated() {
    let sandbox = sandbox_with(&readings(400));
    let (_, first) = round(&sandbox, ALONE);
    sandbox.write("labels.csv", "id,label\n");
    let flags = format!("{ALONE} --labels labels.csv");
    assert_eq!(round(&sandbox, &flags).1, first);
    answer(&sandbox, &first);
    let (second, model, state) = (round(&sandbox, &flags).1, sandbox.text("model.json"), sandbox.files("state"));
    ["model.json", "next.parquet"].iter().for_each(|name| std::fs::remove_file(sandbox.path(name)).unwrap());
    let (summary, again) = round(&sandbox, &flags);
    assert_eq!((again, sandbox.text("model.json"), sandbox.files("state")), (second, model, state));
    assert!(summary["round"] == 2 && summary["notes"][0].as_str().unwrap().contains("written again"));
}

#[test]
fn a_kill_at_any_moment_loses_no_round() {
    let sandbox = sandbox_with(&readings(400));
    let (mut labelled, mut kills) = (round(&sandbox, ALONE).1, 0);
    round(&sandbox, "--input rows.parquet --state calm --model calm.json");
    for number in 2..8 {
        answer(&sandbox, &labelled);
        let expected = round(&sandbox, "--input rows.parquet --state calm --model calm.json --labels labels.csv").1;
        let flags = format!("{ALONE} --labels labels.csv");
        let mut child =
            sandbox.command(&format!("{ROUND} {flags}")).stdout(std::process::Stdio::null()).spawn().unwrap();
        if number % 2 == 0 {
            let record = sandbox.path(&format!("state/labelling-{number:08}.json"));
            while !record.exists() && child.try_wait().unwrap().is_none() {}
        }
        child.kill().unwrap();
        kills += usize::from(child.wait().unwrap().code().is_none());
        assert_eq!(round(&sandbox, &flags).1, expected);
        assert_eq!(sandbox.text("model.json"), sandbox.text("calm.json"));
        labelled.extend(expected);
    }
    assert!(kills >= 3);
}

#[test]
fn a_corrected_label_is_noted_and_the_last_rows_end_the_asking() {
    let sandbox = sandbox_with(&readings(40));
    answer(&sandbox, &(0..40).collect());
    let command = format!("anomaly label --features a,b --score s --row-id id {ALONE} --labels labels.csv --overwrite");
    assert_eq!(sandbox.ok(&format!("{command} --output next.parquet"))["asked"], 0);
    sandbox.write("labels.csv", "id,label\n1,1\n1,\n1,1\n77,0\n");
    let summary = sandbox.ok(&format!("{command} --output next.csv"));
    assert_eq!(
        (&summary["labelled"], &summary["anomalies"], sandbox.text("next.csv").lines().count()),
        (&40.into(), &3.into(), 1)
    );
    assert!(
        ["left unused", "replace them", "No row is left"]
            .iter()
            .all(|words| summary["notes"].to_string().contains(words))
    );
}

#[test]
fn wrong_labels_and_flags_are_refused_and_change_nothing() {
    let sandbox = sandbox_with(&readings(400));
    round(&sandbox, ALONE);
    let stored = || (sandbox.files("state"), sandbox.text("model.json"), sandbox.read("next.parquet"));
    let before = stored();
    for (labels, words) in [
        ("id,label\n7,1\n8,0\n7,0\n", "`7` has both 0 and 1"),
        ("id,label\n7,-1\n", "neither 1"),
        ("id,label\n7,maybe\n", "An anomaly is 1"),
        ("id,answer\n7,1\n", "label"),
        ("id,label\nx,1\n", "no --row-id in --labels"),
    ] {
        sandbox.write("labels.csv", labels);
        sandbox.run(&format!("{ROUND} {ALONE} --labels labels.csv")).fails(2, &["--labels", words]);
    }
    let other = |from: &str, to: &str| sandbox.run(&format!("{ROUND} {ALONE}").replace(from, to));
    other("--row-id id", "--row-id s").fails(2, &["knows rows by"]);
    other("--row-id id", "").fails(2, &["--row-id is needed"]);
    other("--score s", "--score 1").fails(2, &["ranks none"]);
    other("--overwrite", "").fails(2, &["--overwrite"]);
    other("--overwrite", "--overwrite --labels next.parquet").fails(2, &["would replace"]);
    other("--input rows.parquet", "--input rows.parquet --input logs").fails(2, &["two rows have the --row-id"]);
    assert_eq!(stored(), before);
}
