//! The one shape that every pass over the input has.

use std::sync::Arc;

use arrow::array::ArrayRef;
use levelset_store::{Error, Result};
use serde::{Serialize, de::DeserializeOwned};

use super::job::Job;
use crate::{
    exec::{
        function::{Accumulate, Merge, Stages},
        node::Plan,
        queue::{OnDone, Queue},
    },
    scan::{projection::Projection, slice::Slice, table::scan_of},
};

/// Why a job needs more memory than it may have.
pub(crate) const MANY_GROUPS: &str = "its many columns or groups";

/// A request for one pass. It is plain data, so that a worker can be sent it.
///
/// Each thread adds its batches to a partial result, and the results [merge](Merge). To add a pass, implement this
/// and name the type in [`super::registry`]. A statistic of encoded rows needs neither: see [`super::statistic`].
pub(crate) trait Aggregation: Merge + Serialize + DeserializeOwned + Send {
    /// Whether two workers may run one item at once. They may not if the pass writes files, which the loser would leave.
    const IS_REPEATABLE: bool = true;

    /// The aggregate function's name, in plans and on the wire.
    fn name() -> String;

    /// Makes the request ready to run on one process's copy of the job.
    fn bind(self, job: &Job) -> Result<Pass<Self::Partial>>;
}

type Update<P> = dyn Fn(&mut P, usize, &[ArrayRef]) -> Result<()> + Send + Sync;

type Prepare = dyn FnOnce(&[u32]) -> Vec<u32>;

/// An aggregation that is ready to run.
pub(crate) struct Pass<P> {
    /// Has one partition for each item.
    pub input: Plan,
    /// The result for no rows.
    pub empty: Box<dyn Fn() -> P + Send + Sync>,
    /// Adds the columns of one of an item's batches.
    pub update: Box<Update<P>>,
    /// Called after an item's last batch, also if it had none.
    pub item_done: Box<dyn Fn(usize) + Send + Sync>,
    /// Called before the first item, with all of them. It returns those that will be read from their files.
    pub prepare: Box<Prepare>,
    /// About how much one thread's result and batch take.
    pub thread_bytes: usize,
}

/// The part of a pass that one process runs.
pub(crate) struct Share {
    pub items: Vec<u32>,
    pub on_done: OnDone,
}

impl<P: 'static> Pass<P> {
    pub fn new(
        input: Plan,
        empty: impl Fn() -> P + Send + Sync + 'static,
        update: impl Fn(&mut P, usize, &[ArrayRef]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            input,
            empty: Box::new(empty),
            update: Box::new(update),
            item_done: Box::new(|_| {}),
            prepare: Box::new(<[u32]>::to_vec),
            thread_bytes: 0,
        }
    }

    /// Says which items need not be read from their files.
    pub fn unless_cached(self, is_cached: impl Fn(usize) -> bool + 'static) -> Self {
        let unread = move |items: &[u32]| items.iter().copied().filter(|&item| !is_cached(item as usize)).collect();
        Self { prepare: Box::new(unread), ..self }
    }

    /// A pass over the rows of a projection. `update` is given the chunk's position too.
    pub fn over_rows(
        job: &Job,
        projection: &Projection,
        empty: impl Fn() -> P + Send + Sync + 'static,
        update: impl Fn(&mut P, usize, &Slice) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let table = job.table()?;
        let chunks = table.chunks.clone();
        Ok(Self::new(projection.plan(table)?, empty, move |partial, item, columns| {
            update(partial, item, &Slice::new(columns, &chunks[item]))
        }))
    }
}

/// The plan that gives one partial result for each of this process's threads.
pub(crate) fn partials<A: Aggregation>(request: A, job: &Job, share: Share, stages: &Stages<A>) -> Result<Plan> {
    let Pass { input, empty, update, item_done, prepare, thread_bytes } = request.bind(job)?;
    let Share { items, on_done } = share;
    let (scan, unread) = (scan_of(&input), prepare(&items));
    let read_bytes = scan.as_ref().map_or(0, |scan| scan.thread_bytes(&unread, job.buffer_bytes));
    let what = match read_bytes > thread_bytes {
        true => "the input's largest row group or Arrow batch; write smaller ones",
        false => MANY_GROUPS,
    };
    let (threads, set_aside) = job.budget.for_pass(thread_bytes.saturating_add(read_bytes), what);
    job.cache.set_aside(set_aside);
    scan.inspect(|scan| scan.read_ahead(&unread, threads, job.buffer_bytes));
    job.query().into_iter().try_for_each(|query| query.expect(&items))?;
    let done = move |item: u32| {
        item_done(item as usize);
        on_done(item);
    };
    // A survey comes before there is a table, and names its files itself.
    let chunks = job.table().map(|table| table.chunks.clone()).unwrap_or_default();
    let locate = move |item: u32, error: Error| match chunks.get(item as usize) {
        Some(chunk) => error.at(&chunk.file.entry.location),
        None => error,
    };
    let queue = Queue::new(items, Arc::new(done), Box::new(locate));
    let input = queue.clone().plan(input, threads);
    let update = move |partial: &mut A::Partial, columns: &[ArrayRef]| {
        queue.consume(columns, |item, columns| update(partial, item, columns))
    };
    stages.partial(input, Accumulate { empty, update: Box::new(update) })
}
