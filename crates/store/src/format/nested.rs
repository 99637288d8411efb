//! One file's lists and structs in the wider type that all the files have together.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringBuilder, StructArray, new_null_array},
    datatypes::{DataType, Field, FieldRef},
    json::writer::{EncoderOptions, make_encoder},
};

use crate::error::Result;

/// Members are matched by name, and those that the file lacks are null. `conform` widens what lies within.
/// None for other types than structs, lists and maps.
pub(super) fn widen(
    array: &ArrayRef,
    wanted: &DataType,
    conform: impl Fn(&ArrayRef, &DataType) -> Result<ArrayRef>,
) -> Result<Option<ArrayRef>> {
    Ok(Some(match (array.data_type(), wanted) {
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let member = |field: &FieldRef| match array.as_struct().column_by_name(field.name()) {
                Some(own) => conform(own, field.data_type()),
                None => Ok(new_null_array(field.data_type(), array.len())),
            };
            let members = fields.iter().map(member).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), members, array.nulls().cloned(), array.len())?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let (_, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(item.clone(), offsets, conform(&items, item.data_type())?, nulls)?)
        }
        (DataType::Map(..), DataType::Map(entry, is_sorted)) => {
            let (_, offsets, pairs, nulls, _) = array.as_map().clone().into_parts();
            let DataType::Struct(parts) = entry.data_type() else { return Ok(None) };
            let conformed = pairs.columns().iter().zip(parts).map(|(own, part)| conform(own, part.data_type()));
            let pairs = StructArray::try_new(parts.clone(), conformed.collect::<Result<_>>()?, None)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, pairs, nulls, *is_sorted)?)
        }
        (DataType::Struct(_) | DataType::List(_), DataType::Utf8) => as_json(array)?,
        _ => return Ok(None),
    }))
}

fn as_json(array: &ArrayRef) -> Result<ArrayRef> {
    let (field, options) = (Arc::new(Field::new("", array.data_type().clone(), true)), EncoderOptions::default());
    let (mut encoder, mut texts, mut json) = (make_encoder(&field, array, &options)?, StringBuilder::new(), Vec::new());
    for row in 0..array.len() {
        json.clear();
        let text = array.is_valid(row).then(|| {
            encoder.encode(row, &mut json);
            String::from_utf8_lossy(&json)
        });
        texts.append_option(text);
    }
    Ok(Arc::new(texts.finish()))
}
