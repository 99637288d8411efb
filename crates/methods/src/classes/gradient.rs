//! The gradient of log loss, back through a softmax and an affine map.

use levelset_model::{
    classes::Tile,
    lanes::{Affine, LANES, Lanes, by_lane, total},
    simd::widely,
};

use super::table::Labelled;

/// The weighted sum of a tile's losses under these logits, and each class's probability.
pub(super) fn softmax(labelled: &Labelled, mut logs: Vec<Lanes>) -> (f64, Vec<Lanes>) {
    let probabilities = Tile::normalise(&mut logs).probabilities();
    let losses = by_lane(|lane| -labelled.weights[lane] * logs[usize::from(labelled.labels[lane])][lane]);
    (total(&losses), probabilities)
}

/// Makes probabilities into the gradient in the logits: w·(p − y).
pub(super) fn residuals(labelled: &Labelled, mut probabilities: Vec<Lanes>) -> Vec<Lanes> {
    (0..LANES).for_each(|lane| probabilities[usize::from(labelled.labels[lane])][lane] -= 1.0);
    probabilities.iter_mut().for_each(|own| *own = by_lane(|lane| own[lane] * labelled.weights[lane]));
    probabilities
}

/// The gradient in an affine map, from each tile's gradient in its outputs, and its inputs.
pub(super) fn of_affine(outputs: &[Vec<Lanes>], inputs: &[&[Lanes]]) -> Affine {
    let mut gradient = Affine::zero(inputs[0].len(), outputs[0].len());
    let rows = gradient.weights.chunks_exact_mut(inputs[0].len()).zip(&mut gradient.offsets);
    widely(
        #[inline(always)]
        || {
            for (output, (weights, offset)) in rows.enumerate() {
                *offset = outputs.iter().map(|tile| total(&tile[output])).sum();
                for (input, weight) in weights.iter_mut().enumerate() {
                    let mut sums = [0.0; LANES];
                    for (left, right) in outputs.iter().zip(inputs) {
                        let (left, right) = (&left[output], &right[input]);
                        sums = by_lane(|lane| sums[lane] + left[lane] * right[lane]);
                    }
                    *weight = total(&sums);
                }
            }
        },
    );
    gradient
}

/// The map that takes a gradient in the outputs to the gradient in the inputs.
pub(super) fn transposed(affine: &Affine) -> Affine {
    let weights = (0..affine.inputs()).flat_map(|input| affine.rows().map(move |(weights, _)| weights[input]));
    Affine { weights: weights.collect(), offsets: vec![0.0; affine.inputs()] }
}
