//! Objects in S3, Google Cloud Storage and Azure, with settings from each provider's variables.

use std::{
    collections::HashMap,
    io::{self, Write},
    ops::Range,
    sync::{Arc, LazyLock, Mutex, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::{
    BackoffConfig, ClientConfigKey, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
    UpdateVersion, WriteMultipart,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    azure::{AzureConfigKey, MicrosoftAzureBuilder},
    gcp::{GoogleCloudStorageBuilder, GoogleConfigKey},
    path::Path,
};
use tokio::runtime::Runtime;

use crate::{
    Entry, Error, Location, Result,
    location::{Upload, changed_under_the_job},
};

/// Each request must end within the client's timeout, so large reads and writes go in pieces.
const PIECE_BYTES: u64 = 16 << 20;
const LIST_ATTEMPTS: usize = 4;
const CONCURRENT_PIECES: usize = 4;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("threads can be started")
});

fn connect(bucket: &str) -> Result<Arc<dyn ObjectStore>> {
    static STORES: LazyLock<Mutex<HashMap<String, Arc<dyn ObjectStore>>>> = LazyLock::new(Mutex::default);
    let mut stores = STORES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(store) = stores.get(bucket) {
        return Ok(store.clone());
    }
    let store = build(bucket).map_err(|error| Error::invalid(without_secrets(&error)))?;
    Ok(stores.entry(bucket.to_owned()).or_insert(store).clone())
}

fn build(bucket: &str) -> object_store::Result<Arc<dyn ObjectStore>> {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(4), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: usize::MAX, retry_timeout: Duration::from_secs(45) };
    // An endpoint is plain HTTP only if the user wrote it so.
    let http = ClientConfigKey::AllowHttp;
    Ok(match bucket.split_once(':').unwrap_or_default().0 {
        "s3" | "s3a" => {
            let builder = AmazonS3Builder::from_env().with_config(AmazonS3ConfigKey::Client(http), "true");
            Arc::new(builder.with_url(bucket).with_retry(retry).build()?)
        }
        "gs" => {
            let builder = GoogleCloudStorageBuilder::from_env().with_config(GoogleConfigKey::Client(http), "true");
            Arc::new(builder.with_url(bucket).with_retry(retry).build()?)
        }
        _ => {
            let builder = MicrosoftAzureBuilder::from_env().with_config(AzureConfigKey::Client(http), "true");
            Arc::new(builder.with_url(bucket).with_retry(retry).build()?)
        }
    })
}

/// A store's reply can echo the request's token, and a URL's query can be a signature.
fn without_secrets(error: &object_store::Error) -> String {
    let text = error.to_string();
    let (head, body) = text.split_once('<').unwrap_or((&text, ""));
    let code = body.split_once("Code>").and_then(|(_, rest)| rest.split_once('<')).unwrap_or_default().0;
    let words = head.split_whitespace().map(|word| word.split_once('?').map_or(word, |(bare, _)| bare));
    words.chain([code]).collect::<Vec<_>>().join(" ").trim().to_owned()
}

fn failure(error: object_store::Error) -> Error {
    use object_store::Error::*;
    let message = without_secrets(&error);
    // Listing reports every refusal as `Generic`, with the status only in its text.
    let has_status =
        |statuses: &[u16]| statuses.iter().any(|status| message.contains(&format!("status code: {status}")));
    match error {
        _ if matches!(error, PermissionDenied { .. } | Unauthenticated { .. }) || has_status(&[401, 403]) => {
            Error::invalid(format!("the store refused the credentials: {message}"))
        }
        NotFound { .. } | InvalidPath { .. } | NotSupported { .. } => Error::invalid(message),
        _ if has_status(&[301, 400, 404]) && !message.contains("RequestTimeout") => Error::invalid(message),
        _ => Error::transient(format!("the store failed: {message}")),
    }
}

fn open(bucket: &str, key: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
    Ok((connect(bucket)?, Path::parse(key).map_err(Error::invalid)?))
}

fn entry(bucket: &str, meta: ObjectMeta) -> Entry {
    let location = Location::Cloud { bucket: bucket.to_owned(), key: meta.location.into() };
    Entry { location, size: meta.size, version: meta.e_tag.unwrap_or_default() }
}

pub fn stat(bucket: &str, key: &str) -> Result<Option<Entry>> {
    let (store, path) = open(bucket, key)?;
    if key.is_empty() {
        return Ok(None);
    }
    match RUNTIME.block_on(store.head(&path)) {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        // Some stores answer for a folder with an empty object.
        other => Ok(Some(entry(bucket, other.map_err(failure)?)).filter(|entry| entry.size > 0)),
    }
}

pub fn list(bucket: &str, key: &str) -> Result<Vec<Entry>> {
    let (store, path) = open(bucket, key)?;
    let attempt =
        || RUNTIME.block_on(async { store.list(Some(&path)).map_ok(|meta| entry(bucket, meta)).try_collect().await });
    // The client repeats a failed request, but not a listing whose reply breaks off.
    let is_whole = |listed: &object_store::Result<_>| {
        !listed.as_ref().is_err_and(|error| error.to_string().contains("response body"))
    };
    std::iter::repeat_with(attempt).take(LIST_ATTEMPTS - 1).find(is_whole).unwrap_or_else(attempt).map_err(failure)
}

pub fn read(bucket: &str, key: &str, listed: &Entry, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let (store, path) = open(bucket, key)?;
    let (store, path) = (&store, &path);
    let if_match = &Some(listed.version.clone()).filter(|version| !version.is_empty());
    let whole = |range: Range<u64>| async move {
        let piece = |start: u64| async move {
            let range = Some((start..range.end.min(start + PIECE_BYTES)).into());
            store
                .get_opts(path, GetOptions { range, if_match: if_match.clone(), ..GetOptions::default() })
                .await?
                .bytes()
                .await
        };
        let pieces = futures::stream::iter((range.start..range.end).step_by(PIECE_BYTES as usize)).map(piece);
        let mut pieces: Vec<Bytes> = pieces.buffered(CONCURRENT_PIECES).try_collect().await?;
        Ok(if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() })
    };
    RUNTIME.block_on(object_store::coalesce_ranges(ranges, whole, 1 << 16)).map_err(|error| match error {
        object_store::Error::Precondition { .. } | object_store::Error::NotFound { .. } => changed_under_the_job(),
        other => failure(other),
    })
}

pub fn put(bucket: &str, key: &str, bytes: Bytes, replace: bool) -> Result<bool> {
    let (store, path) = open(bucket, key)?;
    if replace && bytes.len() as u64 > 2 * PIECE_BYTES {
        let mut upload = upload(bucket, key)?;
        bytes.chunks(PIECE_BYTES as usize).try_for_each(|piece| upload.write_all(piece))?;
        return upload.finish().map(|()| true);
    }
    let mode = if replace { PutMode::Overwrite } else { PutMode::Create };
    match RUNTIME.block_on(store.put_opts(&path, bytes.into(), mode.into())) {
        Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
        other => other.map(|_| true).map_err(failure),
    }
}

pub fn put_while(bucket: &str, key: &str, bytes: Bytes, is_entitled: &dyn Fn() -> Result<()>) -> Result<bool> {
    use object_store::Error::{AlreadyExists, NotFound, Precondition};
    let (store, path) = open(bucket, key)?;
    let mode = match RUNTIME.block_on(store.head(&path)) {
        Err(NotFound { .. }) => PutMode::Create,
        other => other
            .map(|meta| PutMode::Update(UpdateVersion { e_tag: meta.e_tag, version: meta.version }))
            .map_err(failure)?,
    };
    is_entitled()?;
    match RUNTIME.block_on(store.put_opts(&path, bytes.into(), mode.into())) {
        Err(AlreadyExists { .. } | Precondition { .. }) => Ok(false),
        other => other.map(|_| true).map_err(failure),
    }
}

pub fn copy(bucket: &str, from: &str, to: &str) -> Result<()> {
    let ((store, from), (_, to)) = (open(bucket, from)?, open(bucket, to)?);
    RUNTIME.block_on(store.copy(&from, &to)).map_err(failure)
}

pub fn delete(bucket: &str, key: &str) -> Result<()> {
    let (store, path) = open(bucket, key)?;
    match RUNTIME.block_on(store.delete(&path)) {
        Err(object_store::Error::NotFound { .. }) => Ok(()),
        other => other.map_err(failure),
    }
}

pub fn delete_folder(bucket: &str, key: &str) -> Result<()> {
    let (store, path) = open(bucket, key)?;
    let deleted = async {
        store
            .delete_stream(store.list(Some(&path)).map_ok(|meta| meta.location).boxed())
            .try_for_each(async |_| Ok(()))
            .await
    };
    RUNTIME.block_on(deleted).map_err(failure)
}

pub fn upload(bucket: &str, key: &str) -> Result<Box<dyn Upload>> {
    let (store, path) = open(bucket, key)?;
    let started = RUNTIME.block_on(store.put_multipart(&path)).map_err(failure)?;
    Ok(Box::new(Multipart(Some(WriteMultipart::new_with_chunk_size(started, PIECE_BYTES as usize)))))
}

/// Holds its writer until it is finished; dropped sooner, it aborts the upload.
struct Multipart(Option<WriteMultipart>);

impl Write for Multipart {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let writer = self.0.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let written = async { writer.wait_for_capacity(CONCURRENT_PIECES).await.map(|()| writer.write(bytes)) };
        RUNTIME.block_on(written).map(|()| bytes.len()).map_err(|error| io::Error::other(failure(error)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for Multipart {
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.0.take().map_or(Ok(()), |writer| RUNTIME.block_on(writer.finish()).map(drop).map_err(failure))
    }
}

impl Drop for Multipart {
    fn drop(&mut self) {
        if let Some(writer) = self.0.take() {
            _ = RUNTIME.block_on(writer.abort());
        }
    }
}
