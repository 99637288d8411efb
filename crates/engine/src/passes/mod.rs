//! What commands call. Each opens the input, and drives one pass or several.

pub mod dataset;
pub mod decision;
mod in_order;
pub mod monitor;
pub mod online;
pub mod prevalence;
pub mod sample;
pub mod source;
pub mod vectors;
pub mod write;
