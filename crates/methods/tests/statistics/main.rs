//! The fitters against known truths and naive computations, on rows in memory.

mod audit;
mod boost;
mod cell;
mod classes;
mod compare;
mod conformal;
mod cross_validation;
mod curve;
mod decide;
mod holdout;
mod invariance;
mod large;
mod monitor;
mod monotone;
mod outliers;
mod pairs;
mod prevalence;
mod rates;
mod span;
mod time;
mod world;
