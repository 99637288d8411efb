//! Each row's V, slope and variance: the terms that tables of sums add up.

use levelset_model::simd::Wide;

use super::part::PartContext;
use crate::stats::weights::weighted;

/// What each row adds to the lanes of a full table.
pub(crate) struct Terms {
    pub gaps: Vec<f64>,
    pub slopes: Vec<f64>,
    pub variances: Vec<f64>,
    squared_weights: Vec<f64>,
    ones: Vec<f64>,
}

impl Terms {
    pub fn new(
        context: PartContext,
        outputs: &[f64],
        labels: &[f64],
        weights: &[f64],
        identified: Vec<f64>,
        window: f64,
    ) -> Self {
        let property = context.property;
        let widths = widths(context, outputs, window);
        let mut slopes = property.slope_all(outputs, labels, &widths);
        let per_level = window.recip();
        let rows = slopes.iter_mut().zip(&widths).zip(weights);
        rows.for_each_wide(move |((slope, width), weight)| *slope = *slope * (width * per_level) * weight);
        let mut variances = weighted(context.variances(outputs, &identified), weights);
        let (mut squared_weights, mut ones) = (Vec::new(), Vec::new());
        if context.config.has_sampling_weights() {
            variances = weighted(variances, weights);
            (squared_weights, ones) = (weighted(weights.to_vec(), weights), vec![1.0; weights.len()]);
        }
        Self { gaps: weighted(identified, weights), slopes, variances, squared_weights, ones }
    }

    pub fn lanes<'a>(&'a self, weights: &'a [f64]) -> [&'a [f64]; 6] {
        [&self.gaps, weights, &self.slopes, &self.variances, &self.squared_weights, &self.ones]
    }
}

/// A window of levels, in the label's units at each prediction.
pub(crate) fn widths(context: PartContext, outputs: &[f64], window: f64) -> Vec<f64> {
    let scale = context.scale.clone();
    outputs.iter().map(move |&output| window * scale.gain(output)).collect_wide()
}
