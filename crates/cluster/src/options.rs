//! How a coordinator reaches its workers.

use std::{path::PathBuf, time::Duration};

use crate::access::Access;

/// The workers of a job, and how long to wait for them.
#[derive(Clone)]
pub struct ClusterOptions {
    pub workers: Vec<String>,
    pub access: Access,
    pub tls_ca: Option<PathBuf>,
    pub tls_name: Option<String>,
    /// The silence after which a worker is lost.
    pub timeout: Duration,
    /// How long the job may be without any worker.
    pub wait: Duration,
    /// How long a worker may lag behind the others before the job goes on without it.
    pub patience: Duration,
}
