//! The statistics of levelset: sums that merge, and the methods that ask for them.
//!
//! This crate knows nothing of I/O or of DataFusion. A job goes through it in these steps:
//!
//! 1. A first pass adds [`Rows`] to a [`Profile`].
//! 2. The profile turns the user's [`MethodConfig`] into a [`ResolvedConfig`], which fixes the groups and the scale.
//! 3. An [`Encoder`] packs the rows into [`Block`]s, which later passes read again.
//! 4. A method, such as the [`Fitter`], asks an [`Aggregator`] for one [`Statistic`] after another.
//!
//! The engine is the aggregator for files and workers, and [`memory`] is the one for rows in memory.
//!
//! The modules are layers, and each imports only from those before it: `stats`, `config`, `rows`, `profile`,
//! `aggregate` and `embedding`; then the methods in `fit`, `audit`, `compare`, `explain`, `conformal`, `prevalence`,
//! `monitor`, `classes` and `decide`.
//! The crate is a part of the `levelset` program, not a stable API.

mod aggregate;
pub mod audit;
pub mod classes;
pub mod compare;
mod config;
pub mod conformal;
pub mod decide;
pub mod embedding;
mod error;
pub mod explain;
mod fit;
pub mod memory;
pub mod monitor;
pub mod prevalence;
mod profile;
mod registry;
mod rows;
mod stats;

pub use aggregate::{
    encoder::Encoder,
    statistic::{Aggregator, Statistic},
    vectors::{Adder, SampleVectors, VectorAggregator, VectorStatistic, VectorSums},
};
pub use config::{Feature, FeatureKind, Learner, Method, MethodConfig, MethodName, ShiftConfig, TimeConfig, Tolerance};
pub use error::MethodError;
pub use fit::{
    boost::influence::ColumnImportance,
    cell::report::CellReport,
    check::{CrossValidationReport, GroupGaps, Holdout, MethodLoss, RoundCheck, Verdict},
    fitter::Fitter,
    progress::Progress,
    report::{FitFigures, FitReport, RiskReport},
    time::{
        report::{ForwardModel, TimeReport},
        state::BacktestStep,
    },
};
pub use profile::{
    columns::Pooled, family::MAX_GROUPING_SETS, first_pass::Profile, long_texts::KeptTexts, memory_need::MemoryNeed,
    resolved::ResolvedConfig,
};
pub use registry::{StatisticVisitor, visit_statistics};
pub use rows::{
    block::{Block, EncodedRows},
    folds::Fold,
    input::{RowPeriods, Rows},
    raw::RawBatch,
    vectors::{PackedVectors, VectorRows},
};
pub use stats::{exact_sum::ExactSum, hash::mix};
