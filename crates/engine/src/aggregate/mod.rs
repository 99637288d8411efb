//! What each pass adds up, and the state of the job that it runs on.

pub mod aggregation;
pub mod compare;
pub mod field_sample;
pub mod job;
pub mod monitor;
pub mod prevalence;
pub mod profile;
pub mod query;
pub mod registry;
pub mod sample;
pub mod score_counts;
pub mod select;
pub mod statistic;
pub mod survey;
pub mod vectors;
pub mod write;
