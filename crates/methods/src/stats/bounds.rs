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

/// So many values are compared side by side, in vector units.
const LANES: usize = 16;

impl Bounds {
    /// NaN is left out.
    pub fn of(values: &[f64]) -> Self {
        let ((runs, rest), Self { least, most }) = (values.as_chunks::<LANES>(), Self::default());
        let (least, most) = runs.iter().fold_wide(
            ([least; LANES], [most; LANES]),
            #[inline(always)]
            |(mut least, mut most), run| {
                for lane in 0..LANES {
                    least[lane] = if run[lane] < least[lane] { run[lane] } else { least[lane] };
                    most[lane] = if run[lane] > most[lane] { run[lane] } else { most[lane] };
                }
                (least, most)
            },
        );
        let all = least.into_iter().zip(most).chain(rest.iter().map(|&value| (value, value)));
        all.fold(Self::default(), |bounds, (least, most)| bounds.with(Self { least, most }))
    }

    pub fn with(self, other: Self) -> Self {
        Self {
            least: if other.least < self.least { other.least + 0.0 } else { self.least },
            most: if other.most > self.most { other.most + 0.0 } else { self.most },
        }
    }
}
