//! How a query's joins are run, and what they did to its rows.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use datafusion::{
    common::{
        JoinType,
        tree_node::{Transformed, TransformedResult, TreeNode},
    },
    config::ConfigOptions,
    error::Result as PlanResult,
    execution::async_try_stream,
    physical_optimizer::PhysicalOptimizerRule,
    physical_plan::{
        execution_plan::replace_children_if_necessary,
        joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode},
        metrics::MetricValue,
    },
};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::{
    exec::node::{Input, Node, Plan},
    scan::table::rows_scanned,
};

/// A side with no more rows than this is held whole, and the other side is not shuffled.
const BROADCAST_ROWS: u64 = 1 << 18;
/// A join is remarked on if it has fewer than this share of the rows of a side, or more than the next.
const LOST: f64 = 0.9;
const MULTIPLIED: f64 = 1.01;
/// A side that is this many times smaller than the other is a lookup table, whose rows are meant to repeat.
const LOOKUP: u64 = 10;

/// Builds each hash table from the side that reads fewer rows. DataFusion's own rule goes by estimates, which take a
/// large table that was joined to a small one for small.
#[derive(Debug)]
pub(super) struct BuildOnSmallerSide;

impl PhysicalOptimizerRule for BuildOnSmallerSide {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> PlanResult<Plan> {
        let choose = |node: Plan| {
            let is_open = |join: &&HashJoinExec| *join.partition_mode() == PartitionMode::Auto && !join.null_aware;
            let Some(join) = node.downcast_ref::<HashJoinExec>().filter(is_open) else {
                return Ok(Transformed::no(node));
            };
            let (left, right) = (rows_scanned(join.left()), rows_scanned(join.right()));
            let swaps = right <= left && join.join_type().supports_swap();
            let (kind, built) = if swaps { (join.join_type().swap(), right) } else { (*join.join_type(), left) };
            let is_broadcast = built <= BROADCAST_ROWS && !waits_for_all_probes(kind);
            let mode = if is_broadcast { PartitionMode::CollectLeft } else { PartitionMode::Partitioned };
            let chosen =
                if swaps { join.swap_inputs(mode) } else { join.builder().with_partition_mode(mode).build_exec() };
            chosen.map(Transformed::yes)
        };
        plan.transform_up(choose).data()
    }

    fn name(&self) -> &str {
        "build_on_smaller_side"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Whether some rows of the left side come out only once every row of the right has been seen.
fn waits_for_all_probes(kind: JoinType) -> bool {
    matches!(kind, JoinType::Left | JoinType::Full | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark)
}

/// Whether the node is a join whose partitions are right only if one process runs them all.
pub(super) fn needs_all_partitions(node: &Plan) -> bool {
    let broadcast =
        node.downcast_ref::<HashJoinExec>().filter(|join| *join.partition_mode() != PartitionMode::Partitioned);
    let looped = node.downcast_ref::<NestedLoopJoinExec>().map(NestedLoopJoinExec::join_type);
    broadcast.map(HashJoinExec::join_type).or(looped).is_some_and(|&kind| waits_for_all_probes(kind))
}

/// What is counted of a join: the rows of its sides and its result, the pairs of equal keys, and the rows of its right
/// side that are in such a pair.
const LEFT: usize = 0;
const RIGHT: usize = 1;
const RESULT: usize = 2;
const PAIRS: usize = 3;
const MATCHED: usize = 4;

/// By join, then by what is counted, then by partition. Two processes that ran one partition counted the same, so these
/// merge as a union.
pub(crate) type JoinCounts = BTreeMap<(usize, usize, usize), u64>;

#[derive(Clone, Default)]
pub(super) struct Counters {
    kinds: Vec<JoinType>,
    counts: Arc<Mutex<JoinCounts>>,
}

/// What one of a query's joins did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JoinRows {
    /// The rows of its two sides, the larger first, after the conditions that name only one of them.
    pub inputs: [u64; 2],
    /// The rows that it gave.
    pub rows: u64,
}

impl Counters {
    /// The node with its rows counted, if it is a join that pairs rows.
    pub fn count(&mut self, node: Plan) -> PlanResult<Plan> {
        let kind = node.downcast_ref::<HashJoinExec>().map(|join| *join.join_type());
        let Some(kind) = kind.filter(|&kind| kind == JoinType::Inner || kind.is_outer()) else { return Ok(node) };
        let join = self.kinds.len();
        self.kinds.push(kind);
        let sides = node.children().into_iter().enumerate().map(|(side, plan)| self.counted(plan.clone(), join, side));
        let sides = sides.collect();
        Ok(self.counted(replace_children_if_necessary(node, sides)?, join, RESULT))
    }

    fn counted(&self, plan: Plan, join: usize, side: usize) -> Plan {
        let counters = self.clone();
        let operator = move |partition, input: Input| {
            let counters = counters.clone();
            async_try_stream(move |mut output| async move {
                let (mut batches, mut rows) = (input.execute(partition), 0);
                while let Some(batch) = batches.try_next().await? {
                    rows += batch.num_rows() as u64;
                    output.emit(batch).await;
                }
                counters.counts().insert((join, side, partition), rows);
                if side == RESULT {
                    let [pairs, matched] = fanout(input.plan(), partition);
                    counters
                        .counts()
                        .extend([((join, PAIRS, partition), pairs), ((join, MATCHED, partition), matched)]);
                }
                // A join whose left side is empty does not read its right.
                if side == RESULT && !counters.counts().contains_key(&(join, RIGHT, partition)) {
                    let right = input.replaced(input.plan().children()[1].clone());
                    right.execute(partition).try_for_each(|_| async { Ok(()) }).await?;
                }
                Ok(())
            })
        };
        Node::in_place_of("CountExec", &plan, operator).over(plan).into_plan()
    }

    pub fn counts(&self) -> MutexGuard<'_, JoinCounts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Each join's rows, innermost first, with a remark if it multiplied or lost many.
    pub fn report(&self, counts: &JoinCounts) -> Vec<(JoinRows, Option<String>)> {
        let report = |(join, &kind): (usize, &JoinType)| {
            let total = |side| counts.range((join, side, 0)..(join, side + 1, 0)).map(|(_, rows)| rows).sum::<u64>();
            let [left, right, rows, pairs, matched] = [LEFT, RIGHT, RESULT, PAIRS, MATCHED].map(total);
            let (larger, smaller) = (left.max(right), left.min(right));
            let most = match kind {
                JoinType::Left => left,
                JoinType::Right => right,
                JoinType::Full => left + right,
                _ if smaller * LOOKUP <= larger => larger,
                _ => smaller,
            };
            let what = format!("A join of {larger} rows with {smaller} gave {rows}");
            // Rows that repeat can make up for rows that are lost.
            let repeats = kind == JoinType::Inner
                && right * LOOKUP > left
                && rows.min(pairs) as f64 > MULTIPLIED * matched as f64;
            let remark = if repeats || rows as f64 > MULTIPLIED * most as f64 {
                Some(format!("{what}, so it multiplied rows: a key is there more than once."))
            } else if kind == JoinType::Inner && (rows as f64) < LOST * larger as f64 {
                Some(format!("{what}, so it lost the rows that have no match."))
            } else if pairs == 0 {
                Some(format!("{what}, but no row found a match. Are the keys of one kind?"))
            } else {
                None
            };
            (JoinRows { inputs: [larger, smaller], rows }, remark)
        };
        self.kinds.iter().enumerate().map(report).collect()
    }
}

/// The pairs of equal keys that a partition of a hash join found, and the rows of its right side that are in one.
fn fanout(join: &Plan, partition: usize) -> [u64; 2] {
    let metrics = join.metrics().unwrap_or_default();
    let found = metrics.iter().filter(|own| own.partition() == Some(partition)).filter_map(|own| match own.value() {
        MetricValue::Ratio { name, ratio_metrics } if name == "avg_fanout" => {
            Some([ratio_metrics.part() as u64, ratio_metrics.total() as u64])
        }
        _ => None,
    });
    found.last().unwrap_or_default()
}
