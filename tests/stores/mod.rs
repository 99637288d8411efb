//! The rules of object stores, against a mock of what they document. `tests/services` has real ones.

mod mock;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use mock::*;

use crate::support::*;

const AUDIT: &str = "audit --label y --prediction p";
const APPLY: &str = "apply --model expected.json";

/// 300 rows in `logs/`, and a model for them.
fn start() -> (Sandbox, Store) {
    let mut sandbox = Sandbox::new();
    (0..3).for_each(|file| sandbox.parquet(&format!("logs/{file}.parquet"), &clicks(100, file)));
    sandbox.ok(&format!("fit --input logs {CLICKS} --model expected.json"));
    let store = Store::start(&mut sandbox);
    (sandbox, store)
}

/// Applies a rule to the first `times` requests that `matches`, and counts them.
fn fault(store: &Store, times: usize, matches: fn(&Request) -> bool, reply: fn() -> Reply) -> Arc<AtomicUsize> {
    let fired = Arc::new(AtomicUsize::new(0));
    let count = fired.clone();
    store.rule(move |request| {
        let fires = matches(request) && count.load(SeqCst) < times;
        count.fetch_add(usize::from(fires), SeqCst);
        fires.then(reply)
    });
    fired
}

#[test]
fn folder_markers_and_odd_keys_do_not_stop_a_listing() {
    let (sandbox, store) = start();
    let part = store.get("team/logs/0.parquet").unwrap();
    ["team/", "team/logs/", "team/logs/deep/", "team/logs/deep_$folder$"].iter().for_each(|key| store.put(key, ""));
    for key in ["a//b.parquet", "t=09:00/by=a@b.c/r&d 100%.parquet", "up/../c.parquet", "tab\t.parquet", "_tmp//d"] {
        store.put(&format!("team/logs/{key}"), part.clone());
    }
    for scheme in ["s3", "az"] {
        let summary = sandbox.ok(&format!("{AUDIT} --input {scheme}://b/team/logs/"));
        assert_eq!(summary["rows"]["read"], 500);
        let lost = summary["passed_over"].as_array().unwrap().iter().find(|each| each["reason"] == "unaddressable");
        assert_eq!(lost.unwrap()["count"], 2);
    }
    assert_eq!(sandbox.ok(&format!("{AUDIT} --input s3://b/team/logs/t=09:00/by=a@b.c"))["rows"]["read"], 100);
}

#[test]
fn output_never_replaces_input_under_another_scheme() {
    let (sandbox, store) = start();
    let before = store.keys();
    for (input, output) in [("s3a://b", "s3://b"), ("az://b", "abfss://b@dummy.dfs.core.windows.net")] {
        sandbox
            .run(&format!("{APPLY} --input {input}/team/logs --output {output}/team/logs --overwrite"))
            .fails(2, &["which this job reads"]);
    }
    assert_eq!(store.keys(), before);
}

#[test]
fn a_folder_inside_a_table_is_refused() {
    let (sandbox, store) = start();
    store.put("team/_delta_log/00000000000000000000.json", "{}");
    sandbox.run(&format!("{AUDIT} --input s3://b/team/logs")).fails(2, &["s3://b/team", "Delta"]);
}

#[test]
fn credentials_for_one_prefix_are_enough() {
    let (sandbox, store) = start();
    let is_outside = |request: &Request| {
        let key = request.query.get("prefix").unwrap_or(&request.key);
        // Without the right to list the whole bucket, S3 does not say that a key is missing.
        let is_missing = request.method == "HEAD" && !key.ends_with(".parquet") && !key.ends_with("_PROMOTING");
        is_missing || (!key.starts_with("team/") && !request.query.contains_key("delete"))
    };
    let fired = fault(&store, usize::MAX, is_outside, || status(403));
    sandbox.ok(&format!("fit --input s3://b/team/ {CLICKS} --model model.json"));
    sandbox.ok(&format!("{APPLY} --input s3://b/team/logs --output s3://b/team/out"));
    assert!(fired.load(SeqCst) > 0 && store.get("team/out/_SUCCESS").is_some());
    sandbox.run(&format!("{AUDIT} --input s3://b/other")).fails(2, &["credentials", "permission"]);
}

#[test]
fn a_glob_lists_only_what_can_match() {
    let (sandbox, store) = start();
    for folder in ["eu/day=2025-02-28", "eu/day=2025-03-01", "us/day=2025-03-02", "us/day=2025-04-01"] {
        store.put(&format!("wide/region={folder}/a.parquet"), store.get("team/logs/0.parquet").unwrap());
    }
    assert_eq!(sandbox.ok(&format!("{AUDIT} --input 's3://b/wide/region=*/day=2025-03-*'"))["files"], 2);
    assert!(store.listed().iter().all(|key| !key.contains("day=") || key.contains("day=2025-03-")));
}

#[test]
fn a_slow_link_is_waited_for_and_a_silent_one_is_not() {
    let (mut sandbox, store) = start();
    let noise = (0..3000u64).map(|row| {
        (0..40).map(|n| format!("{:x}", (row * 40 + n).wrapping_mul(0x9e3779b97f4a7c15))).collect::<String>()
    });
    store.put("big/a.parquet", to_parquet(&with(&clicks(3000, 1), "note", texts(noise)), 3000));
    // 1.9 MB then takes over two seconds each way.
    store.slow_down(Duration::from_millis(75));
    sandbox.set("AWS_TIMEOUT", "1500ms");
    let fired = fault(&store, 1, |request| request.method == "GET" && !request.key.is_empty(), || Reply::Silence);
    sandbox.ok(&format!("{APPLY} --input s3://b/big --output s3://b/out"));
    assert!(fired.load(SeqCst) == 1 && store.get("out/_SUCCESS").is_some());
}

#[test]
fn a_wrong_region_is_named() {
    let (sandbox, store) = start();
    for code in [301, 400] {
        store.rule(move |_| Some(Reply::Plain(code, vec![("x-amz-bucket-region", "eu-west-1".into())], Vec::new())));
        sandbox.run(&format!("{AUDIT} --input s3://b/team/logs")).fails(2, &["AWS_REGION=eu-west-1"]);
    }
}

#[test]
fn missing_permissions_are_found_before_any_work() {
    let (sandbox, store) = start();
    let before = store.keys();
    let denied =
        "<DeleteResult><Error><Key>{key}</Key><Code>AccessDenied</Code><Message>No</Message></Error></DeleteResult>";
    store.rule(move |request| request.query.contains_key("delete").then(|| xml(200, denied)));
    let apply = format!("{APPLY} --input s3://b/team/logs --output s3://b/out");
    sandbox.run(&apply).fails(2, &["permission to delete"]);
    store.rule(|request| ["PUT", "POST"].contains(&request.method.as_str()).then(|| status(403)));
    // The input is never opened.
    store.put("team/logs/0.parquet", "damaged");
    sandbox.run(&apply).fails(2, &["permission to write"]);
    for model in ["s3://b/model.json", "az://b/model.json"] {
        let fit = format!("fit --input s3://b/team/logs {CLICKS} --model {model}");
        sandbox.run(&fit).fails(2, &["--model", "permission to write"]);
    }
    assert_eq!(store.keys(), before);
}

#[test]
fn a_store_without_bulk_deletion_works() {
    let (sandbox, store) = start();
    let fired = fault(&store, usize::MAX, |request| request.query.contains_key("delete"), || status(501));
    (0..2).for_each(|_| _ = sandbox.ok(&format!("{APPLY} --input logs --output s3://b/out --overwrite")));
    assert!(fired.load(SeqCst) > 0);
    assert_eq!(store.keys().iter().filter(|key| !key.starts_with("team/")).count(), 5, "{:?}", store.keys());
}

#[test]
fn a_checkpoint_is_put_again_after_a_reset() {
    let (sandbox, store) = start();
    let fired = fault(&store, 2, |request| request.headers.contains_key("if-none-match"), || Reply::Reset);
    sandbox.ok(&format!("fit --input logs {CLICKS} --state s3://b/state --model s3://b/model.json"));
    assert_eq!(fired.load(SeqCst), 2);
    assert_eq!(store.get("model.json").unwrap(), sandbox.text("expected.json").as_bytes());
}

#[test]
fn a_changed_checkpoint_never_becomes_a_model_that_would_not_load() {
    let mut sandbox = Sandbox::with_logs();
    let store = Store::start(&mut sandbox);
    let fit = format!("fit --input logs {CLICKS} --state state --model s3://b/model.json");
    fault(&store, 1, |request| request.method == "PUT", || status(403));
    sandbox.run(&fit).fails(2, &["permission to write"]);
    let last = format!("state/{}", sandbox.files("state").last().unwrap());
    sandbox.write(&last, sandbox.text(&last).replace(".0,\"below\"", ".25,\"below\""));
    sandbox.run(&fit).fails(2, &["would not load", "--restart"]);
    assert_eq!(store.get("model.json"), None);
}

#[test]
fn output_is_whole_only_once_azure_has_finished_its_copies() {
    let (sandbox, store) = start();
    let apply = format!("{APPLY} --input logs --output az://b/out --overwrite");
    let asks = |request: &Request| request.method == "HEAD" && request.key.starts_with("out/part-");
    fault(&store, 1, asks, || Reply::Plain(200, vec![("x-ms-copy-status", "failed".into())], Vec::new()));
    sandbox.run(&apply).fails(75, &["did not finish a copy"]);
    assert_eq!(store.get("out/_SUCCESS"), None);
    // Three parts would need only three questions.
    let fired = fault(&store, 7, asks, || Reply::Plain(200, vec![("x-ms-copy-status", "pending".into())], Vec::new()));
    sandbox.ok(&apply);
    assert!(fired.load(SeqCst) == 7 && store.get("out/_SUCCESS").is_some());
}

#[test]
fn googles_external_accounts_are_refused_by_name() {
    let mut sandbox = Sandbox::new();
    sandbox.write("dummy.json", r#"{"type": "external_account", "token_url": "http://127.0.0.1:1"}"#);
    sandbox.set("GOOGLE_APPLICATION_CREDENTIALS", "dummy.json");
    sandbox.set("GOOGLE_BASE_URL", "http://127.0.0.1:1");
    sandbox.run(&format!("{AUDIT} --input gs://b/logs")).fails(2, &["external_account", "not supported"]);
}

#[test]
fn row_groups_that_are_read_ahead_come_in_one_request() {
    let (sandbox, store) = start();
    let file = to_parquet(&clicks(4000, 1), 100);
    sandbox.write("groups.parquet", &file);
    store.put("team/groups.parquet", file);
    let reads = Arc::new(AtomicUsize::new(0));
    let count = reads.clone();
    store.rule(move |request| {
        count.fetch_add(usize::from(request.headers.contains_key("range")), SeqCst);
        None
    });
    assert_eq!(sandbox.model("s3://b/team/groups.parquet", CLICKS), sandbox.model("groups.parquet", CLICKS));
    // The file's first bytes, its footer, and its 40 row groups.
    assert_eq!(reads.load(SeqCst), 3);
}
