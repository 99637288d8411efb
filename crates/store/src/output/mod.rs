//! Writing a table: where it may go, its staged parts, and publishing them.

pub(crate) mod commit;
pub(crate) mod copy_column_chunks;
mod old_files;
pub(crate) mod parts;
pub(crate) mod places;
