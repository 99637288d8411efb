//! A Delta or Iceberg table's columns, as its Parquet files have them.
//!
//! A table may rename, drop and add columns without rewriting its files. Each file's schema is renamed here once, so
//! that all later steps can match columns by name.

use std::sync::Arc;

use parquet::{
    basic::ConvertedType,
    schema::types::{SchemaDescriptor, Type, TypePtr},
};
use serde::{Deserialize, Serialize};

use crate::error::Result;

/// One column of a table, or one member of a nested column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MappedColumn {
    /// Its name in the table today.
    pub name: String,
    /// Its Parquet field id. Where a file has ids too, they decide.
    pub id: Option<i32>,
    /// What files may call it.
    pub stored_names: Vec<String>,
    /// A struct's members, a list's element, or a map's key and value.
    pub members: Vec<MappedColumn>,
}

/// A file's schema in the table's names. What the table no longer has gets a name that no table would use.
pub(super) fn in_table_names(file: &Type, columns: &[MappedColumn]) -> Result<SchemaDescriptor> {
    let root = Type::group_type_builder(file.name()).with_fields(members(file, columns)?).build()?;
    Ok(SchemaDescriptor::new(Arc::new(root)))
}

fn members(group: &Type, columns: &[MappedColumn]) -> Result<Vec<TypePtr>> {
    let member = |(position, stored): (usize, &TypePtr)| match find(stored, columns) {
        Some(column) => mapped(stored, &column.name, &column.members),
        None => renamed(stored, &format!("levelset:dropped:{position}")),
    };
    group.get_fields().iter().enumerate().map(member).collect()
}

fn find<'a>(stored: &Type, columns: &'a [MappedColumn]) -> Option<&'a MappedColumn> {
    let info = stored.get_basic_info();
    if info.has_id() && columns.iter().any(|column| column.id.is_some()) {
        return columns.iter().find(|column| column.id == Some(info.id()));
    }
    let named = |is_same: fn(&str, &str) -> bool| {
        columns.iter().find(|column| column.stored_names.iter().any(|name| is_same(name, info.name())))
    };
    named(|a, b| a == b).or_else(|| named(str::eq_ignore_ascii_case))
}

fn mapped(stored: &Type, name: &str, within: &[MappedColumn]) -> Result<TypePtr> {
    if stored.is_primitive() || within.is_empty() {
        return renamed(stored, name);
    }
    let each = |node: &Type, columns: &[MappedColumn]| -> Result<Vec<TypePtr>> {
        node.get_fields().iter().zip(columns).map(|(own, column)| mapped(own, own.name(), &column.members)).collect()
    };
    let fields = match (stored.get_basic_info().converted_type(), stored.get_fields()) {
        // A repeated group lies between a list or a map and what it holds. Old writers leave it out of lists.
        (ConvertedType::LIST | ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [between])
            if between.is_group() && between.get_fields().len() == within.len() && between.name() != "array" =>
        {
            vec![group(between, between.name(), each(between, within)?)?]
        }
        (ConvertedType::LIST, [_]) => each(stored, within)?,
        _ => members(stored, within)?,
    };
    group(stored, name, fields)
}

/// The same column under another name, and without a field id.
pub(super) fn renamed(column: &Type, name: &str) -> Result<TypePtr> {
    let info = column.get_basic_info();
    match column {
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => Ok(Arc::new(
            Type::primitive_type_builder(name, *physical_type)
                .with_length(*type_length)
                .with_precision(*precision)
                .with_scale(*scale)
                .with_repetition(info.repetition())
                .with_converted_type(info.converted_type())
                .with_logical_type(info.logical_type_ref().cloned())
                .build()?,
        )),
        Type::GroupType { fields, .. } => group(column, name, fields.clone()),
    }
}

fn group(like: &Type, name: &str, fields: Vec<TypePtr>) -> Result<TypePtr> {
    let info = like.get_basic_info();
    let builder = Type::group_type_builder(name)
        .with_fields(fields)
        .with_repetition(info.repetition())
        .with_converted_type(info.converted_type())
        .with_logical_type(info.logical_type_ref().cloned());
    Ok(Arc::new(builder.build()?))
}
