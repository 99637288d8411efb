//! The library, called in this process. Only local files are used, since the environment here is not cleared.

#[path = "../crates/library/src/example.rs"]
mod example;

use std::{
    sync::{Barrier, Once},
    thread,
};

use levelset::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::*;

fn url(sandbox: &Sandbox, name: &str) -> String {
    sandbox.path(name).display().to_string()
}

fn config<T: DeserializeOwned>(keywords: Value) -> T {
    serde_json::from_value(keywords).unwrap()
}

/// The fit of [`CLICKS`].
fn clicks_fit(sandbox: &Sandbox, model: &str) -> FitConfig {
    let (input, model) = (url(sandbox, "logs"), url(sandbox, model));
    config(json!({"input": [input], "label": "y", "prediction": "p", "by": ["shop", "age"], "model": model}))
}

fn one_thread() -> SessionConfig {
    SessionConfig { threads: Some(1), ..SessionConfig::default() }
}

/// Calls a function once, when the first stage with this name begins.
struct AtStage<F>(&'static str, F, Once);

fn at_stage<F: Fn() + Send + Sync>(stage: &'static str, action: F) -> AtStage<F> {
    AtStage(stage, action, Once::new())
}

impl<F: Fn() + Send + Sync> Observer for AtStage<F> {
    fn begin(&self, stage: &str, _: u64) {
        if stage.starts_with(self.0) {
            self.2.call_once(&self.1);
        }
    }

    fn advance(&self, _: u64) {}
}

#[test]
fn the_example_on_the_crates_page_and_in_the_manual_runs() {
    assert!(include_str!("../docs/library.md").contains(include_str!("../crates/library/src/example.rs")));
    let sandbox = Sandbox::new();
    sandbox.write("flights.parquet", include_bytes!("../examples/flights.parquet"));
    let gain = example::calibrate(&url(&sandbox, "flights.parquet"), &url(&sandbox, "")).unwrap();
    assert!(gain.unwrap() > 0.005, "{gain:?}");
    assert_eq!(numbers(&sandbox.read("calibrated.parquet"), "calibrated").len(), 60_000);
}

#[test]
fn each_command_gives_the_programs_summary_from_the_same_keywords() {
    let sandbox = Sandbox::with_logs();
    let session = Session::new(SessionConfig::default()).unwrap();
    let (logs, model, job) = (url(&sandbox, "logs"), url(&sandbox, "expected.json"), || session.job());
    let (out, bounds) = (url(&sandbox, "out.csv"), url(&sandbox, "bounds.json"));
    let cases = [
        (
            json!(job().fit(&clicks_fit(&sandbox, "own.json")).unwrap()),
            format!("fit --input logs {CLICKS} --model m.json"),
        ),
        (
            json!(
                job()
                    .audit(&config(json!({"input": [logs], "model": model, "where": "age > 30", "tolerance": "5%"})))
                    .unwrap()
            ),
            "audit --input logs --model expected.json --where 'age > 30' --tolerance 5%".to_owned(),
        ),
        (
            json!(job().apply(&config(json!({"input": [logs], "model": model, "output": out}))).unwrap()),
            "apply --input logs --model expected.json --output out.parquet".to_owned(),
        ),
        (
            json!(job().prevalence(&config(json!({"input": [logs], "model": model, "per": "shop"}))).unwrap()),
            "prevalence --input logs --model expected.json --per shop".to_owned(),
        ),
        (
            json!(
                job()
                    .conformal(&config(json!({"input": [logs], "score": "p", "by": ["shop"], "model": bounds})))
                    .unwrap()
            ),
            "conformal --input logs --score p --by shop --model b.json".to_owned(),
        ),
        (
            json!(
                job()
                    .online(&config(
                        json!({"input": [logs], "order_by": "id", "label": "y", "output": out, "overwrite": true})
                    ))
                    .unwrap()
            ),
            "online --input logs --order-by id --label y --output online.parquet".to_owned(),
        ),
        (
            json!(job().export(&config(json!({"model": model, "sql": "duckdb", "table": "t"}))).unwrap()),
            "export --model expected.json --sql duckdb --table t".to_owned(),
        ),
    ];
    for (summary, line) in cases {
        assert_eq!(summary, sandbox.ok(&line), "{line}");
    }
    assert_eq!(sandbox.text("own.json"), sandbox.text("expected.json"));
}

#[test]
fn a_config_is_checked_without_the_command_line() {
    let sandbox = Sandbox::new();
    let (session, right) = (Session::new(one_thread()).unwrap(), clicks_fit(&sandbox, "model.json"));
    for (wrong, words) in [
        (FitConfig::default(), "--label is needed"),
        (FitConfig { input: InputConfig::default(), ..right.clone() }, "--input is needed"),
        (FitConfig { model: String::new(), ..right.clone() }, "--model is needed"),
        (FitConfig { holdout: Some(f64::NAN), ..right.clone() }, "--holdout"),
        (FitConfig { tolerance: Some(Tolerance::Percent(-1.0)), ..right.clone() }, "--tolerance"),
        (FitConfig { method: FitMethod::Cell, levels: Some(0), ..right.clone() }, "--levels"),
        (FitConfig { method: FitMethod::Cell, range: Some((1.0, 0.0)), ..right.clone() }, "--range"),
        (FitConfig { groups: GroupConfig { depth: 0, ..Default::default() }, ..right.clone() }, "--depth"),
    ] {
        let error = session.job().fit(&wrong).unwrap_err();
        assert!(matches!(&error, Error::Invalid(message) if message.contains(words)), "{error}");
    }
    assert!(serde_json::from_value::<FitConfig>(json!({"lable": "y"})).unwrap_err().to_string().contains("lable"));
    let stored = json!(FitConfig { tolerance: Some(Tolerance::Absolute(0.002)), ..right });
    assert_eq!(json!(config::<FitConfig>(stored.clone())), stored);
}

#[test]
fn two_jobs_run_at_once_in_one_session_alone_and_on_workers() {
    let sandbox = Sandbox::with_logs();
    sandbox.ok(&format!("fit --input logs {CLICKS} --holdout 0.2 --seed 1 --model expected-1.json"));
    sandbox.ok(&format!("fit --input logs {CLICKS} --holdout 0.2 --model expected.json"));
    let worker = Worker::start(&sandbox, "");
    for workers in [vec![], vec![worker.address.to_string()]] {
        let cluster = ClusterConfig { workers, ..ClusterConfig::default() };
        let session = Session::on_workers(one_thread(), &cluster).unwrap();
        // Neither goes on until both are in the middle of their work.
        let meeting = std::sync::Arc::new(Barrier::new(2));
        thread::scope(|scope| {
            let runs = [(0, "expected.json"), (1, "expected-1.json")].map(|(seed, expected)| {
                let meeting = meeting.clone();
                let job = session.job().with_observer(at_stage("summing", move || _ = meeting.wait()));
                let config = FitConfig { seed, holdout: Some(0.2), ..clicks_fit(&sandbox, &format!("{seed}.json")) };
                (scope.spawn(move || job.fit(&config).unwrap()), expected)
            });
            for (run, expected) in runs {
                let summary = run.join().unwrap();
                assert_eq!(summary.model.to_json(), sandbox.text(expected));
                assert_eq!(summary.workers.map_or(0, |workers| workers.used), cluster.workers.len());
            }
        });
    }
}

#[test]
fn a_cancelled_job_publishes_nothing_and_the_session_goes_on() {
    let sandbox = Sandbox::with_logs_in_passes();
    let session = Session::new(one_thread()).unwrap();
    let cancelled_at = |stage| {
        let job = session.job();
        let canceller = job.canceller();
        job.with_observer(at_stage(stage, move || canceller.cancel()))
    };
    let before = sandbox.files("");
    let fit = FitConfig { holdout: Some(0.2), ..clicks_fit(&sandbox, "model.json") };
    for stage in ["opening", "profiling", "summing"] {
        assert_eq!(cancelled_at(stage).fit(&fit).unwrap_err(), Error::Cancelled, "{stage}");
    }
    let apply =
        json!({"input": fit.input.input, "model": url(&sandbox, "expected.json"), "output": url(&sandbox, "out")});
    assert_eq!(cancelled_at("writing").apply(&config(apply)).unwrap_err(), Error::Cancelled);
    assert_eq!(sandbox.files(""), before);

    session.job().fit(&fit).unwrap();
    assert_eq!(sandbox.text("model.json"), sandbox.text("expected.json"));
}
