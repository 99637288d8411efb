//! Iceberg tables. The iceberg crate reads the metadata and says which delete files apply to which data file.

mod catalog;
mod columns;
mod deletes;
mod storage;

use std::sync::Arc;

use futures::TryStreamExt;
use iceberg::{
    TableIdent,
    scan::FileScanTask,
    spec::{DataFileFormat, SnapshotRef, TableMetadata},
    table::{StaticTable, Table},
};
use levelset_store::{Error, InputFile, Location, Result};
use tokio::runtime::Runtime;

use self::storage::{Storage, failure};
use crate::request::{AsOf, Request, Snapshot, data_file, immutable};

/// `name` is `NAMESPACE.TABLE`.
pub(crate) fn from_catalog(name: &str, request: &Request) -> Result<Snapshot> {
    let (runtime, storage) = (runtime()?, Storage::new());
    let table = runtime.block_on(catalog::load(name, request.catalog, &storage))?;
    read(&table, &storage, request, &runtime)
}

pub(crate) fn from_folder(folder: &Location, request: &Request) -> Result<Snapshot> {
    from_metadata_file(&latest_metadata_file(&folder.join("metadata"))?, request)
}

pub(crate) fn from_metadata_file(file: &Location, request: &Request) -> Result<Snapshot> {
    let (runtime, mut storage) = (runtime()?, Storage::new());
    let metadata = runtime.block_on(TableMetadata::read_from(&storage.file_io(), file.to_string())).map_err(failure)?;
    if let Some(root) = file.parent().filter(|folder| folder.name() == "metadata").and_then(|folder| folder.parent()) {
        storage.relocate(metadata.location(), root);
    }
    let name = TableIdent::from_strs(["static", "table"]).map_err(failure)?;
    let table = runtime.block_on(StaticTable::from_metadata(metadata, name, storage.file_io())).map_err(failure)?;
    read(&table.into_table(), &storage, request, &runtime)
}

fn runtime() -> Result<Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().map_err(Error::transient)
}

/// The file that `version-hint.text` names, or else the one of the highest number.
fn latest_metadata_file(folder: &Location) -> Result<Location> {
    let listed: Vec<Location> = folder.list()?.into_iter().map(|entry| entry.location).collect();
    let hint = listed.iter().find(|file| file.name() == "version-hint.text").map(Location::read).transpose()?;
    // A hint that is a number may lag behind, since a commit writes it last.
    let named = hint.map(|hint| format!("{}.metadata.json", String::from_utf8_lossy(&hint).trim()));
    if let Some(file) = listed.iter().find(|file| Some(file.name()) == named) {
        return Ok(file.clone());
    }
    let number = |file: &Location| {
        let name = Some(file.name()).filter(|name| name.trim_end_matches(".gz").ends_with(".metadata.json"))?;
        name.trim_start_matches('v').split(['-', '.']).next()?.parse::<u64>().ok()
    };
    let highest = listed.iter().filter_map(number).max().ok_or_else(|| Error::invalid("it has no metadata file"))?;
    match Vec::from_iter(listed.iter().filter(|file| number(file) == Some(highest)))[..] {
        [only] => Ok(only.clone()),
        _ => Err(Error::invalid(format!(
            "several metadata files have the number {highest}, and only the catalog knows which was committed; \
             name one, or give iceberg://NAMESPACE.TABLE and --catalog"
        ))),
    }
}

fn read(table: &Table, storage: &Storage, request: &Request, runtime: &Runtime) -> Result<Snapshot> {
    let metadata = table.metadata();
    let snapshot = snapshot(metadata, request.as_of)?;
    let then = snapshot.schema(metadata).map_err(failure)?;
    // Columns may have changed since the latest rows were written.
    let is_latest = metadata.current_snapshot_id() == Some(snapshot.snapshot_id());
    let schema = if is_latest { metadata.current_schema() } else { &then };
    let declared = Arc::new(columns::declared(schema, metadata)?);

    let mut scan = table.scan().snapshot_id(snapshot.snapshot_id()).select_empty();
    let filter = (request.filter)(&declared.schema);
    if let Some(predicate) = filter.and_then(|filter| columns::predicate(&filter, schema, &then)) {
        scan = scan.with_filter(predicate);
    }
    let plan = async { scan.build()?.plan_files().await?.try_collect().await };
    let tasks: Vec<FileScanTask> = runtime.block_on(plan).map_err(failure)?;

    let root = storage.locate(metadata.location())?;
    let file = |task: &FileScanTask| {
        check_readable(task.data_file_format(), task.key_metadata().is_some())?;
        let entry = immutable(storage.locate(task.data_file_path())?, task.file_size_in_bytes());
        let partitions = columns::constants(task, schema)?;
        Ok(InputFile { partitions, declared: Some(declared.clone()), ..data_file(&root, entry) })
    };
    let mut files = tasks.iter().map(file).collect::<Result<Vec<_>>>()?;
    for delete in tasks.iter().flat_map(FileScanTask::deletes).filter(|delete| delete.content_offset.is_none()) {
        check_readable(delete.file_format, delete.key_metadata.is_some())?;
    }
    let deleted = deletes::deleted_rows(&tasks, &files, metadata, storage)?;
    files.iter_mut().zip(deleted).for_each(|(file, rows)| file.deleted = rows.into());
    Ok(Snapshot::new("iceberg", &root, snapshot.snapshot_id(), files))
}

fn snapshot(metadata: &TableMetadata, as_of: Option<AsOf>) -> Result<&SnapshotRef> {
    let id = match as_of {
        None => {
            metadata.current_snapshot_id().ok_or_else(|| Error::invalid("there are no rows: the table is empty"))?
        }
        Some(AsOf::Version(id)) => id,
        Some(AsOf::Time(time)) => {
            let current = metadata.history().iter().rfind(|entry| entry.timestamp_ms <= time);
            current.ok_or_else(|| Error::invalid("--as-of: the table keeps no snapshot that old"))?.snapshot_id
        }
    };
    metadata.snapshot_by_id(id).ok_or_else(|| Error::invalid(format!("--as-of: the table has no snapshot {id}")))
}

fn check_readable(format: DataFileFormat, is_encrypted: bool) -> Result<()> {
    match format {
        _ if is_encrypted => Err(Error::invalid("this Iceberg table has encrypted files, which cannot be read")),
        DataFileFormat::Parquet => Ok(()),
        other => Err(Error::invalid(format!("this Iceberg table has {other} files, and only Parquet can be read"))),
    }
}
