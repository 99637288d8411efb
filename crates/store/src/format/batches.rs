//! What every format's reader takes and gives.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::{
    array::{Array, AsArray, RecordBatch},
    datatypes::Int32Type,
};

use crate::error::{Error, Result};

/// The most rows that are worked on at a time.
pub const BATCH_ROWS: usize = 1 << 13;

/// Wide rows come fewer at a time, so that a batch takes about this much at most.
pub(crate) const BATCH_BYTES: usize = 16 << 20;

/// How many rows of this size make a batch.
pub(crate) fn batch_rows(row_bytes: usize) -> usize {
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS)
}

/// How many rows from `start` on make a batch once their dictionaries of text are spelt out.
pub fn rows_that_fit(batch: &RecordBatch, start: usize) -> usize {
    let rows = BATCH_ROWS.min(batch.num_rows() - start);
    let dictionaries = batch.columns().iter().filter_map(|column| {
        let dictionary = column.as_dictionary_opt::<Int32Type>()?;
        let texts = dictionary.values().as_string_opt::<i32>()?;
        (texts.value_data().len() * rows > BATCH_BYTES).then_some((dictionary.keys(), texts))
    });
    let dictionaries: Vec<_> = dictionaries.collect();
    if dictionaries.is_empty() {
        return rows;
    }
    let mut bytes = 0;
    let is_full = |&taken: &usize| {
        for (keys, texts) in dictionaries.iter().filter(|(keys, _)| keys.is_valid(start + taken - 1)) {
            bytes += texts.value_length(keys.value(start + taken - 1) as usize) as usize;
        }
        bytes >= BATCH_BYTES
    };
    (1..rows).find(is_full).unwrap_or(rows)
}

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
