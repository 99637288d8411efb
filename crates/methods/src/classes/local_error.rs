//! The local calibration error (Barbera, Perini, De Toni et al., 2025): how far predictions are from the labels of rows
//! that are near in the embedding, and have a like probability.

use levelset_model::{embedding::squared_distance, float::exp, lanes::Lanes};
use rayon::prelude::*;

use super::table::{Labelled, Table};
use crate::audit::LocalErrors;

/// The paper's bins of a class's probability. One with no more than this many rows is left out.
const BINS: usize = 15;
const FEW_ROWS: usize = 20;

/// All pairs of rows are compared for each class, so there are at most this many rows, and pairs times classes.
const MOST_ROWS: usize = 4096;
const MOST_COMPARISONS: usize = 1 << 30;

/// The kernel's bandwidth is this share of the root mean square distance between rows.
const BANDWIDTH_SHARE: f64 = 0.25;

struct Row {
    point: Vec<f64>,
    probabilities: Vec<f64>,
    weight: f64,
    /// The real one, and one that is drawn from the probabilities.
    labels: [usize; 2],
}

impl Row {
    fn of(rows: &Labelled, probabilities: &[Lanes], lane: usize) -> Self {
        let [point, probabilities] =
            [&rows.tile.components[..], probabilities].map(|own| Vec::from_iter(own.iter().map(|lanes| lanes[lane])));
        let mut remaining = rows.draws[lane];
        let drawn = probabilities.iter().position(|chance| {
            remaining -= chance;
            remaining <= 0.0
        });
        Self {
            point,
            probabilities,
            weight: rows.weights[lane],
            labels: [rows.labels[lane].into(), drawn.unwrap_or(0)],
        }
    }
}

/// None without an embedding, or if no bin has enough rows.
pub(super) fn local_errors(table: &Table) -> Option<LocalErrors> {
    let classes = table.0.first().filter(|own| !own.tile.components.is_empty())?.tile.logs.len();
    let rows = table.0.iter().flat_map(|own| {
        let probabilities = own.tile.probabilities();
        own.lanes().map(move |lane| Row::of(own, &probabilities, lane))
    });
    let most = MOST_ROWS.min((MOST_COMPARISONS / classes).isqrt());
    let rows: Vec<Row> = rows.filter(|row| !row.point[0].is_nan()).take(most).collect();
    let pairs = rows.iter().zip(rows.iter().skip(1)).map(|(a, b)| squared_distance(&a.point, &b.point));
    let bandwidth = BANDWIDTH_SHARE * (pairs.sum::<f64>() / (rows.len() as f64 - 1.0)).sqrt();

    // For each class and bin: its rows, each with p − y for both labels.
    let bin_of =
        |row: &Row, class: usize| class * BINS + ((row.probabilities[class] * BINS as f64) as usize).min(BINS - 1);
    let mut bins: Vec<Vec<(usize, [f64; 2])>> = vec![Vec::new(); classes * BINS];
    for (at, row) in rows.iter().enumerate() {
        for (class, chance) in row.probabilities.iter().enumerate() {
            bins[bin_of(row, class)].push((at, row.labels.map(|label| chance - f64::from(label == class))));
        }
    }
    let gaps_of = |row: &Row| {
        let closeness =
            |other: &Row| -squared_distance(&row.point, &other.point) / (2.0 * bandwidth * bandwidth + 1e-300);
        let kernel: Vec<f64> = rows.iter().map(|other| other.weight * exp(closeness(other).max(-200.0))).collect();
        let full = (0..classes).map(|class| &bins[bin_of(row, class)]).filter(|bin| bin.len() > FEW_ROWS);
        let gaps = full.map(|bin| {
            let add = |[mass, real, drawn]: [f64; 3], &(at, gaps): &(usize, [f64; 2])| {
                [mass + kernel[at], real + kernel[at] * gaps[0], drawn + kernel[at] * gaps[1]]
            };
            let [mass, real, drawn] = bin.iter().fold([0.0; 3], add);
            [real, drawn].map(|sum| (sum / mass).abs())
        });
        (row.weight, Vec::from_iter(gaps))
    };
    let gaps: Vec<(f64, Vec<[f64; 2]>)> = rows.par_iter().map(gaps_of).collect();
    let all = || gaps.iter().flat_map(|(weight, gaps)| gaps.iter().map(move |gaps| (weight, gaps)));
    let weight: f64 = all().map(|(weight, _)| weight).sum();
    let [lce, lce_if_calibrated] = [0, 1].map(|at| all().map(|(own, gaps)| own * gaps[at]).sum::<f64>() / weight);
    let [mlce, mlce_if_calibrated] = [0, 1].map(|at| all().map(|(_, gaps)| gaps[at]).fold(0.0, f64::max));
    let (lce_rows, lce_bandwidth) = (rows.len(), bandwidth);
    (weight > 0.0).then_some(LocalErrors { lce, mlce, lce_if_calibrated, mlce_if_calibrated, lce_rows, lce_bandwidth })
}
