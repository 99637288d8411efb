//! Rows on their way in: split into folds, packed, and encoded into blocks.

pub(crate) mod block;
pub(crate) mod folds;
pub(crate) mod input;
pub(crate) mod packed;
pub(crate) mod raw;
pub(crate) mod vectors;
