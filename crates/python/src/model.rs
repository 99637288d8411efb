//! A model made ready for one row, or for rows in memory.

use std::collections::BTreeMap;

use levelset::{ApplyConfig, InputConfig, OutputConfig};
use levelset_engine::{DecisionModel, StoredModel};
use levelset_model::{Output, RowError, RowPredictor, Value};
use pyo3::{
    prelude::*,
    types::{PyBool, PyDict, PyFloat, PyInt, PyString},
};

use crate::{
    error::{invalid, raised},
    rows::Rows,
};

#[pyclass(frozen)]
pub struct Predictor {
    /// None for the models of classes and of decisions, whose rows all go through a [`Calibrator`].
    predictor: Option<RowPredictor>,
    /// The columns and expressions that the model reads.
    #[pyo3(get)]
    inputs: Vec<String>,
    /// Whether a row's answer depends on other rows.
    #[pyo3(get)]
    needs_all_rows: bool,
    /// The inputs again, whose hashes Python keeps.
    keys: Vec<Py<PyString>>,
}

#[pymethods]
impl Predictor {
    #[new]
    fn new(py: Python, json: &[u8]) -> PyResult<Self> {
        let refuse = |error: &dyn std::fmt::Display| invalid(format_args!("the model: {error}"));
        let (inputs, predictor, needs_all_rows) = match StoredModel::from_json(json).map_err(|error| refuse(&error))? {
            StoredModel::Calibration(model) => {
                let predictor = RowPredictor::new(&model).map_err(|error| refuse(&error))?;
                (predictor.inputs().to_vec(), Some(predictor), false)
            }
            StoredModel::Classes(_) => {
                (RowPredictor::from_json(json).map_err(|error| refuse(&error))?.inputs().to_vec(), None, false)
            }
            StoredModel::Decision(model) => (model.inputs(), None, matches!(*model, DecisionModel::Matching(_))),
        };
        let keys = inputs.iter().map(|name| PyString::intern(py, name).unbind()).collect();
        Ok(Self { predictor, inputs, needs_all_rows, keys })
    }

    /// None unless the row has each input as a plain and valid value. A [`Calibrator`] then does what is needed, be it
    /// to run SQL or to say what is wrong.
    fn predict_one<'py>(&self, row: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let (py, Ok(row), Some(predictor)) = (row.py(), row.cast::<PyDict>(), &self.predictor) else { return Ok(None) };
        let objects = self.keys.iter().map(|key| row.get_item(key)).collect::<PyResult<Vec<_>>>()?;
        let named = self.inputs.iter().zip(&objects);
        let values: Vec<_> =
            named.filter_map(|(name, object)| Some((name.as_str(), plain(object.as_ref()?)?))).collect();
        let prediction = match predictor.predict_one(&values) {
            Ok(prediction) => prediction,
            Err(_) if predictor.is_randomised() => return Err(invalid(RowError::Randomised)),
            Err(_) => return Ok(None),
        };
        let outputs = PyDict::new(py);
        for (name, output) in prediction.0 {
            match output {
                Output::Number(number) => outputs.set_item(name, number),
                Output::Bool(truth) => outputs.set_item(name, truth),
                Output::Text(text) => outputs.set_item(name, text),
                Output::Classes(classes) => outputs.set_item(name, classes),
                _ => outputs.set_item(name, py.None()),
            }?;
        }
        Ok(Some(outputs))
    }
}

fn plain<'a>(object: &'a Bound<PyAny>) -> Option<Value<'a>> {
    if let Ok(text) = object.cast::<PyString>() {
        text.to_str().ok().map(Value::Text)
    } else if let Ok(truth) = object.cast::<PyBool>() {
        Some(Value::Bool(truth.is_true()))
    } else if let Ok(whole) = object.cast::<PyInt>() {
        whole.extract().ok().map(Value::Integer)
    } else if let Ok(number) = object.cast::<PyFloat>() {
        Some(Value::Number(number.value()))
    } else {
        object.is_none().then_some(Value::Null)
    }
}

#[pyclass(frozen)]
pub struct Calibrator(levelset::Calibrator);

#[pymethods]
impl Calibrator {
    #[new]
    #[pyo3(signature = (json, *, prediction = None, risk_prediction = None, output_prefix = None, r#where = None, row_id = None, skip_invalid = None))]
    fn new(
        json: &[u8],
        prediction: Option<String>,
        risk_prediction: Option<String>,
        output_prefix: Option<String>,
        r#where: Option<String>,
        row_id: Option<String>,
        skip_invalid: Option<bool>,
    ) -> PyResult<Self> {
        let input =
            InputConfig { filter: r#where, row_id, skip_invalid: skip_invalid == Some(true), ..Default::default() };
        let output = OutputConfig { output_prefix, ..Default::default() };
        let config = ApplyConfig { input, output, prediction, risk_prediction, ..Default::default() };
        levelset::Calibrator::new(json, &config).map(Self).map_err(raised)
    }

    /// The rows, and by column how many have an unseen category.
    fn apply(&self, py: Python, rows: PyRef<Rows>, threads: usize) -> PyResult<(Rows, BTreeMap<String, u64>)> {
        let batches = &rows.0;
        let applied = py.detach(|| self.0.apply(batches, threads)).map_err(raised)?;
        Ok((Rows(applied.batches), applied.unseen))
    }
}
