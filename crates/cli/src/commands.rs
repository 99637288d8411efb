//! Each command, wired to its executor and to the process's signals.

use std::{sync::Arc, time::Duration};

use levelset_cluster::{Cluster, host_metrics, serve_metrics};
use levelset_engine::{Embedded, Error, Executor, Host, Interrupt, Result, Runner, STACK_BYTES};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
};

use crate::{
    closing,
    ending::{Ending, Outcome, TRY_AGAIN},
    flags::{Command, JobFlags, WorkerFlags},
    options,
    progress::Progress,
};

/// After a signal, a job that is stuck in a call to the store is ended without waiting for it.
const GRACE: Duration = Duration::from_secs(5);

pub fn run(command: &Command, ending: &Ending) -> Result<Outcome> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build();
    let runtime = runtime.map_err(Error::transient)?;
    let outcome = dispatch(command, ending, &runtime);
    runtime.shutdown_background();
    outcome
}

fn dispatch(command: &Command, ending: &Ending, runtime: &Runtime) -> Result<Outcome> {
    match command {
        Command::Fit(flags) => {
            let options = options::fit(flags)?;
            let (runner, cluster) = runner(&flags.job, ending, runtime)?;
            let summary = levelset_engine::fit(&options, &runner)?;
            let text = closing::fit(&summary, &options);
            Ok(Outcome { text, gate_failed: !summary.model_written, summary: with_workers(&summary, cluster) })
        }
        Command::Apply(flags) => {
            let options = options::apply(flags)?;
            let (runner, cluster) = runner(&flags.job, ending, runtime)?;
            let summary = levelset_engine::apply(&options, &runner)?;
            let text = closing::apply(&summary, &options);
            Ok(Outcome { text, gate_failed: false, summary: with_workers(&summary, cluster) })
        }
        Command::Worker(flags) => {
            runtime.block_on(work(flags, stop_signal(runtime)?))?;
            Ok(Outcome { text: String::new(), gate_failed: false, summary: Value::Null })
        }
    }
}

fn with_workers(summary: &impl Serialize, cluster: Option<Arc<Cluster>>) -> Value {
    let mut summary = json!(summary);
    if let Some(cluster) = cluster {
        summary["workers"] = json!(cluster.summary());
    }
    summary
}

async fn work(flags: &WorkerFlags, stop: impl Future<Output = ()>) -> Result<()> {
    let (options, host) = (options::worker(flags)?, Host::new(options::resources(&flags.process))?);
    if let Some(address) = &flags.process.metrics_listen {
        let host = host.clone();
        serve_metrics(address, move || host_metrics(&host)).await?;
    }
    levelset_cluster::serve(options, host, stop).await
}

fn runner(flags: &JobFlags, ending: &Ending, runtime: &Runtime) -> Result<(Runner, Option<Arc<Cluster>>)> {
    let resources = options::resources(&flags.process);
    rayon::ThreadPoolBuilder::new().num_threads(resources.threads).build_global().map_err(Error::transient)?;
    let host = Host::new(resources)?;
    let cluster = runtime.block_on(async { options::cluster(flags)?.map(Cluster::connect).transpose() })?.map(Arc::new);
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
    Ok((Runner { executor, runtime: runtime.handle().clone(), interrupt, observer }, cluster))
}

fn stop_signal(runtime: &Runtime) -> Result<impl Future<Output = ()> + use<>> {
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
