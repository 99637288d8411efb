//! What every format's reader takes and gives.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::RecordBatch;

use crate::error::{Error, Result};

/// The most rows that are worked on at a time.
pub const BATCH_ROWS: usize = 1 << 13;

/// A file's rows, in order. It owns what it needs, each call may block, and it ends after an error.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A column to read. Text that is only grouped by may stay in its dictionary.
#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub name: String,
    pub keep_dictionary: bool,
}

/// Calls `next` until it gives nothing or fails.
pub(crate) fn batches(mut next: impl FnMut() -> Result<Option<RecordBatch>> + Send + 'static) -> Batches {
    let mut has_failed = false;
    let until_failure = move || if has_failed { None } else { next().inspect_err(|_| has_failed = true).transpose() };
    Box::new(std::iter::from_fn(until_failure).fuse())
}

/// Runs a call into Arrow's or Parquet's decoder, which can panic on damaged bytes.
///
/// Keep our own code out of `decode`, so that a fault of ours is not blamed on the file.
pub(crate) fn decoding<T, E: Into<Error>>(decode: impl FnOnce() -> std::result::Result<T, E>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).map_err(Error::from_decoder_panic)?.map_err(Into::into)
}
