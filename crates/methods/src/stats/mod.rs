//! Arithmetic and distributions that know nothing of rows or models.

pub(crate) mod adam;
pub(crate) mod bounds;
pub(crate) mod buckets;
pub(crate) mod exact_sum;
pub(crate) mod float_key;
pub(crate) mod hash;
pub(crate) mod k_means;
pub(crate) mod least_hash;
pub(crate) mod linear;
pub(crate) mod minimise;
pub(crate) mod scatter;
pub(crate) mod shrinkage;
pub(crate) mod student;
pub(crate) mod tails;
pub(crate) mod unit;
pub(crate) mod weights;
