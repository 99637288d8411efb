//! The worker, the coordinator's view of its workers, and the patch service between them.
//!
//! This crate does not know which method is running. It is a part of the `levelset` program, not a stable API.

mod access;
mod assignment;
mod attempt;
mod codec;
mod coordinator;
mod incoming;
mod link;
mod members;
mod metrics;
mod options;
mod placement;
mod schedule;
mod secret;
mod worker;

/// Generated from `proto/levelset.proto`.
#[doc(hidden)]
pub mod proto {
    tonic::include_proto!("levelset");
}

pub use access::{Access, Token};
pub use coordinator::{Cluster, ClusterSummary};
pub use metrics::{Metric, executor_metrics, serve_metrics};
pub use options::ClusterOptions;
pub use worker::{WorkerOptions, serve};

/// Both sides must compute the very same sums, so the release is part of the protocol.
/// Raise the number when messages or sums change between releases.
const PROTOCOL: &str = concat!("6 of levelset ", env!("CARGO_PKG_VERSION"));

/// The listing of a million files fits in one entry of the log.
const MAX_MESSAGE_BYTES: usize = 1 << 30;
