//! A sum of floats that is the same in any order, for totals whose size is not known beforehand.

use levelset_model::simd::Wide;
use serde::{Deserialize, Serialize};

const EXPONENTS_PER_BIN: u64 = 16;
const BINS: usize = 2048 / EXPONENTS_PER_BIN as usize;

/// How far a bin's total can carry.
const CARRY_BINS: usize = 128 / EXPONENTS_PER_BIN as usize;

const SIZE_BITS: u64 = u64::MAX >> 1;

/// Three slices of bits nearly always leave nothing of a term.
const MOST_SLICES: usize = 4;

/// A sum of floats without rounding, so that the order of its terms does not matter.
///
/// Each term goes whole into the integer bin of its exponent. A bin has room for 2⁵⁸ terms.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<(u8, i128)>", into = "Vec<(u8, i128)>")]
pub struct ExactSum(Box<[i128; BINS]>);

impl Default for ExactSum {
    fn default() -> Self {
        Self(Box::new([0; BINS]))
    }
}

impl ExactSum {
    /// The sum of these terms.
    pub fn of(terms: impl IntoIterator<Item = f64>) -> f64 {
        let mut sum = Self::default();
        sum.add_all(terms.into_iter().collect());
        sum.value()
    }

    /// Adds one term, which must be finite.
    pub fn add(&mut self, term: f64) {
        let bits = term.to_bits();
        let exponent = (bits >> 52) & 0x7ff;
        let mantissa = ((bits & ((1 << 52) - 1)) | u64::from(exponent > 0) << 52) as i64;
        let signed = if term.is_sign_negative() { -mantissa } else { mantissa };
        self.add_steps(signed, exponent.max(1));
    }

    /// Steps of the last place of a float with this biased exponent.
    fn add_steps(&mut self, steps: i64, exponent: u64) {
        self.0[(exponent / EXPONENTS_PER_BIN) as usize] += i128::from(steps) << (exponent % EXPONENTS_PER_BIN);
    }

    /// Adds these terms one by one.
    pub fn extend(&mut self, terms: impl IntoIterator<Item = f64>) {
        terms.into_iter().for_each(|term| self.add(term));
    }

    /// The same as [`Self::extend`], in vector units: the leading bits of all terms are sliced off and summed as
    /// integers, until nothing is left (Rump, Ogita and Oishi, "Accurate floating-point summation", 2008).
    pub fn add_all(&mut self, mut terms: Vec<f64>) {
        let headroom = u64::from((terms.len() + 1).ilog2().saturating_sub(8)).max(3);
        let mut largest = terms.iter().fold_wide(0, |largest, term| (term.to_bits() & SIZE_BITS).max(largest));
        for _ in 0..MOST_SLICES {
            let exponent = (largest >> 52) + headroom;
            if largest == 0 || exponent >= 0x7ff {
                break;
            }
            let rounder = f64::from_bits(exponent << 52 | 1 << 51);
            let steps;
            (steps, largest) = terms.iter_mut().fold_wide((0i64, 0), move |(steps, largest), term| {
                let rounded = *term + rounder;
                *term -= rounded - rounder;
                let own = rounded.to_bits().wrapping_sub(rounder.to_bits()) as i64;
                (steps.wrapping_add(own), (term.to_bits() & SIZE_BITS).max(largest))
            });
            self.add_steps(steps, exponent);
        }
        if largest != 0 {
            self.extend(terms);
        }
    }

    /// Adds all the terms of another sum.
    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0.iter()).for_each(|(bin, other)| *bin += other);
    }

    /// Carrying first makes it depend on the total alone, and not on how the bins came to share it.
    pub fn value(&self) -> f64 {
        let Some(first) = self.0.iter().position(|&bin| bin != 0) else { return 0.0 };
        let last = self.0.iter().rposition(|&bin| bin != 0).unwrap_or(first);
        let bins = &self.0[first..BINS.min(last + CARRY_BINS + 1)];
        let digits = |sign: i128| {
            let mut digits: Vec<i128> = bins.iter().map(|bin| sign * bin).collect();
            for bin in 1..digits.len() {
                digits[bin] += digits[bin - 1] >> EXPONENTS_PER_BIN;
                digits[bin - 1] &= (1 << EXPONENTS_PER_BIN) - 1;
            }
            digits
        };
        let (sign, digits) = match digits(1) {
            positive if positive[positive.len() - 1] >= 0 => (1, positive),
            _ => (-1, digits(-1)),
        };
        let worth = |bin: usize| (bin as u64 * EXPONENTS_PER_BIN) as i32 - 1075;
        let used = (first..).zip(digits).filter(|&(_, digit)| digit != 0);
        used.fold(0.0, |sum, (bin, digit)| sum + libm::scalbn((sign * digit) as f64, worth(bin)))
    }
}

impl From<Vec<(u8, i128)>> for ExactSum {
    fn from(used: Vec<(u8, i128)>) -> Self {
        let mut sum = Self::default();
        used.into_iter().for_each(|(bin, total)| sum.0[usize::from(bin) % BINS] = total);
        sum
    }
}

impl From<ExactSum> for Vec<(u8, i128)> {
    fn from(sum: ExactSum) -> Self {
        (0..).zip(*sum.0).filter(|&(_, total)| total != 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_a_float_sum_loses() {
        assert_eq!(ExactSum::of([1e300, 1.5, -1e300, 0.25, -0.0]), 1.75);
        assert_eq!(ExactSum::of([5e-324, 5e-324]), 1e-323);
    }

    #[test]
    fn slicing_equals_adding_one_by_one() {
        for (len, spread) in [(1, 1.0), (70_000, 0.0), (5000, 30.0), (5000, 700.0)] {
            let term =
                |k: i32| (1.999 + libm::sin(f64::from(k)) * spread) * libm::exp(spread * libm::cos(f64::from(3 * k)));
            let mut sum = ExactSum::default();
            sum.extend((0..len).map(term));
            assert_eq!(ExactSum::of((0..len).map(term)), sum.value());
            sum.add_all((0..len).map(|k| -term(k)).collect());
            assert_eq!(sum.value(), 0.0);
        }
    }

    #[test]
    fn order_does_not_matter() {
        let terms: Vec<f64> = (1..2000).map(|k| libm::tan(f64::from(k)) * 1e3).collect();
        assert_eq!(ExactSum::of(terms.iter().copied()), ExactSum::of(terms.iter().rev().copied()));
        assert!((ExactSum::of(terms.iter().copied()) - terms.iter().sum::<f64>()).abs() < 1e-5);
    }
}
