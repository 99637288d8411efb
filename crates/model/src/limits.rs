//! Which logged values can be right. `apply`, single rows and exports all go by these.

/// Beyond this, the squares of labels and predictions would overflow.
pub const LARGEST: f64 = 1e70;

/// A few steps of float32 at 1. A probability that is no further outside 0 to 1 was rounded there.
pub const ROUNDING: f64 = 1e-6;

/// Whether a value is a probability, but for rounding.
#[inline(always)]
pub fn is_probability(value: f64) -> bool {
    (value - 0.5).abs() <= 0.5 + ROUNDING
}
