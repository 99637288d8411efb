//! Many files as one table: which they are, their merged columns, and the chunks that they are read in.

pub(crate) mod chunk;
pub(crate) mod deleted;
mod glob;
pub(crate) mod input_file;
pub(crate) mod lakehouse;
pub(crate) mod listing;
mod pandas;
pub(crate) mod passed_over;
pub(crate) mod schema;
pub(crate) mod survey;
