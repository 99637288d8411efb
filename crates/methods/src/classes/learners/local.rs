//! Local calibration (Barbera, Perini, De Toni et al., 2025): a network with two heads. One moves the logits; the other
//! is a new embedding, in which a row's prediction is drawn to its neighbours' labels.

use levelset_model::{
    classes::{Network, Step},
    float::{exp, ln},
    lanes::{Affine, LANES, Lanes, by_lane, total},
    simd::widely,
};

use super::shuffle;
use crate::{
    classes::{
        gradient::{of_affine, residuals, softmax, transposed},
        table::{Labelled, Setting, Table, weight_of},
    },
    stats::{
        adam::Adam,
        hash::{mix, uniform},
    },
};

const HIDDEN_UNITS: usize = 128;
const BATCH_TILES: usize = 16;
const RATE: f64 = 0.003;

/// The paper's two losses, in its proportion, where the prediction's own log loss has a weight of 1.
const DIVERGENCE_WEIGHT: f64 = 0.1;
const NEIGHBOUR_WEIGHT: f64 = 0.15;

/// The length of the new embedding.
const PLACE_LENGTH: usize = 16;

/// The network is trained on at most this many rows.
const MOST_ROWS: usize = 1 << 15;

/// Keeps the label's frequency among the neighbours from being 0.
const LEAST_FREQUENCY: f64 = 1e-3;

fn random(inputs: usize, outputs: usize, seed: u64) -> Affine {
    let reach = (6.0 / inputs as f64).sqrt();
    let weights = (0..inputs * outputs).map(|at| reach * (2.0 * uniform(mix(seed, at as u64)) - 1.0)).collect();
    Affine { weights, offsets: vec![0.0; outputs] }
}

/// Divides each component by a measure of its spread, which it returns. A row without an embedding loses its weight.
fn standardise(tiles: &mut [Labelled]) -> Vec<f64> {
    for Labelled { tile, weights, .. } in &mut *tiles {
        *weights = by_lane(|lane| if tile.components[0][lane].is_nan() { 0.0 } else { weights[lane] });
        tile.components.as_flattened_mut().iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = 0.0);
    }
    let deviation = |at: usize| {
        let squares = tiles.iter().flat_map(|own| own.tile.components[at]).map(|value| value * value);
        (squares.sum::<f64>() / (tiles.len() * LANES) as f64).sqrt().max(1e-150)
    };
    let deviations: Vec<f64> = (0..tiles[0].tile.components.len()).map(deviation).collect();
    let typical = (deviations.iter().map(|own| own * own).sum::<f64>() / deviations.len() as f64).sqrt();
    // Halfway to equal variances, so that minor components count, but less.
    let spreads: Vec<f64> = deviations.iter().map(|own| (own * typical).sqrt()).collect();
    for own in tiles {
        own.tile.components.iter_mut().zip(&spreads).for_each(|(lanes, spread)| *lanes = lanes.map(|one| one / spread));
    }
    spreads
}

/// A function that trains for one more epoch, and gives the network.
pub(super) fn training(setting: &Setting, Table(mut tiles): Table) -> impl FnMut() -> Step + use<> {
    tiles.truncate(MOST_ROWS / LANES);
    let spreads = standardise(&mut tiles);
    let units = HIDDEN_UNITS;
    let mut network =
        Network { hidden: random(setting.components, units, 0), shifts: Affine::zero(units, setting.classes) };
    let mut places = random(units, PLACE_LENGTH, 1);
    places.weights.iter_mut().for_each(|weight| *weight /= 4.0);
    let (mut adam, mut epoch) = (Adam::new(RATE), 0);
    move || {
        epoch += 1;
        shuffle(&mut tiles, epoch);
        let size = tiles.len().div_ceil(tiles.len().div_ceil(BATCH_TILES));
        for batch in tiles.chunks(size).filter(|batch| weight_of(batch) > 0.0) {
            let (gradients, weight) = (gradients(&network, &places, batch), weight_of(batch));
            let layers = [&mut network.hidden, &mut network.shifts, &mut places];
            let parameters = layers.into_iter().flat_map(|own| own.weights.iter_mut().chain(&mut own.offsets));
            let slopes = gradients.iter().flat_map(|own| own.weights.iter().chain(&own.offsets));
            adam.step(parameters.zip(slopes.map(|slope| slope / weight)));
        }
        let mut hidden = network.hidden.clone();
        hidden.weights.iter_mut().zip(spreads.iter().cycle()).for_each(|(weight, spread)| *weight /= spread);
        Step::Network(Network { hidden: hidden.shortened(), shifts: network.shifts.clone().shortened() })
    }
}

/// In the hidden layer, the shifts and the new embedding.
fn gradients(network: &Network, to_places: &Affine, batch: &[Labelled]) -> [Affine; 3] {
    let units: Vec<Vec<Lanes>> = batch.iter().map(|rows| network.units(&rows.tile.components)).collect();
    let places: Vec<Vec<Lanes>> = units.iter().map(|units| to_places.apply(units)).collect();
    let (frequencies, of_places) = widely(
        #[inline(always)]
        || neighbours(batch, &places),
    );
    let of_logits = |((rows, units), frequencies): ((&Labelled, &Vec<Lanes>), Vec<Lanes>)| {
        let (_, probabilities) = softmax(rows, network.logits(&rows.tile, units));
        let pulls = widely(
            #[inline(always)]
            || divergence_gradient(&probabilities, &frequencies),
        );
        let mut all = residuals(rows, probabilities);
        for (own, pull) in all.iter_mut().zip(pulls) {
            *own = by_lane(|lane| own[lane] + DIVERGENCE_WEIGHT * rows.weights[lane] * pull[lane]);
        }
        all
    };
    let of_logits: Vec<Vec<Lanes>> = batch.iter().zip(&units).zip(frequencies).map(of_logits).collect();
    let back = [transposed(&network.shifts), transposed(to_places)];
    let of_units = |tile: usize| {
        let (first, second, units) = (back[0].apply(&of_logits[tile]), back[1].apply(&of_places[tile]), &units[tile]);
        let own =
            |at: usize| by_lane(|lane| if units[at][lane] > 0.0 { first[at][lane] + second[at][lane] } else { 0.0 });
        Vec::from_iter((0..units.len()).map(own))
    };
    let components = Vec::from_iter(batch.iter().map(|rows| &rows.tile.components[..]));
    let hidden = of_affine(&Vec::from_iter((0..batch.len()).map(of_units)), &components);
    let units = Vec::from_iter(units.iter().map(Vec::as_slice));
    [hidden, of_affine(&of_logits, &units), of_affine(&of_places, &units)]
}

/// Each row's frequencies of labels among the batch's other rows, under a Gaussian kernel on their `places`; and the
/// gradient in those places of the frequencies' log loss.
#[inline(always)]
fn neighbours(batch: &[Labelled], places: &[Vec<Lanes>]) -> (Vec<Vec<Lanes>>, Vec<Vec<Lanes>>) {
    let mut frequencies = vec![vec![[0.0; LANES]; batch[0].tile.logs.len()]; batch.len()];
    let mut gradient = vec![vec![[0.0; LANES]; PLACE_LENGTH]; batch.len()];
    let rows =
        Vec::from_iter(batch.iter().enumerate().flat_map(|(tile, own)| own.lanes().map(move |lane| (tile, lane))));
    let mut kernels = vec![[0.0; LANES]; rows.len()];
    for (tile, own) in batch.iter().enumerate() {
        let (here, mut sums) = (&places[tile], [1e-300; LANES]);
        for (&(other, at), kernel) in rows.iter().zip(&mut kernels) {
            let mut distances = [0.0; LANES];
            for (here, there) in here.iter().zip(&places[other]) {
                distances = by_lane(|lane| distances[lane] + (here[lane] - there[at]) * (here[lane] - there[at]));
            }
            for (kernel, distance) in kernel.iter_mut().zip(distances) {
                *kernel = batch[other].weights[at] * exp(-distance.min(1000.0) / 2.0);
            }
            kernel[at] *= f64::from(other != tile);
            sums = by_lane(|lane| sums[lane] + kernel[lane]);
            let of_label = &mut frequencies[tile][usize::from(batch[other].labels[at])];
            *of_label = by_lane(|lane| of_label[lane] + kernel[lane]);
        }
        frequencies[tile].iter_mut().for_each(|own| *own = by_lane(|lane| own[lane] / sums[lane]));
        let right = by_lane(|lane| frequencies[tile][usize::from(own.labels[lane])][lane]);
        let scales =
            by_lane(|lane| NEIGHBOUR_WEIGHT * own.weights[lane] / sums[lane] / (right[lane] + LEAST_FREQUENCY));
        for (&(other, at), kernel) in rows.iter().zip(&kernels) {
            let is_alike = by_lane(|lane| f64::from(own.labels[lane] == batch[other].labels[at]));
            let pulls = by_lane(|lane| scales[lane] * kernel[lane] * (is_alike[lane] - right[lane]));
            for (axis, (here, there)) in here.iter().zip(&places[other]).enumerate() {
                let forces = by_lane(|lane| pulls[lane] * (here[lane] - there[at]));
                gradient[tile][axis] = by_lane(|lane| gradient[tile][axis][lane] + forces[lane]);
                gradient[other][axis][at] -= total(&forces);
            }
        }
    }
    (frequencies, gradient)
}

/// The gradient in the logits of the Jensen-Shannon distance from fixed frequencies.
#[inline(always)]
fn divergence_gradient(probabilities: &[Lanes], frequencies: &[Lanes]) -> Vec<Lanes> {
    let (mut own_parts, mut divergences, mut ratios) = ([0.0; LANES], [0.0; LANES], probabilities.to_vec());
    for (ratios, frequencies) in ratios.iter_mut().zip(frequencies) {
        for lane in 0..LANES {
            let (p, q) = (ratios[lane], frequencies[lane] + 1e-30);
            ratios[lane] = ln(2.0 * p / (p + q)) / 2.0;
            own_parts[lane] += p * ratios[lane];
            divergences[lane] += p * ratios[lane] + q * ln(2.0 * q / (p + q)) / 2.0;
        }
    }
    // The root has no slope at 0.
    let slopes = by_lane(|lane| 0.5 / (divergences[lane].max(0.0) + 1e-4).sqrt());
    for (ratios, p) in ratios.iter_mut().zip(probabilities) {
        *ratios = by_lane(|lane| slopes[lane] * p[lane] * (ratios[lane] - own_parts[lane]));
    }
    ratios
}
