//! `TaskExec`: one worker's share of a pass, as the stage that is sent to it.
//!
//! The worker builds the plan from its copy of the job, so a pass costs a few bytes on the wire, however many columns
//! and expressions it has.

use std::{
    fmt,
    sync::{Arc, LazyLock},
};

use arrow::{
    array::{AsArray, BinaryArray, RecordBatch, UInt8Array},
    datatypes::{DataType, Field, Schema, SchemaRef, UInt8Type},
};
use datafusion::{
    common::{exec_datafusion_err, tree_node::TreeNodeRecursion},
    error::Result as PlanResult,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::PhysicalExpr,
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, stream::RecordBatchReceiverStreamBuilder,
    },
};
use futures::TryStreamExt;
use levelset_store::{Error, Result};

use super::executor::Executor;
use crate::{
    aggregate::registry::Request,
    exec::{
        node::{Batches, Plan, properties},
        queue::OnDone,
        wire,
    },
};

/// A result travels in pieces, so that a coordinator need not hold those of all its workers at once.
const PIECE_BYTES: usize = 1 << 20;

/// The kinds of row in a task's output: progress, then the pieces of the result and their end, or else an error.
const ITEM_DONE: u8 = 0;
const PIECE: u8 = 1;
const END: u8 = 2;
const FAILURE: u8 = 3;

static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![Field::new("kind", DataType::UInt8, false), Field::new("body", DataType::Binary, false)]))
});

/// What one worker is to do.
#[derive(Clone, Debug)]
pub struct Task {
    pub job: String,
    /// How much of the job's log the worker must have.
    pub version: usize,
    pub request: Request,
    /// Positions in the job's list of files or chunks, rising.
    pub items: Vec<u32>,
}

/// Runs on the [`Executor`] that is an extension of its session.
#[derive(Debug)]
pub struct TaskExec {
    pub task: Task,
    properties: Arc<PlanProperties>,
}

impl TaskExec {
    pub fn plan(task: Task) -> Plan {
        Arc::new(Self { task, properties: properties(SCHEMA.clone(), 1) })
    }
}

impl DisplayAs for TaskExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "TaskExec: {}, chunks={}", self.task.request.name, self.task.items.len())
    }
}

impl ExecutionPlan for TaskExec {
    fn name(&self) -> &str {
        "TaskExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> PlanResult<Plan> {
        Ok(self)
    }

    fn execute(&self, _partition: usize, context: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let executor = context.session_config().get_extension::<Executor>();
        let executor = executor.ok_or_else(|| exec_datafusion_err!("this session holds no rows"))?;
        let Task { job, version, request, items } = self.task.clone();
        let job =
            executor.job(&job, version).ok_or_else(|| exec_datafusion_err!("the worker has lost this job's state"))?;

        let mut output = RecordBatchReceiverStreamBuilder::new(SCHEMA.clone(), 16);
        let (sender, progress) = (output.tx(), output.tx());
        // Progress is only shown, so none is waited for.
        let on_done: OnDone = Arc::new(move |item| _ = progress.try_send(row(ITEM_DONE, &item.to_le_bytes())));
        output.spawn(async move {
            let share = executor.share(items, on_done);
            match executor.run(move || request.plan(&job, share)).await {
                Ok(state) => {
                    let bytes = state.column(1).as_binary::<i64>().value(0);
                    executor.count_reply(bytes.len());
                    for (kind, body) in bytes.chunks(PIECE_BYTES).map(|piece| (PIECE, piece)).chain([(END, &[][..])]) {
                        _ = sender.send(row(kind, body)).await;
                    }
                }
                Err(error) => _ = sender.send(row(FAILURE, &wire::encode(&error))).await,
            }
            Ok(())
        });
        Ok(output.build())
    }
}

fn row(kind: u8, body: &[u8]) -> PlanResult<RecordBatch> {
    let (kind, body) = (Arc::new(UInt8Array::from(vec![kind])), Arc::new(BinaryArray::from(vec![body])));
    Ok(RecordBatch::try_new(SCHEMA.clone(), vec![kind, body])?)
}

/// What a worker said of its task, whole.
pub enum Reply<T> {
    /// The partial result, and the caller's turn.
    Done(Vec<u8>, Option<T>),
    Failed(Error),
}

/// Reads a [`TaskExec`]'s output. An error here is the worker's loss, as is a stream that stops short of its end.
/// The pieces wait for `turn`, so that a caller can bound how many results it holds.
pub async fn read_reply<T>(mut batches: Batches, on_done: &OnDone, turn: impl Future<Output = T>) -> Result<Reply<T>> {
    let (mut result, mut turn, mut taken) = (Vec::new(), Some(turn), None);
    while let Some(batch) = batches.try_next().await.map_err(Error::transient)? {
        let kinds = batch.column(0).as_primitive::<UInt8Type>().values();
        for (&kind, body) in kinds.iter().zip(batch.column(1).as_binary::<i32>().iter().flatten()) {
            match (kind, body.first_chunk()) {
                (ITEM_DONE, Some(&item)) => on_done(u32::from_le_bytes(item)),
                (PIECE, _) => {
                    if let Some(turn) = turn.take() {
                        taken = Some(turn.await);
                    }
                    result.extend_from_slice(body);
                }
                (END, _) => return Ok(Reply::Done(result, taken)),
                _ => return wire::decode(body).map(Reply::Failed),
            }
        }
    }
    Err(Error::transient("the reply was cut short"))
}
