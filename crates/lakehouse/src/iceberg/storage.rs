//! The iceberg crate's way to files, through our own stores. It only reads.

use std::{ops::Range, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use iceberg::{
    ErrorKind,
    io::{self, FileIO, FileIOBuilder, FileMetadata, FileRead, FileWrite, StorageConfig, StorageFactory},
};
use levelset_store::{Connections, Entry, Error, Location, Result};
use serde::{Deserialize, Serialize};

/// The iceberg crate wants to be able to serialise it, but does not here.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Storage {
    #[serde(skip)]
    connections: Connections,
    /// The location that a table's metadata has, and where the table was found.
    moved: Option<(String, Location)>,
}

impl Storage {
    pub fn new() -> Self {
        Self { connections: Connections::current(), moved: None }
    }

    /// Iceberg's paths are absolute, so those of a table that was copied still name the original.
    pub fn relocate(&mut self, recorded: &str, found: Location) {
        self.moved = Some((recorded.trim_end_matches('/').to_owned(), found));
    }

    pub fn file_io(&self) -> FileIO {
        FileIOBuilder::new(Arc::new(self.clone())).build()
    }

    /// The place of a path in the table's metadata. Such paths are not percent-encoded.
    pub fn locate(&self, path: &str) -> Result<Location> {
        if let Some((recorded, found)) = &self.moved
            && let Some(within) = path.strip_prefix(recorded).filter(|rest| rest.is_empty() || rest.starts_with('/'))
        {
            return Ok(within.strip_prefix('/').map_or_else(|| found.clone(), |within| found.join(within)));
        }
        // Hadoop writes `file:/data`.
        path.strip_prefix("file:").filter(|rest| !rest.starts_with("//")).unwrap_or(path).parse()
    }

    /// Runs a blocking call on a file, which must exist.
    async fn on_file<T: Send + 'static>(
        &self,
        path: &str,
        call: impl FnOnce(Entry) -> Result<T> + Send + 'static,
    ) -> iceberg::Result<T> {
        let (connections, location) = (self.connections.clone(), self.locate(path).map_err(wrapped)?);
        let work = move || {
            let _entered = connections.enter();
            call(
                location
                    .stat()?
                    .ok_or_else(|| Error::invalid("the table needs this file, and it is missing").at(&location))?,
            )
        };
        tokio::task::spawn_blocking(work).await.map_err(Error::bug).flatten().map_err(wrapped)
    }
}

impl std::fmt::Debug for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}

fn wrapped(error: Error) -> iceberg::Error {
    iceberg::Error::new(ErrorKind::Unexpected, error.message.clone()).with_source(error)
}

fn read_only<T>() -> iceberg::Result<T> {
    Err(iceberg::Error::new(ErrorKind::FeatureUnsupported, "levelset does not write to tables"))
}

/// Our own error if it is among the causes, since that knows whether trying again can help.
pub(super) fn failure(error: iceberg::Error) -> Error {
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        Some(ours) => ours.clone(),
        None => Error::invalid(format!("this Iceberg table cannot be read: {:.500}", error.to_string())),
    }
}

#[typetag::serde]
impl StorageFactory for Storage {
    fn build(&self, _: &StorageConfig) -> iceberg::Result<Arc<dyn io::Storage>> {
        Ok(Arc::new(self.clone()))
    }
}

struct Reader(Storage, String);

#[async_trait]
impl FileRead for Reader {
    async fn read(&self, range: Range<u64>) -> iceberg::Result<Bytes> {
        self.0.on_file(&self.1, |file| file.read_range(range)).await
    }
}

#[async_trait]
#[typetag::serde]
impl io::Storage for Storage {
    async fn exists(&self, path: &str) -> iceberg::Result<bool> {
        self.on_file(path, |_| Ok(true)).await
    }

    async fn metadata(&self, path: &str) -> iceberg::Result<FileMetadata> {
        self.on_file(path, |file| Ok(FileMetadata { size: file.size })).await
    }

    async fn read(&self, path: &str) -> iceberg::Result<Bytes> {
        self.on_file(path, |file| file.read_range(0..file.size)).await
    }

    async fn reader(&self, path: &str) -> iceberg::Result<Box<dyn FileRead>> {
        Ok(Box::new(Reader(self.clone(), path.to_owned())))
    }

    fn new_input(&self, path: &str) -> iceberg::Result<io::InputFile> {
        Ok(io::InputFile::new(Arc::new(self.clone()), path.to_owned()))
    }

    async fn write(&self, _: &str, _: Bytes) -> iceberg::Result<()> {
        read_only()
    }

    async fn writer(&self, _: &str) -> iceberg::Result<Box<dyn FileWrite>> {
        read_only()
    }

    async fn delete(&self, _: &str) -> iceberg::Result<()> {
        read_only()
    }

    async fn delete_prefix(&self, _: &str) -> iceberg::Result<()> {
        read_only()
    }

    async fn delete_stream(&self, _: BoxStream<'static, String>) -> iceberg::Result<()> {
        read_only()
    }

    fn new_output(&self, _: &str) -> iceberg::Result<io::OutputFile> {
        read_only()
    }
}
