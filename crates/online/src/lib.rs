//! Learners that answer for one row at a time, and then learn from its label.
//!
//! This crate knows nothing of I/O or of where rows come from. Nothing in it depends on how many rows are still to
//! come, so a stream may be stored and resumed anywhere. It is a part of the `levelset` program, not a stable API.

mod belief;
mod buckets;
mod groups;
pub mod minimax;
mod multicalibrator;
mod scores;
mod sign_change;

pub use belief::{Belief, Form, StoredBelief};
pub use buckets::Buckets;
pub use groups::{Code, Conditions, Crossing, GroupKey, NO_CONDITION};
pub use multicalibrator::{Mixture, Multicalibrator, Rule, Tally, Target, UNSEEN};
