//! Reading, writing and deleting objects in S3, Google Cloud Storage and Azure.

use std::{
    io::{self, Write},
    ops::Range,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::{
    Error::{AlreadyExists, NotFound, Precondition},
    GetOptions, ObjectMeta, ObjectStoreExt, PutMode, UpdateVersion, WriteMultipart,
    client::HttpRequestBody,
    path::Path,
};

use super::{
    backend::{Upload, changed_under_the_job},
    cloud_listing::{self, Depth},
    connections::{Bucket, Connections, concurrently},
    failure::{failure, is_denied, is_unsupported},
    http::CopyStatus,
    location::{Entry, Location},
};
use crate::error::{Error, Result};

/// Large reads and writes go in pieces, which run side by side and are repeated singly.
const PIECE_BYTES: u64 = 16 << 20;
const CONCURRENT_PIECES: usize = 4;

/// S3 and Google take 10,000 pieces for one object, and Azure more.
pub const MAX_UPLOAD_BYTES: u64 = 10_000 * PIECE_BYTES;
const LONGEST_COPY: Duration = Duration::from_secs(600);

fn open(url: &str, key: &str) -> Result<(Bucket, Path)> {
    Ok((Connections::current().bucket(url)?, cloud_listing::path(key)?))
}

fn head(bucket: &Bucket, path: &Path) -> Result<Option<ObjectMeta>> {
    match bucket.wait(bucket.client.objects.head(path)) {
        Ok(meta) => Ok(Some(meta)),
        Err(NotFound { .. }) => Ok(None),
        Err(error) if is_denied(&error) && is_known_missing(bucket, path.as_ref()) => Ok(None),
        Err(error) => Err(failure("read", error)),
    }
}

/// Credentials for the prefix `team/*` are refused a HEAD of the folder `team`, and on S3 of any missing key.
/// They may still list.
fn is_known_missing(bucket: &Bucket, key: &str) -> bool {
    match cloud_listing::page(bucket, key, Depth::OneLevel, None) {
        Ok(page) => page.objects.iter().all(|object| object.key != key),
        Err(_) => cloud_listing::page(bucket, &format!("{key}/"), Depth::OneLevel, None).is_ok(),
    }
}

pub fn stat(url: &str, key: &str) -> Result<Option<Entry>> {
    let (bucket, path) = open(url, key)?;
    if key.is_empty() {
        return Ok(None);
    }
    let location = Location::Cloud { bucket: url.to_owned(), key: key.to_owned() };
    // Some stores answer for a folder with an empty object.
    let meta = head(&bucket, &path)?.filter(|meta| meta.size > 0);
    Ok(meta.map(|meta| Entry { location, size: meta.size, version: meta.e_tag.unwrap_or_default() }))
}

pub fn read(url: &str, key: &str, listed: &Entry, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let (bucket, path) = open(url, key)?;
    let (store, path) = (&bucket.client.objects, &path);
    let if_match = &Some(listed.version.clone()).filter(|version| !version.is_empty() && version != Entry::IMMUTABLE);
    let whole = |range: Range<u64>| async move {
        let piece = |start: u64| async move {
            let range = Some((start..range.end.min(start + PIECE_BYTES)).into());
            let options = GetOptions { range, if_match: if_match.clone(), ..GetOptions::default() };
            store.get_opts(path, options).await?.bytes().await
        };
        let pieces = futures::stream::iter((range.start..range.end).step_by(PIECE_BYTES as usize)).map(piece);
        let mut pieces: Vec<Bytes> = pieces.buffered(CONCURRENT_PIECES).try_collect().await?;
        Ok(if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() })
    };
    bucket.wait(object_store::coalesce_ranges(ranges, whole, 1 << 16)).map_err(|error| match error {
        Precondition { .. } => changed_under_the_job(),
        NotFound { .. } => listed.vanished(),
        other => failure("read", other),
    })
}

pub fn put(url: &str, key: &str, bytes: Bytes, replace: bool) -> Result<bool> {
    let (bucket, path) = open(url, key)?;
    if replace && bytes.len() as u64 > 2 * PIECE_BYTES {
        let mut upload = upload(url, key)?;
        bytes.chunks(PIECE_BYTES as usize).try_for_each(|piece| upload.write_all(piece))?;
        return upload.finish().map(|()| true);
    }
    let mode = if replace { PutMode::Overwrite } else { PutMode::Create };
    match bucket.wait(bucket.client.objects.put_opts(&path, bytes.into(), mode.into())) {
        Err(AlreadyExists { .. } | Precondition { .. }) if !replace => Ok(false),
        other => other.map(|_| true).map_err(|error| failure("write", error)),
    }
}

pub fn put_while(url: &str, key: &str, bytes: Bytes, is_entitled: &dyn Fn() -> Result<()>) -> Result<bool> {
    let (bucket, path) = open(url, key)?;
    let update = |meta: ObjectMeta| PutMode::Update(UpdateVersion { e_tag: meta.e_tag, version: meta.version });
    let mode = head(&bucket, &path)?.map_or(PutMode::Create, update);
    is_entitled()?;
    match bucket.wait(bucket.client.objects.put_opts(&path, bytes.into(), mode.into())) {
        Err(AlreadyExists { .. } | Precondition { .. }) => Ok(false),
        other => other.map(|_| true).map_err(|error| failure("write", error)),
    }
}

/// Begins an upload in pieces and gives it up. That needs the permission to write, and changes no object.
pub fn check_writable(url: &str, key: &str) -> Result<()> {
    let (bucket, path) = open(url, key)?;
    // Azurite takes an unfinished upload for an object, and would refuse to create the real one. So use a name beside it.
    let path = if bucket.client.is_azure { open(url, &format!("{key}.levelset-check"))?.1 } else { path };
    let begun = bucket.wait(async {
        let mut upload = bucket.client.objects.put_multipart(&path).await?;
        // Azure hears of an upload only with its first piece, and forgets one that is never completed.
        if bucket.client.is_azure {
            upload.put_part(Bytes::from_static(b" ").into()).await?;
        }
        _ = upload.abort().await;
        Ok(())
    });
    match begun {
        Err(error) if !is_unsupported(&error) => Err(failure("write", error)),
        _ => Ok(()),
    }
}

pub fn copy(url: &str, from: &str, to: &str) -> Result<()> {
    let (bucket, to) = open(url, to)?;
    match bucket.wait(bucket.client.objects.copy(&cloud_listing::path(from)?, &to)) {
        Ok(()) if !bucket.client.is_azure => Ok(()),
        // Azure answers a repeated request with a conflict while the first is still being copied.
        Ok(()) | Err(AlreadyExists { .. }) if bucket.client.is_azure => await_copy(&bucket, &to),
        other => other.map_err(|error| failure("copy", error)),
    }
}

/// Azure may accept a copy and make it later. Until then the target is empty, and the source must stay.
fn await_copy(bucket: &Bucket, target: &Path) -> Result<()> {
    let began = Instant::now();
    loop {
        let (status, mut options) = (CopyStatus::default(), GetOptions { head: true, ..GetOptions::default() });
        options.extensions.insert(status.clone());
        bucket.wait(bucket.client.objects.get_opts(target, options)).map_err(|error| failure("read", error))?;
        match status.0.get().map(String::as_str) {
            None | Some("success") => return Ok(()),
            Some("pending") if began.elapsed() < LONGEST_COPY => {
                std::thread::sleep(began.elapsed().clamp(Duration::from_millis(50), Duration::from_secs(2)));
            }
            Some(status) => return Err(Error::transient(format!("the store did not finish a copy: it is {status}"))),
        }
    }
}

pub fn delete(url: &str, key: &str) -> Result<()> {
    delete_keys(url, &[key.to_owned()])
}

pub fn delete_folder(url: &str, key: &str) -> Result<()> {
    delete_keys(url, &cloud_listing::keys(url, key)?)
}

fn delete_keys(url: &str, keys: &[String]) -> Result<()> {
    let bucket = Connections::current().bucket(url)?;
    let paths: Vec<Path> = keys.iter().map(|key| cloud_listing::path(key)).collect::<Result<_>>()?;
    let deleted = bucket.client.objects.delete_stream(futures::stream::iter(paths.clone()).map(Ok).boxed());
    let results: Vec<_> = bucket.wait(deleted.collect());
    match results.into_iter().filter_map(|result| result.err()).find(|error| !matches!(error, NotFound { .. })) {
        None => Ok(()),
        Some(error) if is_unsupported(&error) => concurrently(&paths, |path| delete_singly(&bucket, path)).map(drop),
        Some(error) => Err(failure("delete", error)),
    }
}

/// `object_store` deletes only in bulk, which some stores lack.
fn delete_singly(bucket: &Bucket, path: &Path) -> Result<()> {
    let signed = bucket.client.signer.signed_url(http::Method::DELETE, path, Duration::from_secs(900));
    let url = bucket.wait(signed).map_err(|error| failure("delete", error))?;
    let request = http::Request::delete(url.as_str()).body(HttpRequestBody::empty()).map_err(Error::invalid)?;
    let client = bucket.client.connector.client().ok_or_else(|| Error::invalid("the store has no client"))?;
    let reply = bucket.wait(client.execute(request));
    match reply.map_err(|error| Error::transient(format!("the store failed: {error}")))?.status().as_u16() {
        200..300 | 404 => Ok(()),
        401 | 403 => Err(Error::invalid("the store refused the credentials, or they lack permission to delete")),
        status @ (408 | 429 | 500..) => Err(Error::transient(format!("the store failed to delete: status {status}"))),
        status => Err(Error::invalid(format!("the store refused to delete: status {status}"))),
    }
}

pub fn upload(url: &str, key: &str) -> Result<Box<dyn Upload>> {
    let (bucket, path) = open(url, key)?;
    let started = bucket.wait(bucket.client.objects.put_multipart(&path)).map_err(|error| failure("write", error))?;
    let writer = Some(WriteMultipart::new_with_chunk_size(started, PIECE_BYTES as usize));
    Ok(Box::new(Multipart { writer, bucket }))
}

/// Holds its writer until it is finished; dropped sooner, it aborts the upload.
struct Multipart {
    writer: Option<WriteMultipart>,
    bucket: Bucket,
}

impl Write for Multipart {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let writer = self.writer.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let written = async { writer.wait_for_capacity(CONCURRENT_PIECES).await.map(|()| writer.write(bytes)) };
        self.bucket.wait(written).map(|()| bytes.len()).map_err(|error| io::Error::other(failure("write", error)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for Multipart {
    fn finish(mut self: Box<Self>) -> Result<()> {
        let Some(writer) = self.writer.take() else { return Ok(()) };
        self.bucket.wait(writer.finish()).map(drop).map_err(|error| failure("write", error))
    }
}

impl Drop for Multipart {
    fn drop(&mut self) {
        if let Some(writer) = self.writer.take() {
            _ = self.bucket.wait(writer.abort());
        }
    }
}
