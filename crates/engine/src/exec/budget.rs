//! How `--memory-limit` is shared out: first what cannot spill, then as many threads as fit, and the rest to the cache.

use std::sync::atomic::{AtomicUsize, Ordering};

/// For the program itself, and for a usual sample and search.
pub(crate) const BASE_BYTES: usize = 160 << 20;

/// For each thread's batches, and its usual sums.
pub(crate) const THREAD_BYTES: usize = 64 << 20;

/// How much of either allowance is for the sums or the search. Only what a job needs beyond it is set aside.
const USUAL_BYTES: usize = 32 << 20;

/// One job's view of its process's limit.
pub(crate) struct Budget {
    limit: usize,
    threads: usize,
    /// The greatest need that the user has been told of.
    told: AtomicUsize,
}

/// What the cache must leave free, beyond the allowances that it never had.
pub(crate) struct SetAside(pub usize);

impl Budget {
    /// `threads` is the most that the process has, each with its allowance.
    pub fn new(limit: usize, threads: usize) -> Self {
        Self { limit, threads, told: AtomicUsize::new(0) }
    }

    /// How many threads a pass can have if each holds so much, which is at least one.
    pub fn for_pass(&self, thread_bytes: usize, what: &str) -> (usize, SetAside) {
        let each = THREAD_BYTES.saturating_add(thread_bytes.saturating_sub(USUAL_BYTES));
        let threads = (self.limit.saturating_sub(BASE_BYTES) / each).clamp(1, self.threads);
        (threads, self.provide(threads * each, if each > THREAD_BYTES { what } else { "the program and one thread" }))
    }

    /// For work between passes, when the threads' allowances are free.
    pub fn for_search(&self, bytes: usize, what: &str) -> SetAside {
        if bytes > USUAL_BYTES { self.provide(bytes - USUAL_BYTES, what) } else { SetAside(0) }
    }

    /// Warns if the limit will be passed by more than a quarter.
    fn provide(&self, bytes: usize, what: &str) -> SetAside {
        let need = BASE_BYTES.saturating_add(bytes);
        let is_beyond = |known: usize| need > known.saturating_add(known / 4);
        if is_beyond(self.limit) && is_beyond(self.told.fetch_max(need, Ordering::Relaxed)) {
            let [limit, need] = [self.limit, need].map(|bytes| bytes.div_ceil(1 << 20));
            tracing::warn!("--memory-limit {limit}M cannot be kept: the job needs about {need}M, for {what}");
        }
        SetAside(bytes.saturating_sub(self.threads * THREAD_BYTES))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_sums_take_room_from_the_cache_and_then_threads() {
        let budget = Budget::new(1024 << 20, 4);
        let plan = |megabytes: usize| {
            let (threads, SetAside(bytes)) = budget.for_pass(megabytes << 20, "sums");
            (threads, bytes >> 20, budget.told.load(Ordering::Relaxed) >> 20)
        };
        assert_eq!(plan(10), (4, 0, 0));
        assert_eq!(plan(100), (4, 272, 0));
        assert_eq!(plan(400), (2, 608, 0));
        assert_eq!(plan(2000), (1, 1776, 2192));
    }
}
