//! Iceberg's types, values and predicates, to and from ours.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use iceberg::{
    expr::{self, Reference},
    scan::FileScanTask,
    spec::{self, Datum, Literal, MappedField, NestedField, PrimitiveType, TableMetadata, Transform, Type},
};
use levelset_store::{DeclaredColumns, Error, MappedColumn, Result};

use super::storage::failure;
use crate::request::{Comparison, Predicate, Value};

pub(super) fn declared(schema: &spec::Schema, metadata: &TableMetadata) -> Result<DeclaredColumns> {
    let columns = schema.as_struct().fields();
    let fields = columns.iter().map(|column| field(column)).collect::<Result<Vec<_>>>()?;
    let specs = metadata.partition_specs_iter().flat_map(|spec| spec.fields());
    let keys: Vec<i32> = specs.filter(|key| key.transform == Transform::Identity).map(|key| key.source_id).collect();
    // A default stands in a file's constants too, but only for want of the column.
    let keys = columns.iter().filter(|column| keys.contains(&column.id) && column.initial_default.is_none());
    Ok(DeclaredColumns {
        schema: Arc::new(Schema::new(fields)),
        mapping: mapping(columns.iter().map(|column| &**column), metadata)?,
        partition_keys: keys.map(|column| column.name.clone()).collect(),
    })
}

/// Files that were added to a table as they were have no field ids. The table's name mapping says what they call each.
pub(super) fn mapping<'a>(
    columns: impl Iterator<Item = &'a NestedField>,
    metadata: &TableMetadata,
) -> Result<Arc<[MappedColumn]>> {
    let names = metadata.table_properties().default_name_mapping().map_err(failure)?;
    let known: Option<Vec<&MappedField>> = names.as_ref().map(|names| names.fields().iter().collect());
    Ok(columns.map(|column| mapped(column, known.as_deref())).collect())
}

fn mapped(column: &NestedField, known: Option<&[&MappedField]>) -> MappedColumn {
    let own = known.map(|known| known.iter().find(|field| field.field_id() == Some(column.id)));
    let within: Option<Vec<&MappedField>> =
        own.map(|own| own.iter().flat_map(|own| own.fields()).map(|field| &**field).collect());
    MappedColumn {
        name: column.name.clone(),
        id: Some(column.id),
        stored_names: own.map_or(vec![column.name.clone()], |own| own.map_or(Vec::new(), |own| own.names().to_vec())),
        members: members(column).into_iter().map(|member| mapped(member, within.as_deref())).collect(),
    }
}

fn members(column: &NestedField) -> Vec<&NestedField> {
    match &*column.field_type {
        Type::Struct(members) => members.fields().iter().map(|member| &**member).collect(),
        Type::List(list) => vec![&list.element_field],
        Type::Map(map) => vec![&map.key_field, &map.value_field],
        Type::Primitive(_) | Type::Variant(_) => Vec::new(),
    }
}

pub(super) fn field(column: &NestedField) -> Result<Field> {
    if let Some(member) = members(column).into_iter().find(|member| member.initial_default.is_some()) {
        let why = format!(
            "`{}.{}` is a nested column with an initial default, which cannot be read",
            column.name, member.name
        );
        return Err(Error::invalid(why));
    }
    let mut within = members(column).into_iter().map(field).collect::<Result<Vec<_>>>()?;
    let data_type = match &*column.field_type {
        Type::Primitive(primitive) => primitive_type(primitive),
        Type::Struct(_) => DataType::Struct(within.into()),
        Type::List(_) => DataType::List(Arc::new(within.remove(0))),
        Type::Map(_) => {
            within[0].set_nullable(false);
            DataType::Map(Arc::new(Field::new_struct("key_value", within, false)), false)
        }
        Type::Variant(_) => {
            DataType::Struct(["metadata", "value"].map(|part| Field::new(part, DataType::Binary, true)).to_vec().into())
        }
    };
    let field = Field::new(&column.name, data_type, true);
    let is_uuid = *column.field_type == Type::Primitive(PrimitiveType::Uuid);
    Ok(if is_uuid { field.with_metadata([("ARROW:extension:name".into(), "arrow.uuid".into())].into()) } else { field })
}

fn primitive_type(primitive: &PrimitiveType) -> DataType {
    match *primitive {
        PrimitiveType::Boolean => DataType::Boolean,
        PrimitiveType::Int => DataType::Int32,
        PrimitiveType::Long => DataType::Int64,
        PrimitiveType::Float => DataType::Float32,
        PrimitiveType::Double => DataType::Float64,
        PrimitiveType::Decimal { precision, scale } => DataType::Decimal128(precision as u8, scale as i8),
        PrimitiveType::Date => DataType::Date32,
        PrimitiveType::Time => DataType::Time64(TimeUnit::Microsecond),
        PrimitiveType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        PrimitiveType::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        PrimitiveType::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
        PrimitiveType::TimestamptzNs => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
        PrimitiveType::String => DataType::Utf8,
        PrimitiveType::Uuid => DataType::FixedSizeBinary(16),
        PrimitiveType::Fixed(length) => DataType::FixedSizeBinary(length as i32),
        PrimitiveType::Binary => DataType::Binary,
    }
}

/// The value of each column in a file that lacks it: that of its partition, or else the column's initial default.
pub(super) fn constants(task: &FileScanTask, schema: &spec::Schema) -> Result<Vec<(String, Option<String>)>> {
    let keys = task.partition_spec().into_iter().flat_map(|spec| spec.fields());
    let values = keys.zip(task.partition().into_iter().flat_map(|values| values.iter()));
    let values: Vec<_> = values.filter(|(key, _)| key.transform == Transform::Identity).collect();
    let mut constants = Vec::new();
    for column in schema.as_struct().fields() {
        let of_partition = values.iter().find(|(key, _)| key.source_id == column.id).map(|(_, value)| *value);
        if let Some(value) = of_partition.or(column.initial_default.as_ref().map(Some)) {
            constants.push((column.name.clone(), value.map(|value| text(value, &column.field_type)).transpose()?));
        }
    }
    Ok(constants)
}

fn text(value: &Literal, data_type: &Type) -> Result<String> {
    let json = match (value.as_primitive_literal(), data_type) {
        // The column may have been widened since the value was written.
        (Some(spec::PrimitiveLiteral::Int(value)), Type::Primitive(PrimitiveType::Long)) => value.into(),
        _ => value.clone().try_into_json(data_type).map_err(failure)?,
    };
    Ok(if let serde_json::Value::String(text) = json { text } else { json.to_string() })
}

/// `filter` has the names of the columns `now`, and a scan wants those that its snapshot had `then`.
pub(super) fn predicate(filter: &Predicate, now: &spec::Schema, then: &spec::Schema) -> Option<expr::Predicate> {
    let compare = |name: &str, comparison, value: &Value| {
        let column = then.as_struct().field_by_id(now.as_struct().field_by_name(name)?.id)?;
        let constant = match (column.field_type.as_primitive_type()?, value) {
            _ if column.initial_default.is_some() => return None,
            (PrimitiveType::String, Value::Text(text)) => Datum::string(text),
            (PrimitiveType::Long, &Value::Integer(value)) => Datum::long(value),
            (PrimitiveType::Int, &Value::Integer(value)) => Datum::int(i32::try_from(value).ok()?),
            (PrimitiveType::Date, &Value::Integer(days)) => Datum::date(days.try_into().ok()?),
            (PrimitiveType::Timestamp, &Value::Integer(time)) => Datum::timestamp_micros(time),
            (PrimitiveType::Timestamptz, &Value::Integer(time)) => Datum::timestamptz_micros(time),
            _ => return None,
        };
        let column = Reference::new(&column.name);
        Some(match comparison {
            Comparison::Less => column.less_than(constant),
            Comparison::AtMost => column.less_than_or_equal_to(constant),
            Comparison::Equal => column.equal_to(constant),
            Comparison::AtLeast => column.greater_than_or_equal_to(constant),
            Comparison::Greater => column.greater_than(constant),
        })
    };
    filter.translate(&compare, [expr::Predicate::and, expr::Predicate::or])
}
