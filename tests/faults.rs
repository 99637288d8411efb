//! Workers that fail. The job must end with the undisturbed result, or with its cause and nothing published.

use serde_json::Value;

use crate::support::*;

/// The name of each phase's aggregate function on the wire, and how many sightings come before it.
const FIT_PHASES: [(&str, usize); 4] = [("survey_files", 0), ("profile_rows", 0), ("sum:", 0), ("sum:", 1)];
const WRITING: (&str, usize) = ("write_rows", 0);

/// Two workers, of which the victim is behind a proxy.
struct Scene {
    sandbox: Sandbox,
    survivor: Worker,
}

impl Scene {
    fn new() -> Self {
        let sandbox = Sandbox::with_logs_in_passes();
        sandbox.ok("apply --input logs --model expected.json --output expected");
        Self { survivor: Worker::start(&sandbox, ""), sandbox }
    }

    /// Starts the job that has this phase, and returns when the fault has fired.
    fn start(
        &self,
        phase: (&'static str, usize),
        fault: Fault,
        has_survivor: bool,
        flags: &str,
    ) -> (Process, Worker, Proxy) {
        let victim = Worker::start(&self.sandbox, "");
        let proxy = Proxy::start(Some(victim.address));
        proxy.plan(phase.0, phase.1, 1, fault);
        _ = std::fs::remove_file(self.sandbox.path("model.json"));
        _ = std::fs::remove_dir_all(self.sandbox.path("out"));
        let job = if phase == WRITING {
            "apply --model expected.json --output out".to_owned()
        } else {
            format!("fit {CLICKS} --model model.json")
        };
        let survivor = if has_survivor { format!("--workers {}", self.survivor.address) } else { String::new() };
        let line =
            format!("{job} --input logs --workers {} {survivor} --summary - --log-level info {flags}", proxy.address);
        let coordinator = Process::start(self.sandbox.command(&line));
        proxy.wait_until_fired();
        (coordinator, victim, proxy)
    }

    #[track_caller]
    fn assert_undisturbed(&self, coordinator: Process) -> Value {
        let summary = coordinator.finish().summary();
        if summary["patches"].is_null() {
            assert_eq!(self.sandbox.read("out"), self.sandbox.read("expected"));
        } else {
            assert_eq!(self.sandbox.text("model.json"), self.sandbox.text("expected.json"));
        }
        assert_eq!(summary["rows"]["read"], 18_000);
        summary["workers"].clone()
    }
}

#[test]
fn a_worker_killed_in_any_phase() {
    let scene = Scene::new();
    for phase in FIT_PHASES.into_iter().chain([WRITING]) {
        let (coordinator, victim, proxy) = scene.start(phase, Fault::Pause, true, "");
        victim.process.kill();
        proxy.resume();
        assert_eq!(scene.assert_undisturbed(coordinator)["retries"], 1, "{phase:?}");
    }
}

#[test]
fn a_frozen_worker() {
    let scene = Scene::new();
    let (coordinator, victim, proxy) = scene.start(FIT_PHASES[3], Fault::Pause, true, "--worker-timeout 4");
    victim.process.signal("STOP");
    proxy.resume();
    assert_ne!(scene.assert_undisturbed(coordinator)["retries"], 0);
}

#[test]
fn a_slow_worker_is_overtaken_and_not_waited_for() {
    let scene = Scene::new();
    for phase in &FIT_PHASES[1..] {
        let (coordinator, _victim, _proxy) =
            scene.start(*phase, Fault::Pause, true, "--straggler-wait 3 --worker-timeout 1000");
        let workers = scene.assert_undisturbed(coordinator);
        assert!(workers["backups"] != 0 && workers["retries"] == 0, "{phase:?}: {workers}");
    }
}

#[test]
fn the_only_worker_restarted_empty() {
    let scene = Scene::new();
    let (coordinator, victim, proxy) = scene.start(FIT_PHASES[3], Fault::Pause, false, "");
    victim.process.kill();
    let successor = Worker::start(&scene.sandbox, "");
    proxy.retarget(successor.address);
    proxy.resume();
    assert_ne!(scene.assert_undisturbed(coordinator)["retries"], 0);
    assert_eq!(successor.metric("rows_read_total"), 18_000);
}

#[test]
fn a_worker_cut_off_by_the_network_goes_on_writing() {
    let scene = Scene::new();
    for phase in [FIT_PHASES[2], WRITING] {
        let (coordinator, victim, _proxy) = scene.start(phase, Fault::CutReplies, true, "--worker-timeout 4");
        assert_ne!(scene.assert_undisturbed(coordinator)["retries"], 0);
        let chunks_done = victim.metric("items_done_total") - if phase == WRITING { 3 } else { 6 };
        assert!(chunks_done > 0, "the lost worker did none of the work that was done again");
    }
}

#[test]
fn a_worker_added_mid_job() {
    let scene = Scene::new();
    let late = Proxy::start(None);
    let (coordinator, _first, proxy) =
        scene.start(FIT_PHASES[2], Fault::Pause, false, &format!("--workers {}", late.address));
    late.retarget(scene.survivor.address);
    coordinator.logged(&format!("{} has joined", late.address));
    proxy.resume();
    assert_eq!(scene.assert_undisturbed(coordinator)["used"], 2);
    assert_eq!(scene.survivor.metric("rows_read_total"), 9000);
}

#[test]
fn with_all_workers_gone_the_job_ends_and_publishes_nothing() {
    let scene = Scene::new();
    for phase in [FIT_PHASES[3], WRITING] {
        let (coordinator, victim, proxy) = scene.start(phase, Fault::Pause, false, "--worker-wait 3");
        victim.process.kill();
        proxy.resume();
        coordinator.finish().fails(75, &["no worker has answered for 3s", &proxy.address.to_string()]);
        assert!(!scene.sandbox.path("model.json").exists() && !scene.sandbox.path("out").exists());
    }
}

#[test]
fn an_input_that_changes_under_the_job_ends_it() {
    let scene = Scene::new();
    let (coordinator, _worker, proxy) = scene.start(FIT_PHASES[1], Fault::Pause, false, "");
    scene.sandbox.parquet("logs/3.parquet", &clicks(3000, 9));
    proxy.resume();
    coordinator.finish().fails(75, &["3.parquet", "changed"]);
    assert!(!scene.sandbox.path("model.json").exists());
}

#[test]
fn a_coordinator_killed_while_workers_write_leaves_no_output_and_no_litter_after_a_rerun() {
    let scene = Scene::new();
    let (coordinator, _victim, _proxy) = scene.start(WRITING, Fault::Pause, true, "");
    wait_for("staged parts", || (scene.survivor.metric("items_done_total") == 6).then_some(()));
    coordinator.kill();
    assert!(
        !scene.sandbox.path("out").exists() && scene.sandbox.files("").iter().any(|file| file.ends_with(".staged"))
    );
    scene.sandbox.ok("apply --input logs --model expected.json --output out");
    assert_eq!(scene.sandbox.read("out"), scene.sandbox.read("expected"));
    assert!(scene.sandbox.files("").iter().all(|file| !file.contains("staging")));
}
