//! The exact conformal order statistic of each stratum, without collecting the values.
//!
//! Values map to integers of the same order. Each pass counts a stratum's window in bins, and the bin that holds the
//! rank, trimmed to its least and greatest value, is the next window.

use levelset_model::conformal::Coverage;
use serde::{Deserialize, Serialize};

use crate::stats::float_key::{key_of, value_of};

/// A pass has about this many bins in all, and each window has within these powers of two.
const WANTED_BINS: usize = 1 << 18;
const BITS: (u32, u32) = (3, 14);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Windows {
    bits: u32,
    /// By stratum; none once it is settled.
    open: Vec<Option<Window>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Window {
    least: u64,
    most: u64,
    first_bin: usize,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Bin {
    mass: u64,
    /// Inverted, so that an empty bin is all zeros.
    not_least: u64,
    most: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct OrderStatistic {
    pub mass: u64,
    /// None when the rows are too few.
    pub value: Option<f64>,
}

impl Bin {
    pub fn merge(&mut self, other: &Bin) {
        self.mass += other.mass;
        self.not_least = self.not_least.max(other.not_least);
        self.most = self.most.max(other.most);
    }
}

impl Windows {
    fn new(ranges: &[Option<(u64, u64)>]) -> Self {
        let bits = (WANTED_BINS / ranges.iter().flatten().count()).max(1).ilog2().clamp(BITS.0, BITS.1);
        let mut first_bins = (0..).step_by(1 << bits);
        let window = |range: &Option<(u64, u64)>| {
            let (least, most) = (*range)?;
            Some(Window { least, most, first_bin: first_bins.next()? })
        };
        Self { bits, open: ranges.iter().map(window).collect() }
    }

    pub fn blank(&self) -> Vec<Bin> {
        vec![Bin::default(); self.open.iter().flatten().count() << self.bits]
    }

    pub fn add(&self, bins: &mut [Bin], strata: &[usize], values: &[f64], masses: &[u64]) {
        for ((&stratum, &value), &mass) in strata.iter().zip(values).zip(masses) {
            let key = key_of(value);
            if let Some(Window { least, most, first_bin }) = self.open[stratum]
                && key.wrapping_sub(least) <= most - least
            {
                let shift = (u64::BITS - (most - least).leading_zeros()).saturating_sub(self.bits);
                bins[first_bin + ((key - least) >> shift) as usize].merge(&Bin { mass, not_least: !key, most: key });
            }
        }
    }
}

/// `new_row` is the mass that the row to be predicted may have. `count` makes one pass.
pub(super) fn statistics<E>(
    strata: usize,
    coverage: Coverage,
    new_row: u64,
    mut count: impl FnMut(&Windows) -> Result<Vec<Bin>, E>,
) -> Result<Vec<OrderStatistic>, E> {
    let mut found = vec![OrderStatistic::default(); strata];
    let mut ranges = vec![Some((0, u64::MAX)); strata];
    let mut ranks: Vec<Option<u64>> = vec![None; strata];
    while ranges.iter().any(Option::is_some) {
        let windows = Windows::new(&ranges);
        let bins = count(&windows)?;
        for (stratum, window) in windows.open.iter().enumerate() {
            let Some(window) = window else { continue };
            let bins = &bins[window.first_bin..][..1 << windows.bits];
            let rank = ranks[stratum].get_or_insert_with(|| {
                found[stratum].mass = bins.iter().map(|bin| bin.mass).sum();
                coverage.rank(found[stratum].mass + new_row)
            });
            let holder = bins.iter().find(|bin| {
                let holds_it = *rank <= bin.mass;
                *rank -= if holds_it { 0 } else { bin.mass };
                holds_it
            });
            ranges[stratum] = holder.map(|bin| (!bin.not_least, bin.most));
            found[stratum].value = ranges[stratum].take_if(|(least, most)| least == most).map(|(key, _)| value_of(key));
        }
    }
    Ok(found)
}
