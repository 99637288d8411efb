//! The audit's one pass: what it asks of the rows, and the sums that come back.

use levelset_model::{Code, Property, period::Period, simd::Wide};
use serde::{Deserialize, Serialize};

use crate::{
    aggregate::{
        encoder::Encoder,
        part::{PartContext, PartRows, PartSpec},
        statistic::Statistic,
        tables::Tables,
    },
    config::MethodConfig,
    error::MethodError,
    profile::family::Family,
    rows::{
        block::EncodedRows,
        folds::{CLUSTERS, Fold},
    },
    stats::{exact_sum::ExactSum, unit::Unit, weights::weighted},
};

/// One part of some rows.
#[derive(Clone, Copy)]
pub(super) struct Observed<'a> {
    pub codes: &'a [Vec<Code>],
    pub predictions: &'a [f64],
    pub labels: &'a [f64],
    pub weights: &'a [f64],
    /// Empty without a split key.
    pub clusters: &'a [Code],
    /// Empty without `--time`.
    pub periods: &'a [Period],
}

impl<'a> Observed<'a> {
    pub fn of(rows: &'a PartRows) -> Self {
        let PartRows { codes, outputs, labels, weights, clusters, periods, .. } = rows;
        Self { codes, predictions: outputs, labels, weights, clusters, periods }
    }

    /// There are as many rows as predictions; the other slices may be longer.
    pub fn first(self, rows: usize) -> Self {
        Self { predictions: &self.predictions[..rows.min(self.predictions.len())], ..self }
    }
}

/// What is audited: one part's property, over a family of groups.
#[derive(Clone, Copy)]
pub(super) struct AuditScope<'a> {
    pub property: &'a dyn Property,
    pub config: &'a MethodConfig,
    pub family: &'a Family,
}

impl<'a> AuditScope<'a> {
    pub fn of(PartContext { property, config, family, .. }: PartContext<'a>) -> Self {
        Self { property, config, family }
    }

    /// Whether V is a coin's outcome less its chance, so that its tails are known.
    /// Sampling weights may depend on the label, and then they are not.
    pub fn is_count(&self) -> bool {
        self.is_bounded() && !self.config.has_sampling_weights()
    }

    pub fn is_bounded(&self) -> bool {
        self.property.variance(0.5).is_some()
    }

    /// For a quantile, the share of labels that should be at or under the prediction.
    pub fn share(&self) -> Option<f64> {
        (self.is_bounded() && !self.property.has_label_units()).then(|| -self.property.identify(0.0, 1.0))
    }
}

/// Whether rows depend on each other through a split key, and through their period.
pub(super) fn clusterings(config: &MethodConfig) -> [bool; 2] {
    [config.is_clustered(), config.time.is_some()]
}

/// How the pass looks at one part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct AuditBanding {
    pub spec: PartSpec,
    /// Predictions at which a new band starts.
    pub edges: Vec<f64>,
    /// The bands at which a run may start or stop. Sums by cluster are large, so with clusters there may be few.
    pub stops: Vec<usize>,
    /// The periods at which a new cluster of periods starts.
    pub period_edges: Vec<Period>,
    pub plain_units: [Unit; 4],
    pub weighted_units: Option<[Unit; 4]>,
}

impl AuditBanding {
    pub fn band_count(&self) -> usize {
        self.edges.len() + 1
    }

    pub fn bands(&self, predictions: &[f64]) -> Vec<Code> {
        let mut bands = vec![0; predictions.len()];
        for &edge in &self.edges {
            bands
                .iter_mut()
                .zip(predictions)
                .for_each_wide(move |(band, &prediction)| *band += Code::from(prediction >= edge));
        }
        bands
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PartSums {
    /// Σ wV, Σ w, Σ w·prediction and Σ w²·Var V, by band.
    pub plain: Tables,
    /// Under sampling weights: Σ w², Σ 1, Σ w²V and Σ w²V².
    pub weighted: Option<Tables>,
    /// For a quantile: Σ w over labels that equal their prediction.
    pub ties: Option<Tables>,
    /// Under a split key, and for periods: Σ wV and Σ w, by stretch between stops and then by cluster.
    pub clusters: [Option<Tables>; 2],
    /// For the negative terms wV and the positive ones: their number, and their sizes squared and cubed.
    pub moments: [[ExactSum; 3]; 2],
    pub loss: ExactSum,
}

impl PartSums {
    fn new(banding: &AuditBanding, scope: AuditScope) -> Self {
        let table = |slots: usize, units: &[Unit]| Tables::new(&scope.family.cover.grids, slots, units);
        let (bands, units) = (banding.band_count(), &banding.plain_units);
        Self {
            plain: table(bands, units),
            weighted: banding.weighted_units.map(|units| table(bands, &units)),
            ties: scope.share().map(|_| table(bands, &[units[1]; 2])),
            clusters: clusterings(scope.config)
                .map(|is_used| is_used.then(|| table((banding.stops.len() - 1) * CLUSTERS, &units[..2]))),
            moments: Default::default(),
            loss: ExactSum::default(),
        }
    }

    fn add(&mut self, banding: &AuditBanding, scope: AuditScope, rows: Observed) {
        let Observed { predictions, labels, weights, .. } = rows;
        let (property, grids) = (scope.property, &scope.family.cover.grids);
        let classes: Vec<_> = scope.family.views.iter().map(|view| view.classify(rows.codes)).collect();
        let bands = banding.bands(predictions);
        let identified = property.identify_all(predictions, labels);
        let mut variances = weighted(property.variance_all(predictions, &identified), weights);
        if !scope.is_count() {
            self.add_moments(&identified, weights, scope.config.has_counts());
        }
        let gaps = weighted(identified, weights);
        if let Some(tables) = &mut self.weighted {
            variances = weighted(variances, weights);
            let [squared, cross] = [weights, &gaps].map(|terms| weighted(terms.to_vec(), weights));
            tables.add(
                grids,
                &classes,
                &bands,
                &[&squared, &vec![1.0; gaps.len()], &cross, &weighted(gaps.clone(), &gaps)],
            );
        }
        self.plain.add(
            grids,
            &classes,
            &bands,
            &[&gaps, weights, &weighted(predictions.to_vec(), weights), &variances],
        );
        let is_tied = || predictions.iter().zip(labels).map(|(prediction, label)| prediction == label);
        if let Some(tables) = self.ties.as_mut().filter(|_| is_tied().any_wide(|is_tied| is_tied)) {
            let ties = weighted(is_tied().map(f64::from).collect(), weights);
            tables.add(grids, &classes, &bands, &[&ties, &ties]);
        }
        let block = |&period: &Period| banding.period_edges.partition_point(|&edge| edge <= period) as Code;
        let blocks: Vec<Code> = rows.periods.iter().map(block).collect();
        for (tables, clusters) in self.clusters.iter_mut().zip([rows.clusters, &blocks]) {
            let Some(tables) = tables else { continue };
            let first_slot =
                |band: usize| ((banding.stops.partition_point(|&stop| stop <= band) - 1) * CLUSTERS) as Code;
            let first_slots: Vec<Code> = (0..banding.band_count()).map(first_slot).collect();
            let slots = bands.iter().zip(clusters).map(|(&band, cluster)| first_slots[usize::from(band)] + cluster);
            tables.add(grids, &classes, &slots.collect::<Vec<_>>(), &[&gaps, weights]);
        }
        self.loss.add_all(weighted(property.loss_all(predictions, labels), weights));
    }

    fn add_moments(&mut self, identified: &[f64], weights: &[f64], are_counts: bool) {
        let mut counts = [0.0; 2];
        for (&value, &weight) in identified.iter().zip(weights).filter(|(value, _)| **value != 0.0) {
            let (copies, size) = if are_counts { (weight, value.abs()) } else { (1.0, weight * value.abs()) };
            let side = usize::from(value > 0.0);
            counts[side] += copies;
            self.moments[side][1].add(copies * size * size);
            self.moments[side][2].add(copies * size * size * size);
        }
        self.moments.iter_mut().zip(counts).for_each(|(moments, count)| moments[0].add(count));
    }

    pub fn merge(&mut self, other: &PartSums) {
        self.plain.merge(&other.plain);
        let optional = [&mut self.weighted, &mut self.ties].into_iter().chain(&mut self.clusters).flatten();
        let others = [&other.weighted, &other.ties].into_iter().chain(&other.clusters).flatten();
        optional.zip(others).for_each(|(tables, other)| tables.merge(other));
        let moments = self.moments.iter_mut().flatten().zip(other.moments.iter().flatten());
        moments.for_each(|(sum, other)| sum.merge(other));
        self.loss.merge(&other.loss);
    }

    /// Turns sums over the family's cover into sums over its grouping sets.
    pub fn into_sets(self, family: &Family) -> Result<Self, MethodError> {
        let optional = |tables: Option<Tables>| tables.map(|tables| tables.into_sets(family)).transpose();
        let [by_key, by_period] = self.clusters.map(optional);
        Ok(Self {
            plain: self.plain.into_sets(family)?,
            weighted: optional(self.weighted)?,
            ties: optional(self.ties)?,
            clusters: [by_key?, by_period?],
            moments: self.moments,
            loss: self.loss,
        })
    }
}

/// Asks for the sums of each part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AuditStatistic(pub(super) Vec<AuditBanding>);

impl Statistic for AuditStatistic {
    const NAME: &'static str = "AuditSums";
    type Partial = Vec<PartSums>;

    fn uses(&self, fold: Fold) -> bool {
        fold == Fold::Fit
    }

    fn empty(&self, encoder: &Encoder) -> Vec<PartSums> {
        self.0.iter().map(|banding| PartSums::new(banding, AuditScope::of(encoder.context(&banding.spec)))).collect()
    }

    fn update(&self, partial: &mut Vec<PartSums>, encoder: &Encoder, rows: EncodedRows) {
        let parts = by_part(encoder, self.0.iter().map(|banding| &banding.spec), rows);
        for ((sums, banding), rows) in partial.iter_mut().zip(&self.0).zip(parts) {
            sums.add(banding, AuditScope::of(encoder.context(&banding.spec)), Observed::of(&rows));
        }
    }

    fn merge(partial: &mut Vec<PartSums>, other: Vec<PartSums>) {
        partial.iter_mut().zip(&other).for_each(|(sums, other)| sums.merge(other));
    }
}

/// The rows as logged, as each part sees them.
pub(super) fn by_part<'a>(
    encoder: &Encoder,
    specs: impl Iterator<Item = &'a PartSpec>,
    rows: EncodedRows,
) -> impl Iterator<Item = PartRows> {
    let outputs = encoder.outputs(&rows, true);
    let copies = std::iter::repeat_n((rows, outputs), encoder.resolved.parts.len());
    copies.zip(specs).map(|((rows, outputs), spec)| encoder.part_rows_from(spec, rows, outputs))
}
