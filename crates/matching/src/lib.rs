//! Multicalibration for matching (Colini Baldeschi, Di Gregorio, Fioravanti et al., arXiv 2511.11413).
//!
//! The best matching under predicted weights picks the edges that are most overestimated, so a simple rule can beat
//! it. Once the predictions are right on the edges that each rule chooses, and on those that they choose themselves,
//! no rule can.
//!
//! Each module builds on those before it: `graph` solves one instance, `columns` makes groups, `model` replays the
//! corrections, and `regression` and `fit` find them.
//!
//! This crate knows nothing of I/O or of DataFusion. It is a part of the `levelset` program, not a stable API.

mod columns;
mod fit;
mod graph;
mod model;
mod regression;
mod report;

pub use columns::{Column, MOST_COLUMNS};
pub use fit::{Logged, SAMPLE_EDGES, fit};
pub use graph::{Fault, Graph, MOST_EDGES};
pub use model::{Instance, MatchingModel, Roles, Rule};
pub use report::{MatchHoldout, MatchReport, RuleWeight};
