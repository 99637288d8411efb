//! Gradient boosting with a tree for each class. A class's tree grows on the rows to which that class matters.

use levelset_model::{
    Code, Column,
    classes::{Step, Tree},
    float::shortened,
    lanes::{LANES, Lanes},
};
use rayon::prelude::*;

use crate::{
    classes::table::{Setting, Table},
    stats::hash::{mix, uniform},
};

const LEAVES: usize = 16;
const RATE: f64 = 0.1;

/// A leaf has this many rows, its curvature counts as this much more, and a split gains at least this.
const LEAST_ROWS: f64 = 10.0;
const RIDGE: f64 = 1.0;
const LEAST_GAIN: f64 = 0.1;

/// The share of columns that may split a leaf.
const COLUMN_SHARE: f64 = 0.5;

/// A row with a smaller residual is drawn only now and then, and then counts for more.
const SURE_RESIDUAL: f64 = 0.02;

/// A numeric column's buckets are joined into at most this many bins, and this many of a column's values are kept apart.
const NUMERIC_BINS: usize = 64;
const MOST_BINS: usize = 256;

/// A column's codes in bins. Null has the first.
struct Bins {
    is_ordered: bool,
    /// The first code of each bin, and then one past the last code.
    starts: Vec<Code>,
    /// Each row's bin.
    rows: Vec<u8>,
}

impl Bins {
    fn new(column: &Column, codes: impl Iterator<Item = Code>) -> Self {
        let (is_ordered, count) = (matches!(column, Column::Numeric { .. }), column.code_count());
        let stride = if is_ordered { (count - 1).div_ceil(NUMERIC_BINS) } else { 1 };
        let starts = std::iter::once(0).chain((1..count).step_by(stride)).take(MOST_BINS).chain([count]);
        let starts: Vec<Code> = starts.map(|code| code as Code).collect();
        let rows = codes.map(|code| (starts.partition_point(|&start| start <= code) - 1) as u8).collect();
        Self { is_ordered, starts, rows }
    }
}

/// Σ w·(p − y), Σ w·p(1 − p), and the number of rows.
type Moments = [f64; 3];

fn plus(a: Moments, b: Moments, sign: f64) -> Moments {
    [a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2]]
}

fn worth([gradient, curvature, _]: Moments) -> f64 {
    gradient * gradient / (curvature + RIDGE)
}

struct Leaf {
    rows: Vec<(u32, Moments)>,
    total: Moments,
    /// The best split's gain, column, and first and last bin.
    split: Option<(f64, usize, usize, usize)>,
}

impl Leaf {
    /// `seed` picks the columns that may split it.
    fn new(rows: Vec<(u32, Moments)>, columns: &[Bins], seed: u64) -> Self {
        let total = rows.iter().fold([0.0; 3], |sum, (_, own)| plus(sum, *own, 1.0));
        let (mut split, mut best, mut histogram) = (None, LEAST_GAIN, [[0.0; 3]; MOST_BINS]);
        let first = (seed % columns.len().max(1) as u64) as usize;
        let is_tried = |(at, _): &(usize, &Bins)| *at == first || uniform(mix(seed, *at as u64)) < COLUMN_SHARE;
        for (column, bins) in columns.iter().enumerate().filter(is_tried).filter(|_| total[2] >= 2.0 * LEAST_ROWS) {
            let count = bins.starts.len() - 1;
            histogram[..count].fill([0.0; 3]);
            for (row, own) in &rows {
                let sums = &mut histogram[usize::from(bins.rows[*row as usize])];
                *sums = plus(*sums, *own, 1.0);
            }
            let mut moved = [0.0; 3];
            for bin in (0..count).rev().filter(|&bin| histogram[bin][2] > 0.0) {
                moved = plus(if bins.is_ordered { moved } else { [0.0; 3] }, histogram[bin], 1.0);
                let kept = plus(total, moved, -1.0);
                let gain = worth(moved) + worth(kept) - worth(total);
                if gain > best && moved[2].min(kept[2]) >= LEAST_ROWS {
                    (best, split) = (gain, Some((gain, column, bin, if bins.is_ordered { count - 1 } else { bin })));
                }
            }
        }
        Self { rows, total, split }
    }
}

/// None if no split is worth making.
fn grow(class: usize, rows: Vec<(u32, Moments)>, columns: &[Bins], seed: u64) -> Option<Tree> {
    let (mut leaves, mut splits) = (vec![Leaf::new(rows, columns, seed)], Vec::new());
    while leaves.len() < LEAVES {
        let splittable = leaves.iter().enumerate().filter_map(|(at, leaf)| Some((at, leaf.split?)));
        let Some((at, (_, column, first, last))) = splittable.max_by(|a, b| a.1.0.total_cmp(&b.1.0)) else { break };
        let bins = &columns[column];
        let moves = |(row, _): &(u32, Moments)| (first..=last).contains(&usize::from(bins.rows[*row as usize]));
        let (moved, kept) = std::mem::take(&mut leaves[at].rows).into_iter().partition(moves);
        splits.push((at as u16, column, bins.starts[first], bins.starts[last + 1] - 1));
        leaves[at] = Leaf::new(kept, columns, mix(seed, 2 * splits.len() as u64));
        leaves.push(Leaf::new(moved, columns, mix(seed, 2 * splits.len() as u64 + 1)));
    }
    let shift = |Leaf { total, .. }: &Leaf| shortened(-RATE * (total[0] / (total[1] + RIDGE)).clamp(-5.0, 5.0));
    (!splits.is_empty()).then(|| Tree { class, splits, shifts: leaves.iter().map(shift).collect() })
}

/// A function that gives the next round's trees.
pub(super) fn boosting(setting: &Setting, mut table: Table) -> impl FnMut() -> Step {
    let bins = |(at, column)| Bins::new(column, table.0.iter().flat_map(|rows| rows.tile.codes[at]));
    let (columns, mut round): (Vec<Bins>, u64) = (setting.columns().iter().enumerate().map(bins).collect(), 0);
    move || {
        round += 1;
        let probabilities: Vec<Vec<Lanes>> = table.0.par_iter().map(|rows| rows.tile.probabilities()).collect();
        let tree = |class: usize| {
            let (seed, mut chosen) = (mix(round, class as u64), Vec::new());
            for (tile, (rows, probabilities)) in table.0.iter().zip(&probabilities).enumerate() {
                for lane in rows.lanes() {
                    let (row, weight, p) = (tile * LANES + lane, rows.weights[lane], probabilities[class][lane]);
                    let residual = p - f64::from(usize::from(rows.labels[lane]) == class);
                    let copies = setting.copies(weight);
                    let chance = (copies * residual.abs() / SURE_RESIDUAL).min(1.0);
                    if uniform(mix(seed, row as u64)) < chance {
                        chosen
                            .push((row as u32, [weight * residual / chance, weight * p * (1.0 - p) / chance, copies]));
                    }
                }
            }
            grow(class, chosen, &columns, mix(seed, u64::MAX))
        };
        let step = Step::Trees((0..setting.classes).into_par_iter().filter_map(tree).collect());
        table.advance(setting, &step);
        step
    }
}
