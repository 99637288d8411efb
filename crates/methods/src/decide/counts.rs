//! The pass of `decide`: rows and errors by bin of the score, overall and in each group.

use derive_more::Add;
use serde::{Deserialize, Serialize};

use super::model::{CONFIDENCES, Decider, Judgement, LABEL, ReadyDecider};
use crate::{
    aggregate::vectors::{Adder, Coding, VectorAggregator, VectorStatistic},
    error::MethodError,
    rows::vectors::VectorRows,
    stats::hash::{mix, uniform},
};

/// An expected cost is summed in this many steps of the largest cost.
const COST_STEPS: f64 = (1u64 << 24) as f64;

/// Whether a row is among the `share` that things are fitted on, and so not among those that judge them.
pub(super) fn is_fitted_on(unit: u64, share: f64) -> bool {
    uniform(mix(unit, 5)) < share
}

/// Some rows, those of them that have a label, and those of these whose answer is wrong.
#[derive(Clone, Copy, Default, Add)]
pub(super) struct Count {
    pub rows: u64,
    pub labelled: u64,
    pub errors: u64,
}

/// A group's rows that pass, those that do not, and all of them by bin, from the lowest score.
#[derive(Clone)]
pub(super) struct Histogram {
    pub passed: Count,
    pub rejected: Count,
    pub bins: Vec<Count>,
}

/// What a pass found.
pub(super) struct Counts {
    pub all: Histogram,
    /// For each grouping set of one column, its position and each cell's histogram.
    pub groups: Vec<(usize, Vec<Histogram>)>,
    /// For each class: its rows, those that do not pass, and those that pass with another answer. A row without a
    /// label counts as of its answer.
    pub classes: Vec<[u64; 3]>,
    /// The sum of the rows' expected costs.
    pub expected_cost: f64,
}

/// A request for that pass.
#[derive(Clone, Serialize, Deserialize)]
pub struct CountDecisions {
    pub(super) coding: Coding,
    pub(super) model: Decider,
    /// The position of the model's confidence among the rows'.
    pub(super) confidence: usize,
    /// The share of rows that is left out.
    pub(super) fitted_share: f64,
    /// The scores at which a new bin starts, for all rows and for groups. Without the second, groups are not counted.
    pub(super) edges: Vec<f64>,
    pub(super) group_edges: Option<Vec<f64>>,
}

impl CountDecisions {
    /// Each table's grouping set and edges.
    fn sets(&self) -> impl Iterator<Item = (usize, &[f64])> {
        let sets = self.coding.resolved.family.grouping_sets.iter().enumerate();
        let single = sets.filter(|(_, grid)| grid.axes.len() == 1);
        std::iter::once((0, &self.edges[..]))
            .chain(single.filter_map(|(set, _)| Some((set, self.group_edges.as_deref()?))))
    }

    fn largest_cost(&self) -> f64 {
        self.model.costs.map_or(1.0, |own| own.false_positive.max(own.false_negative).max(f64::MIN_POSITIVE))
    }

    pub(super) fn run<A: VectorAggregator + ?Sized>(&self, rows: &A) -> Result<Counts, A::Error> {
        let mut sums = rows.sum_vectors(self.clone())?;
        let last = sums.pop_table()?;
        let triples =
            |table: &[i64]| Vec::from_iter(table.as_chunks::<3>().0.iter().map(|own| own.map(|count| count as u64)));
        let histograms = |((set, edges), table): ((usize, &[f64]), &Vec<i64>)| {
            let counts = triples(table).into_iter().map(|[rows, labelled, errors]| Count { rows, labelled, errors });
            let histogram = |own: &[Count]| Histogram { rejected: own[0], passed: own[1], bins: own[2..].to_vec() };
            (set, Vec::from_iter(Vec::from_iter(counts).chunks_exact(edges.len() + 3).map(histogram)))
        };
        let mut groups: Vec<_> = self.sets().zip(&sums.tables).map(histograms).collect();
        let expected_cost = last[0] as f64 / COST_STEPS * self.largest_cost();
        Ok(Counts { all: groups.remove(0).1.remove(0), groups, classes: triples(&last[1..]), expected_cost })
    }
}

impl VectorStatistic for CountDecisions {
    const NAME: &str = "count_decisions";

    fn prepare(self) -> Result<Adder, MethodError> {
        let decider = ReadyDecider::new(&self.model).map_err(|error| MethodError::Unsuitable(error.to_string()))?;
        let (coder, classes) = (self.coding.coder(), self.model.answers.names().len());
        Ok(Box::new(move |VectorRows { rows, numbers, .. }, sums| {
            let (family, codes) = (&self.coding.resolved.family, coder(rows));
            let lengths = self.sets().map(|(set, edges)| family.grouping_sets[set].cells() * (edges.len() + 3) * 3);
            let (last, tables) =
                sums.tables_of(lengths.chain([1 + 3 * classes])).split_last_mut().expect("there is a table");
            let confidences = &numbers[CONFIDENCES + self.confidence];
            let is_judged =
                |row: usize| !confidences[row].is_nan() && !is_fitted_on(rows.units[row], self.fitted_share);
            let judged = decider.judge(numbers, confidences, &rows.features).0.into_iter().enumerate();
            let counted = judged.filter(|(row, _)| is_judged(*row)).map(|(row, own)| {
                let label = Some(numbers[LABEL][row]).filter(|label| !label.is_nan()).map(|label| label as usize);
                let is_wrong = label.is_some_and(|label| label != own.answer);
                if let Some(costs) = self.model.costs {
                    let cost = costs.abstention.filter(|_| !own.passes).unwrap_or(-own.score);
                    last[0] += (cost / self.largest_cost() * COST_STEPS).round() as i64;
                }
                let of_class = &mut last[1 + 3 * label.unwrap_or(own.answer)..];
                of_class
                    .iter_mut()
                    .zip([true, !own.passes, own.passes && is_wrong])
                    .for_each(|(sum, is)| *sum += i64::from(is));
                (row, own, [1, i64::from(label.is_some()), i64::from(is_wrong)])
            });
            let counted: Vec<(usize, Judgement, [i64; 3])> = counted.collect();
            for ((set, edges), table) in self.sets().zip(tables) {
                let view = family.grouping_sets[set].axes.first().map(|axis| family.views[axis.view].classify(&codes));
                for (row, own, counts) in &counted {
                    let start = view.as_ref().map_or(0, |cells| usize::from(cells[*row])) * (edges.len() + 3);
                    for slot in [usize::from(own.passes), 2 + edges.partition_point(|&edge| edge <= own.score)] {
                        table[3 * (start + slot)..].iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
                    }
                }
            }
        }))
    }
}
