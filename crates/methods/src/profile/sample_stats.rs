//! What the profile shows of one part, which its scale and units are chosen from.

use levelset_model::{Part, Property, Risk, property::Mean};

use super::first_pass::{Extent, Profile};
use crate::{
    config::MethodConfig,
    stats::{bounds::Bounds, buckets, exact_sum::ExactSum},
};

/// A user's SQL has no known bound, so this many times the sample's largest value stands for one.
pub(crate) const BEYOND_SAMPLE: f64 = 16.0;

/// Weights that misstate the variance by less than this factor are taken not to follow the label.
const MOST_WEIGHT_RATIO: f64 = 1.5;

pub(crate) struct SampleStats<'a> {
    pub config: &'a MethodConfig,
    pub part: Part,
    pub property: &'a dyn Property,
    /// Of the sample.
    pub predictions: Vec<f64>,
    pub labels: Vec<f64>,
    pub counts: &'a [f64],
    pub mean_label: f64,
    pub fitting: Ranges,
    pub all: Ranges,
    /// The labels and predictions of the first part.
    pub first_values: Bounds,
}

#[derive(Clone, Copy)]
pub(crate) struct Ranges {
    pub predictions: Bounds,
    pub labels: Bounds,
}

impl Ranges {
    fn of(extent: &Extent) -> Self {
        Self { predictions: extent.predictions, labels: extent.labels }
    }

    pub fn values(self) -> Bounds {
        self.labels.with(self.predictions)
    }
}

impl<'a> SampleStats<'a> {
    pub fn first(config: &'a MethodConfig, profile: &Profile, all: &Extent, counts: &'a [f64]) -> Self {
        let (rows, fitting) = (&profile.sample.rows, &profile.folds[0]);
        Self {
            config,
            part: Part::First,
            property: &*config.property,
            predictions: rows.iter().map(|row| row.prediction).collect(),
            labels: rows.iter().map(|row| row.label).collect(),
            counts,
            mean_label: fitting.weighted_labels.value() / fitting.weight.value(),
            fitting: Ranges::of(fitting),
            all: Ranges::of(all),
            first_values: Ranges::of(all).values(),
        }
    }

    /// The pair's second part. Its `mean_label` is where a row without a logged risk starts.
    pub fn risk(&self, risk: &Risk, profile: &Profile, all: &Extent) -> Self {
        let rows = &profile.sample.rows;
        let labels = risk.observed(&self.predictions, &self.labels);
        let weights = || rows.iter().map(|row| row.weight * row.copies as f64);
        let mean = ExactSum::of(weights().zip(&labels).map(|(weight, label)| weight * label)) / ExactSum::of(weights());
        // Single precision hides the rounding that rescaled weights differ by.
        let mean_label = Some(f64::from(mean as f32)).filter(|rounded| rounded.is_normal()).unwrap_or(mean);
        let logged =
            self.config.roles.risk_prediction.as_ref().map(|_| rows.iter().map(|row| row.risk).collect::<Vec<_>>());
        let predictions = risk.starting_excesses(&self.predictions, logged.as_deref(), mean_label);
        let ranges = |extent: &Extent| {
            let Bounds { least, most } = Ranges::of(extent).values();
            let sampled = Bounds::of(&labels);
            let extremes = match risk {
                Risk::Custom(_) => vec![BEYOND_SAMPLE * sampled.least.min(0.0), BEYOND_SAMPLE * sampled.most.max(0.0)],
                _ => risk.observed(&[least, most, least], &[most, least, least]),
            };
            let excesses = [risk.excess(least, extent.risks.most), risk.excess(most, extent.risks.least)];
            let excesses = excesses.into_iter().filter(|&excess| logged.is_some() && !risk.is_impossible(excess));
            Ranges {
                predictions: Bounds::of(&predictions).with(Bounds::of(&excesses.collect::<Vec<_>>())),
                labels: sampled.with(Bounds::of(&extremes)),
            }
        };
        let (fitting, all) = (ranges(&profile.folds[0]), ranges(all));
        Self { part: Part::Risk, property: &Mean, predictions, labels, mean_label, fitting, all, ..*self }
    }

    pub fn quantile(&self, values: impl Iterator<Item = f64>, share: f64) -> f64 {
        buckets::quantile_of(values, self.counts, share)
    }

    /// Whether the SQL of a user's own part can have a negative true value, though its labels may not.
    pub fn has_negative_truths(&self) -> bool {
        match (self.part, self.config.property.risk()) {
            (Part::First, _) if self.is_custom() => {
                let under_zero = vec![-f64::MIN_POSITIVE; self.labels.len()];
                self.property.identify_all(&under_zero, &self.labels).iter().any(|&value| value > 0.0)
            }
            (Part::Risk, Some(risk @ Risk::Custom(_))) => {
                let least = [self.first_values.least];
                risk.observed(&least, &least)[0] < 0.0
            }
            _ => false,
        }
    }

    /// Whether the prediction gives the variance of wV. It does not where weights follow the label, as when negatives
    /// are downsampled.
    pub fn has_known_variance(&self, profile: &Profile) -> bool {
        if self.property.variance(0.5).is_none() || !self.config.has_sampling_weights() {
            return self.property.variance(0.5).is_some();
        }
        let identified = self.property.identify_all(&self.predictions, &self.labels);
        let (expected, seen) = (
            self.property.variance_all(&self.predictions, &identified),
            identified.iter().map(|value| value * value).collect(),
        );
        let usual_weight = |terms: Vec<f64>| {
            let weighted = || profile.sample.rows.iter().zip(&terms).map(|(row, term)| (row.weight, row.weight * term));
            ExactSum::of(weighted().map(|(weight, term)| weight * term))
                / ExactSum::of(weighted().map(|(_, term)| term))
        };
        let ratio = usual_weight(seen) / usual_weight(expected);
        ratio.is_nan() || (MOST_WEIGHT_RATIO.recip()..MOST_WEIGHT_RATIO).contains(&ratio)
    }

    pub fn is_custom(&self) -> bool {
        self.part.is_first() && self.config.property.custom().is_some()
    }
}
