//! Integer sums for each watched group in each period of the window.

use levelset_model::{Property, PropertyName, property::Mean};
use serde::{Deserialize, Serialize};

use crate::{
    config::MethodConfig,
    profile::first_pass::Profile,
    rows::input::Rows,
    stats::{exact_sum::ExactSum, unit::Unit},
};

pub(super) const LANES: usize = 8;

/// Values are clipped this many spreads beyond the sample's central 99.8%, so that no single row hides a change.
const CLIP_SPREADS: f64 = 4.0;
const CLIP_TAIL: f64 = 0.001;

/// One part's predictions and values of V. A pair's second part is a mean, whose label is the first part's score.
pub(super) struct PartRows {
    pub predictions: Vec<f64>,
    /// NaN where there is no label.
    pub gaps: Vec<f64>,
}

/// Each row's label, or where it has none a stand-in that a property's formula can take.
pub(super) fn filled_labels(rows: &Rows) -> (Vec<f64>, Vec<f64>) {
    let predictions: Vec<f64> =
        rows.predictions.iter().map(|&value| if value.is_nan() { 0.5 } else { value }).collect();
    let labels = rows.labels.iter().zip(&predictions).map(|(&label, &own)| if label.is_nan() { own } else { label });
    (labels.collect(), predictions)
}

pub(super) fn parts_of(property: &PropertyName, rows: &Rows) -> Vec<PartRows> {
    let (labels, predictions) = filled_labels(rows);
    let part = |property: &dyn Property, predictions: Vec<f64>, labels: &[f64]| {
        let mut gaps = property.identify_all(&predictions, labels);
        let unknown = gaps.iter_mut().zip(&rows.labels).filter(|(gap, label)| label.is_nan() || !gap.is_finite());
        unknown.for_each(|(gap, _)| *gap = f64::NAN);
        PartRows { predictions, gaps }
    };
    let second = property.risk().zip(rows.risks.as_ref()).map(|(risk, risks)| {
        let excess =
            |(&prediction, &logged): (&f64, &f64)| if logged.is_nan() { 0.0 } else { risk.excess(prediction, logged) };
        part(&Mean, predictions.iter().zip(risks).map(excess).collect(), &risk.observed(&predictions, &labels))
    });
    std::iter::once(part(&**property, predictions, &labels)).chain(second).collect()
}

/// The range that values are brought into, and its point that sums are measured from.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Clip {
    low: f64,
    high: f64,
    origin: f64,
}

impl Clip {
    const UNIT: Self = Self { low: -1.0, high: 1.0, origin: 0.0 };

    fn of(values: &[f64]) -> Self {
        let mut sorted: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let Some(last) = sorted.len().checked_sub(1) else { return Self::UNIT };
        let tail = ((CLIP_TAIL * sorted.len() as f64).ceil() as usize).min(last / 2);
        let (low, high) = (sorted[tail], sorted[last - tail]);
        let spread = [high - low, high.abs()].into_iter().find(|&spread| spread > 0.0).unwrap_or(1.0);
        Self { low: low - CLIP_SPREADS * spread, high: high + CLIP_SPREADS * spread, origin: sorted[last / 2] }
    }

    fn offset(self, value: f64) -> f64 {
        value.clamp(self.low, self.high) - self.origin
    }

    pub fn reach(self) -> f64 {
        (self.high - self.origin).max(self.origin - self.low)
    }
}

/// How rows' weights enter the sums.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Weighting {
    are_counts: bool,
    heaviest: f64,
    /// The share of their number that rows with these sampling weights are worth (Kish, 1965).
    pub efficiency: f64,
}

impl Weighting {
    pub fn new(config: &MethodConfig, profile: &Profile, sample: &Rows) -> Self {
        let (are_counts, mut heaviest, mut efficiency) = (config.has_counts(), profile.folds[0].weights.most, 1.0);
        if let Some(weights) = sample.weights.as_deref().filter(|_| config.has_sampling_weights()) {
            heaviest = heaviest.min(Clip::of(weights).high);
            let shares = || weights.iter().map(|weight| (weight / heaviest).min(1.0));
            efficiency = ExactSum::of(shares()).powi(2) / ExactSum::of(shares().map(|share| share * share));
            efficiency /= weights.len() as f64;
        }
        Self { are_counts, heaviest, efficiency }
    }

    /// How many rows a row stands for, and its weight. Sampling weights come to at most 1.
    pub fn of(self, weight: Option<f64>) -> (f64, f64) {
        match weight {
            Some(count) if self.are_counts => (count, count),
            Some(weight) => (1.0, (weight / self.heaviest).min(1.0)),
            None => (1.0, 1.0),
        }
    }

    /// A unit for sums of weights times values of up to this size.
    pub fn unit(self, rows: u64, size: f64) -> Unit {
        Unit::new(rows as f64 * size, if self.are_counts { self.heaviest * size } else { size })
    }
}

/// What V is made of.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Outcome {
    /// An event whose chance is the prediction.
    Event,
    /// A label above its quantile, which has this chance.
    Excess(f64),
    Amount,
}

/// How one part's rows become integer sums.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PartScale {
    pub outcome: Outcome,
    pub predictions: Clip,
    pub gaps: Clip,
    units: [Unit; LANES],
}

/// One group in one period.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub rows: f64,
    pub labelled: f64,
    pub prediction: Moments,
    pub gap: Moments,
    /// Unless the outcome is an amount: its mean chance among the labelled rows.
    pub chance: f64,
}

/// NaN where there is no row.
#[derive(Clone, Copy)]
pub(super) struct Moments {
    pub mean: f64,
    pub variance: f64,
}

impl PartScale {
    /// `property` is None for a pair's second part.
    pub fn new(property: Option<&dyn Property>, sample: &PartRows, weighting: Weighting, rows: u64) -> Self {
        let outcome = match property.filter(|property| property.variance(0.5).is_some()) {
            Some(property) if property.has_label_units() => Outcome::Event,
            Some(property) => Outcome::Excess(property.identify(1.0, 0.0)),
            None => Outcome::Amount,
        };
        let predictions = if outcome == Outcome::Event { Clip::UNIT } else { Clip::of(&sample.predictions) };
        let gaps = if outcome == Outcome::Amount { Clip::of(&sample.gaps) } else { Clip::UNIT };
        let (prediction, gap) = (predictions.reach(), gaps.reach());
        let sizes = [1.0, 1.0, prediction, prediction * prediction, 1.0, 1.0, gap, gap * gap];
        Self { outcome, predictions, gaps, units: sizes.map(|size| weighting.unit(rows, size)) }
    }

    /// What a row adds to each lane. A NaN `gap` is a row without a label.
    pub fn steps(&self, (copies, weight): (f64, f64), prediction: f64, gap: f64) -> [i64; LANES] {
        let offset = self.predictions.offset(prediction);
        let mut terms = [copies, weight, weight * offset, weight * offset * offset, 0.0, 0.0, 0.0, 0.0];
        if !gap.is_nan() {
            let gap = self.gaps.offset(gap);
            // An event's variance follows from its chance, so the last lane holds that in place of squares.
            let last = match self.outcome {
                Outcome::Event => prediction,
                Outcome::Excess(chance) => chance,
                Outcome::Amount => gap * gap,
            };
            terms[4..].copy_from_slice(&[copies, weight, weight * gap, weight * last]);
        }
        std::array::from_fn(|lane| self.units[lane].steps(terms[lane]))
    }

    pub fn cell(&self, steps: &[i64; LANES]) -> Cell {
        let [rows, weight, predictions, squares, labelled, labelled_weight, gaps, last] =
            std::array::from_fn(|lane| self.units[lane].value(steps[lane]));
        let moments = |clip: Clip, sum: f64, squares: f64, weight: f64| Moments {
            mean: clip.origin + sum / weight,
            variance: (squares / weight - (sum / weight).powi(2)).max(0.0),
        };
        Cell {
            rows,
            labelled,
            prediction: moments(self.predictions, predictions, squares, weight),
            gap: moments(self.gaps, gaps, last, labelled_weight),
            chance: last / labelled_weight,
        }
    }
}

/// One part's sums, by slot and then by group. A slot takes no memory until it has a row.
#[derive(Serialize, Deserialize)]
pub(super) struct GroupSums(Vec<Vec<[i64; LANES]>>);

impl GroupSums {
    pub fn new(slots: usize) -> Self {
        Self(vec![Vec::new(); slots])
    }

    /// `places` has each row's slot and group, of `groups`. The group after the last takes rows that are in none.
    pub fn add(&mut self, places: impl Iterator<Item = (usize, u32)>, steps: &[[i64; LANES]], groups: usize) {
        for ((slot, group), steps) in places.zip(steps) {
            let sums = &mut self.0[slot];
            if sums.is_empty() {
                sums.resize(groups + 1, [0; LANES]);
            }
            add_lanes(&mut sums[group as usize], steps);
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (sums, others) in self.0.iter_mut().zip(other.0) {
            match sums.is_empty() {
                true => *sums = others,
                false => sums.iter_mut().zip(&others).for_each(|(sum, other)| add_lanes(sum, other)),
            }
        }
    }

    /// A group's cell in each slot.
    pub fn cells(&self, group: usize, scale: &PartScale) -> Vec<Cell> {
        self.0.iter().map(|sums| scale.cell(sums.get(group).unwrap_or(&[0; LANES]))).collect()
    }
}

fn add_lanes(sums: &mut [i64; LANES], steps: &[i64; LANES]) {
    *sums = std::array::from_fn(|lane| sums[lane].wrapping_add(steps[lane]));
}
