//! The clients of object stores, and the threads that their requests run on.

use std::{
    cell::RefCell,
    collections::HashMap,
    marker::PhantomData,
    panic::resume_unwind,
    sync::{Arc, Mutex, PoisonError},
};

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

use super::client::Client;
use crate::error::{Error, Result};

const CONCURRENT_CALLS: usize = 8;

thread_local! {
    static CURRENT: RefCell<Option<Connections>> = const { RefCell::new(None) };
}

/// A session's connections to object stores. Clones share them, and the last clone closes them.
///
/// Nothing is started until an object store is used. A thread shares these connections while it holds the guard of
/// [`Connections::enter`]; on any other thread, each call connects anew.
#[derive(Clone, Default)]
pub struct Connections(Arc<Mutex<Open>>);

#[derive(Default)]
struct Open {
    runtime: Option<Runtime>,
    clients: HashMap<String, Arc<Client>>,
}

/// Until it is dropped, its thread uses the [`Connections`] that gave it. Do not hold it across an `await`.
#[must_use]
pub struct Entered {
    previous: Option<Connections>,
    stays_on_its_thread: PhantomData<*const ()>,
}

/// One bucket's client, and the means to wait for its requests.
#[derive(Clone)]
pub(super) struct Bucket {
    pub client: Arc<Client>,
    runtime: Handle,
    _keeps_open: Connections,
}

impl Connections {
    /// Makes these the connections of the calling thread.
    pub fn enter(&self) -> Entered {
        Entered { previous: CURRENT.replace(Some(self.clone())), stays_on_its_thread: PhantomData }
    }

    /// The connections that the calling thread has entered, or else new ones.
    pub fn current() -> Self {
        CURRENT.with_borrow(Clone::clone).unwrap_or_default()
    }

    pub(super) fn bucket(&self, url: &str) -> Result<Bucket> {
        let open = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let runtime = match &mut open.runtime {
            Some(runtime) => runtime,
            none => {
                let started = Builder::new_multi_thread().worker_threads(2).enable_all().build();
                none.insert(started.map_err(Error::transient)?)
            }
        };
        if !open.clients.contains_key(url) {
            open.clients.insert(url.to_owned(), Arc::new(Client::new(url)?));
        }
        Ok(Bucket { client: open.clients[url].clone(), runtime: runtime.handle().clone(), _keeps_open: self.clone() })
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        // A plain drop waits for the threads, which tokio forbids within a task.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.set(self.previous.take());
    }
}

impl Bucket {
    /// Blocks until the request is done. It may be called on any thread, also within a task of another runtime.
    pub fn wait<T: Send>(&self, request: impl Future<Output = T> + Send) -> T {
        let wait = || self.runtime.block_on(request);
        match Handle::try_current().map(|caller| caller.runtime_flavor()) {
            Err(_) => wait(),
            Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(wait),
            Ok(_) => std::thread::scope(|scope| scope.spawn(wait).join().unwrap_or_else(|panic| resume_unwind(panic))),
        }
    }
}

/// Makes a blocking call for each item, several at a time, and returns the results in order.
pub fn concurrently<T: Sync, R: Send>(items: &[T], each: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let connections = Connections::current();
    let run = |share: &[T]| {
        let _entered = connections.enter();
        share.iter().map(&each).collect::<Result<Vec<R>>>()
    };
    if items.len() < 2 {
        return run(items);
    }
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(CONCURRENT_CALLS));
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| run(share))).collect();
        let mut results = Vec::new();
        for thread in threads {
            results.extend(thread.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(results)
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use object_store::aws::AmazonS3Builder;

    use super::*;

    /// Waits for a timer of new connections, and drops them.
    fn wait_and_drop() -> u8 {
        let store = AmazonS3Builder::new().with_bucket_name("b").with_endpoint("http://127.0.0.1:1");
        let store = store.with_access_key_id("dummy").with_secret_access_key("dummy").build().unwrap();
        let client = Arc::new(Client::of(store, Default::default(), false));
        let connections = Connections::default();
        connections.0.lock().unwrap().clients.insert("s3://b".into(), client);
        connections.bucket("s3://b").unwrap().wait(async {
            tokio::time::sleep(Duration::from_millis(1)).await;
            7
        })
    }

    #[test]
    fn calls_block_safely_on_any_thread() {
        assert_eq!(wait_and_drop(), 7);
        for mut builder in [Builder::new_multi_thread(), Builder::new_current_thread()] {
            let runtime = builder.build().unwrap();
            assert_eq!(runtime.block_on(async { wait_and_drop() }), 7);
            assert_eq!(runtime.block_on(runtime.spawn(async { wait_and_drop() })).unwrap(), 7);
            assert_eq!(runtime.block_on(runtime.spawn_blocking(wait_and_drop)).unwrap(), 7);
        }
    }

    #[test]
    fn threads_inherit_what_was_entered_until_it_is_left() {
        let own = Connections::default();
        let is_own = |_: &u8| Ok(Arc::ptr_eq(&Connections::current().0, &own.0));
        let entered = own.enter();
        drop(Connections::default().enter());
        assert_eq!(concurrently(&[0, 1], is_own).unwrap(), [true, true]);
        drop(entered);
        assert_eq!(concurrently(&[0, 1], is_own).unwrap(), [false, false]);
    }
}
