//! An audit, a fit or a monitor's findings as one HTML page that needs no network.
//!
//! This crate knows nothing of data. Every list and every text of the user's is cut short, which bounds the page's size.
//! It is a part of the `levelset` program, not a stable API.

mod axis;
mod chart;
mod columns;
mod fit;
mod groups;
mod heat;
pub mod monitor;
mod page;
mod part;
mod patches;
pub mod words;

use levelset_methods::{FitReport, audit::AuditReport};
use levelset_model::{Fitted, PropertyName, Roles, conformal::ConformalModel};

pub use columns::{Column, columns};
pub use page::page;

/// The groups that a page shows, in all parts together.
pub const MOST_GROUPS: usize = 200;
pub const MOST_BYTES: u64 = 3_000_000;

/// What was read.
pub struct Input<'a> {
    pub property: &'a PropertyName,
    pub roles: &'a Roles,
    /// The model whose coverage was audited.
    pub conformal: Option<&'a ConformalModel>,
    pub filter: Option<&'a str>,
    pub files: usize,
    pub used: u64,
    /// Rows, by the reason.
    pub skipped: [(u64, &'static str); 3],
}

#[derive(Clone, Copy)]
pub enum Story<'a> {
    /// With `before`, `audit` is of a model's output, and its groups' counterparts are from `before`.
    Audit { audit: &'a AuditReport, before: Option<&'a AuditReport>, is_of_calibration_rows: bool },
    /// The audits are from before and after the fit. The counterparts of the first's groups are from the second.
    Fit { fit: &'a FitReport, model: &'a Fitted, audits: Option<[&'a AuditReport; 2]> },
}
