//! Delta tables whose logs are written here. `tests/services` has Delta and Iceberg tables from other engines.

use serde_json::{Value, json};

use crate::support::*;

/// The start of a table of [`clicks`] that is partitioned by `day`.
fn start(features: &[&str]) -> Vec<Value> {
    let columns =
        [("id", "long"), ("shop", "string"), ("age", "long"), ("p", "double"), ("y", "long"), ("day", "date")];
    let fields = columns.map(|(name, kind)| json!({"name": name, "type": kind, "nullable": true, "metadata": {}}));
    let schema = json!({"type": "struct", "fields": fields}).to_string();
    let format = json!({"provider": "parquet", "options": {}});
    vec![
        json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}}),
        json!({"metaData": {"id": "t", "format": format, "schemaString": schema, "partitionColumns": ["day"], "configuration": {}}}),
    ]
}

/// Writes a file of 3,000 rows, and returns the action that adds it.
fn add(sandbox: &Sandbox, name: &str, day: u64) -> Value {
    let bytes = to_parquet(&clicks(3000, day), 1000);
    sandbox.write(&format!("table/{name}"), &bytes);
    let day = json!({"day": format!("2025-03-0{day}")});
    json!({"add": {"path": name, "partitionValues": day, "size": bytes.len(), "modificationTime": 0, "dataChange": true}})
}

fn remove(name: &str) -> Value {
    json!({"remove": {"path": name, "dataChange": true}})
}

fn commit(sandbox: &Sandbox, version: u64, actions: impl IntoIterator<Item = Value>) {
    let lines: String = actions.into_iter().map(|action| format!("{action}\n")).collect();
    sandbox.write(&format!("table/_delta_log/{version:020}.json"), lines);
}

/// Version 0 has days 1 and 2. Version 1 has days 2, 3 and 4.
fn two_versions() -> Sandbox {
    let sandbox = Sandbox::new();
    commit(&sandbox, 0, [start(&[]), vec![add(&sandbox, "a.parquet", 1), add(&sandbox, "b.parquet", 2)]].concat());
    commit(&sandbox, 1, [remove("a.parquet"), add(&sandbox, "c.parquet", 3), add(&sandbox, "d.parquet", 4)]);
    sandbox
}

#[test]
fn a_table_gives_the_model_of_its_live_files_and_names_its_version() {
    let sandbox = two_versions();
    for (as_of, version, live) in [("", "1", "bcd"), ("--as-of 0", "0", "ab"), ("--as-of 2999-01-01", "1", "bcd")] {
        live.chars().for_each(|name| {
            sandbox.write(
                &format!("{live}/{name}.parquet"),
                std::fs::read(sandbox.path(&format!("table/{name}.parquet"))).unwrap(),
            )
        });
        sandbox.ok(&format!("fit --input {live} {CLICKS} --model expected.json"));
        let summary = sandbox.ok(&format!("fit --input table {as_of} {CLICKS} --model model.json"));
        assert_eq!([&summary["tables"][0]["format"], &summary["tables"][0]["version"]], ["delta", version]);
        assert_eq!(sandbox.text("model.json"), sandbox.text("expected.json"));
    }
    let both = "--source old=table --source new=table --query 'SELECT * FROM old UNION ALL SELECT * FROM new'";
    assert_eq!(sandbox.ok(&format!("audit {both} --as-of old=0 {CLICKS}"))["rows"]["read"], 15_000);
    for (flags, words) in [
        ("--input table --as-of 7", "latest version is 1"),
        ("--input table --as-of 1999-01-01", "--as-of"),
        ("--input table --as-of yesterday", "no version"),
        ("--input ab --as-of 0", "plain files"),
        (&format!("{both} --as-of 0"), "NAME=VERSION"),
        ("--input table --input ab", "only --input"),
    ] {
        sandbox.run(&format!("audit {flags} {CLICKS}")).fails(2, &[words]);
    }
}

#[test]
fn files_that_a_filter_rules_out_are_not_opened() {
    let sandbox = two_versions();
    sandbox.write("table/b.parquet", "damaged");
    let summary = sandbox.ok(&format!("audit --input table --where \"day >= '2025-03-03'\" {CLICKS}"));
    assert_eq!([&summary["files"], &summary["rows"]["read"]], [2, 6000]);
    assert_eq!(sandbox.ok(&format!("audit --input table --where 'extract(day FROM day) = 4' {CLICKS}"))["files"], 1);

    // The log's statistics rule this one out.
    let mut unread = add(&sandbox, "e.parquet", 5);
    unread["add"]["stats"] =
        json!({"numRecords": 3000, "minValues": {"id": 5000}, "maxValues": {"id": 7999}}).to_string().into();
    commit(&sandbox, 2, [remove("b.parquet"), unread]);
    sandbox.write("table/e.parquet", "damaged");
    assert_eq!(sandbox.ok(&format!("audit --input table --where 'id < 1000' {CLICKS}"))["rows"]["read"], 2000);
}

#[test]
fn a_resumed_fit_reads_the_version_that_it_began_with() {
    let sandbox = two_versions().in_passes();
    sandbox.ok(&format!("fit --input table {CLICKS} --model expected.json"));
    let (worker, fit) =
        (Worker::start(&sandbox, ""), format!("fit --input table {CLICKS} --model model.json --state state"));
    let proxy = Proxy::start(Some(worker.address));
    proxy.plan("sum:", 1, 1, Fault::Pause);
    let coordinator =
        Process::start(sandbox.command(&format!("{fit} --workers {} --worker-timeout 200", proxy.address)));
    proxy.wait_until_fired();
    coordinator.kill();
    commit(&sandbox, 2, [remove("b.parquet")]);
    let summary = sandbox.ok(&fit);
    assert_eq!((&summary["resumed_rounds"], &summary["tables"][0]["version"]), (&json!(1), &json!("1")));
    assert_eq!(sandbox.text("model.json"), sandbox.text("expected.json"));
    assert_eq!(sandbox.ok(&fit)["tables"][0]["version"], "2");
}

#[test]
fn an_unknown_feature_and_an_output_inside_a_table_are_refused() {
    let sandbox = two_versions();
    sandbox.model("table", CLICKS);
    sandbox.run("apply --input table --model model.json --output table/calibrated").fails(2, &["Delta"]);
    let before = (sandbox.files("table"), sandbox.text("table/_delta_log/00000000000000000000.json"));
    for flags in [
        "--model table/_delta_log/00000000000000000000.json",
        "--model m.json --summary table/_delta_log/00000000000000000002.json",
        "--model m.json --report table/page.html",
        "--model m.json --state table/state",
    ] {
        sandbox.run(&format!("fit --input table {CLICKS} {flags}")).fails(2, &["Delta"]);
    }
    assert_eq!((sandbox.files("table"), sandbox.text("table/_delta_log/00000000000000000000.json")), before);
    sandbox.run(&format!("audit --input table/a.parquet --input table/b.parquet {CLICKS}")).fails(0, &["deleted rows"]);
    commit(&sandbox, 2, start(&["timeTravelToTheFuture"]).into_iter().take(1));
    sandbox.run(&format!("audit --input table {CLICKS}")).fails(2, &["timeTravelToTheFuture"]);
}

#[test]
fn a_catalogs_secrets_are_never_shown() {
    let mut sandbox = Sandbox::new();
    sandbox.set("LEVELSET_CATALOG_CREDENTIAL", "client:hunter2");
    sandbox.write("job.toml", "catalog_option = { token = 'hunter2' }");
    let catalog =
        format!("audit --input iceberg://a.b --catalog http://127.0.0.1:1 {CLICKS} --summary - --log-level debug");
    for flags in
        ["--catalog-option token=hunter2", "--catalog-option hunter2", "--config job.toml", "--config job.toml --help"]
    {
        let run = sandbox.run(&format!("{catalog} {flags}"));
        let said = run.stdout + &run.stderr;
        assert!(said.contains("catalog") && !said.contains("hunter2"), "{said}");
    }
}
