//! What jobs share: a runtime, a memory budget, and the way to the workers.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use levelset_cluster::{Access, Cluster, ClusterOptions, Token, executor_metrics, serve_metrics};
use levelset_engine::{Executor, Resources, STACK_BYTES};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio::runtime::{Handle, Runtime};

#[cfg(feature = "clap")]
use crate::config::parse;
use crate::{
    cgroup,
    config::check::{self, names},
};

/// What a [`Session`] may use of this machine, and its secret. It has no `Debug`, so that the secret is not logged.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(next_help_heading = "Process"))]
pub struct SessionConfig {
    /// How many threads a job works on [default: all cores]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub threads: Option<u16>,
    /// The bytes that all jobs together may hold. The flag takes a size such as 2G or 512M [default: half of the memory]
    #[cfg_attr(feature = "clap", arg(long, value_name = "SIZE", value_parser = parse::byte_size))]
    pub memory_limit: Option<usize>,
    /// Keep the encoded rows that do not fit in memory here, instead of reading them again.
    #[cfg_attr(feature = "clap", arg(long, value_name = "DIR"))]
    pub spill_dir: Option<PathBuf>,
    /// The bytes that may be spilled; past them rows are read again, and a sort fails. The flag takes a size such as 20G.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SIZE", value_parser = parse::byte_size))]
    pub spill_limit: Option<usize>,
    /// A file with the secret that coordinators and workers share; LEVELSET_TOKEN may hold it instead.
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub token_file: Option<PathBuf>,
    /// The secret itself, if there is no `token_file`. It is no flag, since every user of a machine sees those.
    #[serde(skip_serializing)]
    #[cfg_attr(feature = "clap", arg(skip))]
    pub token: Option<String>,
    /// Allow traffic between machines without a token or TLS.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch()))]
    pub insecure: bool,
    /// Serve Prometheus metrics at /metrics on this address.
    #[cfg_attr(feature = "clap", arg(long, value_name = "ADDR"))]
    pub metrics_listen: Option<String>,
}

/// The workers that a [`Session`]'s jobs run on. By default there are none, and jobs run in this process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(next_help_heading = "Workers"))]
pub struct ClusterConfig {
    /// Run on these workers; a name with several addresses is all of them.
    #[cfg_attr(feature = "clap", arg(long, value_name = "HOST:PORT", value_delimiter = ','))]
    pub workers: Vec<String>,
    /// Give up after this many seconds without any worker.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SECONDS", default_value_t = Self::default().worker_wait))]
    #[cfg_attr(feature = "clap", arg(value_parser = parse::number(check::seconds)))]
    pub worker_wait: f64,
    /// Count a worker as lost after this many seconds of silence.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SECONDS", default_value_t = Self::default().worker_timeout))]
    #[cfg_attr(feature = "clap", arg(value_parser = parse::number(check::seconds)))]
    pub worker_timeout: f64,
    /// Let a worker lag behind the others by this many seconds before its work is also run elsewhere.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SECONDS", default_value_t = Self::default().straggler_wait))]
    #[cfg_attr(feature = "clap", arg(value_parser = parse::number(check::moment)))]
    pub straggler_wait: f64,
    /// Reach the workers over TLS, trusting the certificates in this PEM file.
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub tls_ca: Option<PathBuf>,
    /// The name that workers' certificates must have [default: the host in --workers]
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    pub tls_name: Option<String>,
}

impl Default for ClusterConfig {
    fn default() -> Self {
        Self {
            workers: Vec::new(),
            worker_wait: 60.0,
            worker_timeout: 20.0,
            straggler_wait: 0.05,
            tls_ca: None,
            tls_name: None,
        }
    }
}

/// The place where jobs run. Make one, and start each command with [`Session::job`].
///
/// Threads may share a session and run jobs at the same time; those jobs share its memory limit. Dropping the session
/// stops its threads and closes its connections.
pub struct Session {
    config: SessionConfig,
    /// It is taken only on drop.
    runtime: Option<Runtime>,
    pub(crate) executor: Arc<Executor>,
    cluster: Option<ClusterOptions>,
    /// The connections of the newest job on workers, which the metrics describe.
    newest: Arc<Mutex<Weak<Cluster>>>,
}

impl Session {
    /// Starts a session whose jobs run in this process.
    pub fn new(config: SessionConfig) -> std::result::Result<Self, crate::error::Error> {
        Self::on_workers(config, &ClusterConfig::default())
    }

    /// Starts a session whose jobs run on workers, if `cluster` names any. Their results are the same, byte for byte.
    pub fn on_workers(
        config: SessionConfig,
        cluster: &ClusterConfig,
    ) -> std::result::Result<Self, crate::error::Error> {
        let (executor, cluster) = (Executor::new(config.resources()?)?, cluster.options(&config)?);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()
            .map_err(Error::transient)?;
        let session = Self { config, runtime: Some(runtime), executor, cluster, newest: Arc::default() };
        session.serve_metrics()?;
        Ok(session)
    }

    pub(crate) fn runtime(&self) -> &Handle {
        self.runtime.as_ref().expect("the session is alive").handle()
    }

    /// Where what does not fit in memory goes.
    pub(crate) fn spill_folder(&self) -> PathBuf {
        self.config.spill_dir.clone().unwrap_or_else(std::env::temp_dir)
    }

    pub(crate) fn access(&self) -> Result<Access> {
        self.config.access()
    }

    /// Connections for one job, since a worker that fails one job may still serve the next. None without workers.
    pub(crate) fn connect(&self) -> Result<Option<Arc<Cluster>>> {
        let Some(options) = &self.cluster else { return Ok(None) };
        let _entered = self.runtime().enter();
        let cluster = Arc::new(Cluster::connect(options.clone())?);
        *self.newest.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&cluster);
        Ok(Some(cluster))
    }

    fn serve_metrics(&self) -> Result<()> {
        let Some(address) = self.config.metrics_listen.clone() else { return Ok(()) };
        let (executor, newest) = (self.executor.clone(), self.newest.clone());
        let collect = move || {
            let cluster = newest.lock().unwrap_or_else(PoisonError::into_inner).upgrade();
            cluster.map_or_else(|| executor_metrics(&executor), |cluster| cluster.metrics())
        };
        // The caller may be inside a runtime of its own, where `block_on` would panic.
        let (sender, receiver) = std::sync::mpsc::channel();
        self.runtime().spawn(async move { sender.send(serve_metrics(&address, collect).await) });
        receiver.recv().map_err(Error::transient)?
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // A call to a stalled store must not hold up the caller.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl SessionConfig {
    fn resources(&self) -> Result<Resources> {
        check::within("--threads", self.threads, 1..=4096)?;
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let half_of_memory = || {
            let mut system = sysinfo::System::new();
            system.refresh_memory();
            cgroup::memory_limit(Path::new("/")).unwrap_or(u64::MAX).min(system.total_memory()) as usize / 2
        };
        Ok(Resources {
            threads: self.threads.map_or_else(cores, usize::from),
            memory_limit: self.memory_limit.unwrap_or_else(half_of_memory),
            spill_dir: self.spill_dir.clone(),
            spill_limit: self.spill_limit.map(|bytes| bytes as u64),
        })
    }

    fn access(&self) -> Result<Access> {
        let token = self.token_file.as_deref().map(Token::read).or_else(|| self.token.as_deref().map(Token::new));
        Ok(Access { token: token.transpose()?, insecure: self.insecure })
    }
}

impl ClusterConfig {
    /// None without workers.
    fn options(&self, session: &SessionConfig) -> Result<Option<ClusterOptions>> {
        check::value("--worker-wait", self.worker_wait, check::seconds)?;
        check::value("--worker-timeout", self.worker_timeout, check::seconds)?;
        check::value("--straggler-wait", self.straggler_wait, check::moment)?;
        let workers = names(&self.workers);
        if workers.is_empty() {
            return Ok(None);
        }
        Ok(Some(ClusterOptions {
            workers,
            access: session.access()?,
            tls_ca: self.tls_ca.clone(),
            tls_name: self.tls_name.clone(),
            timeout: Duration::from_secs_f64(self.worker_timeout),
            wait: Duration::from_secs_f64(self.worker_wait),
            patience: Duration::from_secs_f64(self.straggler_wait),
        }))
    }
}
