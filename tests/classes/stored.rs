//! Stored models that read vectors: whole, damaged, and for one row in a service.

use levelset_model::{Output, RowPredictor, Value};

use super::*;
use crate::decision::stored::assert_damage_is_refused;

const MODELS: [&str; 5] = ["boost", "local", "quantized", "embedding", "decision"];

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../tests/fixtures/model-v4/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn each_gives_what_it_gave_and_damage_is_never_a_crash() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", fixture("rows.csv"));
    for name in MODELS {
        let model = fixture(&format!("{name}.json"));
        sandbox.write("model.json", &model);
        assert_eq!(
            sandbox.run("apply --input rows.csv --model model.json --output -").stdout,
            fixture(&format!("{name}.csv"))
        );
        assert_damage_is_refused(&sandbox, &model);
    }
}

#[test]
fn one_row_gets_what_apply_gives() {
    let (rows, sandbox) = (animals(40, 1), Sandbox::new());
    sandbox.parquet("rows.parquet", &rows);
    for name in &MODELS[..4] {
        sandbox.write("model.json", fixture(&format!("{name}.json")));
        let (predictor, applied) = (
            RowPredictor::from_json(sandbox.text("model.json").as_bytes()).unwrap(),
            applied(&sandbox, "--input rows.parquet"),
        );
        for (row, (p, z)) in listed(&rows, "p").iter().zip(listed(&rows, "z")).enumerate() {
            let values = [
                ("p", Value::Numbers(p)),
                ("p_dog", p[1].into()),
                ("z", z[..].into()),
                ("shop", SHOPS[row % 3].into()),
            ];
            let expected = match predictor.classes() {
                [] => Output::Number(numbers(&applied, "calibrated")[row]),
                _ => Output::Numbers(listed(&applied, "calibrated").swap_remove(row)),
            };
            assert_eq!(predictor.predict_one(&values).unwrap().0, [("calibrated", expected)], "{name}");
        }
    }
}
