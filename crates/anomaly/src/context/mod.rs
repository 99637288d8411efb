//! Whether a value is odd for its context: the normalcy score (Bindini, Perini et al., arXiv 2507.04490).
//!
//! Two sparse Gaussian processes over the context model the value's mean f₁ and log standard deviation f₂. The score
//! is the random variable (y − f₁) / exp(f₂), so it has an expectation and an interval.

mod columns;
mod fit;
mod interval;
mod kernel;
mod model;
mod process;
mod variational;

pub use columns::{CategoryColumn, Contexts};
pub use fit::{ContextReport, SAMPLE_ROWS, fit};
pub use model::{ContextModel, Normalcy, Scorer};
