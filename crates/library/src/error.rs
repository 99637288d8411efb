//! Why a job did not finish.

use levelset_store::ErrorKind;

/// Why a job did not finish. A failed job publishes nothing partial.
///
/// Messages are for people. They name a config's field as its flag, such as `--holdout-where` for `holdout_where`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config, the credentials or the data are wrong. Running again will not help.
    #[error("{0}")]
    Invalid(String),
    /// The store or the workers failed, or an input changed under the job. Running again may help.
    #[error("{0}")]
    Transient(String),
    /// The job's [`Canceller`](crate::Canceller) stopped it.
    #[error("the job was cancelled")]
    Cancelled,
}

#[doc(hidden)]
impl From<levelset_store::Error> for Error {
    fn from(error: levelset_store::Error) -> Self {
        match error.kind {
            ErrorKind::Invalid => Self::Invalid(error.message),
            ErrorKind::Transient => Self::Transient(error.message),
        }
    }
}
