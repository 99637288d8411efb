//! Where passes run: the executor of one process, and the driver that sends them to it or to workers.

pub mod driver;
pub mod executor;
pub mod runner;
pub mod task;
