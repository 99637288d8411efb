//! The methods that choose patches, and the check on unseen rows that decides how many rounds to keep.

pub(crate) mod boost;
pub(crate) mod cell;
pub(crate) mod check;
pub(crate) mod cross_validation;
pub(crate) mod curve;
pub(crate) mod fitter;
pub(crate) mod notes;
pub(crate) mod pass;
pub(crate) mod progress;
pub(crate) mod report;
pub(crate) mod span;
pub(crate) mod stages;
pub(crate) mod support;
pub(crate) mod time;
mod tuning;
