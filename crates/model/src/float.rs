//! Floating-point steps without a branch or a call, so that loops over them use vector units.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

/// Adding this leaves a smaller float's nearest integer in the low bits.
pub const ROUNDER: f64 = (3u64 << 51) as f64;

/// The nearest integer, ties to even, of a value under 2⁵¹ in size.
#[inline(always)]
pub fn nearest(value: f64) -> i64 {
    (value + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i64
}

/// The natural logarithm of a positive, finite value: within a few units in the last place, and the same on any machine.
#[inline(always)]
pub fn ln(value: f64) -> f64 {
    const LIFT: f64 = (1u64 << 60) as f64;
    let (value, lifted) = if value < f64::MIN_POSITIVE { (value * LIFT, 60.0) } else { (value, 0.0) };
    // The value is m·2^k with m from 1/√2 to √2, and ln m = 2·artanh(s).
    let biased = value.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let k = f64::from_bits(ROUNDER.to_bits() + biased) - (ROUNDER + 1023.0) - lifted;
    let m = f64::from_bits(value.to_bits().wrapping_sub(biased.wrapping_sub(1023) << 52));
    let s = (m - 1.0) / (m + 1.0);
    let (s2, s4) = (s * s, (s * s) * (s * s));
    let odd = 2.0 / 3.0 + s4 * (2.0 / 7.0 + s4 * (2.0 / 11.0 + s4 * (2.0 / 15.0 + s4 * (2.0 / 19.0))));
    let even = 2.0 / 5.0 + s4 * (2.0 / 9.0 + s4 * (2.0 / 13.0 + s4 * (2.0 / 17.0)));
    k * LN_2 + s * (2.0 + s2 * (odd + s2 * even))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logarithm_agrees_with_libm() {
        let everywhere = (1..f64::MAX.to_bits()).step_by(0x7654_3210_fedc).map(f64::from_bits);
        for value in everywhere.chain((1..4000).map(|step| f64::from(step) / 1000.0)) {
            let expected = libm::log(value);
            assert!((ln(value) - expected).abs() <= 4.0 * f64::EPSILON * expected.abs(), "{value}");
        }
    }
}
