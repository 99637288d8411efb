//! SIGTERM and SIGINT.

use std::time::Duration;

use levelset::{Canceller, Error};
use tokio::signal::unix::{SignalKind, signal};

use crate::ending::{Ending, TRY_AGAIN};

/// After a signal, a job that is stuck in a call to the store is ended without waiting for it.
const GRACE: Duration = Duration::from_secs(5);

/// From now on, either signal cancels the job.
pub fn cancel_on_signal(job: Canceller, ending: &Ending) -> Result<(), Error> {
    let failed = |error: std::io::Error| Error::Transient(error.to_string());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().map_err(failed)?;
    let listen = |kind| runtime.block_on(async { signal(kind) }).map_err(failed);
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let ending = ending.clone();
    std::thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        });
        job.cancel();
        std::thread::sleep(GRACE);
        std::thread::spawn(move || std::process::exit(ending.report(Err(Error::Cancelled)).into()));
        // The summary may be bound for the same stalled store.
        std::thread::sleep(GRACE);
        std::process::exit(TRY_AGAIN.into());
    });
    Ok(())
}
