//! The Arrow types that a Parquet file's columns are read in, with notes on what those types cannot say.
//!
//! The notes lie in each column's metadata, so they last as long as all files agree on them. Output reads them back.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use parquet::{
    arrow::{ARROW_SCHEMA_META_KEY, arrow_reader::ArrowReaderMetadata},
    basic::{ConvertedType, EdgeInterpolationAlgorithm, LogicalType, Type as PhysicalType},
    schema::types::Type,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A column's [`Annotation`]s as JSON, each with the number of its leaf within the column.
pub(crate) const ANNOTATIONS: &str = "levelset:parquet";

/// A column's entry in Spark's own schema, where that says more than Parquet's.
pub(crate) const SPARK_FIELD: &str = "levelset:spark";

/// The footer's key for Spark's own schema, which Spark believes over Parquet's.
pub(crate) const SPARK_SCHEMA: &str = "org.apache.spark.sql.parquet.row.metadata";

/// A note on a whole file: its footer has no Arrow schema.
pub(crate) const NO_ARROW_SCHEMA: &str = "levelset:no_arrow_schema";

/// Keys of a footer that stay true of the output. Spark's tell it in which calendar to read old dates.
pub(crate) const KEPT_KEYS: [&str; 5] = [
    "org.apache.spark.version",
    "org.apache.spark.legacyDateTime",
    "org.apache.spark.timeZone",
    "geo",
    NO_ARROW_SCHEMA,
];

/// A logical type that is lost on the way through Arrow.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Annotation {
    Enum,
    Bson,
    UtcTime,
    Geometry {
        crs: Option<String>,
    },
    /// `edges` is a position in [`EDGES`].
    Geography {
        crs: Option<String>,
        edges: Option<usize>,
    },
    /// This leaf is the `metadata` of a variant, so the type belongs to the group around it.
    Variant {
        version: Option<i8>,
    },
}

pub(crate) const EDGES: [EdgeInterpolationAlgorithm; 5] = {
    use EdgeInterpolationAlgorithm::*;
    [SPHERICAL, VINCENTY, THOMAS, ANDOYER, KARNEY]
};

pub(crate) fn annotations(field: &Field) -> Vec<(usize, Annotation)> {
    field.metadata().get(ANNOTATIONS).and_then(|note| serde_json::from_str(note).ok()).unwrap_or_default()
}

/// Whether a column of bytes is Parquet's ENUM, and so text. The decoder would not check it for UTF-8.
pub fn is_enum(field: &Field) -> bool {
    !field.data_type().is_nested() && annotations(field) == [(0, Annotation::Enum)]
}

/// The file's columns, in types that the decoder gets right.
pub(crate) fn readable_schema(inferred: &ArrowReaderMetadata) -> Schema {
    let mut metadata = inferred.schema().metadata().clone();
    let mut spark_fields = metadata.remove(SPARK_SCHEMA).and_then(|schema| spark_fields(&schema)).unwrap_or_default();
    let mut keys = inferred.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    let is_from_arrow = keys.any(|pair| pair.key == ARROW_SCHEMA_META_KEY);
    if !is_from_arrow {
        metadata.insert(NO_ARROW_SCHEMA.to_owned(), String::new());
    }
    let stored = inferred.parquet_schema().root_schema().get_fields().iter().map(|column| leaves(column, None));
    // The reader leaves out a group without leaves.
    let columns = inferred.schema().fields().iter().zip(stored.filter(|leaves| !leaves.is_empty()));
    let fields = columns.map(|(field, leaves)| {
        let mut physical = leaves.iter().map(|(physical, _)| *physical);
        let mut field = readable(field, &mut physical, is_from_arrow);
        let annotated =
            leaves.iter().enumerate().filter_map(|(leaf, (_, annotation))| Some((leaf, annotation.as_ref()?)));
        let annotations = Some(annotated.collect::<Vec<_>>()).filter(|annotations| !annotations.is_empty());
        let notes = [
            (ANNOTATIONS, annotations.and_then(|annotations| serde_json::to_string(&annotations).ok())),
            (SPARK_FIELD, spark_fields.remove(field.name())),
        ];
        field.metadata_mut().extend(notes.into_iter().filter_map(|(key, note)| Some((key.to_owned(), note?))));
        field
    });
    Schema::new_with_metadata(fields.collect::<Vec<_>>(), metadata)
}

/// By name, the entries that Parquet's schema could not stand in for, such as vectors, intervals and comments.
fn spark_fields(schema: &str) -> Option<HashMap<String, String>> {
    fn says_more(entry: &Value) -> bool {
        let is_own_type = |name: &str| ["udt", "interval", "variant", "geo"].iter().any(|own| name.starts_with(own));
        match entry {
            Value::String(name) => is_own_type(name),
            Value::Array(fields) => fields.iter().any(says_more),
            Value::Object(parts) => parts.iter().any(|(key, part)| match key.as_str() {
                "name" => false,
                "metadata" => part.as_object().is_some_and(|metadata| !metadata.is_empty()),
                _ => says_more(part),
            }),
            _ => false,
        }
    }
    let schema: Value = serde_json::from_str(schema).ok()?;
    let note = |field: &Value| {
        let entry = serde_json::json!({"type": field["type"], "metadata": field["metadata"]});
        Some((field["name"].as_str()?.to_owned(), entry.to_string()))
    };
    Some(schema["fields"].as_array()?.iter().filter(|field| says_more(field)).filter_map(note).collect())
}

fn leaves(node: &Type, parent: Option<&Type>) -> Vec<(PhysicalType, Option<Annotation>)> {
    if node.is_group() {
        return node.get_fields().iter().flat_map(|child| leaves(child, Some(node))).collect();
    }
    let (own, around) = (node.get_basic_info(), parent.and_then(|group| group.get_basic_info().logical_type_ref()));
    let annotation = match (own.logical_type_ref(), around) {
        (_, Some(LogicalType::Variant(variant))) if node.name() == "metadata" => {
            Some(Annotation::Variant { version: variant.specification_version })
        }
        (Some(LogicalType::Time(time)), _) if time.is_adjusted_to_u_t_c => Some(Annotation::UtcTime),
        (Some(LogicalType::Geometry(shape)), _) => Some(Annotation::Geometry { crs: shape.crs.clone() }),
        (Some(LogicalType::Geography(shape)), _) => {
            let edges = EDGES.iter().position(|known| Some(*known) == shape.algorithm);
            Some(Annotation::Geography { crs: shape.crs.clone(), edges })
        }
        _ if own.converted_type() == ConvertedType::ENUM => Some(Annotation::Enum),
        _ if own.converted_type() == ConvertedType::BSON => Some(Annotation::Bson),
        _ => None,
    };
    vec![(node.get_physical_type(), annotation)]
}

/// `stored` gives how each of the field's leaves is stored, in order.
fn readable(field: &Field, stored: &mut dyn Iterator<Item = PhysicalType>, is_from_arrow: bool) -> Field {
    use DataType::*;
    let mut child = |child: &FieldRef| Arc::new(readable(child, stored, is_from_arrow));
    field.clone().with_data_type(match field.data_type() {
        Struct(children) => Struct(children.iter().map(child).collect()),
        List(item) => List(child(item)),
        LargeList(item) => LargeList(child(item)),
        ListView(item) => ListView(child(item)),
        LargeListView(item) => LargeListView(child(item)),
        FixedSizeList(item, size) => FixedSizeList(child(item), *size),
        Map(entries, is_sorted) => Map(child(entries), *is_sorted),
        leaf => match (leaf, stored.next()) {
            // In nanoseconds, 9999-12-31 would wrap around. Spark's INT96 is an instant; only Arrow's may have no zone.
            (Timestamp(_, zone), Some(PhysicalType::INT96)) => {
                Timestamp(TimeUnit::Microsecond, zone.clone().or_else(|| (!is_from_arrow).then(|| "UTC".into())))
            }
            // As milliseconds, it would be written back as a bare integer.
            (Date64, Some(PhysicalType::INT32)) => Date32,
            (Dictionary(_, values), _) if **values == Boolean => Boolean,
            _ => leaf.clone(),
        },
    })
}
