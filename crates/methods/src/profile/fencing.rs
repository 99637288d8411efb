//! Finds a profile's wild values, and makes it the profile of rows in which they are replaced.

use super::{
    first_pass::{Extent, Profile},
    outliers::{FAR, Fence, Fences, median, usual_reach},
    sample::SampleRow,
};
use crate::{
    config::{Method, MethodConfig},
    stats::{bounds::Bounds, exact_sum::ExactSum},
};

impl Profile {
    /// Keeps single rows from deciding anything. Call it once the profile is settled, unless the labels are conformal
    /// scores, whose ranks must stay exact.
    pub fn fence_outliers(&mut self, config: &MethodConfig) {
        self.whole.iter_mut().for_each(|whole| whole.fence_outliers(config));
        let fences = self.find_fences(config);
        let Fences { labels, predictions, risks, weights } = fences;
        if [labels, predictions, risks, weights].iter().all(Option::is_none) {
            return;
        }
        let apply = |value: &mut f64, fence: Option<Fence>| *value = fence.map_or(*value, |fence| fence.apply(*value));
        for row in &mut self.sample.rows {
            apply(&mut row.label, labels);
            apply(&mut row.prediction, predictions);
            apply(&mut row.risk, risks);
            apply(&mut row.weight, weights);
        }

        // The totals have the wild values in them, so the sample's means stand in.
        let total = |term: fn(&SampleRow) -> f64| {
            ExactSum::of(self.sample.rows.iter().map(|row| term(row) * row.copies as f64))
        };
        let (mean_weight, mean_label) =
            (total(|row| row.weight) / total(|_| 1.0), total(|row| row.weight * row.label) / total(|row| row.weight));
        let sum_of = |value: f64| {
            let mut sum = ExactSum::default();
            sum.add(value);
            sum
        };
        for (index, fold) in self.folds.iter_mut().enumerate() {
            let are_all_sampled = index == 0 && self.sample.is_complete();
            let narrow = |bounds: &mut Bounds, fence: Option<Fence>| {
                *bounds = fence.map_or(*bounds, |fence| fence.bounds(*bounds, are_all_sampled));
            };
            narrow(&mut fold.labels, labels);
            narrow(&mut fold.predictions, predictions);
            narrow(&mut fold.risks, risks);
            narrow(&mut fold.weights, weights);
            if weights.is_some() {
                fold.weight = sum_of(mean_weight * fold.rows as f64);
            }
            if labels.or(weights).is_some() {
                fold.weighted_labels = sum_of(mean_label * fold.weight.value());
            }
        }
        self.fences = fences;
    }

    fn find_fences(&self, config: &MethodConfig) -> Fences {
        let mut all = Extent::default();
        self.folds.iter().for_each(|fold| all.merge(fold));
        let counts = self.sample.counts(config);
        let column = |value: fn(&SampleRow) -> f64| self.sample.rows.iter().map(value).collect::<Vec<_>>();
        // More rows reach further than their sample does; with Pareto tails of index 2, by the root of their ratio.
        let far = FAR * (all.rows as f64 / counts.iter().sum::<f64>()).sqrt();
        let beyond_zero = |values: Vec<f64>, all: Bounds, far: f64| {
            Fence::new(&values, all, 0.0, far * usual_reach(&values, &counts, 0.0)?)
        };
        let mut fences = Fences::default();
        // Weights may differ widely on purpose, so one is wild only if it outweighs all others together.
        if config.has_sampling_weights() {
            fences.weights = beyond_zero(column(|row| row.weight), all.weights, all.rows as f64);
        }
        if config.property.is_probability() || matches!(config.method, Method::Cell { range: Some(_), .. }) {
            return fences;
        }
        if config.roles.risk_prediction.is_some() {
            fences.risks = beyond_zero(column(|row| row.risk), all.risks, far * far);
        }
        let (labels, predictions) = (column(|row| row.label), column(|row| row.prediction));
        let centre = median(&labels, &counts);
        let [of_labels, of_predictions] = [&labels, &predictions].map(|values| usual_reach(values, &counts, centre));
        let Some(reach) = of_labels.into_iter().chain(of_predictions).reduce(f64::max) else { return fences };
        fences.labels = of_labels.and_then(|_| Fence::new(&labels, all.labels, centre, far * reach));
        fences.predictions = Fence::new(&predictions, all.predictions, centre, far * reach);
        fences
    }
}
