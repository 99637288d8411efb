//! S3 and its faults, against a real store. `tests/services/run` starts the store and runs these.

#[path = "../support/mod.rs"]
mod support;

use std::{
    net::SocketAddr,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use arrow::array::RecordBatch;
use support::*;

const UNAVAILABLE: &str = "HTTP/1.1 503 Slow Down\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";

/// A sandbox whose logs are also under a prefix of their own in the store, which levelset reaches through a proxy.
struct Bucket {
    sandbox: Sandbox,
    store: SocketAddr,
    proxy: Proxy,
    prefix: String,
}

impl Bucket {
    fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let store: SocketAddr =
            std::env::var("TEST_S3_ADDRESS").expect("tests/services/run sets this").parse().unwrap();
        assert!(store.ip().is_loopback());
        let (mut sandbox, proxy) = (Sandbox::with_logs_in_passes(), Proxy::start(Some(store)));
        sandbox.ok("apply --input logs --model expected.json --output expected");
        sandbox.set("AWS_ENDPOINT_URL", &format!("http://{}", proxy.address));
        let prefix = format!("tests/{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let bucket = Self { sandbox, store, proxy, prefix };
        for file in
            bucket.sandbox.files("logs").iter().map(|file| format!("logs/{file}")).chain(["expected.json".into()])
        {
            bucket.curl(&format!("{}/{file}", bucket.prefix), &["--upload-file", &file]).unwrap();
        }
        bucket
    }

    /// An independent client, past the proxy.
    fn curl(&self, path: &str, flags: &[&str]) -> Option<String> {
        let signing =
            ["--silent", "--fail", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", "dummy:dummy"];
        let mut curl = Command::new("curl");
        curl.args(signing)
            .args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"])
            .args(flags)
            .arg(format!("http://{}/{path}", self.store));
        let output = curl.current_dir(self.sandbox.path("")).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    fn text(&self, key: &str) -> Option<String> {
        self.curl(&format!("{}/{key}", self.prefix), &[])
    }

    fn keys(&self) -> Vec<String> {
        let within = format!("{}/", self.prefix.strip_prefix("tests/").unwrap());
        let listing = self.curl(&format!("tests?list-type=2&prefix={}", within.replace('/', "%2F")), &[]).unwrap();
        let mut keys: Vec<_> = listing
            .split("<Key>")
            .skip(1)
            .map(|rest| rest.split_once('<').unwrap().0[within.len()..].to_owned())
            .collect();
        keys.sort();
        keys
    }

    /// What a reader that globs these keys sees.
    fn read(&self, start: &str) -> RecordBatch {
        let download = |(index, key): (usize, &String)| {
            let path = self.sandbox.path(&format!("download-{index}"));
            self.curl(&format!("{}/{key}", self.prefix), &["--output", path.to_str().unwrap()]).map(|_| path).unwrap()
        };
        let keys = self.keys();
        from_parquet(
            &keys
                .iter()
                .filter(|key| key.starts_with(start) && key.ends_with(".parquet"))
                .enumerate()
                .map(download)
                .collect::<Vec<_>>(),
        )
    }

    /// `@` stands for the prefix's URL.
    fn line(&self, line: &str) -> String {
        line.replace('@', &format!("s3://{}", self.prefix))
    }

    fn fit(&self) -> String {
        self.line(&format!("fit --input @/logs {CLICKS} --state @/state --model @/model.json"))
    }

    fn apply(&self) -> String {
        self.line("apply --input @/logs --model @/expected.json --output @/out")
    }

    #[track_caller]
    fn assert_model(&self) {
        assert_eq!(self.text("model.json").unwrap(), self.sandbox.text("expected.json"));
    }

    #[track_caller]
    fn assert_output(&self) {
        assert_eq!(self.read("out/"), self.sandbox.read("expected"));
        assert!(self.text("out/_SUCCESS").is_some() && self.text("out/_manifest.json").unwrap().contains("18000"));
        assert!(self.keys().iter().all(|key| !key.ends_with(".staged") && !key.contains("_PROMOTING")));
    }
}

#[test]
fn workers_read_and_write_the_store() {
    let bucket = Bucket::new();
    let workers = [Worker::start(&bucket.sandbox, ""), Worker::start(&bucket.sandbox, "")];
    let on_workers = format!("--workers {},{}", workers[0].address, workers[1].address);
    bucket.sandbox.run(&bucket.line(&format!("{} {on_workers} --summary @/summary.json", bucket.fit()))).fails(0, &[]);
    bucket.assert_model();
    assert!(bucket.text("summary.json").unwrap().contains("\"used\": 2"));
    bucket.sandbox.ok(&format!("{} {on_workers}", bucket.apply()));
    bucket.assert_output();
    bucket.sandbox.run(&bucket.apply()).fails(2, &["--overwrite"]);
    bucket.sandbox.ok(&format!("{} {on_workers} --overwrite", bucket.apply()));
    bucket.assert_output();
    bucket.sandbox.ok(&bucket
        .line(&format!("apply --input '@/logs/*.parquet' --model @/model.json --output @/one.parquet {on_workers}")));
    assert_eq!(bucket.read("one.parquet"), bucket.sandbox.read("expected"));
}

#[test]
fn partitioned_output_reads_back() {
    let bucket = Bucket::new();
    bucket.sandbox.ok(&format!("{} --partition-by shop", bucket.apply()));
    let again = bucket.line("apply --input @/out --where \"shop = 'we, st'\" --model expected.json --output again.parquet --output-prefix new_");
    assert_eq!(bucket.sandbox.ok(&again)["rows"]["read"], 6000);
    assert_eq!(
        numbers(&bucket.sandbox.read("again.parquet"), "new_calibrated"),
        numbers(&bucket.sandbox.read("again.parquet"), "calibrated")
    );
}

#[test]
fn passing_faults_of_the_store_change_nothing() {
    let mut bucket = Bucket::new();
    bucket.sandbox.set("AWS_TIMEOUT", "5s");
    for (words, times, fault) in [
        (".parquet HTTP", 16, Fault::Answer(UNAVAILABLE)),
        ("PUT /", 3, Fault::Answer(UNAVAILABLE)),
        (".parquet HTTP", 1, Fault::Stall),
        ("PUT /", 1, Fault::LoseReply),
        ("if-none-match", 3, Fault::LoseReply),
        ("model.json HTTP", 3, Fault::LoseReply),
        ("list-type", 1, Fault::Answer("HTTP/1.1 200 OK\r\ncontent-length: 900\r\n\r\n<?xml")),
    ] {
        bucket.curl(&format!("{}/model.json", bucket.prefix), &["--request", "DELETE"]);
        bucket.proxy.plan(words, 0, times, fault);
        bucket.sandbox.ok(&bucket.fit());
        assert_eq!(bucket.proxy.fired(), times, "{words}");
        bucket.assert_model();
    }
    for (words, fault) in [
        (".staged HTTP", Fault::LoseReply),
        ("x-amz-copy-source", Fault::LoseReply),
        ("_SUCCESS HTTP", Fault::Answer(UNAVAILABLE)),
    ] {
        bucket.proxy.plan(words, 0, 2, fault);
        bucket.sandbox.ok(&format!("{} --overwrite", bucket.apply()));
        assert_eq!(bucket.proxy.fired(), 2, "{words}");
        bucket.assert_output();
    }
}

#[test]
fn a_store_that_stays_down_ends_the_job_and_leaves_the_old_output() {
    let bucket = Bucket::new();
    bucket.sandbox.ok(&bucket.apply());
    bucket.proxy.plan(".staged HTTP", 2, usize::MAX, Fault::Answer(UNAVAILABLE));
    bucket.sandbox.run(&format!("{} --overwrite", bucket.apply())).fails(75, &["the store failed", "503"]);
    assert!(bucket.proxy.fired() > 1);
    bucket.assert_output();
}

#[test]
fn wrong_credentials_are_exit_2_and_stay_secret() {
    let mut bucket = Bucket::new();
    let good = bucket.sandbox.variables.clone();
    bucket.sandbox.set("AWS_SECRET_ACCESS_KEY", "hunter2");
    bucket.sandbox.set("AWS_SESSION_TOKEN", "hunter3");
    let run = bucket.sandbox.run(&format!("{} --log-level debug --summary -", bucket.fit()));
    run.fails(2, &["credentials"]);
    assert!(!(run.stdout + &run.stderr).contains("hunter"));

    // The coordinator's own credentials do not help a worker that lacks them.
    let worker = Worker::start(&bucket.sandbox, "");
    bucket.sandbox.variables = good;
    bucket
        .sandbox
        .run(&format!("{} --workers {}", bucket.fit(), worker.address))
        .fails(2, &["credentials", "on worker"]);
    assert_eq!(bucket.text("model.json"), None);
}

#[test]
fn a_rerun_finishes_an_interrupted_promotion() {
    let bucket = Bucket::new();
    bucket.sandbox.ok(&format!("{} --where 'id < 100'", bucket.apply()));
    bucket.proxy.plan("x-amz-copy-source", 3, usize::MAX, Fault::Stall);
    let coordinator = Process::start(bucket.sandbox.command(&format!("{} --overwrite", bucket.apply())));
    bucket.proxy.wait_until_fired();
    wait_for("the first copies", || {
        (bucket.keys().iter().filter(|key| key.starts_with("out/part")).count() == 4).then_some(())
    });
    coordinator.kill();
    assert_eq!(bucket.text("out/_SUCCESS"), None);
    bucket.proxy.plan("nothing", 0, 0, Fault::Stall);
    bucket.sandbox.ok(&bucket.apply());
    bucket.assert_output();
}

#[test]
fn a_coordinator_killed_while_publishing_resumes() {
    let bucket = Bucket::new();
    bucket.proxy.plan("model.json HTTP", 1, 1, Fault::Stall);
    let coordinator = Process::start(bucket.sandbox.command(&bucket.fit()));
    bucket.proxy.wait_until_fired();
    coordinator.kill();
    assert_eq!(bucket.text("model.json"), None);
    assert!(bucket.sandbox.ok(&bucket.fit())["resumed_rounds"].as_u64().unwrap() > 0);
    bucket.assert_model();
}

#[test]
fn an_object_that_changes_under_the_job_ends_it() {
    let bucket = Bucket::new();
    bucket.proxy.plan("if-none-match", 0, 1, Fault::Pause);
    // With no room to keep rows, each round reads them again.
    let coordinator = Process::start(bucket.sandbox.command(&format!("{} --memory-limit 1M", bucket.fit())));
    bucket.proxy.wait_until_fired();
    bucket.curl(&format!("{}/logs/2.parquet", bucket.prefix), &["--upload-file", "logs/0.parquet"]).unwrap();
    bucket.proxy.resume();
    coordinator.finish().fails(75, &["2.parquet", "changed"]);
}

#[test]
fn a_stalled_coordinator_cannot_publish_over_its_successor() {
    let bucket = Bucket::new();
    // The first request for the model reads its version, and the second is the put.
    bucket.proxy.plan("model.json HTTP", 1, 1, Fault::Pause);
    let stale = Process::start(bucket.sandbox.command(&format!("{} --depth 1 --seed 4", bucket.fit())));
    bucket.proxy.wait_until_fired();
    bucket.sandbox.ok(&format!("{} --restart", bucket.fit()));
    bucket.proxy.resume();
    stale.finish().fails(75, &["another coordinator"]);
    bucket.assert_model();
}

#[test]
fn a_worker_that_cannot_reach_the_store_is_left_out() {
    let mut bucket = Bucket::new();
    let (good, healthy) = (bucket.sandbox.variables.clone(), Worker::start(&bucket.sandbox, ""));
    bucket.sandbox.set("AWS_ENDPOINT_URL", &format!("http://{}", Proxy::start(None).address));
    let cut_off = Worker::start(&bucket.sandbox, "");
    bucket.sandbox.variables = good;
    let summary = bucket.sandbox.ok(&format!("{} --workers {},{}", bucket.fit(), healthy.address, cut_off.address));
    assert_eq!(summary["workers"]["retries"], 1);
    bucket.assert_model();
}
