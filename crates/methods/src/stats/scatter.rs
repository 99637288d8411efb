//! The variance of a sum whose rows come in clusters, such as users or days, that are independent of each other.

/// How a weighted sum varies between clusters.
#[derive(Clone, Copy)]
pub(crate) struct Scatter {
    /// The squared deviations of the clusters' sums from their share of the total.
    pub squares: f64,
    /// One over the effective number of clusters.
    pub concentration: f64,
}

impl Scatter {
    /// Takes each cluster's weighted sum, and its weight.
    pub fn of(clusters: impl Iterator<Item = [f64; 2]> + Clone) -> Self {
        let [sum, weight] = [0, 1].map(|lane| clusters.clone().map(|sums| sums[lane]).sum::<f64>());
        let (mean, per_weight) = (sum / weight, weight.recip());
        Self {
            squares: clusters.clone().map(|[sum, weight]| (sum - mean * weight).powi(2)).sum(),
            concentration: clusters.map(|[_, weight]| (weight * per_weight).powi(2)).sum(),
        }
    }

    /// The variance of the whole sum, with Bessel's correction for clusters of unequal weight. None for one cluster.
    pub fn variance(self) -> Option<f64> {
        let freedom = 1.0 - self.concentration;
        (freedom > 1e-9).then(|| self.squares.max(0.0) / freedom)
    }
}
