//! A command on a thread of its own, so that Python's thread can show progress and notice Ctrl-C.
//!
//! Each has a new session. No thread outlives it, so a forked process can start its own.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{Receiver, RecvTimeoutError, channel},
    },
    time::Duration,
};

use levelset::{Canceller, Error, Observer, RecordBatch};
use levelset_cli::Host;
use pyo3::prelude::*;

use crate::{error::raised, keywords, logs, rows::Rows};

/// As much as a program's main thread has.
const STACK_BYTES: usize = 8 << 20;

#[pyclass(frozen)]
pub struct Job {
    shared: Shared,
    ended: Mutex<Receiver<Result<Outcome, Error>>>,
}

#[pyclass(frozen, get_all)]
pub struct Outcome {
    /// As JSON.
    summary: String,
    text: String,
    gate_failed: bool,
    /// The text of the model's file.
    model: Option<String>,
    page: Option<String>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    stage: String,
    done: u64,
    total: u64,
    is_cancelled: bool,
    canceller: Option<Canceller>,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Shared {
    fn begin(&self, stage: &str, total: u64) {
        let state = &mut *self.state();
        (state.stage, state.done, state.total) = (stage.to_owned(), 0, total);
    }

    fn advance(&self, amount: u64) {
        self.state().done += amount;
    }
}

struct Interpreter {
    shared: Shared,
    batches: Vec<RecordBatch>,
}

impl Host for Interpreter {
    fn watch<'s>(&self, job: levelset::Job<'s>) -> Result<levelset::Job<'s>, Error> {
        let mut state = self.shared.state();
        state.canceller = Some(job.canceller());
        if state.is_cancelled { Err(Error::Cancelled) } else { Ok(job.with_observer(self.shared.clone())) }
    }

    fn warn(&self, text: &str) {
        tracing::warn!(target: "levelset", "{text}");
    }

    fn batches(&self) -> Vec<RecordBatch> {
        self.batches.clone()
    }
}

#[pymethods]
impl Job {
    #[new]
    fn start(arguments: Vec<String>, rows: Option<PyRef<Rows>>) -> PyResult<Self> {
        logs::start();
        let (shared, (sender, ended)) = (Shared::default(), channel());
        let host = Interpreter { shared: shared.clone(), batches: rows.map(|rows| rows.0.clone()).unwrap_or_default() };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let outcome = keywords::parse(arguments).and_then(|flags| flags.run(&host)).map(|outcome| Outcome {
                summary: outcome.summary.to_string(),
                text: outcome.text,
                gate_failed: outcome.gate_failed,
                model: outcome.fit.as_ref().map(|fit| fit.model.to_json()).or(outcome.model_text),
                page: outcome.fit.map(|fit| fit.page()),
            });
            // Freeing a frame's memory may need the interpreter, which could end as soon as it has the outcome.
            drop(host);
            _ = sender.send(outcome);
        })?;
        Ok(Self { shared, ended: Mutex::new(ended) })
    }

    /// None if the job is still running after so long.
    fn wait(&self, py: Python, seconds: f64) -> PyResult<Option<Outcome>> {
        let wait =
            || self.ended.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(Duration::from_secs_f64(seconds));
        match py.detach(wait) {
            Ok(ended) => ended.map(Some).map_err(raised),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => {
                Err(raised(Error::Transient("the job ended without a result".into())))
            }
        }
    }

    /// The stage, and the share of it that is done.
    fn progress(&self) -> (String, f64) {
        let state = self.shared.state();
        (state.stage.clone(), state.done as f64 / state.total.max(state.done).max(1) as f64)
    }

    fn cancel(&self) {
        let mut state = self.shared.state();
        state.is_cancelled = true;
        state.canceller.iter().for_each(Canceller::cancel);
    }
}
