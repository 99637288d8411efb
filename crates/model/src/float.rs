//! Floating-point steps without a branch or a call, so that loops over them use vector units.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use crate::simd::widely;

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
    ln_series(ln_reduced(value))
}

/// Replaces each value by its [`ln`].
pub fn ln_all(values: &mut [f64]) {
    in_two_loops(values, ln_reduced, ln_series)
}

#[inline(always)]
fn ln_reduced(value: f64) -> (f64, f64) {
    const LIFT: f64 = (1u64 << 60) as f64;
    let (value, lifted) = if value < f64::MIN_POSITIVE { (value * LIFT, 60.0) } else { (value, 0.0) };
    // The value is m·2^k with m from 1/√2 to √2, and ln m = 2·artanh(s).
    let biased = value.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let k = f64::from_bits(ROUNDER.to_bits() + biased) - (ROUNDER + 1023.0) - lifted;
    let m = f64::from_bits(value.to_bits().wrapping_sub(biased.wrapping_sub(1023) << 52));
    (k, (m - 1.0) / (m + 1.0))
}

#[inline(always)]
fn ln_series((k, s): (f64, f64)) -> f64 {
    let (s2, s4) = (s * s, (s * s) * (s * s));
    let odd = 2.0 / 3.0 + s4 * (2.0 / 7.0 + s4 * (2.0 / 11.0 + s4 * (2.0 / 15.0 + s4 * (2.0 / 19.0))));
    let even = 2.0 / 5.0 + s4 * (2.0 / 9.0 + s4 * (2.0 / 13.0 + s4 * (2.0 / 17.0)));
    k * LN_2 + s * (2.0 + s2 * (odd + s2 * even))
}

/// The exponential, as exact and as reproducible as [`ln`]. Values beyond ±700 count as ±700.
#[inline(always)]
pub fn exp(value: f64) -> f64 {
    exp_fraction(exp_reduced(value))
}

/// Replaces each value by its [`exp`].
pub fn exp_all(values: &mut [f64]) {
    in_two_loops(values, exp_reduced, exp_fraction)
}

/// 2^k and r, where the value is k·ln 2 + r.
#[inline(always)]
fn exp_reduced(value: f64) -> (f64, f64) {
    // The first part of ln 2 is short, so that its multiples are exact.
    const LN_2_HEAD: f64 = 0.693_147_180_369_123_8;
    const LN_2_TAIL: f64 = 1.908_214_929_270_587_7e-10;
    let value = value.clamp(-700.0, 700.0);
    let rounded = value * (1.0 / LN_2) + ROUNDER;
    let k = rounded - ROUNDER;
    (f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52), value - k * LN_2_HEAD - k * LN_2_TAIL)
}

/// Padé's approximant of degree 6.
#[inline(always)]
fn exp_fraction((power, r): (f64, f64)) -> f64 {
    let r2 = r * r;
    let even = 1.0 + r2 * (5.0 / 44.0 + r2 * (1.0 / 792.0 + r2 * (1.0 / 665_280.0)));
    let odd = r * (0.5 + r2 * (1.0 / 66.0 + r2 * (1.0 / 15_840.0)));
    power * (even + odd) / (even - odd)
}

/// A processor overlaps more rounds of two short loops than of one long one.
#[inline(always)]
fn in_two_loops(values: &mut [f64], first: impl Fn(f64) -> (f64, f64), second: impl Fn((f64, f64)) -> f64) {
    let mut others = [0.0; 160];
    widely(
        #[inline(always)]
        || {
            for run in values.chunks_mut(others.len()) {
                for (value, other) in run.iter_mut().zip(&mut others) {
                    (*other, *value) = first(*value);
                }
                for (value, other) in run.iter_mut().zip(&others) {
                    *value = second((*other, *value));
                }
            }
        },
    );
}

/// To six significant digits, which keeps a file of many weights small.
pub fn shortened(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exponential_agrees_with_libm() {
        for value in (-70_000..70_000).map(|step| f64::from(step) / 100.3) {
            let expected = libm::exp(value);
            assert!((exp(value) - expected).abs() <= 4.0 * f64::EPSILON * expected, "{value}");
        }
    }

    #[test]
    fn whole_slices_get_the_same_bits_as_single_values() {
        let values = Vec::from_iter((1..1000).map(|step| f64::from(step) / 7.3));
        let (mut logs, mut powers) = (values.clone(), values.clone());
        ln_all(&mut logs);
        exp_all(&mut powers);
        assert_eq!(logs, Vec::from_iter(values.iter().map(|&value| ln(value))));
        assert_eq!(powers, Vec::from_iter(values.iter().map(|&value| exp(value))));
    }

    #[test]
    fn the_logarithm_agrees_with_libm() {
        let everywhere = (1..f64::MAX.to_bits()).step_by(0x7654_3210_fedc).map(f64::from_bits);
        for value in everywhere.chain((1..4000).map(|step| f64::from(step) / 1000.0)) {
            let expected = libm::log(value);
            assert!((ln(value) - expected).abs() <= 4.0 * f64::EPSILON * expected.abs(), "{value}");
        }
    }
}
