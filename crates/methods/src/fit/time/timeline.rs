//! The periods of a fit, joined into a bounded number of blocks, and the cuts of its forward check.
//!
//! Only periods that have rows are counted, so a log of working days has no weekends.

use std::ops::Range;

use levelset_model::period::Period;

use crate::{
    config::TimeConfig,
    profile::{family::PERIOD_BLOCKS, resolved::ResolvedConfig},
};

/// The forward check fits this many models at most.
const MOST_STEPS: usize = 10;

/// With fewer blocks a model is not worth checking, and with fewer scored periods its gain has no standard error.
const LEAST_FITTED: usize = 3;
const LEAST_SCORED: usize = 3;

pub(crate) struct Timeline {
    /// Those that have rows, earliest first.
    pub periods: Vec<Period>,
    /// The period at which each block but the first begins. All but the first are equally long.
    pub edges: Vec<Period>,
    /// Earliest first. There are none if the periods are too few.
    pub steps: Vec<Step>,
    /// About how many blocks lie between the last that a model sees and the middle of those that it serves.
    pub lead: usize,
}

/// One model of the forward check.
pub(crate) struct Step {
    /// It is fitted on this many of the first blocks, which hold this many periods.
    pub blocks: usize,
    pub fitted: usize,
    /// The positions of the periods that it is scored on.
    pub scored: Range<usize>,
}

impl Timeline {
    /// None without `--time`.
    pub fn of(resolved: &ResolvedConfig) -> Option<Self> {
        let time = resolved.config.time.as_ref()?;
        let periods = resolved.periods.iter().map(|&(period, _)| period).collect();
        Some(Self::new(periods, time.horizon as usize, time.label_delay as usize))
    }

    fn new(periods: Vec<Period>, horizon: usize, delay: usize) -> Self {
        let length = periods.len().div_ceil(PERIOD_BLOCKS);
        let blocks = periods.len().div_ceil(length);
        let start = |block: usize| periods.len() - (blocks - block) * length;
        // A model goes into service as late after its last labels as the published one will.
        let step = |blocks: usize| {
            let fitted = start(blocks);
            Step { blocks, fitted, scored: fitted + delay..fitted + delay + horizon }
        };
        let latest = blocks.saturating_sub((delay + horizon).div_ceil(length));
        let cuts = (LEAST_FITTED..=latest).rev().step_by(horizon.div_ceil(length)).take(MOST_STEPS);
        // A model that saw under half of the periods says little of the published one, so it serves only at need.
        let needed = LEAST_SCORED.div_ceil(horizon);
        let cuts = cuts.enumerate().filter(|&(index, cut)| index < needed || 2 * cut >= blocks);
        let mut steps: Vec<Step> = cuts.map(|(_, cut)| step(cut)).collect();
        steps.reverse();
        if steps.len() < needed {
            steps.clear();
        }
        let edges = (1..blocks).map(|block| periods[start(block)]).collect();
        // The very next block often shares a shock with the last, which would pass for a lasting change.
        let lead = (delay + horizon / 2 + 1).div_ceil(length).max(2);
        Self { periods, edges, steps, lead }
    }

    pub fn blocks(&self) -> usize {
        self.edges.len() + 1
    }

    /// The fewest periods that allow a forward check.
    pub fn least_periods(time: &TimeConfig) -> usize {
        let horizon = time.horizon as usize;
        LEAST_FITTED + time.label_delay as usize + LEAST_SCORED.div_ceil(horizon) * horizon
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_model_is_scored_on_later_periods_of_its_own() {
        for (count, horizon, delay) in (1..400).flat_map(|count| [(count, 1, 0), (count, 7, 0), (count, 2, 5)]) {
            let timeline = Timeline::new((0..count as Period).collect(), horizon, delay);
            let time = TimeConfig {
                time: String::new(),
                period: Default::default(),
                horizon: horizon as u32,
                label_delay: delay as u32,
            };
            assert!(timeline.blocks() <= PERIOD_BLOCKS);
            assert_eq!(timeline.steps.is_empty(), count < Timeline::least_periods(&time), "{count} {horizon}");
            for Step { blocks, fitted, scored } in &timeline.steps {
                assert_eq!(timeline.edges[blocks - 1], *fitted as Period);
                assert!(scored.start == fitted + delay && scored.len() == horizon && scored.end <= count);
            }
            assert!(timeline.steps.windows(2).all(|pair| pair[0].scored.end <= pair[1].scored.start));
        }
    }
}
