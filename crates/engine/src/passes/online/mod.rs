//! Rows in the order of a column, for a learner that answers each from those before it.
//!
//! One pass turns the rows into short records, which are sorted by `--order-by` and played to the learner. Its
//! answers are sorted back into the input's order, and a second pass writes them beside the rows.

mod features;
mod labels;
mod order;
mod passes;
mod rows;
mod spec;

pub use self::{
    labels::{LateLabel, read_labels},
    order::Moment,
    passes::Passes,
    rows::{Extent, Gathered, Labels, Row},
    spec::{BayesSpec, CalibrateSpec, OnlineMethod, OnlineOptions, OnlineSpec},
};
