//! Iceberg's three kinds of delete, all turned into the numbers of the deleted rows. Each delete file is read once.

use std::{collections::BTreeMap, sync::Arc};

use arrow::{
    array::{ArrayRef, AsArray, StringArray, new_null_array},
    compute::cast,
    datatypes::{DataType, Field, UInt64Type},
    row::{RowConverter, SortField},
};
use foldhash::{HashMap, HashSet};
use iceberg::{
    scan::{FileScanTask, FileScanTaskDeleteFile as DeleteFile},
    spec::{DataContentType, NestedField, TableMetadata},
};
use levelset_store::{
    Entry, Error, InputFile, Result, concurrently,
    read::{Footers, read_columns},
    values,
};
use roaring::RoaringTreemap;

use super::{columns, storage::Storage};
use crate::request::immutable;

const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

/// For each task, whose data file is the one at the same position in `files`.
pub(super) fn deleted_rows(
    tasks: &[FileScanTask],
    files: &[InputFile],
    metadata: &TableMetadata,
    storage: &Storage,
) -> Result<Vec<RoaringTreemap>> {
    let entry = |file: &DeleteFile| storage.locate(&file.file_path).map(|at| immutable(at, file.file_size_in_bytes));
    let (mut positions, mut equalities) = (BTreeMap::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
    for file in tasks.iter().flat_map(FileScanTask::deletes).filter(|file| file.content_offset.is_none()) {
        match file.equality_ids.as_ref().filter(|_| file.file_type == DataContentType::EqualityDeletes) {
            Some(ids) => equalities.entry(ids).or_default().insert(file.file_path.as_str(), entry(file)?),
            None => positions.insert(file.file_path.as_str(), entry(file)?),
        };
    }
    let by_data_file = concurrently(&Vec::from_iter(positions.values()), |file| read_positions(file))?;
    let positions: HashMap<&str, _> = positions.into_keys().zip(by_data_file).collect();
    let equalities = equalities.into_iter().map(|(ids, files)| EqualityDeletes::read(ids, files, metadata));
    let equalities = equalities.collect::<Result<Vec<_>>>()?;

    concurrently(&Vec::from_iter(tasks.iter().zip(files)), |&(task, data)| {
        let mut deleted = RoaringTreemap::new();
        for file in task.deletes() {
            if let Some((start, length)) = file.content_offset.zip(file.content_size_in_bytes) {
                deleted |= read_vector(&entry(file)?, start as u64, length as u64)?;
            }
            if let Some(rows) = positions.get(file.file_path.as_str()).and_then(|all| all.get(task.data_file_path())) {
                deleted |= rows;
            }
        }
        for deletes in &equalities {
            deleted |= deletes.matches(task, data)?;
        }
        Ok(deleted)
    })
}

/// A deletion vector is its length, a magic number, a Roaring bitmap, and a checksum of those two.
fn read_vector(file: &Entry, start: u64, length: u64) -> Result<RoaringTreemap> {
    let blob = file.read_range(start..start.saturating_add(length))?;
    let decode = || {
        let (body, checksum) = blob.get(4..)?.split_last_chunk()?;
        let bitmap =
            body.strip_prefix(&VECTOR_MAGIC).filter(|_| crc32fast::hash(body) == u32::from_be_bytes(*checksum))?;
        RoaringTreemap::deserialize_from(bitmap).ok()
    };
    decode().ok_or_else(|| Error::invalid("this deletion vector is damaged").at(&file.location))
}

/// By the path of the data file.
fn read_positions(file: &Entry) -> Result<HashMap<String, RoaringTreemap>> {
    let mut deleted = HashMap::<String, RoaringTreemap>::default();
    let names = ["file_path", "pos"].map(str::to_owned);
    for batch in read_columns(file, &names, &Footers::default())? {
        let batch = batch?;
        let [Some(paths), Some(rows)] = names.each_ref().map(|name| batch.column_by_name(name)) else {
            return Err(Error::invalid("this file of position deletes lacks its columns").at(&file.location));
        };
        let (paths, rows) = (values::texts(paths)?, cast(rows, &DataType::UInt64)?);
        for (path, &row) in paths.as_string::<i32>().iter().flatten().zip(rows.as_primitive::<UInt64Type>().values()) {
            match deleted.get_mut(path) {
                Some(rows) => _ = rows.insert(row),
                None => _ = deleted.insert(path.to_owned(), RoaringTreemap::from([row])),
            }
        }
    }
    Ok(deleted)
}

/// All the files that delete rows by the values of one set of columns.
struct EqualityDeletes<'a> {
    columns: Vec<Field>,
    footers: Footers,
    converter: RowConverter,
    /// The position of each file, by its path.
    files: HashMap<&'a str, u32>,
    /// For each deleted key, the files that have it. A file applies only to data that is older than it.
    keys: HashMap<Box<[u8]>, Vec<u32>>,
}

impl<'a> EqualityDeletes<'a> {
    fn read(ids: &[i32], files: BTreeMap<&'a str, Entry>, metadata: &TableMetadata) -> Result<Self> {
        // The column may have been dropped since.
        let column = |id: &i32| {
            let schemas = std::iter::once(metadata.current_schema()).chain(metadata.schemas_iter());
            let found = schemas.filter_map(|schema| schema.as_struct().field_by_id(*id)).next();
            found
                .map(|column| &**column)
                .ok_or_else(|| Error::invalid("equality deletes on a nested column cannot be read"))
        };
        let key: Vec<&NestedField> = ids.iter().map(column).collect::<Result<_>>()?;
        let columns = key.iter().map(|column| columns::field(column)).collect::<Result<Vec<_>>>()?;
        let mut deletes = Self {
            footers: Footers::new(Some(columns::mapping(key.into_iter(), metadata)?)),
            converter: RowConverter::new(
                columns.iter().map(|column| SortField::new(column.data_type().clone())).collect(),
            )?,
            columns,
            files: files.keys().copied().zip(0..).collect(),
            keys: HashMap::default(),
        };
        let mut keys = HashMap::<Box<[u8]>, Vec<u32>>::default();
        for (file, position) in files.values().zip(0..) {
            deletes.each_key(file, &[], |_, key| keys.entry(key.into()).or_default().push(position))?;
        }
        deletes.keys = keys;
        Ok(deletes)
    }

    fn matches(&self, task: &FileScanTask, data: &InputFile) -> Result<RoaringTreemap> {
        let applying = task.deletes().iter().filter_map(|file| self.files.get(file.file_path.as_str()));
        let (applying, mut deleted): (HashSet<&u32>, _) = (applying.collect(), RoaringTreemap::new());
        if !applying.is_empty() {
            self.each_key(&data.entry, &data.partitions, |row, key| {
                if self.keys.get(key).is_some_and(|files| files.iter().any(|file| applying.contains(file))) {
                    deleted.insert(row);
                }
            })?;
        }
        Ok(deleted)
    }

    /// Visits each row's number and key. `constants` stand for columns that the file lacks.
    fn each_key(
        &self,
        file: &Entry,
        constants: &[(String, Option<String>)],
        mut visit: impl FnMut(u64, &[u8]),
    ) -> Result<()> {
        let (names, mut first) = (Vec::from_iter(self.columns.iter().map(|column| column.name().clone())), 0);
        for batch in read_columns(file, &names, &self.footers)? {
            let batch = batch?;
            let absent = |name: &String| -> ArrayRef {
                match constants.iter().find(|(key, _)| key == name) {
                    Some((_, value)) => Arc::new(StringArray::from(vec![value.as_deref(); batch.num_rows()])),
                    None => new_null_array(&DataType::Null, batch.num_rows()),
                }
            };
            let column = |column: &Field| {
                let stored = batch.column_by_name(column.name()).cloned().unwrap_or_else(|| absent(column.name()));
                values::conform(&stored, column.data_type(), false)
            };
            let keys = self.converter.convert_columns(&self.columns.iter().map(column).collect::<Result<Vec<_>>>()?)?;
            keys.iter().zip(first..).for_each(|(key, row)| visit(row, key.data()));
            first += batch.num_rows() as u64;
        }
        Ok(())
    }
}
