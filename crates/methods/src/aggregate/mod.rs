//! Sums over encoded rows that merge to the same bytes in any order, and the traits by which methods ask for them.

pub(crate) mod blocks;
pub(crate) mod encoded_sample;
pub(crate) mod encoder;
pub(crate) mod group_sums;
pub(crate) mod losses;
pub(crate) mod part;
pub(crate) mod statistic;
pub(crate) mod tables;
pub(crate) mod terms;
pub(crate) mod trial_rounds;
pub(crate) mod vectors;
