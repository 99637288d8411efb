//! Users' SQL, as DataFusion expressions.

pub mod arithmetic;
pub mod formula;
pub mod located;
pub mod nested;
pub mod skipping;
pub mod sql;
