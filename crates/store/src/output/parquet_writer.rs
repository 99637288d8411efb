//! A Parquet writer whose footer tells each reader what the input's footers told it.

use std::{collections::BTreeMap, io::Write, sync::Arc};

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use parquet::{
    arrow::{
        ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, ArrowWriter, arrow_writer::ArrowWriterOptions, encode_arrow_schema,
    },
    basic::{Compression, LogicalType},
    errors::ParquetError,
    file::{
        metadata::KeyValue,
        properties::{EnabledStatistics, WriterProperties},
    },
    schema::types::{SchemaDescriptor, Type, TypePtr},
};
use serde_json::{Value, json};

use crate::{
    Result,
    format::parquet_types::{
        ANNOTATIONS, Annotation, EDGES, KEPT_KEYS, NO_ARROW_SCHEMA, SPARK_FIELD, SPARK_SCHEMA, annotations,
    },
};

/// Numbers with more values than this gain little from a dictionary, and filling it is most of the cost of writing them.
const NUMBER_DICTIONARY_BYTES: usize = 1 << 16;

pub(crate) fn parquet_writer<W: Write + Send>(out: W, schema: Arc<Schema>) -> Result<ArrowWriter<W>> {
    let numbers = schema.fields().iter().filter(|field| field.data_type().is_primitive());
    // Copied columns have no page index, and readers want one for all columns or none.
    let plain =
        WriterProperties::builder().set_statistics_enabled(EnabledStatistics::Chunk).set_offset_index_disabled(true);
    let properties = numbers.fold(plain, |properties, field| {
        properties.set_column_dictionary_page_size_limit(field.name().as_str().into(), NUMBER_DICTIONARY_BYTES)
    });
    let properties = properties.set_compression(Compression::SNAPPY).set_key_value_metadata(Some(footer_keys(&schema)));
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_parquet_schema(parquet_schema(&schema)?)
        .with_skip_arrow_metadata(true);
    Ok(ArrowWriter::try_new_with_options(out, schema, options)?)
}

/// Arrow's own choice of Parquet types, with the logical types that the input had.
pub(crate) fn parquet_schema(schema: &Schema) -> Result<SchemaDescriptor> {
    let plain = ArrowSchemaConverter::new().convert(schema)?;
    let root = plain.root_schema();
    let columns = root.get_fields().iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| annotated(column, &annotations(field), &mut 0));
    let root = Type::group_type_builder(root.name()).with_fields(columns.collect::<ParquetResult<_>>()?).build()?;
    Ok(SchemaDescriptor::new(Arc::new(root)))
}

type ParquetResult<T> = std::result::Result<T, ParquetError>;

/// `next_leaf` is the number of the node's first leaf within its column, and moves past its last.
fn annotated(node: &TypePtr, annotations: &[(usize, Annotation)], next_leaf: &mut usize) -> ParquetResult<TypePtr> {
    if annotations.is_empty() {
        return Ok(node.clone());
    }
    let at = |leaf: usize| annotations.iter().find(|(own, _)| *own == leaf).map(|(_, annotation)| annotation);
    let info = node.get_basic_info();
    let id = info.has_id().then(|| info.id());
    if node.is_group() {
        let (mut logical, mut children) = (info.logical_type_ref().cloned(), Vec::new());
        for child in node.get_fields() {
            if let Some(Annotation::Variant { version }) = at(*next_leaf).filter(|_| child.is_primitive()) {
                logical = Some(LogicalType::variant(*version));
            }
            children.push(annotated(child, annotations, next_leaf)?);
        }
        let group = Type::group_type_builder(node.name()).with_repetition(info.repetition()).with_id(id);
        return Ok(Arc::new(group.with_logical_type(logical).with_fields(children).build()?));
    }
    *next_leaf += 1;
    let logical = match (at(*next_leaf - 1), info.logical_type_ref()) {
        (Some(Annotation::UtcTime), Some(LogicalType::Time(time))) => LogicalType::time(true, time.unit),
        (Some(Annotation::Enum), None) => LogicalType::Enum,
        (Some(Annotation::Bson), None) => LogicalType::Bson,
        (Some(Annotation::Geometry { crs }), None) => LogicalType::geometry(crs.clone()),
        (Some(Annotation::Geography { crs, edges }), None) => {
            LogicalType::geography(crs.clone(), edges.and_then(|position| EDGES.get(position).copied()))
        }
        _ => return Ok(node.clone()),
    };
    let leaf = Type::primitive_type_builder(node.name(), node.get_physical_type()).with_repetition(info.repetition());
    Ok(Arc::new(leaf.with_id(id).with_logical_type(Some(logical)).build()?))
}

fn footer_keys(schema: &Schema) -> Vec<KeyValue> {
    let without_notes = |field: &Arc<Field>| {
        let mut field = Field::clone(field);
        field.metadata_mut().retain(|key, _| ![ANNOTATIONS, SPARK_FIELD].contains(&key.as_str()));
        field
    };
    let fields: Vec<Field> = schema.fields().iter().map(without_notes).collect();
    let mut keys: BTreeMap<String, String> = schema.metadata().clone().into_iter().collect();
    // With an Arrow schema polars types ENUM and JSON otherwise, so the output has one only if the input had.
    if keys.remove(NO_ARROW_SCHEMA).is_none() {
        let arrow_schema = encode_arrow_schema(&Schema::new_with_metadata(fields, schema.metadata().clone()));
        keys.retain(|key, _| KEPT_KEYS.contains(&key.as_str()));
        keys.insert(ARROW_SCHEMA_META_KEY.to_owned(), arrow_schema);
    }
    keys.extend(spark_schema(schema).map(|spark_schema| (SPARK_SCHEMA.to_owned(), spark_schema)));
    keys.into_iter().map(|(key, value)| KeyValue::new(key, value)).collect()
}

/// None unless a column needs it. It must then list every column, since Spark would not see one that it lacks.
fn spark_schema(schema: &Schema) -> Option<String> {
    schema.fields().iter().find(|field| field.metadata().contains_key(SPARK_FIELD))?;
    Some(spark_type(&DataType::Struct(schema.fields().clone()))?.to_string())
}

fn spark_field(field: &Field) -> Option<Value> {
    let noted: Value = match field.metadata().get(SPARK_FIELD) {
        Some(note) => serde_json::from_str(note).ok()?,
        None => json!({"type": spark_type(field.data_type())?, "metadata": {}}),
    };
    Some(json!({"name": field.name(), "type": noted["type"], "nullable": true, "metadata": noted["metadata"]}))
}

/// The type that Spark would take from the Parquet schema, for the types that Spark and levelset write.
fn spark_type(data_type: &DataType) -> Option<Value> {
    use DataType::*;
    Some(json!(match data_type {
        Boolean => "boolean",
        Int8 => "byte",
        Int16 | UInt8 => "short",
        Int32 | UInt16 | Null => "integer",
        Int64 | UInt32 => "long",
        Float32 => "float",
        Float64 => "double",
        Utf8 | LargeUtf8 | Utf8View => "string",
        Binary | LargeBinary | BinaryView => "binary",
        Date32 => "date",
        Timestamp(TimeUnit::Millisecond | TimeUnit::Microsecond, Some(_)) => "timestamp",
        Timestamp(TimeUnit::Millisecond | TimeUnit::Microsecond, None) => "timestamp_ntz",
        Time64(TimeUnit::Microsecond) => "time(6)",
        Decimal128(precision, scale) => return Some(json!(format!("decimal({precision},{scale})"))),
        Dictionary(_, values) => return spark_type(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            return Some(json!({"type": "array", "elementType": spark_type(item.data_type())?, "containsNull": true}));
        }
        Map(entries, _) => {
            let Struct(parts) = entries.data_type() else { return None };
            let (key, value) = (spark_type(parts.first()?.data_type())?, spark_type(parts.last()?.data_type())?);
            return Some(json!({"type": "map", "keyType": key, "valueType": value, "valueContainsNull": true}));
        }
        Struct(fields) => {
            let fields: Option<Vec<Value>> = fields.iter().map(|field| spark_field(field)).collect();
            return Some(json!({"type": "struct", "fields": fields?}));
        }
        _ => return None,
    }))
}
