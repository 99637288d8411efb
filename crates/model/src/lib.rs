//! Properties, groups, levels and patches; prediction on Arrow arrays; the model file.
//!
//! This crate knows nothing of I/O or of fitting. A service loads a model with [`RowPredictor`], or for batches with
//! [`Model`] and [`Predictor`]. The rest is a part of the `levelset` program, not a stable API.

pub mod category;
pub mod classes;
mod codebook;
mod condition;
pub mod conformal;
pub mod embedding;
mod file;
mod fitted;
pub mod float;
pub mod grid;
pub mod lanes;
pub mod limits;
mod masks;
mod one_level;
mod patch;
pub mod period;
mod predict;
pub mod property;
mod round;
mod row;
mod scale;
pub mod selection;
mod shift_tables;
pub mod simd;
mod support;

pub use codebook::{Code, Coder, Column, MAX_VALUES, NULL_CODE};
pub use condition::{Condition, describe_group};
pub use file::{
    AnyModel, FORMAT_VERSION, FORMAT_VERSION_WITH_PERIODS, FORMAT_VERSION_WITH_SLOPES, FORMAT_VERSION_WITH_VECTORS,
    Kind, Model, RiskPart, Roles, WeightKind,
};
pub use fitted::Fitted;
pub use patch::{Patch, SLOPE_STEPS, rise};
pub use predict::{Inputs, PartOutput, Predictions, Predictor};
pub use property::{Property, PropertyName, Risk};
pub use round::{Part, Round, RoundTables, Track, bands_of, patch_count};
pub use row::{Output, Prediction, RowError, RowPredictor, Value};
pub use scale::{Level, Link, Mover, Scale};
pub use support::Support;

/// Why a model file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("it is damaged, or not a levelset model: {0}")]
    Damaged(String),
    #[error("it has format version {0}, and this levelset reads up to {FORMAT_VERSION_WITH_VECTORS}; upgrade levelset")]
    Newer(u64),
    #[error("it is a model of `conformal`, and this needs one of `fit`")]
    Conformal,
}
