//! `--input -` and `--output -`.

use std::fs::File;

use crate::support::*;

fn piped(sandbox: &Sandbox, file: &str, line: &str) -> Finished {
    let mut command = sandbox.command(&format!("{line} --spill-dir spill"));
    command.stdin(File::open(sandbox.path(file)).unwrap());
    let finished = Process::start(command).finish();
    assert_eq!(sandbox.files("spill"), [""; 0]);
    finished
}

#[test]
fn rows_come_from_standard_input_in_any_format_and_go_to_standard_output() {
    let (sandbox, logs) = (Sandbox::new(), clicks(3000, 1));
    sandbox.parquet("logs.parquet", &logs);
    sandbox.write("logs.csv", to_csv(&logs, b','));
    sandbox.ok(&format!("fit --input logs.csv --row-id id {CLICKS} --model expected.json"));
    sandbox.ok("apply --input logs.csv --model expected.json --output expected.csv");
    let worker = Worker::start(&sandbox, "");
    for file in ["logs.csv", "logs.parquet"] {
        let fit =
            format!("fit --input - --row-id id {CLICKS} --model model.json --summary - --workers {}", worker.address);
        piped(&sandbox, file, &fit).summary();
        assert_eq!(sandbox.text("model.json"), sandbox.text("expected.json"));
        let applied = piped(&sandbox, file, "apply --input - --model model.json --output -");
        assert_eq!(applied.stdout, sandbox.text("expected.csv"));
        applied.fails(0, &["Wrote 3,000 rows with `calibrated` to standard output"]);
    }
}

#[test]
fn a_job_that_fails_prints_no_row() {
    let sandbox = Sandbox::with_logs();
    sandbox.write("bad.csv", "shop,age,p\nnorth,30,0.5\nnorth,30,7\n");
    sandbox.write("empty.csv", "");
    let apply = "apply --input - --model expected.json --output -";
    for (file, words) in [("bad.csv", "row 2"), ("empty.csv", "standard input is empty")] {
        let run = piped(&sandbox, file, apply);
        run.fails(2, &[words]);
        assert_eq!(run.stdout, "");
    }
    piped(&sandbox, "bad.csv", &format!("{apply} --summary -")).fails(2, &["cannot both"]);
}
