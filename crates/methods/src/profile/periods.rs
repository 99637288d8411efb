//! Which periods the rows fall in.

use std::collections::BTreeMap;

use levelset_model::period::{Period, is_numbered};
use serde::{Deserialize, Serialize};

use crate::{error::MethodError, rows::input::RowPeriods};

/// Over eleven years of hours.
const MAX_PERIODS: usize = 100_000;

/// Rows that lie long after all others are taken for wrong dates if they are under this share of a period's.
const STRAY_SHARE: f64 = 0.01;

/// For a fit, "long" is this many periods: the monitor's usual history.
const LONG_PAUSE: u64 = 56;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct PeriodCounts {
    /// It stops growing once it is beyond the limit.
    rows: BTreeMap<Period, u64>,
    /// Of all rows that were read, usable or not.
    pub latest: Option<Period>,
}

impl PeriodCounts {
    /// `copies` has each row's count, if weights are counts.
    pub fn add(&mut self, periods: &RowPeriods, copies: Option<&[f64]>) {
        self.latest = self.latest.max(periods.latest);
        let Some(first) = periods.values.iter().copied().min() else { return };
        // A batch nearly always spans few periods, and those are counted without a search.
        let mut near = [0u64; 1024];
        for (row, &period) in periods.values.iter().enumerate() {
            let rows = copies.map_or(1, |copies| copies[row] as u64);
            match near.get_mut(period.abs_diff(first) as usize) {
                Some(count) => *count += rows,
                None => self.count(period, rows),
            }
        }
        (first..).zip(near).filter(|&(_, rows)| rows > 0).for_each(|(period, rows)| self.count(period, rows));
    }

    fn count(&mut self, period: Period, rows: u64) {
        if self.rows.len() <= MAX_PERIODS {
            let count = self.rows.entry(period).or_default();
            *count = count.saturating_add(rows);
        }
    }

    pub fn merge(&mut self, other: PeriodCounts) {
        self.latest = self.latest.max(other.latest);
        other.rows.into_iter().for_each(|(period, rows)| self.count(period, rows));
    }

    /// The latest period, but for stray rows. The last `delay` periods may have no usable row.
    pub fn last(&self, delay: u32) -> Option<Period> {
        let periods = Vec::from_iter(self.rows.iter().map(|(&period, &rows)| (i64::from(period), rows)));
        let last_used = *self.rows.keys().nth(before_strays(&periods, LONG_PAUSE).checked_sub(1)?)?;
        let is_near = |latest: &Period| u64::from(latest.abs_diff(last_used)) <= LONG_PAUSE + u64::from(delay);
        Some(self.latest.filter(is_near).unwrap_or(last_used))
    }

    /// Each period with its rows, earliest first.
    pub fn listed(&self) -> Result<Vec<(Period, u64)>, MethodError> {
        let ends = self.rows.keys().next().zip(self.latest);
        let why = match ends {
            Some((&first, last)) if is_numbered(first) != is_numbered(last) => {
                "gives dates in some rows and numbers in others; keep to one kind".to_owned()
            }
            _ if self.rows.len() > MAX_PERIODS => {
                format!("gives over {MAX_PERIODS} periods; use a longer --period, or coarser numbers")
            }
            _ => return Ok(self.rows.iter().map(|(&period, &rows)| (period, rows)).collect()),
        };
        Err(MethodError::Unsuitable(format!("--time {why}")))
    }
}

/// How many of these periods, each with its rows, come before a `pause` after which there are only a few, such as those
/// of 9999-12-31.
pub(crate) fn before_strays(periods: &[(i64, u64)], pause: u64) -> usize {
    let mut sizes: Vec<u64> = periods.iter().map(|&(_, rows)| rows).collect();
    sizes.sort_unstable();
    let most_strays = (STRAY_SHARE * sizes.get(sizes.len() / 2).copied().unwrap_or(0) as f64).max(1.0);
    let (mut kept, mut later) = (periods.len(), 0);
    for at in (1..periods.len()).rev() {
        later += periods[at].1;
        if later as f64 > most_strays {
            break;
        }
        if periods[at].0.abs_diff(periods[at - 1].0) > pause {
            kept = at;
        }
    }
    kept
}
