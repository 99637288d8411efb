//! Delta tables. delta_kernel replays the log, and refuses the table features that it cannot read.

use std::sync::Arc;

use arrow::datatypes::Schema;
use delta_kernel::{
    Engine, KernelError, SnapshotRef,
    engine::arrow_conversion::TryIntoArrow,
    expressions::{self as kernel, Expression, Scalar},
    history_manager::{HistoryCommitType, latest_version_as_of},
    scan::state::ScanFile,
    schema::{ColumnMetadataKey, DataType, MetadataValue, PrimitiveType, StructField, StructType},
    table_features::ColumnMappingMode,
};
use delta_kernel_default_engine::DefaultEngine;
use levelset_store::{DeclaredColumns, Error, InputFile, Location, MappedColumn, Result, concurrently};
use roaring::RoaringTreemap;
use url::Url;

use crate::request::{AsOf, Comparison, Request, Snapshot, Value, data_file, immutable};

pub(crate) fn read(folder: &Location, request: &Request) -> Result<Snapshot> {
    let (store, url) = folder.as_object_store()?;
    let engine = DefaultEngine::builder(store).build();
    let snapshot = snapshot(&url, request.as_of, &engine)?;
    let (columns, root) = (snapshot.schema(), Location::from_url(&url)?);
    let mode = snapshot.table_properties().column_mapping_mode.unwrap_or(ColumnMappingMode::None);
    let mapping: Arc<[MappedColumn]> = columns.fields().map(|field| mapped(field, mode)).collect();
    let schema: Schema = columns.as_ref().try_into_arrow()?;
    // Delta's notes on columns would be wrong of the output, and a file may lack a column that is required today.
    let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_metadata(Default::default()));
    let schema = Arc::new(Schema::new(fields.map(|field| field.with_nullable(true)).collect::<Vec<_>>()));

    let compare = |name: &str, comparison, value: &Value| compare(&columns, name, comparison, value);
    let junctions = [|a, b| kernel::Predicate::and(a, b), |a, b| kernel::Predicate::or(a, b)];
    let predicate = (request.filter)(&schema).and_then(|filter| filter.translate(&compare, junctions));
    let scan = snapshot.clone().scan_builder().with_predicate(predicate.map(Arc::new)).without_row_transforms();
    let (scan, mut listed) = (scan.build().map_err(failure)?, Vec::new());
    for batch in scan.scan_metadata(&engine).map_err(failure)? {
        listed = batch.and_then(|batch| batch.visit_scan_files(listed, Vec::push)).map_err(failure)?;
    }

    // A file's log entry leaves out a partition value that is null.
    let is_key = |column: &&MappedColumn| listed.iter().any(|file| partition_value(file, column).is_some());
    let keys: Vec<&MappedColumn> = mapping.iter().filter(is_key).collect();
    let partition_keys = keys.iter().map(|key| key.name.clone()).collect();
    let declared = Some(Arc::new(DeclaredColumns { schema, mapping: mapping.clone(), partition_keys }));
    let files = concurrently(&listed, |file: &ScanFile| {
        let location = Location::from_url(&url.join(&file.path).map_err(Error::invalid)?)?;
        let deleted = file.dv_info.get_row_indexes(&engine, &url).map_err(|error| failure(error).at(&location))?;
        Ok(InputFile {
            partitions: keys.iter().map(|key| (key.name.clone(), partition_value(file, key).cloned())).collect(),
            deleted: RoaringTreemap::from_iter(deleted.unwrap_or_default()).into(),
            declared: declared.clone(),
            ..data_file(&root, immutable(location, file.size as u64))
        })
    })?;
    Ok(Snapshot::new("delta", folder, snapshot.version(), files))
}

fn snapshot(url: &Url, as_of: Option<AsOf>, engine: &dyn Engine) -> Result<SnapshotRef> {
    let builder = || delta_kernel::Snapshot::builder_for(url);
    let latest = builder().build(engine).map_err(failure)?;
    let version = match as_of {
        None => return Ok(latest),
        Some(AsOf::Version(version)) => {
            u64::try_from(version).ok().filter(|&version| version <= latest.version()).ok_or_else(|| {
                Error::invalid(format!("--as-of {version}: the table's latest version is {}", latest.version()))
            })?
        }
        Some(AsOf::Time(time)) => {
            let commit = latest_version_as_of(&latest, engine, time, HistoryCommitType::Recreatable);
            commit.map_err(|error| failure(error).at("--as-of"))?.version
        }
    };
    builder().at_version(version).build(engine).map_err(|error| failure(error).at(format_args!("version {version}")))
}

/// The protocol spells null as the empty text too.
fn partition_value<'a>(file: &'a ScanFile, column: &MappedColumn) -> Option<&'a String> {
    file.partition_values.get(&column.stored_names[0]).filter(|value| !value.is_empty())
}

fn mapped(field: &StructField, mode: ColumnMappingMode) -> MappedColumn {
    let stored_name = match field.get_config_value(&ColumnMetadataKey::ColumnMappingPhysicalName) {
        Some(MetadataValue::String(name)) if mode != ColumnMappingMode::None => name,
        _ => &field.name,
    };
    MappedColumn {
        name: field.name.clone(),
        id: field.column_mapping_id().filter(|_| mode == ColumnMappingMode::Id).map(|id| id as i32),
        stored_names: vec![stored_name.clone()],
        members: members(&field.data_type, mode),
    }
}

fn members(data_type: &DataType, mode: ColumnMappingMode) -> Vec<MappedColumn> {
    let part = |within: &DataType| MappedColumn { members: members(within, mode), ..MappedColumn::default() };
    match data_type {
        DataType::Struct(members) => members.fields().map(|member| mapped(member, mode)).collect(),
        DataType::Array(list) => vec![part(&list.element_type)],
        DataType::Map(map) => vec![part(&map.key_type), part(&map.value_type)],
        _ => Vec::new(),
    }
}

fn compare(columns: &StructType, name: &str, comparison: Comparison, value: &Value) -> Option<kernel::Predicate> {
    let DataType::Primitive(data_type) = &columns.field(name)?.data_type else { return None };
    let constant = match (data_type, value) {
        (PrimitiveType::String, Value::Text(text)) => Scalar::String(text.clone()),
        (PrimitiveType::Long, &Value::Integer(value)) => Scalar::Long(value),
        (PrimitiveType::Integer, &Value::Integer(value)) => Scalar::Integer(value.try_into().ok()?),
        (PrimitiveType::Short, &Value::Integer(value)) => Scalar::Short(value.try_into().ok()?),
        (PrimitiveType::Byte, &Value::Integer(value)) => Scalar::Byte(value.try_into().ok()?),
        (PrimitiveType::Date, &Value::Integer(days)) => Scalar::Date(days.try_into().ok()?),
        (PrimitiveType::Timestamp, &Value::Integer(time)) => Scalar::Timestamp(time),
        (PrimitiveType::TimestampNtz, &Value::Integer(time)) => Scalar::TimestampNtz(time),
        _ => return None,
    };
    let (column, constant) = (Expression::column([name]), Expression::literal(constant));
    Some(match comparison {
        Comparison::Less => column.lt(constant),
        Comparison::AtMost => column.le(constant),
        Comparison::Equal => column.eq(constant),
        Comparison::AtLeast => column.ge(constant),
        Comparison::Greater => column.gt(constant),
    })
}

/// A store's error keeps its kind, and loses what may be secret.
fn failure(error: KernelError) -> Error {
    match error {
        KernelError::Backtraced { source, .. } => failure(*source),
        KernelError::ObjectStore(error) => error.into(),
        KernelError::Unsupported(what) => Error::invalid(format!("this Delta table cannot be read: {what}")),
        KernelError::LogHistory(why) => {
            Error::invalid(format!("--as-of: its Delta log has no version for that time: {why}"))
        }
        other => Error::invalid(format!("its Delta log could not be read: {other}")),
    }
}
