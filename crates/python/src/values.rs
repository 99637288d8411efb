//! Plain Python values as Arrow arrays and back, for callers that have no data-frame library.

use std::sync::Arc;

use arrow::{
    array::{
        ArrayRef, AsArray, BinaryArray, DurationMicrosecondArray, Float32Array, Float64Array, NullArray, StringArray,
        Time64MicrosecondArray,
    },
    compute::cast,
    datatypes::{DECIMAL128_MAX_PRECISION, DataType, Float64Type, TimeUnit},
    json::{ReaderBuilder, reader::infer_json_schema_from_iterator},
};
use pyo3::{
    IntoPyObjectExt,
    prelude::*,
    types::{PyBool, PyByteArray, PyBytes, PyDate, PyDateTime, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple},
};
use serde_json::{Value, json};

use crate::error::invalid;

const DEEPEST: usize = 32;
/// Of a decimal. It leaves room for 20 digits before the point.
const MOST_PLACES: usize = 18;

/// The bytes of doubles, or a list, which is typed as a column of JSON is.
pub fn array(values: &Bound<PyAny>) -> PyResult<ArrayRef> {
    if let Ok(bytes) = values.cast::<PyBytes>() {
        let numbers = bytes.as_bytes().as_chunks().0.iter().copied().map(f64::from_ne_bytes);
        return Ok(Arc::new(Float64Array::from_iter_values(numbers)));
    }
    let values = values.cast::<PyList>()?;
    let is_number = |value: Bound<PyAny>| value.is_instance_of::<PyFloat>() || value.is_exact_instance_of::<PyInt>();
    if values.iter().any(|value| value.is_instance_of::<PyFloat>())
        && values.iter().all(|value| value.is_none() || is_number(value))
    {
        let numbers = values.extract::<Vec<Option<f64>>>()?;
        // pandas has NaN for missing text too.
        return Ok(match numbers.iter().flatten().all(|number| number.is_nan()) {
            true => Arc::new(NullArray::new(numbers.len())),
            false => Arc::new(Float64Array::from(numbers)),
        });
    }
    if let Some(array) = beyond_json(values)? {
        return Ok(array);
    }
    let rows = values.iter().map(|value| Ok(json!({"value": to_json(&value, 0)?}))).collect::<PyResult<Vec<_>>>()?;
    let schema = infer_json_schema_from_iterator(rows.iter().map(Ok)).map_err(invalid)?;
    let reader = ReaderBuilder::new(Arc::new(schema)).with_coerce_primitive(true).with_batch_size(rows.len().max(1));
    let mut decoder = reader.build_decoder().map_err(invalid)?;
    let Some(batch) = decoder.serialize(&rows).and_then(|()| decoder.flush()).map_err(invalid)? else {
        return Ok(Arc::new(StringArray::new_null(0)));
    };
    let texts = || rows.iter().filter_map(|row| row["value"].as_str());
    let mut present = values.iter().zip(&rows).filter(|(_, row)| !row["value"].is_null()).map(|(value, _)| value);
    // JSON holds these only as text.
    let data_type = match present.next().filter(|first| present.all(|value| value.get_type().is(first.get_type()))) {
        Some(value) if value.is_instance_of::<PyDateTime>() => {
            let time = texts().next().and_then(|text| text.get("2025-03-01T".len()..)).unwrap_or_default();
            DataType::Timestamp(TimeUnit::Microsecond, time.find(['+', '-']).map(|at| time[at..].into()))
        }
        Some(value) if value.is_instance_of::<PyDate>() => DataType::Date32,
        Some(value) if value.get_type().name()? == "Decimal" => {
            let places = texts().filter_map(|text| text.split_once('.')).map(|(_, fraction)| fraction.len()).max();
            DataType::Decimal128(DECIMAL128_MAX_PRECISION, places.unwrap_or(0).min(MOST_PLACES) as i8)
        }
        _ => return Ok(batch.column(0).clone()),
    };
    cast(batch.column(0), &data_type).map_err(invalid)
}

/// Values of one type that JSON lacks, as pyarrow would convert them, so that they make the same categories.
fn beyond_json(values: &Bound<PyList>) -> PyResult<Option<ArrayRef>> {
    let present = Vec::from_iter(values.iter().filter(|value| !value.is_none()));
    let Some(first) = present.first().filter(|first| present.iter().all(|one| one.get_type().is(first.get_type())))
    else {
        return Ok(None);
    };
    let micros = |parts: &[(&str, i64)]| -> PyResult<Vec<Option<i64>>> {
        let of = |value: Bound<PyAny>| -> PyResult<i64> {
            let add = |sum: i64, (part, size): &(&str, i64)| {
                Ok(sum.saturating_add(value.getattr(*part)?.extract::<i64>()?.saturating_mul(*size)))
            };
            parts.iter().try_fold(0, add)
        };
        values.iter().map(|value| (!value.is_none()).then(|| of(value)).transpose()).collect()
    };
    const SECOND: i64 = 1_000_000;
    Ok(Some(match first.get_type().name()?.to_str()? {
        "bytes" => Arc::new(BinaryArray::from_iter(values.extract::<Vec<Option<Vec<u8>>>>()?)),
        "float32" => Arc::new(Float32Array::from(values.extract::<Vec<Option<f32>>>()?)),
        "time" => {
            let parts = [("hour", 3600 * SECOND), ("minute", 60 * SECOND), ("second", SECOND), ("microsecond", 1)];
            Arc::new(Time64MicrosecondArray::from(micros(&parts)?))
        }
        "timedelta" | "Timedelta" => {
            let parts = [("days", 86_400 * SECOND), ("seconds", SECOND), ("microseconds", 1)];
            Arc::new(DurationMicrosecondArray::from(micros(&parts)?))
        }
        // In nanoseconds, NumPy's times would become numbers.
        name @ ("datetime64" | "timedelta64") => {
            let is_day = first.getattr("dtype")?.to_string() == "datetime64[D]";
            let unit = format!("{name}[{}]", if is_day { "D" } else { "us" });
            let plain = values.iter().map(|value| match value.is_none() {
                true => Ok(value),
                false => value.call_method1("astype", (&unit,))?.call_method0("item"),
            });
            array(PyList::new(values.py(), plain.collect::<PyResult<Vec<_>>>()?)?.as_any())?
        }
        _ => return Ok(None),
    }))
}

fn to_json(value: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
    let within = |value: &Bound<PyAny>| to_json(value, depth + 1);
    if depth > DEEPEST {
        return Err(invalid(format_args!("a value is nested more than {DEEPEST} deep")));
    }
    Ok(if let Ok(text) = value.cast::<PyString>() {
        text.to_str()?.into()
    } else if let Ok(truth) = value.cast::<PyBool>() {
        truth.is_true().into()
    } else if let Ok(number) = value.cast::<PyFloat>() {
        // NaN becomes null.
        if number.value().is_infinite() { number.value().to_string().into() } else { number.value().into() }
    } else if let Some(whole) = value.cast::<PyInt>().ok().and_then(|whole| whole.extract::<i64>().ok()) {
        whole.into()
    } else if let Ok(fields) = value.cast::<PyDict>() {
        Value::Object(
            fields.iter().map(|(key, field)| Ok((key.to_string(), within(&field)?))).collect::<PyResult<_>>()?,
        )
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        Value::Array(value.try_iter()?.map(|item| within(&item?)).collect::<PyResult<_>>()?)
    } else if value.is_none() || ["NAType", "NaTType"].contains(&value.get_type().name()?.to_str()?) {
        Value::Null
    } else if value.is_instance_of::<PyDate>() {
        value.call_method0("isoformat")?.to_string().into()
    } else if value.get_type().name()? == "Decimal" {
        // Without an exponent.
        value.call_method1("__format__", ("f",))?.to_string().into()
    } else if value.hasattr("tolist")? && value.get_type().name()? != "datetime64" {
        // NumPy's scalars and arrays.
        within(&value.call_method0("tolist")?)?
    } else {
        value.to_string().into()
    })
}

/// The pieces of a column that a model added.
pub fn to_python<'py>(py: Python<'py>, pieces: &[&ArrayRef]) -> PyResult<Bound<'py, PyAny>> {
    let pieces = || pieces.iter();
    let texts = |array: &ArrayRef| Vec::from_iter(array.as_string::<i32>().iter().map(|text| text.map(str::to_owned)));
    match pieces().next().map(|piece| piece.data_type()) {
        Some(DataType::Float64) => {
            let numbers = pieces().flat_map(|piece| piece.as_primitive::<Float64Type>());
            let bytes: Vec<[u8; 8]> = numbers.map(|number| number.unwrap_or(f64::NAN).to_ne_bytes()).collect();
            Ok(PyByteArray::new(py, bytes.as_flattened()).into_any())
        }
        Some(DataType::Boolean) => Vec::from_iter(pieces().flat_map(|piece| piece.as_boolean())).into_bound_py_any(py),
        Some(DataType::Utf8) => Vec::from_iter(pieces().flat_map(|piece| texts(piece))).into_bound_py_any(py),
        Some(DataType::List(item)) if *item.data_type() == DataType::Utf8 => {
            let sets = pieces().flat_map(|piece| piece.as_list::<i32>().iter());
            Vec::from_iter(sets.map(|set| set.as_ref().map(texts))).into_bound_py_any(py)
        }
        Some(DataType::List(item)) if *item.data_type() == DataType::Float64 => {
            let lists = pieces().flat_map(|piece| piece.as_list::<i32>().iter());
            Vec::from_iter(lists.map(|list| Some(list?.as_primitive::<Float64Type>().values().to_vec())))
                .into_bound_py_any(py)
        }
        other => Err(invalid(format_args!("no model adds a column of {other:?}"))),
    }
}
