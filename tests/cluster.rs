//! Workers that are well.

use crate::support::*;

#[test]
fn workers_give_the_same_model_and_rows_as_one_process() {
    let sandbox = Sandbox::with_logs_in_passes();
    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "")];
    let on_workers = format!("--workers localhost:{},{}", workers[0].address.port(), workers[1].address);
    let methods = [
        "--split-by id",
        "--property quantile:0.5 --weight age --group 'old=age > 60'",
        "--method cell --levels 10 --alpha 1e-3",
        "--method boost",
        "--method auto --monotone",
        "--property mean-variance",
        "--property mean-variance --method cell --levels 6 --alpha 1e-3",
        "--property mean-variance --method boost",
        "--identification 'prediction - label' --risk-score 'abs(prediction - label)'",
    ];
    for flags in methods {
        let mut alone = sandbox.ok(&format!("fit --input logs {CLICKS} {flags} --model alone.json"));
        let shared = sandbox.ok(&format!("fit --input logs {CLICKS} {flags} --model shared.json {on_workers}"));
        assert_eq!([&shared["workers"]["used"], &shared["workers"]["retries"]], [2, 0]);
        alone["workers"] = shared["workers"].clone();
        assert_eq!(shared, alone);
        assert_eq!(sandbox.text("shared.json"), sandbox.text("alone.json"));
    }
    sandbox.ok("apply --input logs --model expected.json --output alone");
    for output in ["shared", "shared.parquet"] {
        let summary = sandbox.ok(&format!("apply --input logs --model expected.json --output {output} {on_workers}"));
        assert!(summary["workers"]["bytes_received"].as_u64().unwrap() < 10_000, "rows crossed the wire");
        assert_eq!(sandbox.read(output), sandbox.read("alone"));
    }
    assert!(workers.iter().all(|worker| worker.metric("jobs") == 0 && worker.metric("cached_bytes") == 0));
}

#[test]
fn cross_validation_gives_the_same_on_workers() {
    let sandbox = Sandbox::with_logs();
    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "")];
    for flags in ["", "--method auto --split-by id", "--monotone --property mean-variance"] {
        let line = format!("fit --input logs {CLICKS} {flags}");
        let mut alone = sandbox.ok(&format!("{line} --model alone.json"));
        let shared =
            sandbox.ok(&format!("{line} --model shared.json --workers {},{}", workers[0].address, workers[1].address));
        alone["workers"] = shared["workers"].clone();
        assert_eq!(shared, alone);
        assert_eq!(
            [&shared["fit"]["rows"], &shared["holdout"]["rows"]],
            [&18_000.into(), &shared["cross_validation"]["rows"]]
        );
        assert_eq!(sandbox.text("shared.json"), sandbox.text("alone.json"));
    }
}

#[test]
fn every_width_of_vector_instructions_gives_the_same_bytes() {
    let sandbox = Sandbox::with_logs_in_passes();
    for flags in ["", "--method boost", "--property quantile-cvar:0.5 --weight age", "--property mean --split-by id"] {
        let results = ["baseline", "avx2", "avx512"].map(|width| {
            let summary = sandbox.ok(&format!("fit --input logs {CLICKS} {flags} --model model.json --simd {width}"));
            sandbox.ok(&format!("apply --input logs --model model.json --output out.csv --overwrite --simd {width}"));
            (summary, sandbox.text("model.json"), sandbox.text("out.csv"))
        });
        assert!(results.iter().all(|result| *result == results[0]), "{flags}");
    }
}

#[test]
fn later_rounds_read_input_only_if_it_was_not_kept() {
    let sandbox = Sandbox::with_logs_in_passes();
    for (flags, readings) in
        [("", Some(1)), ("--memory-limit 1M --spill-dir spill", Some(2)), ("--memory-limit 1M", None)]
    {
        let worker = Worker::start(&sandbox, flags);
        let summary = sandbox.ok(&format!("fit --input logs {CLICKS} --model model.json --workers {}", worker.address));
        let passes = summary["rounds"].as_array().unwrap().len() as u64;
        assert!(passes > 1);
        // The profile reads all rows, and only encoded ones are spilled.
        assert_eq!(worker.metric("rows_read_total"), 18_000 * readings.unwrap_or(1 + passes), "{flags}");
        assert_eq!(sandbox.text("model.json"), sandbox.text("expected.json"));
    }
}

#[test]
fn one_large_file_is_split_among_workers() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "big.parquet",
        to_parquet(&table([("p", floats(vec![0.3; 600_000])), ("y", coins(600_000, |_| 0.4))]), 1 << 17),
    );
    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "")];
    let fit = "fit --input big.parquet --label y --prediction p";
    sandbox.ok(&format!("{fit} --model alone.json --threads 1"));
    sandbox.ok(&format!("{fit} --model shared.json --workers {},{}", workers[0].address, workers[1].address));
    assert!(workers.iter().all(|worker| worker.metric("rows_read_total") > 0));
    assert_eq!(sandbox.text("shared.json"), sandbox.text("alone.json"));
}

#[test]
fn a_worker_serves_several_jobs_and_frees_a_vanished_one() {
    let sandbox = Sandbox::with_logs_in_passes();
    let worker = Worker::start(&sandbox, "--job-timeout 5");
    let proxy = Proxy::start(Some(worker.address));
    proxy.plan("sum:", 1, 1, Fault::Pause);
    let waiting = Process::start(
        sandbox.command(&format!("fit --input logs {CLICKS} --seed 3 --model other.json --workers {}", proxy.address)),
    );
    proxy.wait_until_fired();
    assert!(worker.metric("cached_bytes") > 0);
    sandbox.ok(&format!("fit --input logs {CLICKS} --model model.json --workers {}", worker.address));
    assert_eq!(sandbox.text("model.json"), sandbox.text("expected.json"));
    waiting.kill();
    wait_for("the job to be freed", || (worker.metric("jobs") + worker.metric("cached_bytes") == 0).then_some(()));
}

#[test]
fn bad_data_keeps_its_exit_status_across_the_wire() {
    let sandbox = Sandbox::with_logs_in_passes();
    let worker = Worker::start(&sandbox, "");
    let run = sandbox
        .run(&format!("fit --input logs --label age --prediction p --model model.json --workers {}", worker.address));
    run.fails(2, &["0.parquet", "`age`", "--property mean"]);
    worker.process.signal("TERM");
    assert_eq!(worker.process.finish().status, Some(0));
}

#[test]
fn one_large_csv_is_cut_up_and_gives_the_model_of_a_whole_reading() {
    let sandbox = Sandbox::new();
    let line = |row: usize| format!("{},0.{},{}\n", u8::from(row * 7 % 10 < 3 + row % 3), 2 + row % 4, row % 3);
    let lines: String = (0..700_000).map(line).collect();
    sandbox.write("cut/logs.csv", format!("y,p,shop\n{lines}"));
    // UTF-16 cannot be read from the middle.
    let wide = "\u{feff}y,p,shop\n".encode_utf16().chain(lines.encode_utf16()).flat_map(u16::to_le_bytes);
    sandbox.write("whole/logs.csv", Vec::from_iter(wide));
    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "")];
    let fit = "fit --label y --prediction p --by shop";
    sandbox.ok(&format!("{fit} --input whole --model whole.json"));
    sandbox.ok(&format!("{fit} --input cut --model cut.json --workers {},{}", workers[0].address, workers[1].address));
    assert!(workers.iter().all(|worker| worker.metric("rows_read_total") > 0));
    assert_eq!(sandbox.text("cut.json"), sandbox.text("whole.json"));
}
