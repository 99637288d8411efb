//! The least and greatest of some numbers.

use levelset_model::simd::Wide;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub least: f64,
    pub most: f64,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { least: f64::MAX, most: f64::MIN }
    }
}

impl Bounds {
    pub fn of(values: &[f64]) -> Self {
        // As these integers, floats keep their order, and vector units may take them in any.
        let ordered = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
        let key = move |value: f64| ordered(value.to_bits() as i64);
        let (least, most) = values.iter().fold_wide((key(f64::MAX), key(f64::MIN)), |(least, most), &value| {
            let (low, high) = if value.is_nan() { (i64::MAX, i64::MIN) } else { (key(value), key(value)) };
            (least.min(low), most.max(high))
        });
        let [least, most] = [least, most].map(|key| f64::from_bits(ordered(key) as u64) + 0.0);
        Self { least, most }
    }

    pub fn with(self, other: Self) -> Self {
        Self {
            least: if other.least < self.least { other.least + 0.0 } else { self.least },
            most: if other.most > self.most { other.most + 0.0 } else { self.most },
        }
    }
}
