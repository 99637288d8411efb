//! The `anomaly` commands and `match`. Their statistics are tested in their own crates.

mod label;
mod matching;
mod scoring;
pub mod stored;

use arrow::array::RecordBatch;
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::support::*;

/// Row k is an anomaly if 20 divides k, and its `a`, `b` and score `s` are then high. `v` depends on `a` and `shop`.
fn readings(count: usize) -> RecordBatch {
    let mut rng = StdRng::seed_from_u64(1);
    let mut noisy = |value: &dyn Fn(usize) -> f64| {
        Vec::from_iter((0..count).map(|row| value(row) + rng.random::<f64>() - rng.random::<f64>()))
    };
    let is_anomaly = |row: usize| f64::from(row.is_multiple_of(20));
    let [a, b, s] = [1.2, 1.2, 5.0].map(|lift| noisy(&|row| lift * is_anomaly(row)));
    let v = noisy(&|row| 3.0 * a[row] + 10.0 * (row % 3) as f64);
    table([
        ("id", wholes(0..count as i64)),
        ("shop", texts((0..count).map(|row| SHOPS[row % 3]))),
        ("a", floats(a)),
        ("b", floats(b)),
        ("s", floats(s)),
        ("v", floats(v)),
        ("label", floats((0..count).map(is_anomaly))),
    ])
}

/// With `rows` in `rows.parquet`, and again in four files under `logs/`, the last rows first.
pub fn sandbox_with(rows: &RecordBatch) -> Sandbox {
    let (sandbox, quarter) = (Sandbox::new(), rows.num_rows() / 4);
    sandbox.parquet("rows.parquet", rows);
    (0..4)
        .for_each(|file| sandbox.parquet(&format!("logs/{file}.parquet"), &rows.slice((3 - file) * quarter, quarter)));
    sandbox
}

/// What `model.json` makes of an input.
#[track_caller]
pub fn applied(sandbox: &Sandbox, flags: &str) -> RecordBatch {
    sandbox.ok(&format!("apply {flags} --model model.json --output out.parquet --overwrite"));
    sandbox.read("out.parquet")
}

/// The model of one file on one thread must be that of four files on two workers, and so must its output.
#[track_caller]
pub fn assert_the_same_on_workers(sandbox: &Sandbox, command: &str) {
    let workers = [Worker::start(sandbox, ""), Worker::start(sandbox, "")];
    let shared = format!("--input logs --threads 3 --workers {},{}", workers[0].address, workers[1].address);
    sandbox.ok(&format!("{command} --row-id id --input rows.parquet --threads 1 --model alone.json"));
    assert_eq!(sandbox.ok(&format!("{command} --row-id id {shared} --model model.json"))["workers"]["used"], 2);
    assert!(sandbox.text("model.json") == sandbox.text("alone.json"), "{command}");
    assert!(applied(sandbox, &shared) == applied(sandbox, "--input logs --threads 1"), "{command}");
}
