//! The Arrow type of a JSON value, judged on all the values in its place.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field};
use indexmap::IndexMap;
use serde_json::{Value, value::RawValue};

use super::contents::check_column_count;

/// An object with more keys than this, over all rows, is being used as a map.
pub(crate) const MOST_KEYS: usize = 1000;

#[derive(Default)]
pub(super) enum Shape {
    #[default]
    Null,
    Truth,
    Whole,
    Fraction,
    Text,
    List(Box<Shape>),
    Object(IndexMap<String, Shape>),
    /// No one type fits, so the values are kept as JSON text.
    Mixed,
}

impl Shape {
    pub fn add(&mut self, value: &Value) {
        use Shape::*;
        let own = match value {
            Value::Null => return,
            Value::Bool(_) => Truth,
            Value::Number(number) if number.is_i64() => Whole,
            Value::Number(_) => Fraction,
            Value::String(text) if text == "Infinity" || text == "-Infinity" => Fraction,
            Value::String(_) => Text,
            Value::Array(items) => return self.add_list(items),
            Value::Object(members) => return self.add_object(members),
        };
        *self = match (&*self, own) {
            (Null, own) | (Truth, own @ Truth) | (Whole, own @ Whole) => own,
            (Whole | Fraction, Whole | Fraction) => Fraction,
            (List(_) | Object(_) | Mixed, _) => Mixed,
            _ => Text,
        };
    }

    fn add_list(&mut self, items: &[Value]) {
        if matches!(self, Shape::Null) {
            *self = Shape::List(Box::default());
        }
        match self {
            Shape::List(shape) => items.iter().for_each(|item| shape.add(item)),
            _ => *self = Shape::Mixed,
        }
    }

    fn add_object(&mut self, members: &serde_json::Map<String, Value>) {
        if matches!(self, Shape::Null) {
            *self = Shape::Object(IndexMap::new());
        }
        if let Shape::Object(shapes) = self {
            members.iter().for_each(|(key, value)| member(shapes, key).add(value));
            if shapes.len() <= MOST_KEYS {
                return;
            }
        }
        *self = Shape::Mixed;
    }

    /// Maps within maps can have more members than a file may have columns, though none has many keys.
    pub fn keep_within_column_limit(&mut self) {
        if check_column_count(member_count(&self.data_type())).is_err() {
            *self = Shape::Mixed;
        }
    }

    /// Whether an object or a list is kept as text anywhere in it.
    pub fn has_json_text(&self) -> bool {
        match self {
            Shape::Mixed => true,
            Shape::List(item) => item.has_json_text(),
            Shape::Object(members) => members.is_empty() || members.values().any(Shape::has_json_text),
            _ => false,
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Shape::Null => DataType::Null,
            Shape::Truth => DataType::Boolean,
            Shape::Whole => DataType::Int64,
            Shape::Fraction => DataType::Float64,
            Shape::List(item) => DataType::new_list(item.data_type(), true),
            Shape::Object(members) if !members.is_empty() => {
                DataType::Struct(members.iter().map(|(key, shape)| Field::new(key, shape.data_type(), true)).collect())
            }
            // Parquet cannot hold an object without keys.
            Shape::Text | Shape::Mixed | Shape::Object(_) => DataType::Utf8,
        }
    }
}

/// The members of all the objects within a type.
pub(super) fn member_count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| 1 + member_count(field.data_type())).sum(),
        DataType::List(item) => member_count(item.data_type()),
        _ => 0,
    }
}

/// Like `entry(key).or_default()`, but it copies the key only when that is new.
pub(super) fn member<'a, T: Default>(members: &'a mut IndexMap<String, T>, key: &str) -> &'a mut T {
    let index = members.get_index_of(key).unwrap_or_else(|| members.insert_full(key.to_owned(), T::default()).0);
    &mut members[index]
}

/// Appends `value`, with each object or list that `data_type` has as text turned into a JSON string.
pub(super) fn quote_json_text(value: &RawValue, data_type: &DataType, out: &mut String) -> serde_json::Result<()> {
    let text = value.get();
    match (data_type, text.as_bytes().first()) {
        (DataType::Utf8, Some(b'{' | b'[')) => out.push_str(&serde_json::to_string(text)?),
        (DataType::List(item), Some(b'[')) => {
            out.push('[');
            for (index, value) in serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                quote_json_text(value, item.data_type(), out)?;
            }
            out.push(']');
        }
        (DataType::Struct(fields), Some(b'{')) => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
            let present = fields.iter().filter_map(|field| Some((field, members.get(field.name())?)));
            out.push('{');
            for (index, (field, value)) in present.enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                out.push_str(&serde_json::to_string(field.name())?);
                out.push(':');
                quote_json_text(value, field.data_type(), out)?;
            }
            out.push('}');
        }
        _ => out.push_str(text),
    }
    Ok(())
}
