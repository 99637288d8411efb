//! The first pass over the rows, and what it settles: the columns' codes, the groups, the scale and the units of sums.

pub(crate) mod columns;
pub(crate) mod family;
mod fencing;
pub(crate) mod first_pass;
pub(crate) mod joint_score;
pub(crate) mod long_texts;
pub(crate) mod memory_need;
pub(crate) mod outliers;
pub(crate) mod periods;
pub(crate) mod resolved;
pub(crate) mod sample;
pub(crate) mod sample_stats;
pub(crate) mod scaling;
pub(crate) mod validation;
