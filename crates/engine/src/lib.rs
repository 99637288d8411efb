//! The DataFusion plan that answers a method's questions, and the drivers of `fit` and `apply`.
//!
//! This crate knows nothing of gRPC or of the terminal. It is a part of the `levelset` program, not a stable API.

mod apply;
mod binding;
mod cache;
mod calibrate;
mod checkpoint;
mod driver;
mod executor;
mod fit;
mod host;
mod job;
mod observe;
mod plan;
mod scan;
mod source;
mod sql;
mod wire;

pub use apply::{ApplyOptions, ApplySummary, apply};
pub use driver::{Observer, Runner};
pub use executor::{Embedded, Executor, Interrupt, Work};
pub use fit::{FitOptions, FitSpec, FitSummary, fit};
pub use host::{Host, HostStats, Resources};
pub use levelset_store::{Error, ErrorKind, Location, Result};
pub use observe::RowCounts;
pub use plan::{AnswerExec, Task, read_answer};
pub use source::SourceOptions;

/// Users' SQL is planned and evaluated by recursion.
pub const STACK_BYTES: usize = 64 << 20;
