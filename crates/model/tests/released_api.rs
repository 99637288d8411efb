//! Code that a service wrote against release 0.1.0 to load a model and predict. It must compile and pass as it stands,
//! so a change that needs this file edited breaks that service too.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, StringArray};
use levelset_model::{
    AnyModel, Column, FORMAT_VERSION, Inputs, Kind, Model, ModelError, Predictions, Predictor, RoundTables,
    conformal::{Answers, ConformalInputs, ConformalModel, ConformalOutput, ConformalPredictor},
};

macro_rules! fixture {
    ($name:literal) => {
        include_str!(concat!("../../../tests/fixtures/", $name))
    };
}

/// The rows that the stored outputs are of: `shop`, `age`, `p` and `y`.
const ROWS: &str = fixture!("conformal-v1/rows.csv");

fn texts(csv: &str, column: usize) -> Vec<Option<&str>> {
    csv.lines().skip(1).map(|line| line.split(',').nth(column).filter(|text| !text.is_empty())).collect()
}

fn numbers(csv: &str, column: usize) -> Vec<f64> {
    texts(csv, column).into_iter().map(|text| text.map_or(f64::NAN, |text| text.parse().unwrap())).collect()
}

fn features(columns: &[Column]) -> Vec<ArrayRef> {
    let (shops, ages) = (texts(ROWS, 0), numbers(ROWS, 1));
    let array = |column: &Column| -> ArrayRef {
        match column {
            Column::Categorical { .. } => Arc::new(StringArray::from(shops.clone())),
            Column::Numeric { .. } => Arc::new(Float64Array::from(ages.clone())),
            Column::Group { name, sql } => {
                assert_eq!((name.as_str(), sql.as_str()), ("even", "shop IS NULL AND age % 2 = 0"));
                let members = shops.iter().zip(&ages).map(|(shop, age)| shop.is_none() && age % 2.0 == 0.0);
                Arc::new(BooleanArray::from(members.collect::<Vec<_>>()))
            }
        }
    };
    columns.iter().map(array).collect()
}

fn predict(json: &str) -> Result<Predictions, ModelError> {
    let model: Model = Model::from_json(json.as_bytes())?;
    assert!(model.format_version <= FORMAT_VERSION && model.patch_count() > 0 && model.kind != Kind::Cell);
    assert_eq!(model.roles.prediction, "p");
    let (predictor, rounds): (Predictor, Vec<RoundTables>) = Predictor::for_model(&model)?;
    let inputs = Inputs { predictions: &numbers(ROWS, 2), risks: None, features: &features(&model.columns) };
    Ok(predictor.predict(&rounds, inputs))
}

#[test]
fn a_fitted_model_loads_and_predicts() {
    let Predictions { values, risks, clamped, unseen } = predict(fixture!("model-v1/logit.json")).unwrap();
    // These outputs were stored for another last row.
    assert_eq!(values[..24], numbers(fixture!("model-v1/expected.csv"), 0)[..24]);
    assert_eq!((risks, clamped, unseen), (None, 0, vec![1, 0, 0]));

    let pair = predict(fixture!("model-v1/pair.json")).unwrap();
    let expected = fixture!("model-v1/pair.csv");
    assert_eq!((pair.values, pair.risks), (numbers(expected, 4), Some(numbers(expected, 5))));
}

#[test]
fn a_conformal_model_loads_and_answers() {
    let model: Box<ConformalModel> = match AnyModel::from_json(fixture!("conformal-v1/multivalid.json").as_bytes()) {
        Ok(AnyModel::Conformal(model)) => model,
        Ok(AnyModel::Fitted(_)) => panic!("it is a conformal model"),
        Err(error) => panic!("{error}"),
    };
    let (values, features) = ([numbers(ROWS, 2)], features(&model.columns));
    let inputs = ConformalInputs { rows: values[0].len(), values: &values, draws: &[], features: &features };
    let ConformalOutput { answers, selected, unseen } = ConformalPredictor::new(&model).unwrap().predict(inputs);
    let Answers::Intervals { lower, upper } = answers else { panic!("it gives intervals") };
    let expected = fixture!("conformal-v1/multivalid.csv");
    assert_eq!((lower, upper), (numbers(expected, 4), numbers(expected, 5)));
    assert_eq!((selected.is_none(), unseen), (true, vec![1, 0]));
}

#[test]
fn each_failure_to_load_has_its_variant() {
    let kind = |json: &str| match Model::from_json(json.as_bytes()).unwrap_err() {
        ModelError::Damaged(_) => "damaged".to_owned(),
        ModelError::Newer(version) => format!("version {version}"),
        ModelError::Conformal => "conformal".to_owned(),
    };
    let failures = ["{", r#"{"format_version": 99}"#, fixture!("conformal-v1/split.json")];
    assert_eq!(failures.map(kind), ["damaged", "version 99", "conformal"]);
}
