//! A column as its file has it, turned into what a role needs.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, StringArray},
    compute::{CastOptions, cast, cast_with_options},
    datatypes::{
        ArrowPrimitiveType, DataType, Field, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    },
    util::display::{ArrayFormatter, FormatOptions},
};

use super::text::{Parsed, is_null_word, parse_number, parse_truth};
use crate::error::{Error, Result};

pub use super::parquet_types::is_enum;

pub fn plain_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

/// The type in which SQL sees a column.
pub fn sql_type(field: &Field) -> DataType {
    if is_enum(field) { DataType::Utf8 } else { plain_type(field.data_type()).clone() }
}

pub(crate) fn is_text(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(plain_type(data_type), Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView)
}

pub struct Numbers {
    /// NaN where there is no number.
    pub values: Vec<f64>,
    /// The rows that hold text instead.
    pub unreadable: Vec<usize>,
}

pub fn numbers(array: &dyn Array, decimal_commas: bool) -> Result<Numbers> {
    let data_type = plain_type(array.data_type());
    let mut unreadable = Vec::new();
    if is_text(data_type) {
        let number = |(row, text): (usize, Option<&str>)| match text.map(|text| parse_number(text, decimal_commas)) {
            Some(Parsed::Number(number)) => number,
            Some(Parsed::Text) => {
                unreadable.push(row);
                f64::NAN
            }
            _ => f64::NAN,
        };
        let values = texts(array)?.as_string::<i32>().iter().enumerate().map(number).collect();
        return Ok(Numbers { values, unreadable });
    }
    if !(data_type.is_numeric() || matches!(data_type, DataType::Boolean | DataType::Null)) {
        return Err(Error::invalid(format!("it holds {data_type}, not numbers")));
    }
    // Arrow's own cast checks each value, which costs more than reading it did.
    let mut values: Vec<f64> = match array.data_type() {
        DataType::Int8 => widened::<Int8Type>(array, f64::from),
        DataType::Int16 => widened::<Int16Type>(array, f64::from),
        DataType::Int32 => widened::<Int32Type>(array, f64::from),
        DataType::Int64 => widened::<Int64Type>(array, |value| value as f64),
        DataType::Float32 => widened::<Float32Type>(array, f64::from),
        _ => cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().to_vec(),
    };
    if let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(|row| values[row] = f64::NAN);
    }
    Ok(Numbers { values, unreadable })
}

fn widened<T: ArrowPrimitiveType>(array: &dyn Array, widen: impl Fn(T::Native) -> f64) -> Vec<f64> {
    array.as_primitive::<T>().values().iter().map(|&value| widen(value)).collect()
}

/// As `Utf8`, with or without a dictionary. A code is the same category whatever type holds it.
pub fn categories(array: &ArrayRef) -> Result<ArrayRef> {
    let keyed = |values: &DataType| DataType::Dictionary(Box::new(DataType::Int32), Box::new(values.clone()));
    let dictionary = match array.data_type() {
        DataType::Dictionary(_, values) => cast(array, &keyed(values))?,
        whole if whole.is_integer() => cast(array, &keyed(whole))?,
        _ => return texts(array),
    };
    let dictionary = dictionary.as_any_dictionary();
    Ok(dictionary.with_values(texts(dictionary.values())?))
}

/// Text of a column that holds `data_type`, without the words for null among its numbers or truth values.
pub fn without_null_words(array: ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    match (array.as_string_opt::<i32>(), data_type) {
        (Some(_), DataType::Boolean) => conform(&array, data_type, false),
        (Some(texts), numeric) if numeric.is_numeric() => Ok(Arc::new(
            texts.iter().map(|text| text.map(str::trim).filter(|text| !is_null_word(text))).collect::<StringArray>(),
        )),
        _ => Ok(array),
    }
}

/// SQL would take NaN for the largest number.
pub fn without_nan(array: ArrayRef) -> Result<ArrayRef> {
    if !array.data_type().is_floating() {
        return Ok(array);
    }
    let is_nan = BooleanArray::from_unary(cast(&array, &DataType::Float64)?.as_primitive::<Float64Type>(), f64::is_nan);
    Ok(arrow::compute::nullif(&array, &is_nan)?)
}

/// As plain `Utf8`.
pub fn texts(array: &dyn Array) -> Result<ArrayRef> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let data_type = plain_type(array.data_type());
    if data_type.is_nested() {
        return Err(Error::invalid(format!("it holds {data_type}, not single values")));
    }
    if is_text(data_type)
        && let Ok(texts) = cast_with_options(array, &DataType::Utf8, &strict)
    {
        return Ok(texts);
    }
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::default())?;
    let nulls = array.logical_nulls();
    let text = |row: usize| {
        let text = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| formatter.value(row).to_string())?;
        if !data_type.is_floating() {
            return Some(text);
        }
        (text != "NaN").then(|| text.strip_suffix(".0").unwrap_or(&text).to_owned())
    };
    Ok(Arc::new((0..array.len()).map(text).collect::<StringArray>()))
}

/// One value as a message shows it.
pub fn show(array: &dyn Array, row: usize) -> String {
    let text = arrow::util::display::array_value_to_string(array, row).unwrap_or_default();
    text.chars().take(60).flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] }).collect()
}

/// In the type that the whole input has for this column.
pub fn conform(array: &ArrayRef, wanted: &DataType, decimal_commas: bool) -> Result<ArrayRef> {
    if array.data_type() == wanted {
        return Ok(array.clone());
    }
    if let Some(widened) = super::nested::widen(array, wanted, |within, wanted| conform(within, wanted, false))? {
        return Ok(widened);
    }
    Ok(match (array.as_string_opt::<i32>(), wanted) {
        (_, DataType::Null) => arrow::array::new_null_array(wanted, array.len()),
        (Some(texts), DataType::Boolean) => {
            Arc::new(texts.iter().map(|text| parse_truth(text?)).collect::<BooleanArray>())
        }
        (Some(texts), DataType::Int64) => {
            let whole = |text: &str| text.trim().parse().ok().or_else(|| parse_truth(text).map(i64::from));
            Arc::new(texts.iter().map(|text| whole(text?)).collect::<Int64Array>())
        }
        (Some(_), DataType::Float64) => {
            let values = numbers(array, decimal_commas)?.values;
            Arc::new(values.into_iter().map(|value| (!value.is_nan()).then_some(value)).collect::<Float64Array>())
        }
        (None, DataType::Utf8) if !array.data_type().is_nested() => texts(array)?,
        _ => cast_with_options(array, wanted, &CastOptions { safe: false, ..CastOptions::default() })?,
    })
}
