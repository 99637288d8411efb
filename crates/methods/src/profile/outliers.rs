//! Values so far beyond all others, such as a sentinel of 2147483647, that one row would decide the tolerance, the scale
//! and the verdict. They count as the most extreme ordinary value, and a note says so.

use serde::{Deserialize, Serialize};

use crate::{
    rows::packed::Floats,
    stats::{bounds::Bounds, buckets},
};

/// A value is wild if it is this many times as far out as the fifth furthest in the sample. Of samples with Pareto tails
/// of index 2, which have no finite variance, one in a hundred has such a value.
pub(super) const FAR: f64 = 20.0;
const FURTHEST: f64 = 5.0;

/// With fewer values that differ from the middle, such as a few claims among zeros, nothing shows what is ordinary.
const LEAST_VARIED: f64 = 50.0;

/// What takes the place of one column's wild values.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Fence {
    /// Values outside these are wild.
    pub tame: Bounds,
    /// The sample's least and greatest that are not.
    pub ordinary: Bounds,
    /// The furthest of all.
    pub wildest: f64,
}

/// A fence for each column that has a wild value.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Fences {
    pub labels: Option<Fence>,
    pub predictions: Option<Fence>,
    pub risks: Option<Fence>,
    pub weights: Option<Fence>,
}

/// How far the fifth furthest value lies from `centre`. None if too few differ from it.
pub(super) fn usual_reach(values: &[f64], counts: &[f64], centre: f64) -> Option<f64> {
    let off_centre = values.iter().zip(counts).filter(|(value, _)| **value != centre);
    let (mut furthest, mut varied) = (Vec::<(f64, f64)>::new(), 0.0);
    for (value, &count) in off_centre {
        let distance = (value - centre).abs();
        furthest.insert(furthest.partition_point(|&(own, _)| own >= distance), (distance, count));
        furthest.truncate(FURTHEST as usize);
        varied += count;
    }
    let mut remaining = FURTHEST;
    let fifth = furthest.into_iter().find(|(_, count)| {
        remaining -= count;
        remaining <= 0.0
    });
    fifth.filter(|_| varied >= LEAST_VARIED).map(|(distance, _)| distance)
}

pub(super) fn median(values: &[f64], counts: &[f64]) -> f64 {
    buckets::quantile_of(values.iter().copied(), counts, 0.5)
}

impl Fence {
    /// None if `all` rows lie within `reach` of the centre.
    pub(super) fn new(sample: &[f64], all: Bounds, centre: f64, reach: f64) -> Option<Self> {
        let tame = Bounds { least: centre - reach, most: centre + reach };
        let wildest = if all.most - centre > centre - all.least { all.most } else { all.least };
        if (tame.least..=tame.most).contains(&wildest) {
            return None;
        }
        let within: Vec<f64> =
            sample.iter().copied().filter(|value| (tame.least..=tame.most).contains(value)).collect();
        (!within.is_empty()).then(|| Self { tame, ordinary: Bounds::of(&within), wildest })
    }

    pub fn apply(&self, value: f64) -> f64 {
        match value {
            _ if value < self.tame.least => self.ordinary.least,
            _ if value > self.tame.most => self.ordinary.most,
            _ => value,
        }
    }

    /// Bounds on values that lay within `bounds`, once the wild ones are replaced.
    pub(super) fn bounds(&self, bounds: Bounds, are_all_sampled: bool) -> Bounds {
        let Bounds { least, most } = if are_all_sampled { self.ordinary } else { self.tame };
        let is_empty = bounds.least > bounds.most;
        if is_empty {
            bounds
        } else {
            self.ordinary.with(Bounds { least: bounds.least.max(least), most: bounds.most.min(most) })
        }
    }
}

/// The values with the wild ones replaced.
pub(crate) fn fenced(values: Floats, fence: Option<Fence>) -> Floats {
    match fence {
        Some(fence) => Floats::pack(values.unpack().into_iter().map(|value| fence.apply(value)).collect()),
        None => values,
    }
}

impl Fences {
    /// A sentence for each column whose values were replaced.
    pub fn notes(&self) -> Vec<String> {
        let columns =
            [("label", self.labels), ("prediction", self.predictions), ("risk", self.risks), ("weight", self.weights)];
        let note = |(name, fence): (&str, Option<Fence>)| {
            let (fence, wildest) = (fence?, fence?.wildest);
            Some(format!(
                "A {name} of {wildest} lies far beyond all others. So that it decides nothing, such extreme {name}s count as {} \
                 in every figure here. If they are mistakes, leave them out with --where.",
                fence.apply(wildest)
            ))
        };
        columns.into_iter().filter_map(note).collect()
    }
}
