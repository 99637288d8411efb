//! `--replace-partitions`: which of a folder's files go and which stay, and clearing up after a run that was killed.
//!
//! Before its first change, such a run lists its new files in the `_PROMOTING` marker. It deletes old files only once
//! all the new ones are in. So whichever run comes next can tell from the marker how to make those partitions whole.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Serialize;

use super::{
    manifest::{Listed, Manifest, is_part},
    old_files::{MANIFEST, old_files},
    partition,
};
use crate::{
    error::{Error, Result},
    format::footer::Footers,
    object::{backend::is_hidden, connections::concurrently, location::Location},
    table::listing::PROMOTING,
};

/// What became of the partitions of an output folder.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct PartitionCounts {
    /// Those that this run had rows for, and that were not there before.
    pub added: usize,
    /// Those that this run had rows for, and whose old files are gone.
    pub replaced: usize,
    /// Those that this run left as they were.
    pub kept: usize,
}

/// What a run does to the files that a folder has.
#[derive(Default)]
pub(super) struct Replacement {
    pub deleted: Vec<Location>,
    pub kept: Vec<Listed>,
    pub counts: PartitionCounts,
}

/// The marker's text: the run, and then a line for each of its new files.
pub(super) fn marker(run: &str, new: &[Listed]) -> String {
    new.iter().fold(run.to_owned(), |text, file| text + "\n" + &file.path)
}

/// The files that an interrupted run's marker lists; none if that run was replacing the whole folder.
/// `old` has the folder's files.
pub(super) fn interrupted(folder: &Location, old: &[Location]) -> Result<Option<Vec<String>>> {
    let marker = folder.join(PROMOTING);
    let text = old.contains(&marker).then(|| marker.read()).transpose()?;
    Ok(text.map(|text| String::from_utf8_lossy(&text).lines().skip(1).map(str::to_owned).collect()))
}

/// Fails unless the folder is partitioned by just these columns. Old rows would otherwise stay beside their successors.
pub(super) fn check_layout(folder: &Location, old: &[Location], columns: &[String]) -> Result<()> {
    if interrupted(folder, old)?.is_some_and(|files| files.is_empty()) {
        let why = "a run that replaces all of it was interrupted; run that again first";
        return Err(Error::invalid(why).at(folder));
    }
    let fits = |path: &str| {
        let keys = partition::parse(path).unwrap_or_default().into_iter().map(|(column, _)| column.to_lowercase());
        keys.eq(columns.iter().map(|column| column.to_lowercase()))
    };
    match old.iter().map(|file| path_within(folder, file)).find(|path| is_data(path) && !fits(path)) {
        None => Ok(()),
        Some(path) => Err(Error::invalid(format!(
            "it holds {path}, so it is not partitioned by {}; give its own columns as --partition-by, or choose another folder",
            columns.join(",")
        ))
        .at(folder)),
    }
}

/// Finishes an interrupted run if all its files are in, and otherwise undoes it. Returns the files that are left.
pub(super) fn recover(folder: &Location, old: Vec<Location>) -> Result<Vec<Location>> {
    let Some(listed) = interrupted(folder, &old)? else { return Ok(old) };
    let partitions: HashSet<_> = listed.iter().map(|path| values(path)).collect();
    let listed: HashSet<String> = listed.into_iter().collect();
    let is_listed = |file: &Location| listed.contains(&path_within(folder, file));
    let is_complete = old.iter().filter(|file| is_listed(file)).count() == listed.len();
    let goes = |file: &Location| match is_complete {
        true => !is_listed(file) && partitions.contains(&values(&path_within(folder, file))),
        false => is_listed(file),
    };
    concurrently(&old.into_iter().filter(goes).collect::<Vec<_>>(), Location::delete)?;
    old_files(folder)
}

/// Sorts the old files by whether one of the `new` ones is in their partition. It changes nothing.
pub(super) fn plan(folder: &Location, old: Vec<Location>, new: &[Listed]) -> Result<Replacement> {
    let manifest = folder.join(MANIFEST);
    let manifest = old.contains(&manifest).then(|| manifest.read()).transpose()?;
    let manifest: Manifest = manifest.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let known: HashMap<String, u64> =
        manifest.files.into_iter().filter(|file| is_part(&file.path)).map(|file| (file.path, file.rows)).collect();

    let written: BTreeSet<_> = new.iter().map(|file| values(&file.path)).collect();
    let (mut present, mut deleted, mut kept) = (BTreeSet::new(), Vec::new(), Vec::new());
    for file in old {
        let path = path_within(folder, &file);
        let partition = values(&path);
        // The markers at the top describe the whole folder, so they go too.
        if !path.contains('/') || written.contains(&partition) {
            deleted.push(file);
        } else if is_data(&path) {
            kept.push(path.clone());
        }
        present.extend(is_data(&path).then_some(partition));
    }

    let mut kept = concurrently(&kept, |path| {
        let rows = known.get(path).map_or_else(|| rows_in(&folder.join(path)), |&rows| Ok(rows))?;
        Ok(Listed { path: path.clone(), rows })
    })?;
    kept.sort_by(|a, b| a.path.cmp(&b.path));
    let replaced = present.intersection(&written).count();
    let counts = PartitionCounts { added: written.len() - replaced, replaced, kept: present.len() - replaced };
    Ok(Replacement { deleted, kept, counts })
}

fn rows_in(file: &Location) -> Result<u64> {
    let Some(entry) = file.stat()?.filter(|entry| entry.size > 0) else { return Ok(0) };
    Ok(Footers::default().get(&entry)?.metadata().file_metadata().num_rows().max(0) as u64)
}

fn path_within(folder: &Location, file: &Location) -> String {
    file.segments()[folder.segments().len()..].join("/")
}

fn is_data(path: &str) -> bool {
    path.ends_with(".parquet") && !path.rsplit('/').next().is_some_and(is_hidden)
}

/// The partition that a path lies in.
fn values(path: &str) -> Vec<String> {
    partition::parse(path).unwrap_or_default().into_iter().map(|(_, value)| value).collect()
}
