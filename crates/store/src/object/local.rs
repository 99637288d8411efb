//! Files on disk.

use std::{
    collections::HashSet,
    fs::{self, File, Metadata},
    io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use bytes::Bytes;

use super::{
    backend::{Found, Links, Upload, Visit, changed_under_the_job, is_hidden},
    location::{Entry, Location},
};
use crate::error::{Error, Result};

const MAX_DEPTH: usize = 32;

/// `ELOOP`, which has no stable `ErrorKind`.
const LOOP_OF_LINKS: i32 = if cfg!(target_os = "linux") { 40 } else { 62 };

fn failure(error: io::Error) -> Error {
    use ErrorKind::*;
    match error.kind() {
        NotFound | PermissionDenied | NotADirectory | IsADirectory | AlreadyExists | ReadOnlyFilesystem
        | InvalidFilename | InvalidInput | FileTooLarge | Unsupported => Error::invalid(error),
        _ if error.raw_os_error() == Some(LOOP_OF_LINKS) => Error::invalid(error),
        _ => Error::transient(error),
    }
}

fn unless_missing<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some).map_err(failure),
    }
}

fn entry(path: &Path, metadata: &Metadata) -> Entry {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    Entry { location: Location::Local(path.to_owned()), size: metadata.len(), version: modified.as_nanos().to_string() }
}

pub fn stat(path: &Path) -> Result<Option<Entry>> {
    match unless_missing(fs::metadata(path))? {
        Some(metadata) if metadata.is_file() => Ok(Some(entry(path, &metadata))),
        Some(metadata) if !metadata.is_dir() => {
            Err(Error::invalid("it is a pipe or a device; give a regular file, or - for standard input"))
        }
        _ => Ok(None),
    }
}

/// What is directly in a folder and has a name that begins with `start`, in order.
pub fn children(folder: &Path, start: &str) -> Result<Vec<PathBuf>> {
    let at_folder = |error: Error| error.at(Location::Local(folder.to_owned()));
    let mut paths = Vec::new();
    for child in unless_missing(fs::read_dir(folder)).map_err(at_folder)?.into_iter().flatten() {
        let child = child.map_err(failure).map_err(at_folder)?;
        if child.file_name().as_encoded_bytes().starts_with(start.as_bytes()) {
            paths.push(child.path());
        }
    }
    paths.sort();
    Ok(paths)
}

pub fn walk(root: &Path, start: &str, links: Links, visit: Visit) -> Result<()> {
    let mut followed = HashSet::new();
    let mut folders = vec![(root.to_owned(), 0)];
    while let Some((folder, depth)) = folders.pop() {
        if depth > MAX_DEPTH {
            return Err(Error::invalid(format!("folders nest more than {MAX_DEPTH} deep")));
        }
        for path in children(&folder, if depth == 0 { start } else { "" })? {
            let Some(own) = unless_missing(fs::symlink_metadata(&path))? else { continue };
            let is_link = own.is_symlink();
            let location = Location::Local(path.clone());
            let leads_back = |real: PathBuf| {
                folder.canonicalize().is_ok_and(|here| here.starts_with(&real)) || !followed.insert(real)
            };
            let found = match if is_link { fs::metadata(&path).ok() } else { Some(own) } {
                Some(metadata) if metadata.is_dir() && is_hidden(&location.name()) => Found::HiddenFolder(location),
                None => Found::Link(location),
                Some(_) if is_link && links == Links::Leave => Found::Link(location),
                Some(metadata) if !metadata.is_dir() => Found::File(entry(&path, &metadata)),
                Some(_) if is_link && path.canonicalize().is_ok_and(leads_back) => Found::RepeatedFolder(location),
                Some(_) => {
                    folders.push((path, depth + 1));
                    continue;
                }
            };
            visit(found)?;
        }
    }
    Ok(())
}

/// Makes and removes a file in the nearest folder that exists, so that nothing is left behind.
pub fn check_writable(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Err(Error::invalid("it is a folder, and a file is to be written"));
    }
    if is_device(path) {
        return Ok(());
    }
    let nearest = path.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(path);
    if !nearest.is_dir() {
        return Err(Error::invalid(format!("{} is not a folder", Location::Local(nearest.to_owned()))));
    }
    Draft::new(&nearest.join("probe")).map(drop)
}

pub fn read(path: &Path, listed: &Entry, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let mut file = unless_missing(File::open(path))?.ok_or_else(|| listed.vanished())?;
    let one = |range: &Range<u64>| {
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        file.seek(SeekFrom::Start(range.start))?;
        (&file).take(range.end - range.start).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    };
    let parts = ranges.iter().map(one).collect::<io::Result<_>>().map_err(failure)?;
    if listed.version != Entry::IMMUTABLE && entry(path, &file.metadata().map_err(failure)?) != *listed {
        return Err(changed_under_the_job());
    }
    Ok(parts)
}

/// Such as `/dev/null` or `/dev/stdout`. It is written to in place, since a rename would replace the device itself.
fn is_device(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|stream| path.starts_with(stream))
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

pub fn put(path: &Path, bytes: &[u8], replace: bool) -> Result<bool> {
    if is_device(path) {
        return fs::write(path, bytes).map(|()| true).map_err(failure);
    }
    let mut draft = Draft::new(path)?;
    draft.file.write_all(bytes).map_err(failure)?;
    draft.publish(replace)
}

/// A disk has no conditional rename, so the question is asked at the last moment before it.
pub fn put_while(path: &Path, bytes: &[u8], is_entitled: &dyn Fn() -> Result<()>) -> Result<bool> {
    let mut draft = Draft::new(path)?;
    draft.file.write_all(bytes).map_err(failure)?;
    draft.sync()?;
    is_entitled()?;
    draft.publish(true)
}

pub fn upload(path: &Path) -> Result<Box<dyn Upload>> {
    Ok(Box::new(Draft::new(path)?))
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    create_parent(to)?;
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let mut draft = Draft::new(to)?;
            io::copy(&mut File::open(from).map_err(failure)?, &mut draft.file).map_err(failure)?;
            draft.publish(true).map(drop)
        }
        other => other.map_err(failure),
    }
}

pub fn delete(path: &Path) -> Result<()> {
    unless_missing(fs::remove_file(path))?;
    // Partition folders go with their last file, as they do in an object store.
    let partitions = path
        .ancestors()
        .skip(1)
        .take_while(|folder| folder.file_name().is_some_and(|name| name.to_string_lossy().contains('=')));
    partitions.take_while(|folder| fs::remove_dir(folder).is_ok()).for_each(drop);
    Ok(())
}

pub fn delete_folder(path: &Path) -> Result<()> {
    unless_missing(fs::remove_dir_all(path)).map(drop)
}

fn create_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failure)
}

/// A hidden file beside its target, removed unless it is published.
struct Draft {
    file: BufWriter<File>,
    path: PathBuf,
    target: PathBuf,
}

impl Draft {
    fn new(target: &Path) -> Result<Self> {
        create_parent(target)?;
        let path = target.with_file_name(format!(".levelset-{}.tmp", uuid::Uuid::new_v4().simple()));
        Ok(Self { file: BufWriter::new(File::create_new(&path).map_err(failure)?), path, target: target.to_owned() })
    }

    fn sync(&mut self) -> Result<()> {
        self.file.flush().and_then(|()| self.file.get_ref().sync_data()).map_err(failure)
    }

    fn publish(&mut self, replace: bool) -> Result<bool> {
        self.sync()?;
        match if replace { fs::rename(&self.path, &self.target) } else { fs::hard_link(&self.path, &self.target) } {
            Err(error) if !replace && error.kind() == ErrorKind::AlreadyExists => Ok(false),
            other => other.map(|()| true).map_err(failure),
        }
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| io::Error::other(failure(error)))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush().map_err(|error| io::Error::other(failure(error)))
    }
}

impl Upload for Draft {
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.publish(true).map(drop)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
