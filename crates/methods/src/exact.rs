//! A sum of floats that is the same in any order, for totals whose size is not known beforehand.

use serde::{Deserialize, Serialize};

const EXPONENTS_PER_BIN: u64 = 16;
const BINS: usize = 2048 / EXPONENTS_PER_BIN as usize;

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
    pub fn of(terms: impl IntoIterator<Item = f64>) -> f64 {
        let mut sum = Self::default();
        sum.extend(terms);
        sum.value()
    }

    pub fn add(&mut self, term: f64) {
        let bits = term.to_bits();
        let exponent = (bits >> 52) & 0x7ff;
        let mantissa = ((bits & ((1 << 52) - 1)) | u64::from(exponent > 0) << 52) as i64;
        let signed = if term.is_sign_negative() { -mantissa } else { mantissa };
        let exponent = exponent.max(1);
        self.0[(exponent / EXPONENTS_PER_BIN) as usize] += i128::from(signed) * (1 << (exponent % EXPONENTS_PER_BIN));
    }

    pub fn extend(&mut self, terms: impl IntoIterator<Item = f64>) {
        terms.into_iter().for_each(|term| self.add(term));
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0.iter()).for_each(|(bin, other)| *bin += other);
    }

    pub fn value(&self) -> f64 {
        let worth = |bin: usize| (bin as u64 * EXPONENTS_PER_BIN) as i32 - 1075;
        self.0.iter().enumerate().map(|(bin, &total)| libm::scalbn(total as f64, worth(bin))).sum()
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
    fn order_does_not_matter() {
        let terms: Vec<f64> = (1..2000).map(|k| libm::tan(f64::from(k)) * 1e3).collect();
        assert_eq!(ExactSum::of(terms.iter().copied()), ExactSum::of(terms.iter().rev().copied()));
        assert!((ExactSum::of(terms.iter().copied()) - terms.iter().sum::<f64>()).abs() < 1e-5);
    }
}
