//! The one plan node of our own: it answers a request for a list of items, wherever it runs.

use std::{
    fmt,
    sync::{Arc, LazyLock},
};

use arrow::{
    array::{AsArray, BinaryArray, RecordBatch, UInt32Array},
    datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type},
};
use bytes::Bytes;
use datafusion::{
    common::{exec_datafusion_err, tree_node::TreeNodeRecursion},
    error::Result,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties,
        execution_plan::{Boundedness, EmissionType},
        stream::{RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter},
    },
};
use futures::{StreamExt, TryStreamExt};

use crate::{Host, Interrupt};

const PIECE_BYTES: usize = 1 << 20;

/// Rows with an item say that it is done. Then come the pieces of the reply, and an empty piece to end it.
static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![
        Field::new("item", DataType::UInt32, true),
        Field::new("piece", DataType::Binary, false),
    ]))
});

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub job: String,
    /// How much of the job's log the host must have.
    pub version: usize,
    pub request: Bytes,
    pub items: Vec<u32>,
}

/// Runs on the [`Host`] that is an extension of its session. A task without items gives no rows.
#[derive(Debug)]
pub struct AnswerExec {
    pub task: Task,
    properties: Arc<PlanProperties>,
}

impl AnswerExec {
    pub fn new(task: Task) -> Arc<Self> {
        let (ordering, partitioning) =
            (EquivalenceProperties::new(SCHEMA.clone()), Partitioning::UnknownPartitioning(1));
        Arc::new(Self {
            task,
            properties: Arc::new(PlanProperties::new(
                ordering,
                partitioning,
                EmissionType::Incremental,
                Boundedness::Bounded,
            )),
        })
    }
}

impl DisplayAs for AnswerExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "AnswerExec: version={}, items={}", self.task.version, self.task.items.len())
    }
}

impl ExecutionPlan for AnswerExec {
    fn name(&self) -> &str {
        "AnswerExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let host = context
            .session_config()
            .get_extension::<Host>()
            .ok_or_else(|| exec_datafusion_err!("this session holds no rows"))?;
        let (task, interrupt) = (self.task.clone(), Interrupt::default());
        let stop_when_dropped = StopOnDrop(interrupt.clone());
        let mut stream = RecordBatchReceiverStreamBuilder::new(SCHEMA.clone(), 16);
        let sender = stream.tx();
        let send = move |item: Option<u32>, piece: &[u8]| {
            let (item, piece) = (Arc::new(UInt32Array::from(vec![item])), Arc::new(BinaryArray::from(vec![piece])));
            // With nobody listening, the interrupt ends the work.
            _ = sender.blocking_send(RecordBatch::try_new(SCHEMA.clone(), vec![item, piece]).map_err(Into::into));
        };
        if !task.items.is_empty() {
            stream.spawn_blocking(move || {
                let reply = host.answer(&task, &interrupt, &|item| send(Some(item), &[]));
                let reply = reply.ok_or_else(|| exec_datafusion_err!("the worker has lost this job's state"))?;
                reply.chunks(PIECE_BYTES).chain([&[][..]]).for_each(|piece| send(None, piece));
                Ok(())
            });
        }
        let batches = stream.build().inspect(move |_| _ = &stop_when_dropped);
        Ok(Box::pin(RecordBatchStreamAdapter::new(SCHEMA.clone(), batches)))
    }
}

struct StopOnDrop(Interrupt);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.raise();
    }
}

/// The reply in an [`AnswerExec`]'s output. A stream that stops short of its end is an error.
/// The pieces wait for `turn`, whose output is returned with them, so that a caller can bound how many replies it holds.
pub async fn read_answer<T>(
    mut batches: SendableRecordBatchStream,
    item_done: &(dyn Fn(u32) + Sync),
    turn: impl Future<Output = T>,
) -> Result<(Bytes, Option<T>)> {
    let (mut reply, mut turn, mut taken) = (Vec::new(), Some(turn), None);
    while let Some(batch) = batches.try_next().await? {
        for row in batch.column(0).as_primitive::<UInt32Type>().iter().zip(batch.column(1).as_binary::<i32>()) {
            match row {
                (Some(item), _) => item_done(item),
                (None, Some([]) | None) => return Ok((reply.into(), taken)),
                (None, Some(piece)) => {
                    if let Some(turn) = turn.take() {
                        taken = Some(turn.await);
                    }
                    reply.extend_from_slice(piece);
                }
            }
        }
    }
    Err(exec_datafusion_err!("the answer was cut short"))
}
