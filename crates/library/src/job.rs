//! One run of one command.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, OnceLock},
};

use levelset_cluster::{Cluster, ClusterSummary};
use levelset_engine::{Interrupt, Observer, Runner, STACK_BYTES, Workers};
use tempfile::TempDir;

use crate::{error::Error, input_summary::InputSummary, session::Session};

/// One run of one command, such as [`Job::fit`]. Get one from [`Session::job`].
///
/// The command blocks until it is done. From async code, call it through `spawn_blocking` or the like.
pub struct Job<'a> {
    session: &'a Session,
    interrupt: Interrupt,
    observer: Arc<dyn Observer>,
    explained: Option<Arc<OnceLock<String>>>,
}

/// Stops a [`Job`] from any thread.
#[derive(Clone)]
pub struct Canceller(Interrupt);

impl Canceller {
    /// Asks the job to stop, and returns at once. The command then returns [`Error::Cancelled`], unless it was already
    /// publishing its result. A fit with a `state` folder resumes from there when it is run again.
    pub fn cancel(&self) {
        self.0.raise();
    }
}

/// What a command has to work with.
pub(crate) struct Context<'a> {
    pub session: &'a Session,
    pub runner: Runner,
    /// What the latest listing found.
    pub listed: Mutex<InputSummary>,
    /// Holds a copy of standard input, which passes read more than once.
    pub piped: OnceLock<TempDir>,
    cluster: Option<Arc<Cluster>>,
}

impl Context<'_> {
    /// What the workers have done for this job so far. None without workers.
    pub fn workers(&self) -> Option<ClusterSummary> {
        self.cluster.as_deref().map(Cluster::summary)
    }
}

struct Unobserved;

impl Observer for Unobserved {
    fn begin(&self, _: &str, _: u64) {}
    fn advance(&self, _: u64) {}
}

impl Session {
    /// Makes a job, which runs when one of its commands is called.
    pub fn job(&self) -> Job<'_> {
        Job { session: self, interrupt: Interrupt::default(), observer: Arc::new(Unobserved), explained: None }
    }
}

impl Job<'_> {
    /// Returns a handle that stops this job.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.interrupt.clone())
    }

    /// Tells `observer` of each stage of the job, and of how far it is.
    pub fn with_observer(self, observer: impl Observer + 'static) -> Self {
        Self { observer: Arc::new(observer), ..self }
    }

    /// Returns the DataFusion plan of a command's first pass over rows, as in `job.plan(|job| job.fit(&config))`.
    /// The input's files are opened, and the command stops before that pass.
    pub fn plan<T>(self, command: impl FnOnce(Self) -> Result<T, Error>) -> Result<String, Error> {
        let explained = Arc::new(OnceLock::new());
        let ended = command(Self { explained: Some(explained.clone()), ..self });
        let no_pass = || ended.err().unwrap_or_else(|| Error::Invalid("--explain needs --input".to_owned()));
        explained.get().cloned().ok_or_else(no_pass)
    }

    /// Runs a command on threads of its own, which have the large stack that users' SQL needs.
    ///
    /// A command blocks the thread that it runs on, so in a shared pool one job could wait for all of another.
    pub(crate) fn run<T: Send>(
        self,
        command: impl FnOnce(&Context) -> levelset_store::Result<T> + Send,
    ) -> Result<T, Error> {
        let Job { session, interrupt, observer, explained } = self;
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(session.executor.threads()).stack_size(STACK_BYTES).build();
        let pool = pool.map_err(|error| Error::Transient(error.to_string()))?;
        let work = || {
            let _entered = session.executor.connections().enter();
            interrupt.check()?;
            let cluster = session.connect()?;
            let runner = Runner {
                executor: session.executor.clone(),
                workers: cluster.clone().map(|cluster| cluster as Arc<dyn Workers>),
                runtime: session.runtime().clone(),
                interrupt: interrupt.clone(),
                observer,
                explained,
                query: OnceLock::new(),
            };
            command(&Context { session, runner, listed: Mutex::default(), piped: OnceLock::new(), cluster })
        };
        match catch_unwind(AssertUnwindSafe(|| pool.install(work))) {
            Ok(result) => result.map_err(|error| match Error::from(error) {
                Error::Transient(_) if interrupt.check().is_err() => Error::Cancelled,
                other => other,
            }),
            Err(panic) => Err(levelset_store::Error::from_panic(panic).into()),
        }
    }
}
