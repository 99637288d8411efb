//! Vectors of 32 rows side by side, so that sums over a vector's entries use vector units and keep their order.

use serde::{Deserialize, Serialize};

use crate::{float::shortened, simd::widely};

/// How many rows are worked on at once.
pub const LANES: usize = 32;

/// One value of each of those rows. A slice of these is a vector for each row.
pub type Lanes<T = f64> = [T; LANES];

/// The values from `start` on. Lanes beyond the end have the default.
#[inline(always)]
pub fn lanes_of<T: Copy + Default>(values: &[T], start: usize) -> Lanes<T> {
    if let Some(&lanes) = values[start..].first_chunk() {
        return lanes;
    }
    let mut lanes = [T::default(); LANES];
    lanes[..values.len() - start].copy_from_slice(&values[start..]);
    lanes
}

/// The same for each of some columns.
#[inline(always)]
pub fn lanes_of_each<T: Copy + Default>(columns: &[Vec<T>], start: usize) -> Vec<Lanes<T>> {
    let mut all = Vec::with_capacity(columns.len());
    for column in columns {
        all.push(lanes_of(column, start));
    }
    all
}

/// A value for each lane. Unlike `array::from_fn`, it is sure to be inlined.
#[inline(always)]
pub fn by_lane<T: Copy + Default>(mut value: impl FnMut(usize) -> T) -> Lanes<T> {
    let mut lanes = [T::default(); LANES];
    for (lane, slot) in lanes.iter_mut().enumerate() {
        *slot = value(lane);
    }
    lanes
}

/// The sum of all lanes, in an order that suits vector units.
#[inline(always)]
pub fn total(lanes: &Lanes) -> f64 {
    let mut sums = [0.0; 8];
    for (at, sum) in sums.iter_mut().enumerate() {
        *sum = (lanes[at] + lanes[at + 8]) + (lanes[at + 16] + lanes[at + 24]);
    }
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
}

/// A matrix times a vector, plus another vector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Affine {
    /// The first output's weight of each input, then the second's, and so on.
    pub weights: Vec<f64>,
    /// One for each output.
    pub offsets: Vec<f64>,
}

impl Affine {
    /// The map that gives zeros.
    pub fn zero(inputs: usize, outputs: usize) -> Self {
        Self { weights: vec![0.0; inputs * outputs], offsets: vec![0.0; outputs] }
    }

    /// The length of the vectors that it takes.
    pub fn inputs(&self) -> usize {
        self.weights.len() / self.offsets.len()
    }

    /// Each output's weights and offset.
    pub fn rows(&self) -> impl Iterator<Item = (&[f64], f64)> {
        self.weights.chunks_exact(self.inputs()).zip(self.offsets.iter().copied())
    }

    /// The outputs of 32 rows.
    pub fn apply(&self, inputs: &[Lanes]) -> Vec<Lanes> {
        let mut outputs = Vec::with_capacity(self.offsets.len());
        widely(
            #[inline(always)]
            || {
                for (weights, offset) in self.rows() {
                    let mut sum = [offset; LANES];
                    for (weight, input) in weights.iter().zip(inputs) {
                        sum = by_lane(|lane| sum[lane] + weight * input[lane]);
                    }
                    outputs.push(sum);
                }
            },
        );
        outputs
    }

    /// With each number cut to six digits.
    pub fn shortened(mut self) -> Self {
        self.weights.iter_mut().chain(&mut self.offsets).for_each(|value| *value = shortened(*value));
        self
    }

    pub(crate) fn has_shape(&self, inputs: usize, outputs: usize) -> bool {
        inputs > 0
            && outputs > 0
            && self.offsets.len() == outputs
            && Some(self.weights.len()) == inputs.checked_mul(outputs)
    }
}
