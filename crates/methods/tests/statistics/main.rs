//! The fitters against known truths and naive computations, on rows in memory.

mod cell;
mod holdout;
mod invariance;
mod span;
mod world;
