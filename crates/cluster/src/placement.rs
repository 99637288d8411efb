//! A pass as a distributed plan: DataFusion's distributed planner makes a stage of it, with one task for each worker.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::{
    catalog::Session,
    common::{Result, exec_datafusion_err},
    execution::{SessionStateBuilder, TaskContext, context::QueryPlanner},
    logical_expr::LogicalPlan,
    physical_plan::coalesce_partitions::CoalescePartitionsExec,
    prelude::SessionConfig,
};
use datafusion_distributed::{
    ChannelResolver, DistributedExt, DistributedLeafExec, NetworkBoundary, NetworkCoalesceExec, RouteTasksEvent,
    RouteTasksEventResponse, ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse, SessionStateBuilderExt, Stage,
    WorkerChannel, WorkerResolver,
    grpc::{BoxCloneSyncChannel, create_worker_client},
};
use levelset_engine::{Plan, Task, TaskExec};
use url::Url;

use crate::{codec::TaskCodec, link::Link};

const READ_AHEAD_BYTES: usize = 1 << 20;

/// The network boundary above the stage, whose partition `i` is the output of task `i`, and the context to run it in.
/// `whole` is the pass over all the tasks' items.
pub(crate) async fn place(whole: Task, tasks: Vec<(&Link, Task)>) -> Result<(Plan, Arc<TaskContext>)> {
    let routes = Routes(tasks.iter().map(|(link, _)| (link.url.clone(), link.channel.clone())).collect());
    let (urls, count) = (routes.get_urls()?, tasks.len());
    let variants: Vec<Plan> = tasks.into_iter().map(|(_, task)| TaskExec::plan(task)).collect();
    let split = move |leaf: ScaleUpLeafNodeEvent| {
        let split = DistributedLeafExec::try_new(leaf.plan.clone(), variants.clone());
        Some(split.map(|split| ScaleUpLeafNodeEventResponse::new(Arc::new(split))))
    };
    // Tasks go where their chunks are cached.
    let route = move |_: RouteTasksEvent| Some(Ok(RouteTasksEventResponse::new(urls.clone())));
    let config = SessionConfig::new()
        .with_create_default_catalog_and_schema(false)
        .with_distributed_user_codec(TaskCodec)
        .with_distributed_worker_resolver(routes.clone())
        .with_distributed_channel_resolver(routes)
        .with_distributed_desired_task_count_handler(count)
        .with_distributed_scale_up_leaf_node_handler(split)
        .with_distributed_route_tasks_handler(route)
        .with_distributed_metrics_collection(false)?
        .with_distributed_worker_connection_buffer_budget_bytes(READ_AHEAD_BYTES)?;
    let whole = TaskExec::plan(whole);
    let undistributed = Planned(Arc::new(CoalescePartitionsExec::new(whole.clone())));
    let state = SessionStateBuilder::new().with_config(config).with_query_planner(Arc::new(undistributed));
    let state = state.with_distributed_planner().build();

    let mut plan = state.query_planner().create_physical_plan(&LogicalPlan::default(), &state).await?;
    while !plan.is::<NetworkCoalesceExec>() {
        match plan.children().first() {
            Some(&child) => plan = child.clone(),
            None => plan = only_task(whole.clone())?,
        }
    }
    Ok((plan, state.task_ctx()))
}

/// The planner keeps a stage of one task on the coordinator, which has no rows. So that boundary is made here.
fn only_task(task: Plan) -> Result<Plan> {
    let boundary = NetworkCoalesceExec::try_new(task, 1, 1)?;
    let mut stage = boundary.input_stage().clone();
    if let Stage::Local(local) = &mut stage {
        (local.query_id, local.num) = (uuid::Uuid::new_v4(), 1);
    }
    Ok(boundary.with_input_stage(stage)?)
}

/// Hands the distributed planner a physical plan that is already made.
#[derive(Debug)]
struct Planned(Plan);

#[async_trait]
impl QueryPlanner for Planned {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<Plan> {
        Ok(self.0.clone())
    }
}

/// The tasks' workers, over the connections that carry the token.
#[derive(Clone)]
struct Routes(Vec<(Url, BoxCloneSyncChannel)>);

impl WorkerResolver for Routes {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.iter().map(|(url, _)| url.clone()).collect())
    }
}

#[async_trait]
impl ChannelResolver for Routes {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let route = self.0.iter().find(|(known, _)| known == url);
        Ok(create_worker_client(route.ok_or_else(|| exec_datafusion_err!("{url} has no task"))?.1.clone()))
    }
}
