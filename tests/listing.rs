//! Each row of the input is read once, or the summary says why not.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::symlink},
};

use crate::support::*;

const AUDIT: &str = "audit --label y --prediction p";

fn with_files(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    names.iter().for_each(|name| sandbox.parquet(name, &clicks(100, 1)));
    sandbox
}

#[test]
fn data_is_read_whatever_its_name_and_side_files_are_not() {
    let sandbox = with_files(&["in/license.parquet", "in/readme_clicks.parquet", "in/license_0000_part_00"]);
    sandbox.write("in/ship_manifest", "{\"y\": 1, \"p\": 0.5}\n");
    sandbox.write("in/manifest", "{\n  \"entries\": [\n    {\"url\": \"license_0000_part_00\"}\n  ]\n}");
    for name in ["LICENSE", "readme.txt", "a.csv.metadata", "_SUCCESS", ".git/objects/a", "lost+found/a"] {
        sandbox.write(&format!("in/{name}"), "not data");
    }
    sandbox.write("in/idle.csv", "");
    let summary = sandbox.ok(&format!("{AUDIT} --input in"));
    assert_eq!(summary["rows"]["read"], 301);
    let expected = serde_json::json!([
        {"reason": "hidden", "count": 2, "files": ["in/.git", "in/lost+found"]},
        {"reason": "not_data", "count": 3, "files": ["in/LICENSE", "in/manifest", "in/readme.txt"]},
        {"reason": "marker", "count": 2, "files": ["in/_SUCCESS", "in/a.csv.metadata"]},
        {"reason": "empty", "count": 1, "files": ["in/idle.csv"]},
    ]);
    assert_eq!(summary["passed_over"], expected);
}

#[test]
fn every_command_says_what_it_passed_over() {
    let sandbox = with_files(&["in/a.parquet", "in/_old.parquet"]);
    for command in [
        "fit --label y --prediction p --model model.json",
        "apply --model model.json --output out --overwrite",
        "audit --model model.json",
        "prevalence --model model.json",
        "conformal --label y --prediction p --model conformal.json",
        "online --label y --prediction p --order-by id --output online --overwrite",
    ] {
        let run = sandbox.run(&format!("{command} --input in --summary summary.json"));
        assert!(run.stdout.contains("Passed over as hidden: in/_old.parquet.\n"), "{command}: {}", run.stderr);
        assert!(sandbox.text("summary.json").contains("in/_old.parquet"), "{command}");
    }
}

#[test]
fn a_file_is_read_once_however_many_paths_lead_to_it() {
    let sandbox = with_files(&["in/day=1/a.parquet", "in/day=2/a.parquet"]);
    symlink("day=2", sandbox.path("in/current")).unwrap();
    symlink("..", sandbox.path("in/day=1/loop")).unwrap();
    let summary = sandbox.ok(&format!("{AUDIT} --by day --input in --input in/../in --input in/day=1/a.parquet"));
    assert_eq!(summary["rows"]["read"], 200);
    assert_eq!(summary["passed_over"][0]["reason"], "duplicate");
}

#[test]
fn a_link_to_nothing_is_wrong_input() {
    let sandbox = with_files(&["in/a.parquet"]);
    symlink("gone", sandbox.path("in/.hidden")).unwrap();
    sandbox.ok(&format!("{AUDIT} --input in"));
    symlink("gone", sandbox.path("in/b.parquet")).unwrap();
    sandbox.run(&format!("{AUDIT} --input in")).fails(2, &["b.parquet", "a link to nothing"]);
}

#[test]
fn a_folder_inside_a_table_is_never_read_as_plain_files() {
    for (bookkeeping, format) in
        [("_delta_log/0.json", "Delta"), ("metadata/00001-a.metadata.json", "Iceberg"), (".hoodie/1.commit", "Hudi")]
    {
        let sandbox = with_files(&["t/data/day=1/a.parquet", "plain/a.parquet"]);
        sandbox.write(&format!("t/{bookkeeping}"), "{}");
        symlink("t/data", sandbox.path("alias")).unwrap();
        sandbox.write("view/_SUCCESS", "");
        symlink("../t/data/day=1", sandbox.path("view/day=1")).unwrap();
        for input in ["t/data", "t/data/day=1", "'t/data/day=*'", "'t/da*'", "alias/day=1", "view"] {
            sandbox.run(&format!("{AUDIT} --input {input}")).fails(2, &[format]);
        }
        // Whoever names a file has chosen it.
        assert_eq!(sandbox.ok(&format!("{AUDIT} --input 'pl*' --input t/data/day=1/a.parquet"))["files"], 2);
    }
}

#[test]
fn output_that_is_being_replaced_is_not_read() {
    let sandbox = with_files(&["out/old.parquet", "out/new.parquet"]);
    sandbox.write("out/_PROMOTING", "run");
    sandbox.run(&format!("{AUDIT} --input out")).fails(75, &["replacing it"]);
}

#[test]
fn globs_take_the_same_files_however_they_are_narrowed() {
    let sandbox =
        with_files(&["a/x=1/d1/f.parquet", "a/x=1/e1/f.parquet", "a/x=2/d2/g/f.parquet", "a/_x/d3/f.parquet"]);
    for (glob, files) in [("a/*/d*", 2), ("a/x=?/d1/f*", 1), ("*/**/g/*", 1), ("a/{x=1/e1,x=2/d2}", 2), ("a/*/*/f*", 2)]
    {
        assert_eq!(sandbox.ok(&format!("{AUDIT} --input '{glob}'"))["files"], files, "{glob}");
    }
}

#[test]
fn where_means_a_files_own_column_before_a_folder() {
    for column in ["Region", "region"] {
        let sandbox = Sandbox::new();
        let rows = with(&clicks(100, 1), column, texts((0..100).map(|row| ["eu", "us"][row % 2])));
        ["eu", "us"].iter().for_each(|folder| sandbox.parquet(&format!("in/region={folder}/a.parquet"), &rows));
        assert_eq!(sandbox.ok(&format!("{AUDIT} --input in --where \"{column} = 'eu'\""))["rows"]["read"], 100);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_that_is_not_utf8_is_read() {
    let sandbox = with_files(&["in/a.parquet"]);
    fs::rename(sandbox.path("in/a.parquet"), sandbox.path("in").join(OsStr::from_bytes(b"caf\xe9.parquet"))).unwrap();
    assert_eq!(sandbox.ok(&format!("fit --input in {CLICKS} --state state --model model.json"))["rows"]["read"], 100);
}
