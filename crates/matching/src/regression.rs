//! Calibration in ordinary groups: a ridge regression of the prediction's error on a line for each group.

use nalgebra::{DMatrix, DVector};

use crate::model::{Grouping, Instance, MatchingModel, Term};

/// Lines may bend at these quantiles of the prediction. A large instance matches only its highest edges, where a
/// straight line can be off by more than the gain.
const KNOTS: [f64; 3] = [0.5, 0.75, 0.9];
/// Only so many groupings bend, each of at most so many groups, since an edge's time grows with the square of its terms.
const MOST_BENT: usize = 6;
const MOST_BENT_GROUPS: usize = 10;

/// The normal equations. Each group has two unknowns: an intercept, and a slope in its standardised number.
pub(crate) struct Regression {
    blocks: Vec<Block>,
    gram: DMatrix<f64>,
    moments: DVector<f64>,
}

/// The unknowns of one grouping.
struct Block {
    grouping: Grouping,
    knot: Option<f64>,
    first: usize,
    groups: usize,
    mean: f64,
    deviation: f64,
}

impl Regression {
    /// `logs` are instances with their edges' realised weights.
    pub fn new(model: &MatchingModel, logs: &[(&Instance, &[f64])]) -> Self {
        let edges = || {
            logs.iter().flat_map(|&(own, labels)| labels.iter().enumerate().map(move |(at, &label)| (own, at, label)))
        };
        let (mut blocks, mut size) = (Vec::new(), 0);
        for (grouping, knot) in bases(model, logs) {
            let numbers: Vec<f64> =
                edges().filter_map(|(own, edge, _)| Some(grouping.place(knot, own, edge)?.1)).collect();
            let (count, start) = (numbers.len().max(1) as f64, numbers.first().copied().unwrap_or(0.0));
            // Counted from the first number, so that rounding gives a constant no spread.
            let mean = start + numbers.iter().map(|number| number - start).sum::<f64>() / count;
            let deviation =
                (numbers.iter().map(|number| (number - mean) * (number - mean)).sum::<f64>() / count).sqrt();
            let (groups, deviation) =
                (grouping.group_count(&model.columns), if deviation > 0.0 { deviation } else { 1.0 });
            blocks.push(Block { grouping, knot, first: size, groups, mean, deviation });
            size += 2 * groups;
        }
        let (mut gram, mut moments, mut row) = (DMatrix::zeros(size, size), DVector::zeros(size), Vec::new());
        for (instance, edge, label) in edges() {
            row.clear();
            for block in &blocks {
                if let Some((group, number)) = block.grouping.place(block.knot, instance, edge) {
                    let at = block.first + 2 * group;
                    row.extend([(at, 1.0), (at + 1, (number - block.mean) / block.deviation)]);
                }
            }
            // Cholesky's method reads only the lower triangle.
            for (position, &(a, value)) in row.iter().enumerate() {
                moments[a] += value * (label - instance.predictions[edge]);
                row[position..].iter().for_each(|&(b, other)| gram[(b, a)] += value * other);
            }
        }
        Self { blocks, gram, moments }
    }

    /// Each line is shrunk as if by `penalty` edges without error for each group of its grouping.
    pub fn solve(&self, penalty: f64, has_knots: bool) -> Vec<Term> {
        let blocks = &self.blocks[..self.blocks.partition_point(|block| has_knots || block.knot.is_none())];
        let size = blocks.iter().map(|block| 2 * block.groups).sum();
        let mut gram = self.gram.view((0, 0), (size, size)).into_owned();
        for block in blocks {
            let edges = match block.grouping {
                // Predictions may be on any scale, so the line of all edges is not drawn to them.
                Grouping::All if block.knot.is_none() => 1e-6,
                _ if block.groups == 1 => 1.0,
                _ => penalty * block.groups as f64,
            };
            (block.first..block.first + 2 * block.groups).for_each(|at| gram[(at, at)] += edges);
        }
        let solution =
            gram.cholesky().expect("the penalty makes it positive definite").solve(&self.moments.rows(0, size));
        let term = |block: &Block| {
            let line = |own: &[f64]| [own[0] - own[1] * block.mean / block.deviation, own[1] / block.deviation];
            let unknowns = &solution.as_slice()[block.first..][..2 * block.groups];
            Term { grouping: block.grouping, knot: block.knot, lines: unknowns.chunks_exact(2).map(line).collect() }
        };
        blocks.iter().map(term).collect()
    }
}

/// A rule that never keeps a prediction as it is gets compared with its median ratio to the prediction.
fn by_change(rule: usize, logs: &[(&Instance, &[f64])]) -> Grouping {
    let pairs = logs.iter().flat_map(|(instance, _)| instance.rules[rule].iter().zip(&instance.predictions));
    let mut ratios: Vec<f64> =
        pairs.map(|(weight, prediction)| weight / prediction).filter(|ratio| ratio.is_finite()).collect();
    if ratios.is_empty() || ratios.contains(&1.0) {
        return Grouping::RuleChange(rule);
    }
    let middle = ratios.len() / 2;
    Grouping::RuleRatio(rule, *ratios.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// Each term's grouping and knot. Those with a knot come last.
fn bases(model: &MatchingModel, logs: &[(&Instance, &[f64])]) -> Vec<(Grouping, Option<f64>)> {
    let (columns, rules) = (0..model.columns.len(), 0..model.rules.len());
    let groupings = [Grouping::All]
        .into_iter()
        .chain(columns.map(Grouping::Column))
        .chain(rules.clone().map(|rule| by_change(rule, logs)));
    let mut predictions: Vec<f64> = logs.iter().flat_map(|(instance, _)| &instance.predictions).copied().collect();
    predictions.sort_unstable_by(f64::total_cmp);
    let knots = KNOTS.map(|share| predictions[(share * predictions.len() as f64) as usize]);
    let bent =
        groupings.clone().filter(|grouping| grouping.group_count(&model.columns) <= MOST_BENT_GROUPS).take(MOST_BENT);
    let straight = groupings.chain(rules.map(Grouping::RuleWeight)).map(|grouping| (grouping, None));
    straight.chain(bent.flat_map(|grouping| knots.map(|knot| (grouping, Some(knot))))).collect()
}
