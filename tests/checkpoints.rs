//! `--state`, with coordinators that die or collide.

use crate::support::*;

fn fit() -> String {
    format!("fit --input logs {CLICKS} --model model.json --state state")
}

/// A coordinator that is held at a request.
fn held(sandbox: &Sandbox, worker: &Worker, words: &'static str, skip: usize, flags: &str) -> (Process, Proxy) {
    let proxy = Proxy::start(Some(worker.address));
    proxy.plan(words, skip, 1, Fault::Pause);
    let coordinator =
        Process::start(sandbox.command(&format!("{} --workers {} --worker-timeout 200 {flags}", fit(), proxy.address)));
    proxy.wait_until_fired();
    (coordinator, proxy)
}

#[test]
fn a_coordinator_killed_in_any_phase_resumes_to_the_same_bytes() {
    let sandbox = Sandbox::with_logs_in_passes();
    let worker = Worker::start(&sandbox, "");
    for (words, skip, resumed) in
        [("survey_files", 0, None), ("profile_rows", 0, None), ("sum:", 0, Some(0)), ("sum:", 1, Some(1))]
    {
        held(&sandbox, &worker, words, skip, "").0.kill();
        assert!(!sandbox.path("model.json").exists());
        assert_eq!(sandbox.ok(&format!("{} --threads 3", fit()))["resumed_rounds"].as_u64(), resumed);
        assert_eq!(sandbox.text("model.json"), sandbox.text("expected.json"));
        assert_eq!(sandbox.files("state").len(), 1);
        std::fs::remove_file(sandbox.path("model.json")).unwrap();
    }
}

#[test]
fn cell_resumes_too() {
    let (sandbox, flags) = (Sandbox::with_logs_in_passes(), "--method cell --levels 20 --alpha 1e-3");
    // With more rows than the sample holds, the workers find each move.
    for (more_rows, words, skip) in [(0, "sum:", 5), (330_000, "Move", 6)] {
        sandbox.parquet("logs/more.parquet", &clicks(more_rows, 2));
        let mut expected = sandbox.ok(&format!("fit --input logs {CLICKS} {flags} --model expected.json"));
        held(&sandbox, &Worker::start(&sandbox, ""), words, skip, flags).0.kill();
        let summary = sandbox.ok(&format!("{} {flags}", fit()));
        expected["resumed_rounds"] = 4.into();
        assert_eq!(summary, expected);
        assert_eq!(sandbox.text("model.json"), sandbox.text("expected.json"));
    }
}

#[test]
fn boost_and_pairs_resume_too() {
    let sandbox = Sandbox::with_logs_in_passes();
    let worker = Worker::start(&sandbox, "");
    for (flags, asked) in [("--method boost", 2), ("--property mean-variance", 5), ("--method auto --monotone", 1)] {
        sandbox.ok(&format!("fit --input logs {CLICKS} {flags} --model expected.json"));
        held(&sandbox, &worker, "sum:", asked, flags).0.kill();
        assert!(sandbox.ok(&format!("{} {flags}", fit()))["resumed_rounds"].as_u64().unwrap() > 0);
        assert_eq!(sandbox.text("model.json"), sandbox.text("expected.json"));
    }
}

#[test]
fn sigterm_leaves_a_checkpoint_that_keeps_its_listing() {
    let sandbox = Sandbox::with_logs_in_passes();
    let worker = Worker::start(&sandbox, "");
    let (coordinator, _proxy) = held(&sandbox, &worker, "sum:", 1, "--summary summary.json");
    coordinator.signal("TERM");
    coordinator.finish().fails(75, &["signal"]);
    assert!(sandbox.text("summary.json").contains("signal"));

    sandbox.parquet("logs/new.parquet", &clicks(500, 2));
    let summary = sandbox.ok(&fit());
    assert_eq!([&summary["resumed_rounds"], &summary["rows"]["read"]], [1, 18_000]);
    assert_eq!(sandbox.text("model.json"), sandbox.text("expected.json"));
    // The next night's run takes the new file.
    assert_eq!(sandbox.ok(&fit())["rows"]["read"], 18_500);
}

#[test]
fn other_flags_are_refused_by_name_unless_restarting() {
    let sandbox = Sandbox::with_logs_in_passes();
    held(&sandbox, &Worker::start(&sandbox, ""), "sum:", 1, "").0.kill();
    let changed = format!("{} --depth 1 --tolerance 0.02", fit());
    sandbox.run(&changed).fails(2, &["--depth was 2, and is now 1", "--tolerance was", "--restart"]);
    assert!(sandbox.ok(&format!("{changed} --restart"))["resumed_rounds"].is_null());
}

#[test]
fn a_run_whose_input_was_rewritten_starts_anew() {
    let sandbox = Sandbox::with_logs_in_passes();
    held(&sandbox, &Worker::start(&sandbox, ""), "sum:", 1, "").0.kill();
    sandbox.parquet("logs/0.parquet", &clicks(1000, 5));
    let run = sandbox.run(&format!("{} --summary -", fit()));
    assert!(run.stderr.contains("0.parquet has changed"));
    assert_eq!(run.summary()["rows"]["read"], 16_000);
}

#[test]
fn of_two_coordinators_only_one_publishes() {
    let sandbox = Sandbox::with_logs_in_passes();
    let worker = Worker::start(&sandbox, "");
    let (first, proxy) = held(&sandbox, &worker, "sum:", 1, "");
    sandbox.ok(&format!("{} --restart --seed 5", fit()));
    let published = sandbox.text("model.json");
    proxy.resume();
    first.finish().fails(75, &["another coordinator"]);
    assert_eq!(sandbox.text("model.json"), published);
}

#[test]
fn a_state_inside_the_input_is_not_input() {
    let sandbox = Sandbox::with_logs_in_passes();
    for _ in 0..2 {
        assert_eq!(sandbox.ok(&format!("fit --input logs {CLICKS} --model model.json --state logs/state"))["files"], 6);
    }
}
