//! One batch of a scan, with what is known of the file that it came from.

use arrow::{
    array::{ArrayRef, AsArray},
    buffer::ScalarBuffer,
    datatypes::UInt64Type,
};
use levelset_methods::mix;
use levelset_model::simd::Wide;
use levelset_store::read::Chunk;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Rows of one chunk that `--where` keeps.
pub(crate) struct Slice<'a> {
    /// One for each flag that was bound.
    pub columns: &'a [ArrayRef],
    /// Within the file, from 0.
    pub row_numbers: &'a ScalarBuffer<u64>,
    pub decimal_commas: bool,
    /// The file is CSV or TSV, so its values were text.
    pub is_delimited: bool,
    /// The file's name within the input.
    pub file: &'a str,
}

impl<'a> Slice<'a> {
    /// `columns` are those of a batch of the scan's plan.
    pub fn new(columns: &'a [ArrayRef], chunk: &'a Chunk) -> Self {
        let (numbers, columns) = columns.split_last().expect("a scan numbers its rows");
        let row_numbers = numbers.as_primitive::<UInt64Type>().values();
        Self {
            columns,
            row_numbers,
            decimal_commas: chunk.decimal_commas(),
            is_delimited: chunk.is_delimited(),
            file: &chunk.file.name,
        }
    }

    pub fn len(&self) -> usize {
        self.row_numbers.len()
    }

    /// A hash of each row's place: its file's name within the input, and its number.
    pub fn position_hashes(&self, seed: u64) -> Vec<u64> {
        let file_hash = xxh3_64_with_seed(self.file.as_bytes(), seed);
        self.row_numbers.iter().map(|&row| mix(file_hash, row)).collect_wide()
    }
}
