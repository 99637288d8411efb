//! One file's bytes as columns and rows. Each format has a `survey` of what a file holds, and a `read`.

pub(crate) mod batches;
pub(crate) mod contents;
pub(crate) mod delimited;
pub(crate) mod dialect;
pub(crate) mod extension_types;
pub(crate) mod footer;
pub(crate) mod ipc;
pub(crate) mod json;
pub(crate) mod json_shape;
pub(crate) mod mapping;
mod nested;
pub(crate) mod parquet;
pub(crate) mod parquet_types;
pub(crate) mod pieces;
mod plain_lines;
pub(crate) mod text;
pub(crate) mod text_stream;
pub mod values;
pub(crate) mod wire_schema;
