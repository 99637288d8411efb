use std::fmt::Display;

use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Error>;

/// A failure whose kind survives the trip from a worker.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The flags, the credentials or the data are wrong.
    Invalid,
    /// Running again may help.
    Transient,
}

impl Error {
    pub fn invalid(message: impl Display) -> Self {
        Self { kind: ErrorKind::Invalid, message: message.to_string() }
    }

    pub fn transient(message: impl Display) -> Self {
        Self { kind: ErrorKind::Transient, message: message.to_string() }
    }

    /// Says where it happened, unless the message already does.
    pub fn at(self, place: impl Display) -> Self {
        let place = place.to_string();
        if self.message.starts_with(&place) { self } else { Self { message: format!("{place}: {self}"), ..self } }
    }

    /// A decoder's error is about the data, unless it wraps one of ours from the reader under it.
    pub(crate) fn from_decoder(error: &(dyn std::error::Error + 'static)) -> Self {
        let wrapped = std::iter::successors(Some(error), |error| error.source())
            .find_map(|error| error.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref::<Error>());
        wrapped.cloned().unwrap_or_else(|| Self::invalid(error))
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::from_decoder(&error)
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        Self::from_decoder(&error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::from_decoder(&error)
    }
}
