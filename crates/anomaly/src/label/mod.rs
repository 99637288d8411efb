//! Which rows people should label next: BALLAD (Perini, Giannuzzi and Davis).
//!
//! Each round spends a batch of labels on one of two arms. Active learning improves the detector, and learning to
//! reject finds the confidence under which it should abstain. The arm whose last batch changed more gets the next.

mod detector;
mod rejection;
mod reward;
mod round;
mod state;

pub use detector::{LabelModel, Verdict};
pub use reward::Reward;
pub use round::{LabelReport, MOST_LABELS, Pool, SAMPLE_ROWS, Settings, play};
pub use state::{Arm, State};
