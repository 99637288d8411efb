//! The commands. Each has its config, its summary and its method of [`Job`](crate::Job) in one module.

pub(crate) mod apply;
pub(crate) mod audit;
pub(crate) mod compare;
pub(crate) mod conformal;
pub(crate) mod decision;
pub(crate) mod explain;
pub(crate) mod export;
pub(crate) mod fit;
pub(crate) mod monitor;
pub(crate) mod online;
pub(crate) mod prevalence;
pub(crate) mod worker;
