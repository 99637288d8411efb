//! Which periods the rows fall in.

use std::collections::BTreeMap;

use levelset_model::period::{Period, is_numbered};
use serde::{Deserialize, Serialize};

use crate::{error::MethodError, rows::input::RowPeriods};

/// Over eleven years of hours.
const MAX_PERIODS: usize = 100_000;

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
