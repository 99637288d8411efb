//! Users' SQL, as DataFusion expressions.

mod arithmetic;
pub mod formula;
pub mod located;
pub mod sql;
