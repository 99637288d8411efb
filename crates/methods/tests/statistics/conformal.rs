//! `conformal` against known truths.
