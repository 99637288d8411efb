//! Listing and reading input, and committing output, on disk or in an object store.
//!
//! This crate knows no statistics. It is a part of the `levelset` program, not a stable API.

mod cloud;
mod commit;
mod error;
mod graft;
mod listing;
mod local;
mod location;
mod parts;
pub mod read;
mod schema;
mod text;
pub mod values;

pub use commit::Output;
pub use error::{Error, ErrorKind, Result};
pub use graft::Graft;
pub use listing::{InputFile, list_inputs};
pub use location::{Entry, Location};
pub use parts::{Part, PartFormat, PartWriter};
pub use schema::{Table, WireSchema, partition_schema};
pub use text::TextFacts;
