//! Writing a table: where it may go, its staged parts, and publishing them.

pub(crate) mod commit;
pub(crate) mod copy_column_chunks;
mod manifest;
mod old_files;
mod parquet_writer;
mod partition;
pub(crate) mod parts;
pub(crate) mod places;
pub(crate) mod replace_partitions;
