//! Our plan node on the wire.

use std::sync::Arc;

use datafusion::{
    common::{Result, exec_datafusion_err},
    execution::TaskContext,
    physical_plan::ExecutionPlan,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use levelset_engine::{Request, Task, TaskExec};
use prost::Message;

use crate::proto;

#[derive(Debug)]
pub(crate) struct TaskCodec;

impl PhysicalExtensionCodec for TaskCodec {
    fn try_decode(
        &self,
        bytes: &[u8],
        _inputs: &[Arc<dyn ExecutionPlan>],
        _context: &TaskContext,
        _converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let proto::Task { job, version, function, request, items } =
            proto::Task::decode(bytes).map_err(|error| exec_datafusion_err!("{error}"))?;
        Ok(TaskExec::plan(Task {
            job,
            version: version as usize,
            request: Request { name: function, body: request },
            items,
        }))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        out: &mut Vec<u8>,
        _converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let node =
            node.downcast_ref::<TaskExec>().ok_or_else(|| exec_datafusion_err!("{} is not our node", node.name()))?;
        let Task { job, version, request, items } = node.task.clone();
        out.extend(
            proto::Task { job, version: version as u64, function: request.name, request: request.body, items }
                .encode_to_vec(),
        );
        Ok(())
    }
}
