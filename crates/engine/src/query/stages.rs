//! DataFusion's plan of a query, changed so that each partition can run alone, and gives its rows in one order.

use std::sync::Arc;

use datafusion::{
    error::Result,
    physical_expr::{LexOrdering, PhysicalSortExpr, expressions::Column},
    physical_plan::{
        ExecutionPlanProperties,
        aggregates::{AggregateExec, AggregateMode},
        coalesce_partitions::CoalescePartitionsExec,
        execution_plan::replace_children_if_necessary,
        limit::GlobalLimitExec,
        repartition::RepartitionExec,
        sorts::{sort::SortExec, sort_preserving_merge::SortPreservingMergeExec},
    },
};
use futures::StreamExt;

use super::{
    joins::Counters,
    shuffle::{Wanted, shuffle},
};
use crate::exec::{
    node::{Input, Node, Plan},
    spill::SpillSpace,
};

pub(super) struct Stages {
    pub spill: SpillSpace,
    pub threads: usize,
    pub wanted: Wanted,
    /// None where joins may not be run to their end.
    pub counters: Option<Counters>,
}

impl Stages {
    /// A plan `is_final` if each of its partitions is read for the partition of the result that has its number.
    pub fn rewrite(&mut self, plan: Plan, is_final: bool) -> Result<Plan> {
        let is_shuffle = plan.is::<RepartitionExec>();
        let mut rewrite = |child: &Plan| {
            self.rewrite(child.clone(), is_final && !is_shuffle && partitions(child) == partitions(&plan))
        };
        let children = plan.children().into_iter().map(&mut rewrite).collect::<Result<Vec<_>>>()?;
        let Some(input) = children.first().cloned() else { return Ok(plan) };
        if let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() {
            return Ok(sorted(Some(merge.expr()), concatenated(input), merge.fetch()));
        }
        if let Some(sort) = plan.downcast_ref::<SortExec>() {
            return Ok(sorted(Some(sort.expr()), input, sort.fetch()));
        }
        if plan.is::<CoalescePartitionsExec>() {
            let all = concatenated(input);
            return Ok(plan.fetch().map_or(all.clone(), |rows| Arc::new(GlobalLimitExec::new(all, 0, Some(rows)))));
        }
        let plan = replace_children_if_necessary(plan, children)?;
        if is_shuffle {
            let wanted = if is_final { self.wanted.clone() } else { Wanted::default() };
            return Ok(shuffle(&plan, self.spill.clone(), self.threads, wanted));
        }
        // Groups come in another order once they have spilled.
        if plan.downcast_ref::<AggregateExec>().is_some_and(|groups| *groups.mode() != AggregateMode::Partial) {
            return Ok(sorted(plan.output_ordering(), plan.clone(), None));
        }
        match &mut self.counters {
            Some(counters) => counters.count(plan),
            None => Ok(plan),
        }
    }
}

pub(super) fn partitions(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

/// One partition, with those of `plan` one after the other.
pub(super) fn concatenated(plan: Plan) -> Plan {
    let count = partitions(&plan);
    let operator = move |_, input: Input| futures::stream::iter(0..count).flat_map(move |part| input.execute(part));
    Node::new("ConcatExec", plan.schema(), 1, operator).over(plan).into_plan()
}

/// Each partition sorted by `keys`, and then by all columns, so that no tie is left for chance to break.
fn sorted(keys: Option<&LexOrdering>, plan: Plan, fetch: Option<usize>) -> Plan {
    let schema = plan.schema();
    let columns = schema.fields().iter().enumerate().filter(|(_, field)| !field.data_type().is_null());
    let columns = columns.map(|(at, field)| PhysicalSortExpr::new_default(Arc::new(Column::new(field.name(), at))));
    match LexOrdering::new(keys.into_iter().flatten().cloned().chain(columns)) {
        Some(order) => Arc::new(SortExec::new(order, plan).with_preserve_partitioning(true).with_fetch(fetch)),
        None => plan,
    }
}
