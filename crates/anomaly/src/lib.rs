//! Decisions from anomaly scores, where labels are few or none.
//!
//! | module | its question |
//! |---|---|
//! | [`threshold`] | How many rows are anomalous, which, and how sure is each flag? |
//! | [`context`] | Is this value odd for its context? |
//! | [`label`] | Which rows should people label next? |
//! | [`rank`] | Which synthetic anomalies are worth training on? |
//!
//! They share `special`, `points` and `costs`, and do not import each other. Each has a fit, which is given a sample
//! or counts, and a model that scores one row at a time.
//!
//! This crate knows nothing of I/O or of DataFusion. It is a part of the `levelset` program, not a stable API.

pub mod context;
mod costs;
pub mod label;
mod points;
pub mod rank;
mod special;
pub mod threshold;

pub use costs::Costs;

/// An error says, in words for the user, why these rows have no answer.
pub type Result<T> = std::result::Result<T, String>;
