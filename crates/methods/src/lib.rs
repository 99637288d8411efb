//! Mergeable sums, and the fitters that ask for them.
//!
//! This crate knows nothing of I/O or of DataFusion. Whoever holds the rows implements [`Oracle`];
//! [`memory`] does so for rows in memory. It is a part of the `levelset` program, not a stable API.

mod block;
mod buckets;
mod cell;
mod check;
mod design;
mod exact;
mod family;
mod fitter;
mod folds;
pub mod memory;
mod packed;
mod pass;
mod profile;
mod sample;
mod scaling;
mod setup;
mod span;
mod tables;

pub use block::{Block, Encoder};
pub use cell::CellReport;
pub use check::{GroupGaps, Holdout, RoundCheck, Verdict};
pub use design::{Design, Feature, FeatureKind, Method, Rows, Tolerance};
pub use fitter::{FitReport, Fitter, Oracle, Progress};
pub use folds::mix;
pub use pass::{Answer, Question};
pub use profile::Profile;
pub use setup::{Pooled, Setup};

#[derive(Debug, thiserror::Error)]
pub enum MethodError {
    #[error("no rows are left to fit on: all {0} usable rows are held out; lower --holdout or mend --holdout-where")]
    NoFittingRows(u64),
    #[error("{0}")]
    Unsuitable(String),
    #[error("a sum left its range; look for extreme labels, predictions or weights")]
    Overflow,
}
