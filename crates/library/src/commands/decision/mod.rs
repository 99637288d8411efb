//! The `anomaly` commands, `match` and `decide`. Each fits a small model, mostly on a sample, and `apply` scores every
//! row with it.

pub(crate) mod context;
pub(crate) mod decide;
mod flags;
pub(crate) mod label;
pub(crate) mod matching;
pub(crate) mod rank;
pub(crate) mod summary;
pub(crate) mod threshold;
