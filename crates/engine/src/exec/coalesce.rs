//! `CoalesceExec`: joins the small batches that a filter leaves. DataFusion's filter would do so by rows alone, and
//! 8,192 rows of long text can take gigabytes.

use arrow::{array::RecordBatch, compute::concat_batches};
use datafusion::execution::async_try_stream;
use futures::TryStreamExt;
use levelset_store::read::BATCH_ROWS;

use super::node::{Node, Plan};

/// Once so much is waiting, it is passed on however few its rows.
const ENOUGH_BYTES: usize = 4 << 20;

pub(crate) fn coalesced(input: Plan) -> Plan {
    let schema = input.schema();
    let node = Node::map("CoalesceExec", schema.clone(), input, move |partition, input| {
        let (mut batches, schema) = (input.execute(partition), schema.clone());
        async_try_stream(move |mut output| async move {
            let (mut waiting, mut rows, mut bytes) = (Vec::<RecordBatch>::new(), 0, 0);
            loop {
                let next = batches.try_next().await?;
                let is_full =
                    next.as_ref().is_none_or(|next| rows + next.num_rows() > BATCH_ROWS || bytes >= ENOUGH_BYTES);
                if is_full && !waiting.is_empty() {
                    let joined = concat_batches(&schema, &std::mem::take(&mut waiting))?;
                    output.emit(joined).await;
                    (rows, bytes) = (0, 0);
                }
                let Some(next) = next else { return Ok(()) };
                (rows, bytes) = (rows + next.num_rows(), bytes + next.get_array_memory_size());
                waiting.push(next);
            }
        })
    });
    node.into_plan()
}
