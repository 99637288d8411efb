//! How many rows are anomalous, which, and how sure each flag is.
//!
//! [`Contamination`] is the share of anomalies, given or estimated. A [`Histogram`] ranks the scores of all rows, and
//! [`fit`] turns the two into a threshold and a confidence for each score.

mod confidence;
mod contamination;
mod fit;
mod histogram;
mod mixture;
mod model;
mod tail;

pub use contamination::{Contamination, Prior, SAMPLE_ROWS};
pub use fit::{ContaminationReport, ThresholdReport, fit};
pub use histogram::{Histogram, ScoreRange};
pub use model::{Flag, ThresholdModel};
