//! A command's threads, executor and signals.

use std::{sync::Arc, time::Duration};

use levelset_cluster::{Access, Cluster, ClusterOptions, Token, host_metrics, serve_metrics};
use levelset_engine::{Embedded, Error, Executor, Host, Interrupt, Resources, Result, Runner, STACK_BYTES};
use serde::Serialize;
use serde_json::json;
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
};

use crate::{
    commands::Run,
    ending::{Ending, Outcome, TRY_AGAIN},
    flags::{JobFlags, ProcessFlags, names},
    progress::Progress,
};

/// After a signal, a job that is stuck in a call to the store is ended without waiting for it.
const GRACE: Duration = Duration::from_secs(5);

pub struct Process<'a> {
    pub runtime: &'a Runtime,
    ending: &'a Ending,
}

/// What a command that scans data runs on.
pub struct Job {
    pub runner: Runner,
    pub resources: Resources,
    cluster: Option<Arc<Cluster>>,
}

pub fn run(command: &dyn Run, ending: &Ending) -> Result<Outcome> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build();
    let runtime = runtime.map_err(Error::transient)?;
    let outcome = command.run(&Process { runtime: &runtime, ending });
    runtime.shutdown_background();
    outcome
}

impl Job {
    pub fn outcome(&self, summary: &impl Serialize, text: String, gate_failed: bool) -> Outcome {
        let mut summary = json!(summary);
        if let Some(cluster) = &self.cluster {
            summary["workers"] = json!(cluster.summary());
        }
        Outcome { summary, text, gate_failed }
    }
}

impl Process<'_> {
    pub fn job(&self, flags: &JobFlags) -> Result<Job> {
        let Process { runtime, ending } = *self;
        let resources = resources(&flags.process);
        let host = Host::new(resources.clone())?;
        rayon::ThreadPoolBuilder::new().num_threads(host.threads()).build_global().map_err(Error::transient)?;
        let cluster = runtime.block_on(async { cluster(flags)?.map(Cluster::connect).transpose() })?.map(Arc::new);
        let executor: Arc<dyn Executor> = match &cluster {
            Some(cluster) => cluster.clone(),
            None => Arc::new(Embedded::new(host.clone())),
        };
        if let Some(address) = &flags.process.metrics_listen {
            let cluster = cluster.clone();
            let collect = move || cluster.as_ref().map_or_else(|| host_metrics(&host), |cluster| cluster.metrics());
            runtime.block_on(serve_metrics(address, collect))?;
        }

        let (interrupt, stop, ending) = (Interrupt::default(), stop_signal(runtime)?, ending.clone());
        let raised = interrupt.clone();
        runtime.spawn(async move {
            stop.await;
            raised.raise();
            tokio::time::sleep(GRACE).await;
            std::thread::spawn(move || {
                std::process::exit(ending.report(Err(Error::transient("stopped by a signal"))).into())
            });
            // The summary may be bound for the same stalled store.
            tokio::time::sleep(GRACE).await;
            std::process::exit(TRY_AGAIN.into());
        });
        let observer = Arc::new(Progress::new(&flags.process));
        Ok(Job {
            runner: Runner { executor, runtime: runtime.handle().clone(), interrupt, observer },
            resources,
            cluster,
        })
    }
}

pub fn stop_signal(runtime: &Runtime) -> Result<impl Future<Output = ()> + use<>> {
    let _entered = runtime.enter();
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::transient)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::transient)?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// None without `--workers`.
fn cluster(flags: &JobFlags) -> Result<Option<ClusterOptions>> {
    let workers = names(&flags.workers);
    if workers.is_empty() {
        return Ok(None);
    }
    Ok(Some(ClusterOptions {
        workers,
        access: access(&flags.process)?,
        tls_ca: flags.tls_ca.clone(),
        tls_name: flags.tls_name.clone(),
        timeout: Duration::from_secs_f64(flags.worker_timeout),
        wait: Duration::from_secs_f64(flags.worker_wait),
    }))
}

/// The token has no flag of its own, since a command line is visible to every user of the machine.
pub fn access(flags: &ProcessFlags) -> Result<Access> {
    let from_variable =
        || std::env::var("LEVELSET_TOKEN").ok().filter(|secret| !secret.is_empty()).map(|secret| Token::new(&secret));
    Ok(Access {
        token: flags.token_file.as_deref().map(Token::read).or_else(from_variable).transpose()?,
        insecure: flags.insecure,
    })
}

pub fn resources(flags: &ProcessFlags) -> Resources {
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let half_of_memory = || {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) as usize / 2
    };
    Resources {
        threads: flags.threads.map_or_else(cores, usize::from),
        memory_limit: flags.memory_limit.unwrap_or_else(half_of_memory),
        spill_dir: flags.spill_dir.clone(),
    }
}
