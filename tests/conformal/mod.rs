//! `conformal`, and `apply` with its models.

mod audit;
mod cases;
mod methods;
mod refusals;

use arrow::array::{AsArray, RecordBatch};
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::support::*;

const INTERVALS: &str = "--label y --prediction p --by shop,age";
const SETS: &str = "--label pet --class-probability cat=p_cat --class-probability dog=p_dog --class-probability '<=1=p_fish' --by shop,age";
const PETS: [&str; 3] = ["cat", "dog", "<=1"];

/// Row k is in shop k mod 3. There `y` is within 1, 2 or 6 of `p`, and in the last the likeliest `pet` is often wrong.
fn visits(count: usize, seed: u64) -> RecordBatch {
    let mut rng = StdRng::seed_from_u64(seed);
    let centres: Vec<f64> = (0..count).map(|_| rng.random_range(10.0..20.0)).collect();
    let labels = floats((0..count).map(|row| centres[row] + [1.0, 2.0, 6.0][row % 3] * rng.random_range(-1.0..1.0)));
    let likeliest: Vec<(usize, f64)> =
        (0..count).map(|_| (rng.random_range(0..3), rng.random_range(0.4..0.98))).collect();
    let pet = |row: usize| {
        let is_wrong = rng.random_bool([0.02, 0.05, 0.4][row % 3]);
        PETS[(likeliest[row].0 + if is_wrong { rng.random_range(1..3) } else { 0 }) % 3]
    };
    let pets = texts((0..count).map(pet));
    let chances = |pet: usize| {
        floats(likeliest.iter().map(|&(top, p)| [p, (1.0 - p) * 0.7, (1.0 - p) * 0.3][(pet + 3 - top) % 3]))
    };
    table([
        ("shop", texts((0..count).map(|row| SHOPS[row % 3]))),
        ("age", wholes((0..count).map(|_| rng.random_range(18..80)))),
        ("p", floats(centres)),
        ("y", labels),
        ("pet", pets),
        ("p_cat", chances(0)),
        ("p_dog", chances(1)),
        ("p_fish", chances(2)),
    ])
}

/// With `old.parquet` to calibrate on and `new.parquet` to apply to.
fn with_visits(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.parquet("old.parquet", &visits(count, 1));
    sandbox.parquet("new.parquet", &visits(count, 2));
    sandbox
}

#[track_caller]
fn calibrate(sandbox: &Sandbox, flags: &str) -> serde_json::Value {
    sandbox.ok(&format!("conformal --input old.parquet {flags} --model model.json"))
}

#[track_caller]
fn applied(sandbox: &Sandbox, input: &str) -> RecordBatch {
    sandbox.ok(&format!("apply --input {input} --model model.json --output out.parquet --overwrite"));
    sandbox.read("out.parquet")
}

/// Whether each row's interval or set holds its label.
fn covered(output: &RecordBatch) -> Vec<bool> {
    let rows = 0..output.num_rows();
    if let Some(sets) = output.column_by_name("prediction_set") {
        let (sets, pets) = (sets.as_list::<i32>(), output["pet"].as_string::<i32>());
        return rows
            .map(|row| sets.value(row).as_string::<i32>().iter().any(|pet| pet == Some(pets.value(row))))
            .collect();
    }
    let [lower, labels, upper] = ["lower", "y", "upper"].map(|name| numbers(output, name));
    rows.map(|row| (lower[row]..=upper[row]).contains(&labels[row])).collect()
}

fn by_shop(truths: &[bool]) -> [f64; 3] {
    [0, 1, 2].map(|shop| mean(truths.iter().skip(shop).step_by(3).map(|&truth| f64::from(truth))))
}

fn half_widths(output: &RecordBatch) -> Vec<f64> {
    numbers(output, "upper").iter().zip(numbers(output, "lower")).map(|(upper, lower)| (upper - lower) / 2.0).collect()
}
