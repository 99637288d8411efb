//! Measures a model's support: for each group, the fitting rows that it had and the gap that the model leaves there.

use levelset_model::{Code, Level, Support, grid::View};

use super::progress::Progress;
use crate::{
    aggregate::{
        part::PartContext,
        tables::{Tables, lane},
    },
    config::Method,
    profile::family::Family,
    rows::folds::CLUSTERS,
    stats::{scatter::Scatter, student},
};

/// Pairs of columns are kept, smallest first, up to this many cells. A cell takes about 6 bytes of the file.
const PAIR_CELLS: usize = 4096;

impl Progress {
    /// Takes the support from the full sums of the pass just recorded, if its model may be the one published. That is
    /// either the input or the best so far.
    pub(crate) fn note_support(
        &mut self,
        context: PartContext,
        round: usize,
        bands: &[Level],
        fitting: &Tables,
        clusters: Option<&Tables>,
    ) {
        let (best, _) = self.history.choose(matches!(context.config.method, Method::Cell { .. }));
        if context.config.property.is_probability() && self.history.checks[best].round == round {
            self.supports[usize::from(best > 0)] = Some(measure(context, bands, fitting, clusters));
        }
    }
}

pub(super) fn measure(context: PartContext, bands: &[Level], fitting: &Tables, clusters: Option<&Tables>) -> Support {
    let family = context.family;
    let inflation = |set| clusters.map_or(1.0, |clusters| inflation(family, set, fitting, clusters));
    let mut support = Support { bands: bands.to_vec(), ..Support::default() };
    for set in kept_sets(family) {
        let views: Vec<&View> = family.grouping_sets[set].axes.iter().map(|axis| &family.views[axis.view]).collect();
        let cells =
            (0..family.grouping_sets[set].cells()).map(|cell| rows_and_gap(|lane| fitting.total(set, cell, lane)));
        support.add_table(&views, inflation(set), cells);
    }
    let classes = fitting.slots;
    let by_band = View { column: context.columns.len(), class_of: (0..classes as Code).collect(), classes };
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
fn kept_sets(family: &Family) -> Vec<usize> {
    let with_axes =
        |count: usize| (0..family.uncrossed).filter(move |&set| family.grouping_sets[set].axes.len() == count);
    let mut pairs: Vec<usize> = with_axes(2).collect();
    pairs.sort_by_key(|&set| family.grouping_sets[set].cells());
    let mut cells = 0;
    pairs.retain(|&set| {
        cells += family.grouping_sets[set].cells();
        cells <= PAIR_CELLS
    });
    with_axes(0).chain(with_axes(1)).chain(pairs).collect()
}

/// The variance of a grouping set's gaps between clusters over that of independent rows, raised to allow for few
/// clusters.
fn inflation(family: &Family, set: usize, fitting: &Tables, clusters: &Tables) -> f64 {
    let (mut between, mut independent, mut freedom) = (0.0, 0.0, 0.0);
    for cell in 0..family.grouping_sets[set].cells() {
        let [weight, variance] = [lane::WEIGHT, lane::VARIANCE].map(|lane| fitting.total(set, cell, lane));
        let sums = |cluster| [lane::GAP, lane::WEIGHT].map(|lane| clusters.get(set, cell, cluster, lane));
        let Scatter { squares, concentration } = Scatter::of((0..CLUSTERS).map(sums));
        // A cell that lies in one cluster cannot show how clusters differ.
        if weight > 0.0 && concentration < 0.99 {
            between += squares / (1.0 - concentration);
            independent += variance;
            freedom += concentration.recip() - 1.0;
        }
    }
    let allowance = student::upper_point(freedom) / student::upper_point(f64::INFINITY);
    if independent > 0.0 { between / independent * allowance * allowance } else { 1.0 }
}
