//! Plan nodes, the aggregate function, memory and disk. Nothing here knows what a column means.

pub mod budget;
pub mod cache;
pub mod coalesce;
pub mod function;
pub mod handover;
pub mod node;
pub mod queue;
pub mod read_ahead;
pub mod sort;
pub mod spill;
pub mod spilled_batches;
pub mod wire;
