//! What can be done with a place, on disk or in an object store. All calls block, and their errors name the place.

use std::{ops::Range, path::Path};

use bytes::Bytes;

use super::{
    backend::{Found, Links, Upload, Visit},
    cloud, cloud_listing, local,
    location::{Entry, Location},
};
use crate::error::{Error, Result};

const MOST_COLLISIONS: usize = 5;

impl Location {
    /// The file here, if there is one.
    pub fn stat(&self) -> Result<Option<Entry>> {
        self.dispatch(local::stat, cloud::stat)
    }

    /// Every file under this folder but those in hidden folders, in order; none if there is no such folder.
    pub fn list(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        self.walk("", Links::Follow, &mut |found| {
            if let Found::File(entry) = found {
                entries.push(entry);
            }
            Ok(())
        })?;
        entries.sort_by_cached_key(|entry| entry.location.segments());
        Ok(entries)
    }

    /// Visits all under this folder whose path within it begins with `start`, which has no slash.
    pub(crate) fn walk(&self, start: &str, links: Links, visit: Visit) -> Result<()> {
        match self {
            Location::Local(path) => local::walk(path, start, links, visit),
            Location::Cloud { bucket, key } => cloud_listing::walk(bucket, key, start, visit),
        }
        .map_err(|error| error.at(self))
    }

    /// The folders directly in this one whose names begin with `start`.
    pub(crate) fn folders(&self, start: &str) -> Result<Vec<Location>> {
        let on_disk = |path: &Path| {
            Ok(local::children(path, start)?.into_iter().filter(|child| child.is_dir()).map(Location::Local).collect())
        };
        self.dispatch(on_disk, |bucket, key| cloud_listing::folders(bucket, key, start))
    }

    /// The names of what is directly in this folder; in an object store, of the first thousand or so.
    pub(crate) fn first_names(&self) -> Result<Vec<String>> {
        let on_disk = |path: &Path| {
            Ok(local::children(path, "")?.into_iter().map(|child| Location::Local(child).name()).collect())
        };
        self.dispatch(on_disk, cloud_listing::first_names)
    }

    /// The whole file.
    pub fn read(&self) -> Result<Bytes> {
        let entry = self.stat()?.ok_or_else(|| Error::invalid("no such file").at(self))?;
        entry.read_range(0..entry.size)
    }

    /// Fails if a file could not be written here. It changes nothing, so it can be called before a job's work.
    pub fn check_writable(&self) -> Result<()> {
        self.dispatch(local::check_writable, cloud::check_writable)
    }

    /// Replaces the file in one step.
    pub fn put(&self, bytes: Bytes) -> Result<()> {
        self.dispatch(|path| local::put(path, &bytes, true), |bucket, key| cloud::put(bucket, key, bytes.clone(), true))
            .map(drop)
    }

    /// Creates the file in one step. False if one with other content is there.
    pub fn put_new(&self, bytes: Bytes) -> Result<bool> {
        let put = self.dispatch(
            |path| local::put(path, &bytes, false),
            |bucket, key| cloud::put(bucket, key, bytes.clone(), false),
        );
        if let Ok(true) = put {
            return put;
        }
        // A put whose reply was lost may have landed, and its retry then collides with it.
        self.read().map(|stored| stored == bytes).or(put)
    }

    /// Replaces the file if `is_entitled`, and if nobody has replaced it since that was asked.
    pub fn put_while(&self, bytes: Bytes, is_entitled: impl Fn() -> Result<()>) -> Result<()> {
        for _ in 0..MOST_COLLISIONS {
            let is_put = match self {
                Location::Local(path) => local::put_while(path, &bytes, &is_entitled),
                Location::Cloud { bucket, key } => cloud::put_while(bucket, key, bytes.clone(), &is_entitled),
            };
            if is_put.map_err(|error| error.at(self))? {
                return Ok(());
            }
        }
        Err(Error::transient("another writer keeps replacing it").at(self))
    }

    pub(crate) fn upload(&self) -> Result<Box<dyn Upload>> {
        self.dispatch(local::upload, cloud::upload)
    }

    /// The most that [`Self::upload`] can take.
    pub(crate) fn max_upload_bytes(&self) -> u64 {
        if matches!(self, Location::Local(_)) { u64::MAX } else { cloud::MAX_UPLOAD_BYTES }
    }

    /// Gives `target` this file's content without sending it through this process. This file may remain.
    pub(crate) fn promote(&self, target: &Location) -> Result<()> {
        match (self, target) {
            (Location::Local(from), Location::Local(to)) => local::rename(from, to),
            (Location::Cloud { bucket, key: from }, Location::Cloud { key: to, .. }) => cloud::copy(bucket, from, to),
            _ => Err(Error::invalid("it is in another store than its staged parts")),
        }
        .map_err(|error| error.at(target))
    }

    /// A missing file is no error. Of a link, only the link is removed.
    pub fn delete(&self) -> Result<()> {
        self.dispatch(local::delete, cloud::delete)
    }

    pub(crate) fn delete_folder(&self) -> Result<()> {
        self.dispatch(local::delete_folder, cloud::delete_folder)
    }

    fn dispatch<T>(
        &self,
        on_disk: impl FnOnce(&Path) -> Result<T>,
        in_cloud: impl FnOnce(&str, &str) -> Result<T>,
    ) -> Result<T> {
        match self {
            Location::Local(path) => on_disk(path),
            Location::Cloud { bucket, key } => in_cloud(bucket, key),
        }
        .map_err(|error| error.at(self))
    }
}

impl Entry {
    /// These bytes of the file, if it is still as it was listed.
    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(Error::invalid("the file is damaged or cut short").at(&self.location));
        }
        self.location
            .dispatch(|path| local::read(path, self, ranges), |bucket, key| cloud::read(bucket, key, self, ranges))
    }

    /// One range of the file.
    pub fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(&[range])?.remove(0))
    }
}
