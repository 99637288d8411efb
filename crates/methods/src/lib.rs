//! Mergeable sums, and the fitters that ask for them.
//!
//! This crate knows nothing of I/O or of DataFusion. Whoever holds the rows implements [`Oracle`];
//! [`memory`] does so for rows in memory. It is a part of the `levelset` program, not a stable API.

pub mod audit;
mod block;
mod boost;
mod buckets;
mod cell;
mod check;
mod columns;
pub mod conformal;
mod design;
mod exact;
mod family;
mod fitter;
mod folds;
mod glance;
mod guide;
mod losses;
pub mod memory;
mod notes;
mod packed;
mod pass;
pub mod prevalence;
mod profile;
mod progress;
mod raw;
mod report;
mod sample;
mod scaling;
mod setup;
mod span;
mod support;
mod tables;
mod target;
mod vetting;

pub use block::{Block, Encoder};
pub use cell::CellReport;
pub use check::{GroupGaps, Holdout, RoundCheck, Verdict};
pub use columns::Pooled;
pub use design::{Design, Feature, FeatureKind, Method, Rows, Tolerance};
pub use exact::ExactSum;
pub use family::MAX_FACES;
pub use fitter::{Fitter, Oracle};
pub use folds::mix;
pub use pass::{Answer, Question};
pub use profile::Profile;
pub use progress::Progress;
pub use raw::RawBatch;
pub use report::{ColumnImportance, FitFigures, FitReport, RiskReport};
pub use setup::Setup;

#[derive(Debug, thiserror::Error)]
pub enum MethodError {
    #[error("no rows are left to fit on: all {0} usable rows are held out; lower --holdout or mend --holdout-where")]
    NoFittingRows(u64),
    #[error("{0}")]
    Unsuitable(String),
    #[error("a sum left its range; look for extreme labels, predictions or weights, or for SQL that gives no number")]
    Overflow,
}
