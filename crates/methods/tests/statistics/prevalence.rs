//! `prevalence` against known truths.
