//! The note from which pandas restores a table's index and its nullable types.

use arrow::datatypes::{Field, Schema};
use serde_json::{Value, json};

const KEY: &str = "pandas";

/// The first file's note, if all files have the same index. It says nothing of a type that the merge has changed.
pub(super) fn merged_note<'a>(
    mut files: impl Iterator<Item = &'a Schema>,
    merged: &[Field],
) -> Option<(String, String)> {
    let first = files.next()?;
    let text = first.metadata().get(KEY)?;
    let mut note: Value = serde_json::from_str(text).ok()?;
    // An index that only numbers the rows is described by an object, and not stored as a column.
    let index: Vec<&str> = note["index_columns"].as_array()?.iter().filter_map(Value::as_str).collect();
    if !files.all(|file| index.iter().all(|name| file.index_of(name).is_ok())) {
        return None;
    }
    let is_changed =
        |field: &&Field| first.field_with_name(field.name()).is_ok_and(|own| own.data_type() != field.data_type());
    let changed: Vec<&String> = merged.iter().filter(is_changed).map(Field::name).collect();
    if changed.is_empty() {
        return Some((KEY.to_owned(), text.clone()));
    }
    for column in note["columns"].as_array_mut()?.iter_mut().filter_map(Value::as_object_mut) {
        if changed.iter().any(|name| column.get("field_name").is_some_and(|own| own == name.as_str())) {
            let plain = [("pandas_type", json!("object")), ("numpy_type", json!("object")), ("metadata", Value::Null)];
            column.extend(plain.map(|(key, value)| (key.to_owned(), value)));
        }
    }
    Some((KEY.to_owned(), note.to_string()))
}
