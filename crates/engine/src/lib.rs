//! The passes over rows that commands are made of: open the input, profile it, sum a statistic, write output.
//!
//! This crate knows nothing of gRPC, nor which command is running. It is a part of the `levelset` program, not a
//! stable API.

mod append;
mod arithmetic;
mod binding;
mod cache;
mod calibrate;
pub mod checkpoint;
mod conformal;
mod dataset;
mod driver;
mod erased;
mod executor;
mod formula;
mod host;
mod job;
mod observe;
pub mod online;
mod plan;
mod prevalence;
mod prune;
mod scan;
mod source;
mod sql;
mod time;
mod wire;
mod write;

pub use append::OutputOptions;
pub use conformal::Scoring;
pub use dataset::{Dataset, DatasetSpec, Failure};
pub use driver::{Observer, Runner};
pub use executor::{Embedded, Executor, Interrupt, Work};
pub use host::{Host, HostStats, Resources};
pub use levelset_store::{Error, ErrorKind, Location, Result};
pub use observe::RowCounts;
pub use plan::{AnswerExec, Task, read_answer};
pub use prevalence::PrevalencePass;
pub use source::SourceOptions;
pub use write::{Staged, WritePass, warn_of_null_markers};

/// Users' SQL is planned and evaluated by recursion.
pub const STACK_BYTES: usize = 64 << 20;
