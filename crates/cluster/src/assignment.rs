//! Which worker has which item. Items stay where they are cached, and move only to even out a change of workers.

use std::{cmp::Reverse, net::SocketAddr};

#[derive(Default)]
pub(crate) struct Assignment {
    sizes: Vec<u64>,
    workers: Vec<SocketAddr>,
    owners: Vec<Option<SocketAddr>>,
}

impl Assignment {
    /// For each of `workers`, of which there is at least one, its share of `pending`.
    pub fn share(&mut self, sizes: &[u64], workers: &[SocketAddr], pending: &[u32]) -> Vec<Vec<u32>> {
        if self.sizes != sizes {
            *self = Self { sizes: sizes.to_vec(), workers: Vec::new(), owners: vec![None; sizes.len()] };
        }
        if self.workers != workers {
            self.workers = workers.to_vec();
            self.rebalance();
        }
        let owned_by = |worker: &SocketAddr| {
            pending.iter().copied().filter(|&item| self.owners[item as usize] == Some(*worker)).collect()
        };
        workers.iter().map(owned_by).collect()
    }

    fn rebalance(&mut self) {
        let fair = self.sizes.iter().sum::<u64>().div_ceil(self.workers.len() as u64);
        let mut loads = vec![0; self.workers.len()];
        let mut homeless = Vec::new();
        for (item, (&size, owner)) in self.sizes.iter().zip(&self.owners).enumerate() {
            match self.workers.iter().position(|worker| Some(*worker) == *owner) {
                Some(worker) if loads[worker] == 0 || loads[worker] + size <= fair => loads[worker] += size,
                _ => homeless.push(item),
            }
        }
        homeless.sort_by_key(|&item| Reverse(self.sizes[item]));
        for item in homeless {
            let idlest = (0..loads.len()).min_by_key(|&worker| loads[worker]).unwrap_or(0);
            loads[idlest] += self.sizes[item];
            self.owners[item] = Some(self.workers[idlest]);
        }
    }
}
