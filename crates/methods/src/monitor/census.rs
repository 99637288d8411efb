//! The first pass: which periods have rows, and a profile to choose groups from.

use std::collections::BTreeMap;

use arrow::{array::BooleanArray, compute::filter};
use levelset_model::selection::gather;
use serde::{Deserialize, Serialize};

use super::config::MAX_PERIODS;
use crate::{
    config::MethodConfig,
    profile::{first_pass::Profile, long_texts::KeptTexts},
    rows::input::Rows,
};

/// A period's rows. A count weight counts as that many.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Counts {
    pub used: u64,
    pub labelled: u64,
    pub skipped: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Census {
    /// Only the latest are kept. One that is among the latest of all rows is so in every part of them.
    pub periods: BTreeMap<i64, Counts>,
    /// Rows after the last period that was asked for.
    pub later_rows: u64,
    pub profile: Profile,
}

impl Census {
    pub fn new(config: &MethodConfig, texts: &KeptTexts) -> Self {
        let mut profile = Profile::new(config);
        profile.keep_texts(texts);
        Self { periods: BTreeMap::new(), later_rows: 0, profile }
    }

    pub fn add(&mut self, rows: &Rows, periods: &[i64], config: &MethodConfig, until: i64) {
        let copies = rows.weights.as_deref().filter(|_| config.has_counts());
        let mut kept = Vec::with_capacity(periods.len());
        for (row, &period) in periods.iter().enumerate() {
            if period > until {
                self.later_rows += 1;
                continue;
            }
            let counts = self.periods.entry(period).or_default();
            if rows.predictions[row].is_nan() {
                counts.skipped += 1;
                continue;
            }
            let copies = copies.map_or(1, |copies| copies[row] as u64);
            counts.used = counts.used.saturating_add(copies);
            counts.labelled = counts.labelled.saturating_add(if rows.labels[row].is_nan() { 0 } else { copies });
            kept.push(row as u32);
        }
        self.forget_early_periods();
        if !kept.is_empty() {
            self.profile.add(&timeless(rows, &kept), config);
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (period, other) in other.periods {
            let counts = self.periods.entry(period).or_default();
            counts.used = counts.used.saturating_add(other.used);
            counts.labelled = counts.labelled.saturating_add(other.labelled);
            counts.skipped += other.skipped;
        }
        self.forget_early_periods();
        self.later_rows += other.later_rows;
        self.profile.merge(other.profile);
    }

    fn forget_early_periods(&mut self) {
        while self.periods.len() > MAX_PERIODS {
            self.periods.pop_first();
        }
    }
}

/// These rows, without their periods.
fn timeless(rows: &Rows, kept: &[u32]) -> Rows {
    let mut is_kept = vec![false; rows.labels.len()];
    kept.iter().for_each(|&row| is_kept[row as usize] = true);
    let is_kept = BooleanArray::from(is_kept);
    Rows {
        predictions: gather(&rows.predictions, kept),
        risks: rows.risks.as_deref().map(|risks| gather(risks, kept)),
        labels: gather(&rows.labels, kept),
        weights: rows.weights.as_deref().map(|weights| gather(weights, kept)),
        features: rows.features.iter().map(|array| filter(array, &is_kept).expect("the lengths agree")).collect(),
        units: gather(&rows.units, kept),
        held_out: None,
        periods: None,
    }
}
