//! Which periods are judged, and which are their history.

use std::{collections::BTreeMap, ops::Range};

use serde::{Deserialize, Serialize};

use super::{census::Counts, config::MonitorOptions};
use crate::profile::periods::before_strays;

/// An empty period is usual if this share of the like periods before it were empty too.
const OFTEN_EMPTY: f64 = 0.5;

/// More empty periods in a row than this, and than a season, are no habit. One row with an early date leaves such a pause.
const LONG_PAUSE: i64 = 14;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Timeline {
    pub last: i64,
    /// The last period whose labels have come.
    pub last_labelled: i64,
    /// The periods that have rows, in order.
    pub listed: Vec<i64>,
    /// The latest of those that have usable rows. Groups are summed in these, and a position here is called a slot.
    pub window: Vec<i64>,
    /// For rows and predictions.
    pub logged: Slots,
    /// For labels and gaps.
    pub labelled: Slots,
}

/// Slots that are compared with, and then slots that are judged.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Slots {
    pub history: Range<usize>,
    pub judged: Range<usize>,
}

impl Timeline {
    /// None if there is no period at all.
    pub fn new(counts: &BTreeMap<i64, Counts>, options: &MonitorOptions) -> Option<Self> {
        let mut listed: Vec<i64> = counts.keys().copied().collect();
        if options.until.is_none() {
            let periods = Vec::from_iter(counts.iter().map(|(&period, rows)| (period, rows.used + rows.skipped)));
            listed.truncate(before_strays(&periods, options.history as u64));
        }
        let last = options.until.unwrap_or(*listed.last()?);
        let last_labelled = last.saturating_sub(options.label_delay as i64);
        let used: Vec<i64> = listed.iter().copied().filter(|period| counts[period].used > 0).collect();
        let up_to = |last: i64| used.partition_point(|&period| period <= last);

        let logged = up_to(last.saturating_sub(options.recent as i64))..used.len();
        // A log that rests at weekends still has Friday's labels judged on Monday.
        let labelled = up_to(last_labelled).saturating_sub(options.recent)..up_to(last_labelled);
        let first = logged.start.min(labelled.start).saturating_sub(options.history);
        let slots = |judged: Range<usize>| Slots {
            history: judged.start.saturating_sub(options.history) - first..judged.start - first,
            judged: judged.start - first..judged.end - first,
        };
        let (logged, labelled) = (slots(logged), slots(labelled));
        Some(Self { last, last_labelled, window: used[first..].to_vec(), listed, logged, labelled })
    }

    pub fn slot(&self, period: i64) -> Option<usize> {
        self.window.binary_search(&period).ok()
    }

    /// The recent periods that have no usable row, since the log began.
    pub fn empty_recent(&self, options: &MonitorOptions) -> Vec<i64> {
        let first = self.last.saturating_sub(options.recent as i64 - 1).max(*self.listed.first().unwrap_or(&self.last));
        (first..=self.last).filter(|&period| self.slot(period).is_none()).collect()
    }

    /// Whether the history is often empty at this point of a season, as a shop's is on Sundays.
    pub fn is_often_empty(&self, period: i64, options: &MonitorOptions) -> bool {
        let history = &self.window[self.logged.history.clone()];
        let (Some(&first), Some(&last)) = (history.first(), history.last()) else { return false };
        let is_often_empty_every = |&step: &i64| {
            // Periods since the history's last are the same outage, and no precedent for it.
            let latest = last - (last - period).rem_euclid(step);
            let is_in_long_pause = |at: i64| {
                let next = history.partition_point(|&own| own < at);
                history[next] != at && history[next] - history[next - 1] > step.max(LONG_PAUSE)
            };
            let earlier = (0..options.history as i64).map(|back| latest - back * step).take_while(|&at| at >= first);
            let like: Vec<i64> = earlier.filter(|&at| !is_in_long_pause(at)).collect();
            let empty = like.iter().filter(|&&at| self.slot(at).is_none()).count();
            empty > 0 && empty as f64 >= OFTEN_EMPTY * like.len() as f64
        };
        if options.seasons.is_empty() {
            is_often_empty_every(&1)
        } else {
            options.seasons.iter().any(is_often_empty_every)
        }
    }
}
