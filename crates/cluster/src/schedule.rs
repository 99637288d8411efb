//! The tasks of one pass: whose result counts, and when a slow worker's items are given to others as well.
//!
//! A result is one sum over all of a task's items, so it counts whole or not at all. The first result to come voids
//! every other task that shares an item with it, and so each item counts once.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) struct Schedule {
    sizes: Arc<[u64]>,
    is_done: Vec<bool>,
    /// A task's number is its position.
    tasks: Vec<Task>,
    /// The seconds that each finished task took for a unit of size, rising.
    paces: Vec<f64>,
    last_result: Option<Instant>,
}

struct Task {
    worker: SocketAddr,
    /// Rising.
    items: Vec<u32>,
    size: u64,
    started: Instant,
    patience: Duration,
    /// How much it has reported as done, and when it last did.
    progress: (u64, Instant),
    is_running: bool,
    is_backed_up: bool,
}

impl Schedule {
    pub fn new(sizes: Arc<[u64]>) -> Self {
        Self { is_done: vec![false; sizes.len()], sizes, tasks: Vec::new(), paces: Vec::new(), last_result: None }
    }

    /// Returns the task's number. It is not late until `patience` after it should have ended.
    pub fn start(&mut self, worker: SocketAddr, items: Vec<u32>, patience: Duration, now: Instant) -> usize {
        let size = items.iter().map(|&item| self.size_of(item)).sum();
        let (progress, is_running, is_backed_up) = ((0, now), true, false);
        self.tasks.push(Task { worker, items, size, started: now, patience, progress, is_running, is_backed_up });
        self.tasks.len() - 1
    }

    pub fn advance(&mut self, task: usize, item: u32, now: Instant) {
        self.tasks[task].progress = (self.tasks[task].progress.0 + self.size_of(item), now);
    }

    /// None if the result does not count. Otherwise the tasks that it voids, each with whether it was overtaken by a
    /// backup of its own.
    pub fn finish(&mut self, number: usize, now: Instant) -> Option<Vec<(usize, bool)>> {
        let task = Some(&mut self.tasks[number]).filter(|task| task.is_running)?;
        task.is_running = false;
        task.items.iter().for_each(|&item| self.is_done[item as usize] = true);
        let pace = (now - task.started).as_secs_f64() / task.size as f64;
        self.paces.insert(self.paces.partition_point(|&other| other < pace), pace);
        self.last_result = Some(now);
        let rivals = self
            .tasks
            .iter_mut()
            .enumerate()
            .filter(|(_, task)| task.is_running && task.items.iter().any(|&item| self.is_done[item as usize]));
        let void = |(other, task): (usize, &mut Task)| {
            task.is_running = false;
            (other, other < number)
        };
        Some(rivals.map(void).collect())
    }

    /// Returns whether the task was still wanted.
    pub fn lose(&mut self, task: usize) -> bool {
        std::mem::take(&mut self.tasks[task].is_running)
    }

    pub fn is_idle(&self) -> bool {
        self.tasks.iter().all(|task| !task.is_running)
    }

    /// The items that no result has covered, rising.
    pub fn unfinished(&self) -> Vec<u32> {
        (0..).zip(&self.is_done).filter(|(_, is_done)| !**is_done).map(|(item, _)| item).collect()
    }

    /// The items that each of these `workers` should take on, by its position. It is empty until only late tasks are
    /// left. The same late task is dealt out alike in each pass, so its items are then in the helpers' caches.
    pub fn backups(&mut self, workers: &[SocketAddr], now: Instant) -> Vec<(usize, Vec<u32>)> {
        let is_free = |&at: &usize| self.tasks.iter().all(|task| !task.is_running || task.worker != workers[at]);
        let helpers: Vec<usize> = (0..workers.len()).filter(is_free).collect();
        let is_open = |&task: &usize| self.tasks[task].is_running && !self.tasks[task].is_backed_up;
        let open: Vec<usize> = (0..self.tasks.len()).filter(is_open).collect();
        let helpers_each = helpers.len().div_ceil(open.len().max(1));
        if helpers.is_empty() || !open.iter().all(|&task| self.is_late(&self.tasks[task], helpers_each, now)) {
            return Vec::new();
        }
        let mut backups = Vec::new();
        for (turn, &late) in open.iter().enumerate().take(helpers.len()) {
            let (task, own) = (&mut self.tasks[late], helpers[turn..].iter().step_by(open.len()));
            let count = own.len();
            let dealt = |(at, &helper)| (helper, task.items.iter().skip(at).step_by(count).copied().collect());
            backups.extend(own.take(task.items.len()).enumerate().map(dealt));
            task.is_backed_up = true;
        }
        backups
    }

    /// Whether it is overdue, and so many helpers would be done with all its items before it is with the rest.
    fn is_late(&self, task: &Task, helpers: usize, now: Instant) -> bool {
        let Some((pace, last_result)) = self.paces.get(self.paces.len() / 2).zip(self.last_result) else {
            return false;
        };
        let ((done, last_heard), expected) = (task.progress, pace * task.size as f64);
        let elapsed = (now - task.started).as_secs_f64();
        // A worker may also stall near its end. While results come in, though, it may be waiting for its turn to send.
        let silence = (now - last_heard.max(last_result)).as_secs_f64();
        let remaining = (elapsed * task.size.saturating_sub(done) as f64 / done as f64).max(silence);
        elapsed > expected + task.patience.as_secs_f64() && remaining > expected / helpers.min(task.items.len()) as f64
    }

    fn size_of(&self, item: u32) -> u64 {
        self.sizes.get(item as usize).map_or(0, |&size| size.max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three workers with two items each. The first two have ended after a second.
    fn with_one_left() -> (Schedule, [SocketAddr; 3], impl Fn(f64) -> Instant) {
        let (workers, start) = ([1, 2, 3].map(|port| SocketAddr::from(([127, 0, 0, 1], port))), Instant::now());
        let (mut schedule, at) =
            (Schedule::new([10; 6].into()), move |seconds| start + Duration::from_secs_f64(seconds));
        for (worker, first) in workers.into_iter().zip([0, 2, 4]) {
            schedule.start(worker, vec![first, first + 1], Duration::from_millis(100), at(0.0));
        }
        assert!(schedule.backups(&workers, at(0.9)).is_empty());
        assert_eq!([0, 1].map(|task| schedule.finish(task, at(1.0))), [Some(vec![]), Some(vec![])]);
        (schedule, workers, at)
    }

    #[test]
    fn a_late_task_is_shared_out_once_and_each_item_counts_once() {
        for is_overtaken in [false, true] {
            let (mut schedule, workers, at) = with_one_left();
            assert!(schedule.backups(&workers, at(1.05)).is_empty());
            assert_eq!(schedule.backups(&workers, at(1.2)), [(0, vec![4]), (1, vec![5])]);
            assert!(schedule.backups(&workers, at(1.3)).is_empty());
            (0..2).for_each(|helper| {
                _ = schedule.start(workers[helper], vec![4 + helper as u32], Duration::ZERO, at(1.2))
            });
            if is_overtaken {
                assert_eq!(schedule.finish(3, at(1.7)), Some(vec![(2, true)]));
                assert_eq!(schedule.finish(2, at(1.7)), None);
                assert!(schedule.lose(4));
                assert_eq!(schedule.unfinished(), [5]);
            } else {
                assert_eq!(schedule.finish(2, at(1.5)), Some(vec![(3, false), (4, false)]));
                assert_eq!(schedule.finish(4, at(1.7)), None);
                assert!(!schedule.lose(3) && schedule.unfinished().is_empty());
            }
            assert!(schedule.is_idle());
        }
    }

    #[test]
    fn a_task_that_is_nearly_done_is_waited_for_until_it_falls_silent() {
        let (mut schedule, workers, at) = with_one_left();
        [4, 5].into_iter().for_each(|item| schedule.advance(2, item, at(1.1)));
        assert!(schedule.backups(&workers, at(1.5)).is_empty());
        assert_eq!(schedule.backups(&workers, at(1.7)).len(), 2);
    }
}
