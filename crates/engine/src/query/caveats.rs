//! What in a query makes its result depend on the order of rows, or on chance.

use std::collections::BTreeSet;

use datafusion::{
    common::tree_node::{TreeNode, TreeNodeRecursion},
    error::Result,
    logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan, Volatility, utils::merge_schema},
};

/// Aggregates that keep a row, or the order of rows.
const BY_ORDER: [&str; 6] = ["any_value", "array_agg", "first_value", "last_value", "nth_value", "string_agg"];
/// Aggregates of floats that round nothing.
const EXACT: [&str; 4] = ["max", "median", "min", "percentile_cont"];

#[derive(Default)]
pub(super) struct Caveats {
    /// Each as the user would know it, such as "LIMIT" or "random()".
    pub causes: BTreeSet<String>,
    /// A function gives another value each time that it is called.
    pub is_random: bool,
    /// The plan may stop before it has read all rows.
    pub stops_early: bool,
}

impl Caveats {
    pub fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut found = Self::default();
        plan.apply_with_subqueries(|node| {
            found.stops_early |= matches!(node, LogicalPlan::Limit(_));
            match node {
                LogicalPlan::Limit(_) => _ = found.causes.insert("LIMIT".to_owned()),
                LogicalPlan::Distinct(Distinct::On(_)) => _ = found.causes.insert("DISTINCT ON".to_owned()),
                _ => {}
            }
            let columns = merge_schema(&node.inputs());
            let is_float = |expression: &Expr| expression.get_type(&columns).is_ok_and(|own| own.is_floating());
            node.apply_expressions(|expression| expression.apply(|part| Ok(found.add(part, &is_float))))
        })?;
        Ok(found)
    }

    fn add(&mut self, part: &Expr, is_float: &dyn Fn(&Expr) -> bool) -> TreeNodeRecursion {
        let cause = match part {
            Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => {
                self.is_random |= call.func.signature().volatility == Volatility::Volatile;
                Some(format!("{}()", call.name()))
            }
            Expr::AggregateFunction(call) => match call.func.name() {
                name if BY_ORDER.contains(&name) => call.params.order_by.is_empty().then(|| format!("{name}()")),
                name => (is_float(part) && !EXACT.contains(&name)).then(|| format!("{name}() of floats")),
            },
            Expr::WindowFunction(call) if call.params.order_by.is_empty() && !EXACT.contains(&call.fun.name()) => {
                let is_exact = ["count", "sum"].contains(&call.fun.name()) && !is_float(part);
                (!is_exact).then(|| format!("{}() over rows in no order", call.fun.name()))
            }
            _ => None,
        };
        self.causes.extend(cause);
        TreeNodeRecursion::Continue
    }
}
