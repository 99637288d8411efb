//! What a command selects from its input, as a DataFusion plan: scan, filter, project.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use arrow::datatypes::DataType;
use datafusion::{
    catalog::TableProvider,
    common::{
        ScalarValue,
        tree_node::{Transformed, TreeNode},
    },
    error::Result as PlanResult,
    execution::{SessionState, SessionStateBuilder},
    physical_expr::{
        PhysicalExpr,
        expressions::{CastExpr, Column, lit},
    },
    physical_plan::{filter::FilterExec, projection::ProjectionExec},
};
use futures::FutureExt;
use levelset_store::Result;

use super::{
    form::{Form, TableColumn},
    table::InputTable,
};
use crate::{
    error::from_datafusion,
    exec::{coalesce::coalesced, node::Plan},
    expr::{located::Located, sql::Expression},
};

/// Expressions come with their functions, so this needs none, and is quick to make.
static SCANNER: LazyLock<SessionState> = LazyLock::new(|| SessionStateBuilder::new().build());

/// The plan's columns are the `items`, and then each row's number within its file.
#[derive(Clone, Default)]
pub(crate) struct Projection {
    pub filter: Option<Computed>,
    pub items: Vec<Item>,
}

#[derive(Clone)]
pub(crate) enum Item {
    Column(TableColumn),
    Computed(Computed),
}

/// A user's SQL over the input's columns.
#[derive(Clone)]
pub(crate) struct Computed {
    pub expression: Arc<Expression>,
    /// The position in the input of each column that it reads.
    pub inputs: Vec<usize>,
    pub flag: &'static str,
    /// What its errors begin with.
    pub place: String,
}

impl Projection {
    pub fn plan(&self, table: &InputTable) -> Result<Plan> {
        self.plan_without(table, |_| false)
    }

    /// The items at the positions that are `left_out` are not read, and are null.
    pub fn plan_without(&self, table: &InputTable, left_out: impl Fn(usize) -> bool) -> Result<Plan> {
        let items = self.items.iter().enumerate().map(|(at, item)| (!left_out(at)).then_some(item));
        self.build(table, items.collect()).map_err(from_datafusion)
    }

    fn build(&self, table: &InputTable, items: Vec<Option<&Item>>) -> PlanResult<Plan> {
        let mut read = BTreeSet::from([table.row_number_position()]);
        read.extend(self.filter.iter().flat_map(|filter| filter.positions(table)));
        for item in items.iter().flatten() {
            match item {
                Item::Column(column) => _ = read.insert(table.position(*column)),
                Item::Computed(computed) => read.extend(computed.positions(table)),
            }
        }
        let read = Vec::from_iter(read);
        let filters = Vec::from_iter(self.filter.as_ref().map(|filter| filter.expression.logical.clone()));
        let scan = table.scan(&*SCANNER, Some(&read), &filters, None).now_or_never();
        let mut plan = scan.expect("the files are surveyed, so planning waits for nothing")?;

        let schema = plan.schema();
        let column = |position: usize| {
            let at = read.partition_point(|&other| other < position);
            (
                Arc::new(Column::new(schema.field(at).name(), at)) as Arc<dyn PhysicalExpr>,
                schema.field(at).name().clone(),
            )
        };
        let compute = |computed: &Computed| -> PlanResult<Arc<dyn PhysicalExpr>> {
            let positions: Vec<usize> = computed.positions(table).collect();
            let rebound = computed.expression.physical.clone().transform_up(|node| {
                let input = node.downcast_ref::<Column>().map(|input| column(positions[input.index()]).0);
                Ok(input.map_or(Transformed::no(node), Transformed::yes))
            });
            Ok(Arc::new(Located { expression: rebound?.data, place: computed.place.clone() }))
        };
        if let Some(filter) = &self.filter {
            let predicate = match filter.expression.data_type {
                DataType::Boolean => compute(filter)?,
                _ => Arc::new(CastExpr::new(compute(filter)?, DataType::Boolean, None)),
            };
            // With a batch size of one, the filter joins no batches.
            plan = coalesced(Arc::new(FilterExec::try_new(predicate, plan)?.with_batch_size(1)?));
        }
        let project = |item: Option<&Item>| match item {
            Some(Item::Column(stored)) => Ok(column(table.position(*stored))),
            Some(Item::Computed(computed)) => {
                Ok((compute(computed)?, computed.flag.trim_start_matches('-').to_owned()))
            }
            None => Ok((lit(ScalarValue::Null), String::new())),
        };
        let projected = items.into_iter().map(project).chain([Ok(column(table.row_number_position()))]);
        Ok(Arc::new(ProjectionExec::try_new(projected.collect::<PlanResult<Vec<_>>>()?, plan)?))
    }
}

impl Computed {
    fn positions(&self, table: &InputTable) -> impl Iterator<Item = usize> {
        self.inputs.iter().map(|&index| table.position(TableColumn { form: Form::Sql, index }))
    }
}
