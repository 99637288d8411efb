//! A place has one identity however it is spelt, and a job replaces only what is its own.

use std::{fs, os::unix::fs::symlink};

use crate::support::*;

const APPLY: &str = "apply --model model.json";

/// 100 rows in `in/a.parquet`, and a model for them.
fn start() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.parquet("in/a.parquet", &clicks(100, 1));
    sandbox.model("in", CLICKS);
    sandbox
}

#[test]
fn output_spares_the_input_under_any_spelling() {
    let sandbox = start();
    symlink("in", sandbox.path("alias")).unwrap();
    sandbox.write("out/_SUCCESS", "");
    symlink("../in", sandbox.path("out/raw")).unwrap();
    let before = sandbox.files("");
    for (input, output) in [
        ("in", "new/../in"),
        ("in", "new/../alias/a.parquet"),
        ("alias", "in"),
        ("in/../in", "alias/"),
        ("out/raw", "out"),
        ("in", "in/.."),
    ] {
        sandbox.run(&format!("{APPLY} --input {input} --output {output} --overwrite")).fails(2, &["this job reads"]);
    }
    sandbox.run(&format!("{APPLY} --input in --output out --overwrite")).fails(2, &["out/raw", "a link"]);
    assert_eq!(sandbox.files(""), before);
    assert!(!sandbox.path("new").exists());
}

#[test]
fn overwrite_deletes_only_visible_parquet_and_its_markers() {
    let sandbox = start();
    let kept =
        [".keep.parquet", ".keep.parquet.bak.crc", ".snapshot/x.parquet", "_backup/_SUCCESS", "_backup/x.parquet"];
    let old = ["day=1/part-0.parquet", "day=1/.part-0.parquet.crc", "._SUCCESS.crc", "_metadata"];
    kept.iter().chain(&old).for_each(|file| sandbox.write(&format!("out/{file}"), "old"));
    sandbox.write("elsewhere/x.parquet", "kept");
    symlink("../elsewhere/x.parquet", sandbox.path("out/linked.parquet")).unwrap();
    sandbox.ok(&format!("{APPLY} --input in --output out --overwrite"));
    let mut left = sandbox.files("out");
    left.retain(|file| !["part-000000", "_SUCCESS", "_manifest"].iter().any(|new| file.starts_with(new)));
    assert_eq!(left, kept);
    assert_eq!(sandbox.text("elsewhere/x.parquet"), "kept");
}

#[test]
fn output_never_goes_into_a_table() {
    let sandbox = start();
    sandbox.write("lake/t/_delta_log/00000000000000000000.json", "{}");
    sandbox.write("lake/t/day=1/a.parquet", "live rows");
    let before = sandbox.files("");
    for output in ["lake", "lake/t", "lake/t/day=1", "lake/t/day=1/a.parquet"] {
        sandbox.run(&format!("{APPLY} --input in --output {output} --overwrite")).fails(2, &["lake/t is a Delta"]);
    }
    assert_eq!(sandbox.files(""), before);
}

#[test]
fn a_run_clears_the_draft_that_a_killed_one_left() {
    let sandbox = start();
    sandbox.write("d/.o.parquet.levelset-staging/killed/.levelset-0.tmp", "half of a file");
    sandbox.ok(&format!("{APPLY} --input in --output d/o.parquet"));
    assert_eq!(fs::read_dir(sandbox.path("d")).unwrap().count(), 1);
}

#[test]
fn no_output_replaces_what_the_job_reads_or_another_output() {
    let sandbox = start();
    sandbox.write("in/b.json", "{\"shop\": \"north\", \"age\": 30, \"p\": 0.5, \"y\": 1}\n");
    sandbox.write("linked/README.md", "");
    symlink("../in/b.json", sandbox.path("linked/b.json")).unwrap();
    sandbox.write("list.html", "in\n");
    sandbox.write("job.toml", "threads = 1\n");
    let contents = || Vec::from_iter(sandbox.files("").iter().map(|file| fs::read(sandbox.path(file)).unwrap()));
    let before = contents();
    for flags in [
        "--input in --model new/../in/b.json",
        "--input @list.html --model list.html",
        "--input @list.html --model m.json --report ./list.html",
        "--input in --model m.html --report in/../m.html",
        "--input in --model state/checkpoint-00000001.json --state state",
        "--input in --model m.json --summary in/b.json",
        "--input linked --model m.json --summary in/b.json",
        "--input 'i*/*.json' --model m.json --termination-log in/b.json",
        "--input in --model model.json --termination-log new/../model.json",
        "--input in --model m.json --config job.toml --summary job.toml",
        "--input in --model ./job.toml --config job.toml",
    ] {
        sandbox.run(&format!("fit {CLICKS} {flags}")).fails(2, &["would replace"]);
    }
    sandbox.run("fit --input in --no-such-flag --summary in/b.json").fails(2, &["--no-such-flag"]);
    assert_eq!(contents(), before);
    // A job's own earlier summary, log and state are its to replace.
    let again = format!(
        "fit {CLICKS} --input in --model run/m.json --state run --summary run/s.json --termination-log run/log"
    );
    (0..2).for_each(|_| sandbox.run(&again).fails(0, &[]));
}

#[test]
fn a_place_that_cannot_be_written_is_found_before_the_work() {
    let sandbox = start();
    sandbox.write("damaged.parquet", "never opened");
    for (flags, flag) in [
        ("--model model.json/m.json", "--model"),
        ("--model in", "--model"),
        ("--model m.json --report model.json/r.html", "--report"),
        ("--model m.json --summary model.json/s.json", "--summary"),
        ("--model m.json --state model.json/state", "--state"),
    ] {
        sandbox.run(&format!("fit --input damaged.parquet {CLICKS} {flags}")).fails(2, &[flag, "folder"]);
    }
    let online = "online --input damaged.parquet --label y --prediction p --order-by id --output out";
    sandbox.run(&format!("{online} --state model.json/state")).fails(2, &["--state", "folder"]);
}

#[test]
fn a_summary_goes_through_a_device_and_does_not_replace_it() {
    let run = start().run("audit --input in --model model.json --summary /dev/fd/2");
    run.fails(0, &["\"verdict\""]);
}

#[test]
fn output_inside_the_input_is_warned_of() {
    let sandbox = start();
    assert_eq!(sandbox.run(&format!("{APPLY} --input in --output in/_calibrated")).stderr, "");
    assert_eq!(sandbox.run(&format!("{APPLY} --input 'in/a*' --output in/b")).stderr, "");
    sandbox.run(&format!("{APPLY} --input in --output in/c --output-prefix new_")).fails(0, &["twice"]);
}
