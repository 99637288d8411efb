//! The DataFusion plan that answers a method's questions, and the driver of each command.
//!
//! This crate knows nothing of gRPC or of the terminal. It is a part of the `levelset` program, not a stable API.

mod append;
mod apply;
pub mod audit;
mod binding;
mod cache;
mod calibrate;
mod checkpoint;
pub mod conformal;
mod driver;
mod executor;
mod fit;
mod formula;
mod host;
mod job;
mod model_file;
mod observe;
pub mod online;
mod plan;
pub mod prevalence;
mod scan;
mod source;
mod sql;
mod study;
mod wire;

pub use append::OutputOptions;
pub use apply::{ApplyOptions, ApplySummary, apply};
pub use driver::{Observer, Runner};
pub use executor::{Embedded, Executor, Interrupt, Work};
pub use fit::{FitOptions, FitSummary, fit};
pub use host::{Host, HostStats, Resources};
pub use levelset_store::{Error, ErrorKind, Location, Result};
pub use model_file::load_any_model;
pub use observe::RowCounts;
pub use plan::{AnswerExec, Task, read_answer};
pub use source::SourceOptions;
pub use study::Subject;

/// Users' SQL is planned and evaluated by recursion.
pub const STACK_BYTES: usize = 64 << 20;
