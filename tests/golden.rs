//! Golden fits: each case must write, byte for byte, the model in `fixtures/golden`.
//!
//! They show that a change to the engine or the layout left the statistics alone. To change one on purpose, or to add
//! one, name the program that is to write them, and say why in the commit:
//!
//! ```sh
//! GOLDEN_WRITER=$PWD/target/debug/levelset cargo test --workspace --test program golden
//! ```

use std::{env, fs, path::PathBuf, process::Command};

use arrow::{array::RecordBatch, compute::concat_batches};

use crate::support::*;

/// Short names for the flags that many cases share.
const MACROS: [(&str, &str); 4] = [
    ("ROWS", "--input rows.parquet"),
    ("CLICKS", "--label y --prediction p --by shop,age"),
    ("AMOUNTS", "--label amount --prediction mu --by shop,age"),
    ("CLASSES", "--label y --class-probability 1=p --class-probability '0=1 - p'"),
];

/// Makes a test of each case, so that one that fails does not hide the others.
macro_rules! cases {
    ($($name:ident: $line:literal,)*) => {
        $(#[test]
        fn $name() {
            check(stringify!($name), $line);
        })*
    };
}

cases! {
    probability: "fit ROWS CLICKS",
    mean: "fit ROWS AMOUNTS --property mean",
    quantile: "fit ROWS AMOUNTS --property quantile:0.9",
    expectile: "fit ROWS AMOUNTS --property expectile:0.8",
    huber: "fit ROWS AMOUNTS --property huber:1.5",
    own_property: "fit ROWS AMOUNTS --identification 'prediction * label - label * label'",
    identity_link: "fit ROWS AMOUNTS --property mean --link identity --tolerance 0.5 --holdout 0",

    mean_variance: "fit ROWS AMOUNTS --property mean-variance",
    quantile_cvar: "fit ROWS AMOUNTS --property quantile-cvar:0.8 --risk-prediction 'mu + 2'",
    lower_cvar: "fit ROWS AMOUNTS --property quantile-cvar:0.2",
    median_mad: "fit ROWS AMOUNTS --property median-mad",
    expectile_variantile: "fit ROWS AMOUNTS --property expectile-variantile:0.8",
    own_pair: "fit ROWS AMOUNTS --identification 'prediction - label' --risk-score 'power(label - prediction, 2) / 2'",

    boost_probability: "fit ROWS CLICKS --method boost",
    boost_quantile: "fit ROWS --label amount --prediction mu --by shop --method boost --property quantile:0.9",
    boost_pair: "fit ROWS --label amount --prediction mu --by shop --method boost --property mean-variance",
    auto: "fit ROWS CLICKS --method auto",
    sharp_scores: "fit ROWS --label y --prediction 'p * p * p / (p * p * p + power(1 - p, 3))' --by shop,age",
    monotone: "fit ROWS --label y --prediction 'p * p' --by shop,age --monotone",
    given_holdout: "fit ROWS CLICKS --holdout 0.2",
    cell_probability: "fit ROWS CLICKS --method cell --levels 10 --alpha 0.004",
    cell_quantile: "fit ROWS AMOUNTS --method cell --property quantile:0.5 --levels 10 --alpha 0.01",
    cell_pair: "fit ROWS --label amount --prediction mu --by shop --method cell --property mean-variance --alpha 0.002",

    sampling_weights: "fit ROWS CLICKS --weight w",
    count_weights: "fit ROWS CLICKS --weight copies --weights-are counts",
    millions_by_count: "fit ROWS --label y --prediction p --by shop --weight 'copies * 500' --weights-are counts",
    split_by: "fit ROWS CLICKS --split-by user --seed 5",
    filtered: "fit ROWS CLICKS --where 'day >= 4 AND zone <> 3'",
    holdout_where: "fit ROWS CLICKS --holdout-where 'day >= 15'",
    named_groups: "fit ROWS --label y --prediction p --group 'old=age >= 60' --group \"north=shop = 'north'\"",
    expressions: "fit ROWS --label 'y = 1' --prediction 'p * 0.9' --by 'upper(shop),age / 20,zone' --categorical zone --depth 3",
    folder: "fit --input parts CLICKS",
    pruned_folder: "fit --input parts CLICKS --where 'part > 0'",
    csv: "fit --input rows.csv CLICKS",
    more_rows_than_the_sample: "fit --input many.parquet --label y --prediction p --by shop,zone",

    conformal_multivalid: "conformal ROWS AMOUNTS",
    conformal_split: "conformal ROWS AMOUNTS --method split --weight w",
    conformal_sets: "conformal ROWS CLASSES --by shop --class-score cumulative --coverage 0.8 --split-by user",
    conformal_replicable: "conformal ROWS --score 'abs(amount - mu)' --method replicable --seed 7",
    conformal_adaptive: "conformal --input parts CLASSES --by shop,zone --method adaptive",
    conformal_outliers: "conformal ROWS --score amount --by shop --method adaptive --outliers --where 'day < 2'",
}

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../tests/fixtures/golden", name].iter().collect()
}

/// Writes the input that a command line names. All hold the rows of `rows.parquet`.
fn write_input(sandbox: &Sandbox, input: &str) {
    let rows = || -> RecordBatch { from_parquet(&[fixture("rows.parquet")]) };
    match input {
        "rows.parquet" => sandbox.write(input, fs::read(fixture(input)).unwrap()),
        "rows.csv" => sandbox.write(input, to_csv(&rows(), b',')),
        "parts" => {
            let rows = rows();
            for file in 0..8 {
                sandbox.parquet(&format!("parts/part={}/{file}.parquet", file / 2), &rows.slice(file * 500, 500));
            }
        }
        "many.parquet" => {
            let rows = rows().project(&[2, 4, 5, 6]).unwrap();
            sandbox.write(input, to_parquet(&concat_batches(&rows.schema(), vec![&rows; 90]).unwrap(), 100_000));
        }
        _ => panic!("there is no input `{input}`"),
    }
}

fn check(name: &str, line: &str) {
    let line = MACROS.iter().fold(format!("{line} --model model.json"), |line, (name, text)| line.replace(name, text));
    let (sandbox, golden) = (Sandbox::new(), fixture(&format!("{name}.json")));
    write_input(&sandbox, line.split(' ').nth(2).unwrap());
    if let Some(writer) = env::var_os("GOLDEN_WRITER") {
        let written = Command::new(writer).args(shlex::split(&line).unwrap()).current_dir(sandbox.path("")).output();
        assert!(written.unwrap().status.success());
        fs::write(&golden, sandbox.text("model.json")).unwrap();
        fs::remove_file(sandbox.path("model.json")).unwrap();
    }
    let summary = sandbox.ok(&line);
    let is_patched = line.starts_with("fit") || summary["method"] == "multivalid";
    assert!(!is_patched || summary["patches"] != 0, "a model without patches would prove little");

    let (made, expected) = (sandbox.text("model.json"), fs::read_to_string(golden).unwrap());
    for (number, (made, expected)) in made.lines().zip(expected.lines()).enumerate() {
        assert_eq!(made, expected, "line {} of {name}.json, from `levelset {line}`", number + 1);
    }
    assert!(made == expected, "{name}.json ends differently");
}
