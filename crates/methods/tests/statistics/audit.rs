//! `audit` against known truths.
