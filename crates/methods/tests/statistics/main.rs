//! The fitters against known truths and naive computations, on rows in memory.

mod audit;
mod cell;
mod conformal;
mod holdout;
mod invariance;
mod prevalence;
mod span;
mod world;
