//! Decisions that may abstain: which rows to act on, and which to pass to a person.
//!
//! A row's [numbers](crate::VectorRows::numbers) are its likeliest answer, a probability, its label, and then each
//! confidence that is tried.

mod counts;
mod fit;
mod model;
mod report;
mod walk;

pub use self::{
    counts::CountDecisions,
    fit::{Goal, GroupFit, Request, Target, fit},
    model::{Answers, Confidence, Costs, Decider, ReadyDecider},
    report::{ConfidenceArea, CurvePoint, DecideReport, GroupSelection, RejectedClass, Selection},
};
