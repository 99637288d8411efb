//! Which of the sources' columns a query only passes on, so that what is known of them holds for its result too.

use std::collections::BTreeSet;

use datafusion::{
    common::tree_node::TreeNodeRecursion,
    error::Result,
    logical_expr::{Distinct, Expr, LogicalPlan, TableScan},
};

/// A column, by its source's position and its own.
pub(crate) type SourceColumn = (usize, usize);

pub(crate) struct Lineage {
    /// For each column of the result, those that it is a copy of. A `UNION` has several.
    pub copied: Vec<Vec<SourceColumn>>,
    /// The columns that are read, and either computed with or not copied to the result.
    pub used: BTreeSet<SourceColumn>,
}

type Scanned<'a> = &'a dyn Fn(&TableScan) -> Vec<SourceColumn>;

impl Lineage {
    /// `scanned` gives the columns of a scan. Only the optimised plan shows which of them are read.
    pub(super) fn of(written: &LogicalPlan, optimised: &LogicalPlan, scanned: Scanned) -> Result<Self> {
        let (copied, mut computed_with, mut used) = (copies(written, scanned), BTreeSet::new(), BTreeSet::new());
        written.apply_with_subqueries(|node| {
            let inputs =
                Vec::from_iter(node.inputs().into_iter().map(|input| (input.schema(), copies(input, scanned))));
            node.apply_expressions(|expression| {
                if !matches!((node, expression.clone().unalias()), (LogicalPlan::Projection(_), Expr::Column(_))) {
                    for (schema, copies) in &inputs {
                        let columns = expression.column_refs().into_iter();
                        let positions = columns.filter_map(|column| schema.maybe_index_of_column(column));
                        computed_with.extend(positions.flat_map(|at| copies[at].clone()));
                    }
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        let passed_on = &BTreeSet::from_iter(copied.concat()) - &computed_with;
        optimised.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                used.extend(scanned(scan).into_iter().filter(|column| !passed_on.contains(column)));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Self { copied, used })
    }
}

/// For each column of a plan, the sources' columns that it is a copy of.
fn copies(plan: &LogicalPlan, scanned: Scanned) -> Vec<Vec<SourceColumn>> {
    use LogicalPlan::*;
    let inputs = Vec::from_iter(plan.inputs().into_iter().map(|input| (input.schema(), copies(input, scanned))));
    let named = |column: &datafusion::common::Column| {
        inputs.iter().find_map(|(schema, copies)| Some(copies[schema.maybe_index_of_column(column)?].clone()))
    };
    let positions = 0..plan.schema().fields().len();
    match plan {
        TableScan(scan) => {
            let columns = scanned(scan);
            positions.map(|at| Vec::from_iter(columns.get(at).copied())).collect()
        }
        Projection(projection) => {
            let copy = |expression: &Expr| named(expression.clone().unalias().try_as_col()?);
            projection.expr.iter().map(|expression| copy(expression).unwrap_or_default()).collect()
        }
        SubqueryAlias(_) | Union(_) | Distinct(self::Distinct::All(_)) => {
            positions.map(|at| inputs.iter().flat_map(|(_, copies)| copies[at].clone()).collect()).collect()
        }
        _ => plan.schema().columns().iter().map(|column| named(column).unwrap_or_default()).collect(),
    }
}
