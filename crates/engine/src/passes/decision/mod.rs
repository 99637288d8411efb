//! The passes of the `anomaly` commands and of `match`.

pub mod input;
pub mod matching;
