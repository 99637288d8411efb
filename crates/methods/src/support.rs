//! Measures a model's support: for each group, the fitting rows that it had and the gap that the model leaves there.

use levelset_model::{Code, Level, Support, grid::View};

use crate::{
    Method, Progress,
    family::Family,
    folds::CLUSTERS,
    tables::{Tables, lane},
    target::Target,
};

/// Pairs of columns are kept, smallest first, up to this many cells. A cell takes about 6 bytes of the file.
const PAIR_CELLS: usize = 4096;

impl Progress {
    /// Takes the support from the full sums of the pass just recorded, if its model may be the one published. That is
    /// either the input or the best so far.
    pub(crate) fn note_support(
        &mut self,
        target: Target,
        bands: &[Level],
        fitting: &Tables,
        clusters: Option<&Tables>,
    ) {
        let (best, _) = self.history.choose(matches!(target.design.method, Method::Cell { .. }));
        if target.design.property.is_probability() && self.history.checks[best].round == self.rounds.len() {
            self.supports[usize::from(best > 0)] = Some(measure(target, bands, fitting, clusters));
        }
    }
}

fn measure(target: Target, bands: &[Level], fitting: &Tables, clusters: Option<&Tables>) -> Support {
    let family = target.family;
    let inflation = |face| clusters.map_or(1.0, |clusters| inflation(family, face, fitting, clusters));
    let mut support = Support { bands: bands.to_vec(), ..Support::default() };
    for face in kept_faces(family) {
        let views: Vec<&View> = family.faces[face].axes.iter().map(|axis| &family.views[axis.view]).collect();
        let cells = (0..family.faces[face].cells()).map(|cell| rows_and_gap(|lane| fitting.total(face, cell, lane)));
        support.add_table(&views, inflation(face), cells);
    }
    let classes = fitting.slots;
    let by_band = View { column: target.columns.len(), class_of: (0..classes as Code).collect(), classes };
    let cells = (0..classes).map(|band| rows_and_gap(|lane| fitting.get(0, 0, band, lane)));
    support.add_table(&[&by_band], inflation(0), cells);
    support
}

/// Kish's effective number of rows, and the mean of V.
fn rows_and_gap(sum: impl Fn(usize) -> f64) -> (f64, f64) {
    let [gap, weight, squares, rows] = [lane::GAP, lane::WEIGHT, lane::WEIGHT_SQUARED, lane::ROWS].map(sum);
    // Tiny weights' squares can round to nothing.
    if weight > 0.0 { ((weight * weight / squares).min(rows), gap / weight) } else { (0.0, 0.0) }
}

/// All rows, each column, and then the pairs that there is room for.
fn kept_faces(family: &Family) -> Vec<usize> {
    let with_axes = |count: usize| (0..family.uncrossed).filter(move |&face| family.faces[face].axes.len() == count);
    let mut pairs: Vec<usize> = with_axes(2).collect();
    pairs.sort_by_key(|&face| family.faces[face].cells());
    let mut cells = 0;
    pairs.retain(|&face| {
        cells += family.faces[face].cells();
        cells <= PAIR_CELLS
    });
    with_axes(0).chain(with_axes(1)).chain(pairs).collect()
}

/// The variance of a face's gaps between clusters over that of independent rows, raised to allow for few clusters.
fn inflation(family: &Family, face: usize, fitting: &Tables, clusters: &Tables) -> f64 {
    let (mut between, mut independent, mut freedom) = (0.0, 0.0, 0.0);
    for cell in 0..family.faces[face].cells() {
        let [gap, weight, variance] =
            [lane::GAP, lane::WEIGHT, lane::VARIANCE].map(|lane| fitting.total(face, cell, lane));
        let share = |cluster| clusters.get(face, cell, cluster, lane::WEIGHT) / weight;
        let concentration: f64 = (0..CLUSTERS).map(|cluster| share(cluster).powi(2)).sum();
        // A cell that lies in one cluster cannot show how clusters differ.
        if weight > 0.0 && concentration < 0.99 {
            let squared = |cluster| (clusters.get(face, cell, cluster, lane::GAP) - share(cluster) * gap).powi(2);
            between += (0..CLUSTERS).map(squared).sum::<f64>() / (1.0 - concentration);
            independent += variance;
            freedom += concentration.recip() - 1.0;
        }
    }
    let allowance = students_point(freedom) / students_point(f64::INFINITY);
    if independent > 0.0 { between / independent * allowance * allowance } else { 1.0 }
}

/// Student's 97.5% point, on straight lines in 1/freedom, which err high. A library's would depend on the system's `ln`.
fn students_point(freedom: f64) -> f64 {
    const POINTS: [(f64, f64); 6] =
        [(0.0, 1.96), (0.1, 2.228), (0.2, 2.571), (1.0 / 3.0, 3.182), (0.5, 4.303), (1.0, 12.706)];
    let at = freedom.max(1.0).recip();
    let next = POINTS.partition_point(|&(known, _)| known < at).max(1);
    let ((from, low), (to, high)) = (POINTS[next - 1], POINTS[next]);
    low + (high - low) * (at - from) / (to - from)
}
