//! The audit's one pass: what it asks of the rows, and the sums that come back.

use levelset_model::{Code, Property, simd::Wide};
use serde::{Deserialize, Serialize};

use crate::{
    Design, MethodError,
    exact::ExactSum,
    family::Family,
    folds::CLUSTERS,
    pass::weighted,
    tables::{Tables, Unit},
    target::{Aim, Aimed, Target},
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
}

impl<'a> Observed<'a> {
    pub fn of(rows: &'a Aimed) -> Self {
        let Aimed { codes, outputs, labels, weights, clusters, .. } = rows;
        Self { codes, predictions: outputs, labels, weights, clusters }
    }

    /// There are as many rows as predictions; the other slices may be longer.
    pub fn first(self, rows: usize) -> Self {
        Self { predictions: &self.predictions[..rows.min(self.predictions.len())], ..self }
    }
}

/// What is audited: one part's property, over a family of groups.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub property: &'a dyn Property,
    pub design: &'a Design,
    pub family: &'a Family,
}

impl<'a> Subject<'a> {
    pub fn of(Target { property, design, family, .. }: Target<'a>) -> Self {
        Self { property, design, family }
    }

    /// Whether V is a coin's outcome less its chance, so that its tails are known.
    /// Sampling weights may depend on the label, and then they are not.
    pub fn is_count(&self) -> bool {
        self.is_bounded() && !self.design.has_sampling_weights()
    }

    pub fn is_bounded(&self) -> bool {
        self.property.variance(0.5).is_some()
    }

    /// For a quantile, the share of labels that should be at or under the prediction.
    pub fn share(&self) -> Option<f64> {
        (self.is_bounded() && !self.property.has_label_units()).then(|| -self.property.identify(0.0, 1.0))
    }
}

/// How the pass looks at one part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Lens {
    pub aim: Aim,
    /// Predictions at which a new band starts.
    pub edges: Vec<f64>,
    /// The bands at which a run may start or stop. Sums by cluster are large, so under a split key there may be few.
    pub stops: Vec<usize>,
    pub plain_units: [Unit; 4],
    pub weighted_units: Option<[Unit; 4]>,
}

impl Lens {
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
pub(super) struct PartSums {
    /// Σ wV, Σ w, Σ w·prediction and Σ w²·Var V, by band.
    pub plain: Tables,
    /// Under sampling weights: Σ w², Σ 1, Σ w²V and Σ w²V².
    pub weighted: Option<Tables>,
    /// For a quantile: Σ w over labels that equal their prediction.
    pub ties: Option<Tables>,
    /// Under a split key: Σ wV and Σ w, by stretch between stops and then by cluster.
    pub clusters: Option<Tables>,
    /// For the negative terms wV and the positive ones: their number, and their sizes squared and cubed.
    pub moments: [[ExactSum; 3]; 2],
    pub loss: ExactSum,
}

impl PartSums {
    pub fn new(lens: &Lens, subject: Subject) -> Self {
        let table = |slots: usize, units: &[Unit]| Tables::new(&subject.family.cover.grids, slots, units);
        let (bands, units) = (lens.band_count(), &lens.plain_units);
        Self {
            plain: table(bands, units),
            weighted: lens.weighted_units.map(|units| table(bands, &units)),
            ties: subject.share().map(|_| table(bands, &[units[1]; 2])),
            clusters: subject.design.is_clustered().then(|| table((lens.stops.len() - 1) * CLUSTERS, &units[..2])),
            moments: Default::default(),
            loss: ExactSum::default(),
        }
    }

    pub fn add(&mut self, lens: &Lens, subject: Subject, rows: Observed) {
        let Observed { predictions, labels, weights, .. } = rows;
        let (property, grids) = (subject.property, &subject.family.cover.grids);
        let classes: Vec<_> = subject.family.views.iter().map(|view| view.classify(rows.codes)).collect();
        let bands = lens.bands(predictions);
        let identified = property.identify_all(predictions, labels);
        let mut variances = weighted(property.variance_all(predictions, &identified), weights);
        if !subject.is_count() {
            self.add_moments(&identified, weights, subject.design.has_counts());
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
        if let Some(tables) = &mut self.clusters {
            let first_slot = |band: usize| ((lens.stops.partition_point(|&stop| stop <= band) - 1) * CLUSTERS) as Code;
            let first_slots: Vec<Code> = (0..lens.band_count()).map(first_slot).collect();
            let slots =
                bands.iter().zip(rows.clusters).map(|(&band, cluster)| first_slots[usize::from(band)] + cluster);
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
        let optional = [&mut self.weighted, &mut self.ties, &mut self.clusters].into_iter().flatten();
        let others = [&other.weighted, &other.ties, &other.clusters].into_iter().flatten();
        optional.zip(others).for_each(|(tables, other)| tables.merge(other));
        let moments = self.moments.iter_mut().flatten().zip(other.moments.iter().flatten());
        moments.for_each(|(sum, other)| sum.merge(other));
        self.loss.merge(&other.loss);
    }

    /// Turns sums over the family's cover into sums over its faces.
    pub fn into_faces(mut self, family: &Family) -> Result<Self, MethodError> {
        let optional = [&mut self.weighted, &mut self.ties, &mut self.clusters].into_iter().flatten();
        for tables in optional.chain([&mut self.plain]) {
            *tables = tables.by_face(family)?;
        }
        Ok(self)
    }
}
