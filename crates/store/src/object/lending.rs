//! A place as the `object_store` crate sees it, for libraries that read a table's log themselves.

use std::sync::Arc;

use object_store::{ObjectStore, local::LocalFileSystem};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::{client::Client, failure::failure, location::Location};
use crate::error::{Error, Result};

impl Location {
    /// A client for this folder's store, and the folder's URL. The client is new, since a pooled connection dies with
    /// the runtime that opened it.
    pub fn as_object_store(&self) -> Result<(Arc<dyn ObjectStore>, Url)> {
        let unnamed = || Error::invalid("no URL can name this folder").at(self);
        match self.resolved() {
            Location::Local(path) => {
                Ok((Arc::new(LocalFileSystem::new()), Url::from_directory_path(path).map_err(|()| unnamed())?))
            }
            Location::Cloud { .. } => {
                let segments = self.segments();
                let mut url = Url::parse(&segments[0]).map_err(|_| unnamed())?;
                url.path_segments_mut().map_err(|()| unnamed())?.extend(&segments[1..]).push("");
                Ok((Client::new(&segments[0])?.objects, url))
            }
        }
    }

    /// The place that a percent-encoded URL names.
    pub fn from_url(url: &Url) -> Result<Self> {
        match url.to_file_path() {
            Ok(path) if url.scheme() == "file" => Ok(Location::Local(path)),
            _ => format!("{}{}", &url[..Position::BeforePath], percent_decode_str(url.path()).decode_utf8_lossy())
                .parse(),
        }
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        failure("read", error)
    }
}
