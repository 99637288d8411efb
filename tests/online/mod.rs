//! `online`, as users run it.

mod answers;
mod late;
mod order;
mod state;

use arrow::array::RecordBatch;

use crate::support::*;

/// Ways to learn from [`clicks`], and the last column that each adds.
const METHODS: [(&str, &str); 5] = [
    ("--label y --prediction p --by shop,age --group 'old=age >= 65'", "calibrated"),
    ("--label age --property quantile:0.8 --range 0,100 --by shop --method minimax --levels 30", "calibrated"),
    ("--label age --prediction 'p * 100' --range 0,100 --per shop --method bayes --coverage 0.5,0.9", "upper_90"),
    ("--score p --range 0,1 --per shop --method bayes-quantized", "threshold"),
    ("--score p --range 0,1 --method bayes-discounted", "threshold"),
];

/// One new column of a run on this table, without a state.
#[track_caller]
fn answers(sandbox: &Sandbox, rows: &RecordBatch, flags: &str, column: &str) -> Vec<f64> {
    sandbox.parquet("rows.parquet", rows);
    sandbox.ok(&format!("online --input rows.parquet {flags} --output out.parquet --overwrite"));
    numbers(&sandbox.read("out.parquet"), column)
}
