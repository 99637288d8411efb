//! `apply --replace-partitions`, and the names of partition folders.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};

use crate::support::*;

/// Three days of 30 rows in `logs.parquet`, and a model.
fn with_days() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.parquet("logs.parquet", &with(&clicks(90, 1), "day", wholes((0..90).map(|row| row / 30))));
    sandbox.model("logs.parquet", CLICKS);
    sandbox
}

fn apply(filter: &str) -> String {
    format!("apply --input logs.parquet --where '{filter}' --model model.json --output out --partition-by day")
}

fn replace(sandbox: &Sandbox, filter: &str) -> Value {
    sandbox.ok(&format!("{} --replace-partitions", apply(filter)))["partitions"].clone()
}

/// Each file under a folder, with its bytes.
fn contents(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let read = |name: String| (name.clone(), fs::read(sandbox.path(folder).join(name)).unwrap());
    sandbox.files(folder).into_iter().map(read).collect()
}

/// The folder is marked as done, its manifest lists just its files with their rows, and it holds each of these ids once.
#[track_caller]
fn assert_whole(sandbox: &Sandbox, ids: impl IntoIterator<Item = u32>) {
    let (files, markers): (Vec<_>, Vec<_>) = sandbox.files("out").into_iter().partition(|name| name.contains('/'));
    assert_eq!(markers, ["_SUCCESS", "_manifest.json"]);
    let manifest: Value = serde_json::from_str(&sandbox.text("out/_manifest.json")).unwrap();
    let mut listed = manifest["files"].as_array().unwrap().clone();
    listed.sort_by_key(|file| file["path"].to_string());
    let entry = |path: &String| json!({"path": path, "rows": sandbox.read(&format!("out/{path}")).num_rows()});
    assert_eq!(listed, files.iter().map(entry).collect::<Vec<_>>());
    let mut found: Vec<f64> =
        files.iter().flat_map(|path| numbers(&sandbox.read(&format!("out/{path}")), "id")).collect();
    found.sort_by(f64::total_cmp);
    assert_eq!(found, ids.into_iter().map(f64::from).collect::<Vec<_>>());
    assert_eq!(manifest["rows"], found.len());
}

#[test]
fn only_the_partitions_with_rows_are_replaced() {
    let sandbox = with_days();
    assert_eq!(replace(&sandbox, "day < 2"), json!({"added": 2, "replaced": 0, "kept": 0}));
    let first_day = contents(&sandbox, "out/day=0");
    assert_eq!(replace(&sandbox, "id >= 50"), json!({"added": 1, "replaced": 1, "kept": 1}));
    assert_whole(&sandbox, (0..30).chain(50..90));
    sandbox.ok(&format!("{} --replace-partitions --overwrite", apply("id >= 50")));
    assert_whole(&sandbox, (0..30).chain(50..90));
    assert_eq!(contents(&sandbox, "out/day=0"), first_day);
}

#[test]
fn another_writers_partitions_are_known_by_their_values() {
    let sandbox = with_days();
    let stale = |id| table([("id", wholes([id]))]);
    sandbox.parquet("out/shop=we, st/part-0.parquet", &stale(100));
    sandbox.write("out/shop=we, st/.part-0.parquet.crc", "sum");
    sandbox.parquet("out/shop=s%C3%BCd/part-0.parquet", &stale(101));
    sandbox.parquet("out/shop=east/part-0.parquet", &stale(90));
    sandbox.write("out/_metadata", "of the old files");
    sandbox.ok("apply --input logs.parquet --model model.json --output out --partition-by shop --replace-partitions");
    assert_whole(&sandbox, 0..91);
}

#[test]
fn a_folder_of_another_layout_is_refused_untouched() {
    let sandbox = with_days();
    let apply = "apply --input logs.parquet --model model.json --output out";
    sandbox.run(&format!("{apply} --replace-partitions")).fails(2, &["needs --partition-by"]);
    for layout in ["", "--partition-by shop", "--partition-by day,shop"] {
        sandbox.ok(&format!("{apply} {layout} --overwrite"));
        let before = contents(&sandbox, "out");
        sandbox.run(&format!("{apply} --partition-by day --replace-partitions")).fails(2, &["not partitioned by day"]);
        assert_eq!(contents(&sandbox, "out"), before);
    }
}

/// A file where a partition's folder must go stops a run halfway through its promotion, as a kill would.
#[test]
fn the_next_run_undoes_one_that_stopped_halfway() {
    for (next, ids) in [("day = 0", Vec::from_iter(0..60)), ("id >= 50", (0..30).chain(50..90).collect())] {
        let sandbox = with_days();
        replace(&sandbox, "day < 2");
        sandbox.write("out/day=2", "");
        assert_ne!(sandbox.run(&format!("{} --replace-partitions", apply("id >= 50"))).status, Some(0));
        assert_eq!(sandbox.files("out/day=1").len(), 2, "both the old and the new file are there");
        assert!(!sandbox.path("out/_SUCCESS").exists());
        fs::remove_file(sandbox.path("out/day=2")).unwrap();

        // The marker is no leave to replace the other days.
        sandbox.run(&apply("day = 2")).fails(2, &["--overwrite"]);
        replace(&sandbox, next);
        assert_whole(&sandbox, ids);
    }
}

#[test]
fn the_next_run_finishes_one_whose_files_are_all_in() {
    let sandbox = with_days();
    replace(&sandbox, "day < 2");
    sandbox.parquet("out/day=1/new.parquet", &table([("id", wholes([59]))]));
    sandbox.write("out/_PROMOTING", "killed\nday=1/new.parquet");
    replace(&sandbox, "day = 2");
    assert_whole(&sandbox, (0..30).chain(59..90));

    // After a run that was replacing everything, nobody can tell which partitions are whole.
    sandbox.write("out/_PROMOTING", "killed");
    sandbox.run(&format!("{} --replace-partitions", apply("day = 2"))).fails(2, &["interrupted"]);
}

#[test]
fn folders_are_named_as_other_readers_need() {
    let sandbox = with_days();
    sandbox.parquet("new.parquet", &with(&clicks(3, 1), "the city", texts(["São Paulo", "", "null"])));
    let flags = "--output out --partition-by 'the city' --no-manifest";
    sandbox.run(&format!("apply --input new.parquet --model model.json {flags}")).fails(0, &["empty string as null"]);
    let files = sandbox.files("out");
    let names: Vec<&str> = files.iter().map(|file| file.split('/').next().unwrap()).collect();
    assert_eq!(names, ["_SUCCESS", "the city=%6Eull", "the city=São%20Paulo", "the city=__HIVE_DEFAULT_PARTITION__"]);
}
