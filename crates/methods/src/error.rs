//! Why a method could not run.

/// A fault in the rows or the config that the user can mend. Its text says how.
#[derive(Debug, thiserror::Error)]
pub enum MethodError {
    #[error("no rows are left to fit on: all {0} usable rows are held out; lower --holdout or mend --holdout-where")]
    NoFittingRows(u64),
    #[error("{0}")]
    Unsuitable(String),
    #[error("a sum left its range; look for extreme labels, predictions or weights, or for SQL that gives no number")]
    Overflow,
}
