//! The map for all rows: a temperature, and then structured matrix scaling (Berta, Holzmüller, Jordan and Bach, 2025).

use levelset_model::{
    classes::Step,
    float::{exp, shortened},
    lanes::{Affine, LANES, Lanes, by_lane, total},
};
use rayon::prelude::*;

use super::{
    gradient::{of_affine, residuals, softmax},
    table::{Labelled, Setting, Table, weight_of},
};
use crate::stats::minimise::{Evaluation, minimise};

/// With more classes, each has a scale and an offset, but none weighs the others.
const MOST_MIXED_CLASSES: usize = 128;

/// A map takes at most this many rows, and this many rows times weights.
const MOST_ROWS: usize = 1 << 16;
const MOST_PRODUCTS: usize = 1 << 28;

/// Sums are made over runs of this many tiles, and then in order, so that threads do not change them.
const RUN_TILES: usize = 16;

fn mean_over(tiles: &[Labelled], sum: impl Fn(&[Labelled]) -> Evaluation + Sync + Send) -> Evaluation {
    let (runs, weight): (Vec<Evaluation>, _) = (tiles.par_chunks(RUN_TILES).map(sum).collect(), weight_of(tiles));
    let mut mean = (0.0, vec![0.0; runs[0].1.len()]);
    for (loss, gradient) in runs {
        mean.0 += loss / weight;
        mean.1.iter_mut().zip(gradient).for_each(|(sum, own)| *sum += own / weight);
    }
    mean
}

/// How many rows the penalties allow for.
fn rows_of(setting: &Setting, tiles: &[Labelled]) -> f64 {
    tiles.iter().flat_map(|own| own.lanes().map(|lane| setting.copies(own.weights[lane]))).sum()
}

/// The table must have rows.
pub(super) fn temperature(setting: &Setting, table: &Table) -> Step {
    let tiles = table.first(MOST_ROWS);
    // Without a penalty, rows that are all right would call for an infinite scale.
    let penalty = rows_of(setting, tiles).recip();
    let best = minimise(1, |point| {
        let scale = exp(point[0]);
        let (loss, slope) = mean_over(tiles, |run| {
            let (loss, gradient) = of_diagonal(run, &vec![scale; setting.classes], &vec![0.0; setting.classes]);
            (loss, vec![gradient[..setting.classes].iter().sum()])
        });
        (loss + penalty * point[0] * point[0], vec![slope[0] * scale + 2.0 * penalty * point[0]])
    });
    Step::Scale(shortened(exp(best[0])))
}

/// The loss under vector scaling, and its gradient in the scales and then in the offsets.
fn of_diagonal(run: &[Labelled], scales: &[f64], offsets: &[f64]) -> Evaluation {
    let mut sums = (0.0, vec![0.0; 2 * scales.len()]);
    for labelled in run {
        let logs = &labelled.tile.logs;
        let logits = (0..scales.len()).map(|class| by_lane(|lane| logs[class][lane] * scales[class] + offsets[class]));
        let (loss, probabilities) = softmax(labelled, logits.collect());
        sums.0 += loss;
        for (class, own) in residuals(labelled, probabilities).iter().enumerate() {
            sums.1[class] += total(&by_lane(|lane| own[lane] * logs[class][lane]));
            sums.1[scales.len() + class] += total(own);
        }
    }
    sums
}

/// The same under matrix scaling.
fn of_matrix(run: &[Labelled], matrix: &Affine) -> Evaluation {
    let (mut loss, mut outputs) = (0.0, Vec::new());
    for labelled in run {
        let (own, probabilities) = softmax(labelled, matrix.apply(&labelled.tile.logs));
        loss += own;
        outputs.push(residuals(labelled, probabilities));
    }
    let gradient = of_affine(&outputs, &Vec::from_iter(run.iter().map(|own| &own.tile.logs[..])));
    (loss, [gradient.weights, gradient.offsets].concat())
}

/// The second derivative in each weight, and then in each offset, before any change.
fn curvatures(run: &[Labelled], is_mixed: bool) -> Vec<f64> {
    let variances = |own: &Labelled| -> Vec<Lanes> {
        let variance = |p: &Lanes| by_lane(|lane| own.weights[lane] * p[lane] * (1.0 - p[lane]));
        own.tile.probabilities().iter().map(variance).collect()
    };
    let squares = |own: &Labelled| Vec::from_iter(own.tile.logs.iter().map(|logs| logs.map(|log| log * log)));
    let (variances, squares): (Vec<_>, Vec<_>) = run.iter().map(|own| (variances(own), squares(own))).unzip();
    let block = |classes: std::ops::Range<usize>| {
        let outputs = Vec::from_iter(variances.iter().map(|own| own[classes.clone()].to_vec()));
        of_affine(&outputs, &Vec::from_iter(squares.iter().map(|own| &own[classes.clone()])))
    };
    let classes = squares[0].len();
    let blocks = if is_mixed { vec![block(0..classes)] } else { (0..classes).map(|at| block(at..at + 1)).collect() };
    blocks.iter().flat_map(|own| &own.weights).chain(blocks.iter().flat_map(|own| &own.offsets)).copied().collect()
}

/// The table must have rows. The smoothing that comes first and the penalties are those of probmetrics 1.3.0.
pub(super) fn structured(setting: &Setting, mut table: Table) -> [Step; 2] {
    let (classes, is_mixed) = (setting.classes, setting.classes <= MOST_MIXED_CLASSES);
    let weights = if is_mixed { classes * classes } else { classes };
    table.0.truncate(MOST_ROWS.min(MOST_PRODUCTS / weights) / LANES);
    let smoothing = Step::Mix(shortened((rows_of(setting, &table.0) + 1.0).recip()));
    table.advance(setting, &smoothing);
    let tiles = &table.0;
    let per_class = classes as f64 / rows_of(setting, tiles);
    let is_scale = |at: usize| at < weights && (!is_mixed || at % classes == at / classes);
    let penalty = |at: usize| if at < weights && !is_scale(at) { per_class * (classes - 1) as f64 } else { per_class };
    // In these units the loss curves alike in every parameter, and the search is short.
    let curvatures = mean_over(tiles, |run| (0.0, curvatures(run, is_mixed))).1;
    let units = Vec::from_iter((0..).zip(curvatures).map(|(at, own)| (own + 2.0 * penalty(at)).sqrt().recip()));
    let map_at = |point: &[f64]| {
        let mut all = Vec::from_iter((0..point.len()).map(|at| point[at] * units[at] + f64::from(is_scale(at))));
        Affine { offsets: all.split_off(weights), weights: all }
    };
    let best = minimise(units.len(), |point| {
        let map = map_at(point);
        let (mut loss, mut gradient) = mean_over(tiles, |run| match is_mixed {
            true => of_matrix(run, &map),
            false => of_diagonal(run, &map.weights, &map.offsets),
        });
        for (at, slope) in gradient.iter_mut().enumerate() {
            let change = point[at] * units[at];
            loss += penalty(at) * change * change;
            *slope = (*slope + 2.0 * penalty(at) * change) * units[at];
        }
        (loss, gradient)
    });
    let map = map_at(&best).shortened();
    [smoothing, if is_mixed { Step::Matrix(map) } else { Step::Vector { scales: map.weights, offsets: map.offsets } }]
}
