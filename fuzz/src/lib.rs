//! What each fuzz target does with its bytes. Any input may be refused, but none may panic or break a law.

use std::{fs, str::from_utf8, sync::Arc};

use arrow::array::{ArrayRef, BooleanArray, Float64Array, StringArray};
use levelset_methods::Tolerance;
use levelset_model::{
    AnyModel, Column, Inputs, Predictor, PropertyName,
    conformal::{ConformalInputs, ConformalPredictor},
};
use levelset_store::{
    Location, Table, list_inputs,
    read::{Footers, Opened, Survey, Wanted},
    values,
};

pub fn numbers(bytes: &[u8]) {
    let Ok(text) = from_utf8(bytes) else { return };
    let cell = StringArray::from(vec![text]);
    let _ = values::numbers(&cell, true);
    let read = values::numbers(&cell, false);
    if let Some(plain) = text.parse::<f64>().ok().filter(|plain| plain.is_finite()) {
        assert_eq!(read.unwrap().values, [plain]);
    }
}

pub fn delimited(bytes: &[u8]) {
    table("rows.csv", bytes);
}

pub fn json_lines(bytes: &[u8]) {
    table("rows.jsonl", bytes);
}

fn table(name: &str, bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    let Ok(listing) = list_inputs(&[path.display().to_string()]) else { return };
    let (files, footers) = (listing.files, Footers::default());
    let Some(Ok(survey)) = files.first().map(|file| Survey::of(file, &footers)) else { return };
    let table = Table::new(&files, std::slice::from_ref(&survey));
    let usable = table.schema.fields().iter().filter(|field| table.check_usable(field.name(), false).is_ok());
    let (wanted, types): (Vec<_>, Vec<_>) =
        usable.map(|field| (Wanted { name: field.name().clone(), keep_dictionary: false }, field.data_type())).unzip();
    let mut rows = 0;
    for chunk in survey.chunks(&files[0]) {
        let Ok(Opened::Batches(batches)) = chunk.open(&wanted, &footers) else { return };
        for batch in batches {
            let Ok(batch) = batch else { return };
            rows += batch.num_rows() as u64;
            for (wanted, data_type) in wanted.iter().zip(&types) {
                let column = chunk.column(&batch, wanted);
                let _ = values::conform(&column, data_type, chunk.decimal_commas());
                let _ = values::categories(&column);
            }
        }
    }
    assert_eq!(rows, survey.rows());
}

pub fn location(bytes: &[u8]) {
    let Some(location) = from_utf8(bytes).ok().and_then(|text| text.parse::<Location>().ok()) else { return };
    let _ = (location.name(), location.parent(), location.join("a/b"));
    let spelt = location.to_string();
    assert_eq!(spelt.parse::<Location>().unwrap().to_string(), spelt);
}

/// Three rows for each column.
fn features(columns: &[Column]) -> Vec<ArrayRef> {
    let array = |column: &Column| -> ArrayRef {
        match column {
            Column::Categorical { values, .. } => {
                Arc::new(StringArray::from(vec![values.first().map(String::as_str), Some("unseen"), None]))
            }
            Column::Numeric { .. } => Arc::new(Float64Array::from(vec![Some(30.0), Some(-1e300), None])),
            Column::Group { .. } => Arc::new(BooleanArray::from(vec![Some(true), Some(false), None])),
        }
    };
    columns.iter().map(array).collect()
}

pub fn model(bytes: &[u8]) {
    let json = |model: &AnyModel| match model {
        AnyModel::Fitted(model) => model.to_json(),
        AnyModel::Conformal(model) => model.to_json(),
    };
    let Ok(model) = AnyModel::from_json(bytes) else { return };
    assert_eq!(json(&AnyModel::from_json(json(&model).as_bytes()).unwrap()), json(&model));
    let (predictions, features) = (vec![0.3, 0.0, 1.0], features(model.columns()));
    match &model {
        AnyModel::Fitted(model) => {
            let (predictor, rounds) = Predictor::for_model(model).unwrap();
            let output =
                predictor.predict(&rounds, Inputs { predictions: &predictions, risks: None, features: &features });
            assert!(output.values.iter().all(|value| !value.is_nan()));
        }
        AnyModel::Conformal(model) => {
            let values = vec![predictions.clone(); model.score.classes().len().max(1)];
            let inputs = ConformalInputs { rows: 3, values: &values, draws: &predictions, features: &features };
            ConformalPredictor::new(model).unwrap().predict(inputs);
        }
    }
}

pub fn property(bytes: &[u8]) {
    let Some(property) = from_utf8(bytes).ok().and_then(|text| text.parse::<PropertyName>().ok()) else { return };
    assert!(property.identify(0.25, 1.0).is_finite());
    assert_eq!(property.to_string().parse::<PropertyName>().ok(), Some(property));
}

pub fn tolerance(bytes: &[u8]) {
    if let Some(Tolerance::Absolute(size) | Tolerance::Percent(size)) =
        from_utf8(bytes).ok().and_then(|text| text.parse().ok())
    {
        assert!(size.is_finite() && size >= 0.0);
    }
}
