//! Class probabilities: one map for all rows, patches for groups, and learners for what is left.
//!
//! The rows are profiled as their top label: the likeliest class's probability, and whether that class was right. Their
//! [numbers](crate::VectorRows::numbers) are the label's position, each class's probability, and then the components of
//! an embedding.

mod audit;
mod check;
mod fit;
mod gradient;
mod learners;
mod local_error;
mod overlap;
mod pass;
mod patches;
mod report;
mod scaling;
mod search;
mod sums;
mod table;

pub use self::{
    audit::ClassAudit,
    fit::{ClassMethod, fit},
    pass::SumClasses,
};
