//! The one kind of plan node that is ours. DataFusion's trait is implemented here once, and each of our nodes is a
//! name and a function that makes a partition's batches.

use std::{fmt, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use datafusion::{
    common::tree_node::TreeNodeRecursion,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties, displayable,
        execution_plan::{Boundedness, EmissionType},
        stream::RecordBatchStreamAdapter,
    },
};
use futures::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use levelset_store::Result;

use crate::error::{from_datafusion, to_datafusion};

/// A node of a physical plan, with all that is under it.
pub type Plan = Arc<dyn ExecutionPlan>;

/// One partition's batches, with our own errors.
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

type Operator = dyn Fn(usize, Input) -> Batches + Send + Sync;

/// What an operator reads from. Nothing is read unless it asks.
#[derive(Clone)]
pub struct Input {
    plan: Option<Plan>,
    pub context: Arc<TaskContext>,
}

/// A plan node that runs a function for each of its partitions.
#[derive(Clone)]
pub struct Node {
    name: &'static str,
    /// What `--explain` prints after the name.
    details: String,
    input: Option<Plan>,
    properties: Arc<PlanProperties>,
    operator: Arc<Operator>,
}

impl Input {
    /// The same, reading from another plan.
    pub fn replaced(&self, plan: Plan) -> Self {
        Self { plan: Some(plan), context: self.context.clone() }
    }

    pub(crate) fn plan(&self) -> &Plan {
        self.plan.as_ref().expect("only a node with an input reads it")
    }

    /// The batches of one of the input's partitions.
    pub fn execute(&self, partition: usize) -> Batches {
        execute(self.plan(), partition, self.context.clone())
    }
}

/// The batches of one of a plan's partitions.
pub fn execute(plan: &Plan, partition: usize, context: Arc<TaskContext>) -> Batches {
    futures::stream::iter([plan.execute(partition, context)]).try_flatten().map_err(from_datafusion).boxed()
}

/// A plan as `--explain` prints it.
pub fn describe(plan: &Plan) -> String {
    displayable(plan.as_ref()).indent(false).to_string()
}

pub(crate) fn properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

impl Node {
    /// A node without an input, until [`Self::over`] gives it one.
    pub fn new<S: Stream<Item = Result<RecordBatch>> + Send + 'static>(
        name: &'static str,
        schema: SchemaRef,
        partitions: usize,
        operator: impl Fn(usize, Input) -> S + Send + Sync + 'static,
    ) -> Self {
        Self {
            name,
            details: String::new(),
            input: None,
            properties: properties(schema, partitions),
            operator: Arc::new(move |partition, input| operator(partition, input).boxed()),
        }
    }

    /// A node with the partitions of its input.
    pub(crate) fn map<S: Stream<Item = Result<RecordBatch>> + Send + 'static>(
        name: &'static str,
        schema: SchemaRef,
        input: Plan,
        operator: impl Fn(usize, Input) -> S + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, schema, input.output_partitioning().partition_count(), operator).over(input)
    }

    /// A node that a finished plan can have where it had `other`, since it promises the same order and partitions.
    pub(crate) fn in_place_of<S: Stream<Item = Result<RecordBatch>> + Send + 'static>(
        name: &'static str,
        other: &Plan,
        operator: impl Fn(usize, Input) -> S + Send + Sync + 'static,
    ) -> Self {
        Self { properties: other.properties().clone(), ..Self::new(name, other.schema(), 1, operator) }
    }

    pub fn over(self, input: Plan) -> Self {
        Self { input: Some(input), ..self }
    }

    pub fn described(self, details: impl fmt::Display) -> Self {
        Self { details: format!(": {details}"), ..self }
    }

    pub fn into_plan(self) -> Plan {
        Arc::new(self)
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.name, self.details)
    }
}

impl DisplayAs for Node {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl ExecutionPlan for Node {
    fn name(&self) -> &str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.input.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> datafusion::error::Result<TreeNodeRecursion>,
    ) -> datafusion::error::Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> datafusion::error::Result<Plan> {
        Ok(Arc::new(Self { input: children.pop(), ..Arc::unwrap_or_clone(self) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let batches = (self.operator)(partition, Input { plan: self.input.clone(), context });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map_err(to_datafusion))))
    }
}
