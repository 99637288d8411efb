//! Calibration in ordinary groups: a ridge regression of the prediction's error on a line for each group.

use nalgebra::{DMatrix, DVector};

use crate::model::{Grouping, Instance, MatchingModel, Term};

/// The normal equations. Each group has two unknowns: an intercept, and a slope in its standardised number.
pub(crate) struct Regression {
    blocks: Vec<Block>,
    gram: DMatrix<f64>,
    moments: DVector<f64>,
}

/// The unknowns of one grouping.
struct Block {
    grouping: Grouping,
    first: usize,
    groups: usize,
    mean: f64,
    deviation: f64,
}

impl Regression {
    /// `logs` are instances with their edges' realised weights.
    pub fn new(model: &MatchingModel, logs: &[(&Instance, &[f64])]) -> Self {
        let of_rules = (0..model.rules.len()).flat_map(|rule| [Grouping::RuleChange(rule), Grouping::RuleWeight(rule)]);
        let groupings =
            [Grouping::All].into_iter().chain((0..model.columns.len()).map(Grouping::Column)).chain(of_rules);
        let edges = || {
            logs.iter().flat_map(|&(own, labels)| labels.iter().enumerate().map(move |(at, &label)| (own, at, label)))
        };
        let (mut blocks, mut size) = (Vec::new(), 0);
        for grouping in groupings {
            let numbers: Vec<f64> = edges().filter_map(|(own, edge, _)| Some(grouping.place(own, edge)?.1)).collect();
            let (count, start) = (numbers.len().max(1) as f64, numbers.first().copied().unwrap_or(0.0));
            // Counted from the first number, so that rounding gives a constant no spread.
            let mean = start + numbers.iter().map(|number| number - start).sum::<f64>() / count;
            let deviation =
                (numbers.iter().map(|number| (number - mean) * (number - mean)).sum::<f64>() / count).sqrt();
            let (groups, deviation) =
                (grouping.group_count(&model.columns), if deviation > 0.0 { deviation } else { 1.0 });
            blocks.push(Block { grouping, first: size, groups, mean, deviation });
            size += 2 * groups;
        }
        let (mut gram, mut moments, mut row) = (DMatrix::zeros(size, size), DVector::zeros(size), Vec::new());
        for (instance, edge, label) in edges() {
            row.clear();
            for block in &blocks {
                if let Some((group, number)) = block.grouping.place(instance, edge) {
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
    pub fn solve(&self, penalty: f64) -> Vec<Term> {
        let mut gram = self.gram.clone();
        for block in &self.blocks {
            let edges = if block.groups == 1 { 1.0 } else { penalty * block.groups as f64 };
            (block.first..block.first + 2 * block.groups).for_each(|at| gram[(at, at)] += edges);
        }
        let solution = gram.cholesky().expect("the penalty makes it positive definite").solve(&self.moments);
        let term = |block: &Block| {
            let line = |own: &[f64]| [own[0] - own[1] * block.mean / block.deviation, own[1] / block.deviation];
            let unknowns = &solution.as_slice()[block.first..][..2 * block.groups];
            Term { grouping: block.grouping, lines: unknowns.chunks_exact(2).map(line).collect() }
        };
        self.blocks.iter().map(term).collect()
    }
}
