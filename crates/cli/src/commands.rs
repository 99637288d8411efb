//! Each command, wired to its executor and to the process's signals.

use std::{sync::Arc, time::Duration};

use levelset_engine::{Embedded, Error, Executor, Host, Interrupt, Result, Runner, STACK_BYTES};
use serde::Serialize;
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
};

use crate::{
    closing,
    ending::{Ending, Outcome},
    flags::{Command, JobFlags},
    options,
    progress::Progress,
};

/// After a signal, a job that is stuck in a call to the store is ended without waiting for it.
const GRACE: Duration = Duration::from_secs(10);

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
            let summary = levelset_engine::fit(&options, &runner(&flags.job, ending, runtime)?)?;
            Ok(Outcome {
                text: closing::fit(&summary, &options),
                gate_failed: !summary.model_written,
                summary: json(&summary),
            })
        }
        Command::Apply(flags) => {
            let options = options::apply(flags)?;
            let summary = levelset_engine::apply(&options, &runner(&flags.job, ending, runtime)?)?;
            Ok(Outcome { text: closing::apply(&summary, &options), gate_failed: false, summary: json(&summary) })
        }
        Command::Worker(_) => Err(Error::invalid("no worker")),
    }
}

fn json(summary: &impl Serialize) -> serde_json::Value {
    serde_json::to_value(summary).expect("plain data serialises")
}

fn runner(flags: &JobFlags, ending: &Ending, runtime: &Runtime) -> Result<Runner> {
    let resources = options::resources(&flags.process);
    rayon::ThreadPoolBuilder::new().num_threads(resources.threads).build_global().map_err(Error::transient)?;
    let executor: Arc<dyn Executor> = Arc::new(Embedded::new(Host::new(resources)?));

    let (interrupt, stop, ending) = (Interrupt::default(), stop_signal(runtime)?, ending.clone());
    let raised = interrupt.clone();
    runtime.spawn(async move {
        stop.await;
        raised.raise();
        tokio::time::sleep(GRACE).await;
        std::thread::spawn(move || {
            std::process::exit(ending.report(Err(Error::transient("stopped by a signal"))).into())
        });
    });
    Ok(Runner {
        executor,
        runtime: runtime.handle().clone(),
        interrupt,
        observer: Arc::new(Progress::new(&flags.process)),
    })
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
