//! Rows for the `anomaly` commands and for `match`, which read a list of fields and not a prediction and a label;
//! and rows for `decide`, whose model is stored as theirs are.

pub mod anomaly;
pub mod decide;
pub mod fields;
pub mod model;
pub mod sample;
