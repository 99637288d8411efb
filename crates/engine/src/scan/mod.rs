//! The input as a table, flags bound to its columns, and the plan that filters and projects it.

pub mod binding;
pub mod check;
mod dictionary;
pub mod features;
pub mod form;
pub mod inputs;
pub mod options;
pub mod parquet;
pub mod partitions;
pub mod projection;
pub mod pruning;
mod row_id;
pub mod slice;
pub mod table;
mod vector_forms;
pub mod vectors;
