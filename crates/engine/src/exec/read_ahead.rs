//! Opens the next items of a pass while this one is worked on, which hides the time that an object store takes to answer.

use std::{
    collections::{BTreeSet, HashMap},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Mutex, MutexGuard, PoisonError},
};

use levelset_store::{Connections, Error, Result};
use tokio::sync::oneshot;

/// Each item that is being opened has a thread, which mostly waits.
const MOST_AHEAD: usize = 64;

pub(crate) struct ReadAhead<T>(Mutex<State<T>>);

struct State<T> {
    upcoming: BTreeSet<usize>,
    started: HashMap<usize, oneshot::Receiver<Result<T>>>,
}

impl<T> Default for ReadAhead<T> {
    fn default() -> Self {
        Self(Mutex::new(State { upcoming: BTreeSet::new(), started: HashMap::new() }))
    }
}

impl<T: Send + 'static> ReadAhead<T> {
    fn state(&self) -> MutexGuard<'_, State<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says which items will be asked for, in rising order. Nothing is opened until the first is.
    pub fn expect(&self, items: impl Iterator<Item = usize>) {
        self.state().upcoming = items.collect();
    }

    /// The item, opened. Up to `ahead` others are kept under way. `open` may block.
    pub async fn get(
        &self,
        item: usize,
        ahead: usize,
        open: impl Fn(usize) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let start = move |item: usize| {
            let ((sender, receiver), open, connections) = (oneshot::channel(), open.clone(), Connections::current());
            let run = move || {
                let _entered = connections.enter();
                _ = sender.send(catch_unwind(AssertUnwindSafe(|| open(item))).map_err(Error::from_panic).flatten());
            };
            std::thread::Builder::new().stack_size(8 << 20).spawn(run).map(|_| receiver).map_err(Error::transient)
        };
        let own = {
            let mut state = self.state();
            state.upcoming.remove(&item);
            let own = state.started.remove(&item).map_or_else(|| start(item), Ok)?;
            while state.started.len() < ahead.min(MOST_AHEAD)
                && let Some(next) = state.upcoming.pop_first()
            {
                state.started.insert(next, start(next)?);
            }
            own
        };
        own.await.map_err(Error::bug)?
    }
}
