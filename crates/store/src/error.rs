use std::{any::Any, fmt::Display};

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

    /// A fault of ours. Running again would meet it again.
    pub fn bug(message: impl Display) -> Self {
        Self::invalid(format_args!("this is a bug in levelset: {message}"))
    }

    /// A panic in our own code.
    pub fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        Self::bug(panic_message(&*panic))
    }

    /// A panic in Arrow's or Parquet's decoder, which damaged bytes can cause.
    pub fn from_decoder_panic(panic: Box<dyn Any + Send>) -> Self {
        Self::invalid(format_args!("it could not be decoded, and may be damaged: {:.200}", panic_message(&*panic)))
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

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no reason given")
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
