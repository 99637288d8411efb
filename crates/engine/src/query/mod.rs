//! `--query`: DataFusion plans the user's SQL over named sources, and its result is the job's input.
//!
//! The plan's output partitions are the job's chunks. Each is computed once, by the process that works on it, and kept
//! on that process's disk. Their number depends on the sources alone, and each has its rows in one order, so the result
//! is the same for any threads and workers.

mod caveats;
pub mod joins;
mod lineage;
mod names;
pub mod plan;
pub mod result;
mod shuffle;
mod stages;
mod using;
