//! Finds an embedding's principal components and cells in a sample of rows, without their labels.

use std::collections::BTreeMap;

use levelset_model::{
    embedding::{BRANCHES, Derived, Embedding, MOST_RESOLUTIONS, cell_count, squared_distance},
    float::shortened,
    lanes::Affine,
};
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    config::{Feature, FeatureKind, Method},
    profile::family::MIN_GROUP_ROWS,
    stats::{
        hash::{mix, uniform},
        k_means::k_means,
        least_hash::LeastHash,
    },
};

/// The sample has at most this many rows, and this many numbers, which take 64 MB.
const MOST_ROWS: usize = 1 << 14;
const MOST_NUMBERS: usize = 1 << 23;

/// As many as the local calibration error is defined on.
const MOST_COMPONENTS: usize = 50;

/// Trees may split on this many of them.
const COMPONENTS_FOR_TREES: usize = 32;

/// Subspace iteration takes this many rows, this many more directions than are kept, and this many steps.
const ROWS_FOR_COMPONENTS: usize = 4096;
const SPARE_DIRECTIONS: usize = 8;
const ITERATIONS: usize = 3;

const EXAMPLES_PER_CELL: usize = 3;

/// Where a row of the input is, so that a person can look at it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Example {
    /// Its `--row-id`, if that was given.
    pub id: Option<String>,
    /// The file's name within the input.
    pub file: String,
    /// Its number in the file, from 1.
    pub row: u64,
}

/// The sampled rows nearest to the centre of each cell, by the cell's condition, such as `cell(pixels, 64) = 17`.
#[derive(Debug, Default)]
pub struct Examples(BTreeMap<String, Vec<Example>>);

impl Examples {
    /// Those of the cell that a group's name has among its conditions, if any.
    pub fn of(&self, group: &str) -> Vec<Example> {
        group.split(" and ").find_map(|condition| self.0.get(condition)).cloned().unwrap_or_default()
    }
}

/// A sample of embeddings that merges in any order.
#[derive(Serialize, Deserialize)]
pub struct EmbeddingSample {
    /// Each one's numbers, as bits.
    rows: LeastHash<(Vec<u64>, Example)>,
    population: u64,
}

impl EmbeddingSample {
    /// For embeddings of this length.
    pub fn new(length: usize) -> Self {
        Self { rows: LeastHash::new(MOST_ROWS.min(MOST_NUMBERS / length), 1.0), population: 0 }
    }

    /// `identity` is a hash of the row's id or position. The row is passed over if that puts it in this `holdout`.
    pub fn offer(&mut self, identity: u64, holdout: f64, vector: &[f64], example: impl FnOnce() -> Example) {
        if uniform(identity) < holdout {
            return;
        }
        self.population += 1;
        self.rows.offer(mix(identity, 2), || (vector.iter().map(|value| value.to_bits()).collect(), example()));
    }

    /// Adds the sample of other rows.
    pub fn merge(&mut self, other: Self) {
        self.population += other.population;
        self.rows.merge(other.rows);
    }

    /// Fits the embedding that `source` gives, unless it is `known`, and finds its examples. None without rows.
    pub fn finish(self, source: &str, known: Option<&Embedding>) -> Option<(Embedding, Examples)> {
        let unpack = |(bits, example): (Vec<u64>, _)| (bits.into_iter().map(f64::from_bits).collect(), example);
        let (vectors, examples): (Vec<Vec<f64>>, Vec<Example>) = self.rows.into_items().into_iter().map(unpack).unzip();
        let mut embedding = match known {
            Some(known) => known.clone(),
            None if vectors.is_empty() => return None,
            None => {
                let components = principal_components(&vectors[..vectors.len().min(ROWS_FOR_COMPONENTS)]);
                Embedding { source: source.to_owned(), name: source.to_owned(), components, centres: Vec::new() }
            }
        };
        let project = |vectors: &[Vec<f64>]| {
            let mut columns = vec![Vec::new(); embedding.width()];
            embedding.project(&vectors.concat(), &mut columns);
            Vec::from_iter((0..vectors.len()).map(|row| Vec::from_iter(columns.iter().map(|column| column[row]))))
        };
        let points: Vec<Vec<f64>> = vectors.par_chunks(256).flat_map_iter(project).collect();
        if known.is_none() {
            let has_rows = |&at: &usize| at == 0 || self.population as f64 >= MIN_GROUP_ROWS * cell_count(at) as f64;
            (0..MOST_RESOLUTIONS).filter(has_rows).for_each(|_| subdivide(&mut embedding, &points));
        }
        let examples = nearest_examples(&embedding, &points, &examples);
        Some((embedding, examples))
    }
}

/// The columns of an embedding that a method makes groups of.
pub fn features(embedding: &Embedding, method: &Method) -> Vec<Feature> {
    let has_trees = matches!(method, Method::Boost(_) | Method::Auto(_));
    let components = if has_trees { embedding.width().min(COMPONENTS_FOR_TREES) } else { 0 };
    let cells = (0..embedding.centres.len()).map(|at| (Derived::Cell(at), FeatureKind::Categorical));
    let all = cells.chain((0..components).map(|at| (Derived::Component(at), FeatureKind::Numeric)));
    all.map(|(derived, kind)| Feature { name: derived.name(&embedding.name), kind }).collect()
}

/// By subspace iteration from a random start (Halko, Martinsson and Tropp, 2011).
fn principal_components(vectors: &[Vec<f64>]) -> Affine {
    let (rows, length) = (vectors.len(), vectors[0].len());
    let mean: Vec<f64> = (0..length).map(|at| vectors.iter().map(|own| own[at]).sum::<f64>() / rows as f64).collect();
    let mut centred = DMatrix::from_fn(rows, length, |row, at| vectors[row][at] - mean[at]);
    centred /= centred.amax().max(f64::MIN_POSITIVE);
    let directions = length.min(MOST_COMPONENTS + SPARE_DIRECTIONS);
    let mut basis = DMatrix::from_fn(length, directions, |at, own| uniform(mix(at as u64, own as u64)) - 0.5);
    for _ in 0..ITERATIONS {
        basis = centred.tr_mul(&(&centred * &basis)).qr().q();
    }
    let scores = &centred * &basis;
    let eigen = scores.tr_mul(&scores).symmetric_eigen();
    let (axes, variances) = (basis * eigen.eigenvectors, eigen.eigenvalues);
    let mut order: Vec<usize> = (0..directions).collect();
    order.sort_by(|&a, &b| variances[b].total_cmp(&variances[a]));
    // A direction in which rows do not vary would hold only rounding.
    let varying = order.partition_point(|&at| variances[at] > 1e-9 * variances[order[0]]);
    let kept = order[..varying.clamp(1, MOST_COMPONENTS)].iter();
    let weights: Vec<f64> = kept.flat_map(|&at| axes.column(at).map(shortened).as_slice().to_vec()).collect();
    let offset = |axis: &[f64]| -axis.iter().zip(&mean).map(|(weight, mean)| weight * mean).sum::<f64>();
    Affine { offsets: weights.chunks_exact(length).map(offset).collect(), weights }
}

/// Cuts each of the finest cells again.
fn subdivide(embedding: &mut Embedding, points: &[Vec<f64>]) {
    let mut members: Vec<Vec<&[f64]>> = vec![Vec::new(); embedding.centres.last().map_or(1, Vec::len)];
    points.iter().for_each(|point| members[embedding.cells_of(point).last().unwrap_or(0)].push(point));
    let cut = |members: &Vec<&[f64]>| match members.is_empty() {
        true => vec![vec![0.0; embedding.width()]; BRANCHES],
        false => k_means(members, BRANCHES),
    };
    let mut centres: Vec<Vec<f64>> = members.par_iter().flat_map_iter(cut).collect();
    centres.iter_mut().flatten().for_each(|value| *value = shortened(*value));
    embedding.centres.push(centres);
}

fn nearest_examples(embedding: &Embedding, points: &[Vec<f64>], examples: &[Example]) -> Examples {
    let mut members: BTreeMap<(usize, usize), Vec<(f64, &Example)>> = BTreeMap::new();
    for (point, example) in points.iter().zip(examples) {
        for (resolution, cell) in embedding.cells_of(point).enumerate() {
            let distance = squared_distance(&embedding.centres[resolution][cell], point);
            members.entry((resolution, cell)).or_default().push((distance, example));
        }
    }
    let nearest = |((resolution, cell), mut members): ((usize, usize), Vec<(f64, &Example)>)| {
        members.sort_by(|a, b| a.0.total_cmp(&b.0));
        let shown = members.into_iter().take(EXAMPLES_PER_CELL).map(|(_, example)| example.clone());
        (format!("{} = {cell}", Derived::Cell(resolution).name(&embedding.name)), shown.collect())
    };
    Examples(members.into_iter().map(nearest).collect())
}
