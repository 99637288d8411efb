//! A path or an object's URL, and what can be done with one. All calls block.

use std::{
    fmt,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::PathBuf,
    str::FromStr,
};

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, cloud, local};

const CLOUD_SCHEMES: [&str; 7] = ["s3", "s3a", "gs", "az", "azure", "abfs", "abfss"];
const MOST_COLLISIONS: usize = 5;
const STREAM_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Location {
    /// Absolute, so that workers find it too.
    Local(PathBuf),
    /// `bucket` is a URL such as `s3://logs`.
    Cloud { bucket: String, key: String },
}

/// A file as it was when listed. Reading it fails if it has changed since.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub location: Location,
    pub size: u64,
    /// An ETag, or a modification time.
    pub version: String,
}

/// A file that appears whole at `finish`, or not at all.
pub(crate) trait Upload: Write + Send {
    fn finish(self: Box<Self>) -> Result<()>;
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let local = |path: &str| {
            let absolute = std::path::absolute(path).map_err(|error| Error::invalid(format!("`{path}`: {error}")))?;
            Ok(Location::Local(absolute.components().collect()))
        };
        let Some((scheme, rest)) = text.split_once("://") else { return local(text) };
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        match scheme.to_lowercase().as_str() {
            "file" => local(rest),
            scheme if !CLOUD_SCHEMES.contains(&scheme) => {
                Err(Error::invalid(format!("{scheme}:// is not supported; give a path, s3://, gs:// or az://")))
            }
            _ if rest.split_once('@').is_some_and(|(user, _)| user.contains(':')) => {
                Err(Error::invalid("a URL must not hold credentials; set the provider's variables instead"))
            }
            scheme => {
                Ok(Location::Cloud { bucket: format!("{scheme}://{authority}"), key: key.trim_matches('/').to_owned() })
            }
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Local(path) => {
                let nearby = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
                nearby.filter(|path| !path.as_os_str().is_empty()).unwrap_or(path).display().fmt(f)
            }
            Location::Cloud { bucket, key } => write!(f, "{bucket}/{key}"),
        }
    }
}

impl Location {
    pub fn join(&self, relative: &str) -> Location {
        match self {
            Location::Local(path) => Location::Local(path.join(relative)),
            Location::Cloud { bucket, key } => Location::Cloud {
                bucket: bucket.clone(),
                key: format!("{key}/{relative}").trim_matches('/').to_owned(),
            },
        }
    }

    pub fn parent(&self) -> Option<Location> {
        match self {
            Location::Local(path) => path.parent().map(|parent| Location::Local(parent.to_owned())),
            Location::Cloud { key, .. } if key.is_empty() => None,
            Location::Cloud { bucket, key } => Some(Location::Cloud {
                bucket: bucket.clone(),
                key: key.rsplit_once('/').unwrap_or_default().0.to_owned(),
            }),
        }
    }

    pub fn segments(&self) -> Vec<String> {
        match self {
            Location::Local(path) => path.iter().map(|segment| segment.to_string_lossy().into_owned()).collect(),
            Location::Cloud { bucket, key } => std::iter::once(bucket.as_str())
                .chain(key.split('/').filter(|segment| !segment.is_empty()))
                .map(str::to_owned)
                .collect(),
        }
    }

    pub fn name(&self) -> String {
        self.segments().pop().unwrap_or_default()
    }

    /// Whether `other` is this or lies under it, links followed.
    pub fn holds(&self, other: &Location) -> bool {
        let real = |location: &Location| match location {
            Location::Local(path) => Location::Local(path.canonicalize().unwrap_or_else(|_| path.clone())).segments(),
            cloud => cloud.segments(),
        };
        real(other).starts_with(&real(self)) || other.segments().starts_with(&self.segments())
    }

    /// The file here, if there is one.
    pub fn stat(&self) -> Result<Option<Entry>> {
        self.dispatch(local::stat, cloud::stat)
    }

    /// Every file under this folder, in order; none if there is no such folder.
    pub fn list(&self) -> Result<Vec<Entry>> {
        let mut entries = self.dispatch(local::list, cloud::list)?;
        entries.sort_by_cached_key(|entry| entry.location.segments());
        Ok(entries)
    }

    pub fn read(&self) -> Result<Bytes> {
        let entry = self.stat()?.ok_or_else(|| Error::invalid("no such file").at(self))?;
        entry.read_range(0..entry.size)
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

    /// Gives `target` this file's content without sending it through this process. This file may remain.
    pub(crate) fn promote(&self, target: &Location) -> Result<()> {
        match (self, target) {
            (Location::Local(from), Location::Local(to)) => local::rename(from, to),
            (Location::Cloud { bucket, key: from }, Location::Cloud { key: to, .. }) => cloud::copy(bucket, from, to),
            _ => Err(Error::invalid("it is in another store than its staged parts")),
        }
        .map_err(|error| error.at(target))
    }

    /// A missing file is no error.
    pub fn delete(&self) -> Result<()> {
        self.dispatch(local::delete, cloud::delete)
    }

    pub(crate) fn delete_folder(&self) -> Result<()> {
        self.dispatch(local::delete_folder, cloud::delete_folder)
    }

    fn dispatch<T>(
        &self,
        on_disk: impl FnOnce(&std::path::Path) -> Result<T>,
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
    pub(crate) fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(Error::invalid("the file is damaged or cut short").at(&self.location));
        }
        self.location
            .dispatch(|path| local::read(path, self, ranges), |bucket, key| cloud::read(bucket, key, self, ranges))
    }

    pub(crate) fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(&[range])?.remove(0))
    }

    pub(crate) fn stream(&self) -> Stream {
        Stream { entry: self.clone(), position: 0, buffered: Bytes::new() }
    }
}

pub(crate) fn changed_under_the_job() -> Error {
    Error::transient("the file changed or vanished while the job ran")
}

pub(crate) struct Stream {
    entry: Entry,
    position: u64,
    buffered: Bytes,
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.buffered.is_empty() && self.position < self.entry.size {
            let end = self.entry.size.min(self.position + STREAM_BYTES);
            self.buffered = self.entry.read_range(self.position..end).map_err(io::Error::other)?;
        }
        let len = out.len().min(self.buffered.len());
        self.buffered.copy_to_slice(&mut out[..len]);
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Stream {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.entry.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        let target = target.ok_or_else(|| io::Error::other("the file is damaged or cut short"))?;
        let skipped = target.checked_sub(self.position).map_or(usize::MAX, |ahead| ahead as usize);
        self.buffered.advance(skipped.min(self.buffered.len()));
        self.position = target;
        Ok(target)
    }
}
