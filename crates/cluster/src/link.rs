//! The coordinator's connection to one worker.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::{
    error::DataFusionError,
    execution::TaskContext,
    physical_plan::{ExecutionPlan, coalesce_partitions::CoalescePartitionsExec},
    prelude::SessionConfig,
};
use datafusion_distributed::{
    ChannelResolver, DistributedExec, DistributedExt, NetworkBoundary, NetworkCoalesceExec, RouteTasksEvent,
    RouteTasksEventResponse, Stage, WorkerChannel,
    grpc::{BoxCloneSyncChannel, create_worker_client},
};
use levelset_engine::{AnswerExec, Error, Result, Task, Work, read_answer};
use tokio::sync::Semaphore;
use tonic::{
    Code, Status,
    codegen::http,
    transport::{ClientTlsConfig, Endpoint},
};
use tower::ServiceExt;
use url::Url;

use crate::{
    ClusterOptions, PROTOCOL,
    access::{TOKEN_HEADER, Token, with_causes},
    codec::AnswerCodec,
    proto::{ReleaseRequest, SyncRequest, patches_client::PatchesClient},
};

const SYNC_BYTES: usize = 8 << 20;
const READ_AHEAD_BYTES: usize = 1 << 20;

/// Its errors are transient when another worker could do the work, and invalid when the worker refuses us.
pub(crate) struct Link {
    patches: PatchesClient<BoxCloneSyncChannel>,
    context: Arc<TaskContext>,
    /// How much of the log the worker had at the last sync.
    version: AtomicUsize,
    pub bytes_sent: AtomicU64,
    pub bytes_received: AtomicU64,
}

impl Link {
    /// Connects on first use, and again after a failure.
    pub fn new(address: SocketAddr, tls: Option<ClientTlsConfig>, options: &ClusterOptions) -> Result<Self> {
        let wrong = |error: tonic::transport::Error| Error::invalid(with_causes(&error));
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let endpoint = Endpoint::from_shared(url.clone())
            .map_err(wrong)?
            .connect_timeout(options.timeout)
            .http2_keep_alive_interval(options.timeout / 2)
            .keep_alive_timeout(options.timeout)
            .keep_alive_while_idle(true);
        let endpoint = if let Some(tls) = tls { endpoint.tls_config(tls).map_err(wrong)? } else { endpoint };
        // Read once: a worker lets a connection keep its token, whichever of the two sees a new one first.
        let token = options.access.token.as_ref().map(Token::header);
        let channel =
            BoxCloneSyncChannel::new(endpoint.connect_lazy().map_request(move |mut request: http::Request<_>| {
                if let Some(token) = &token {
                    request.headers_mut().insert(TOKEN_HEADER, token.clone());
                }
                request
            }));

        let url: Url = url.parse().map_err(Error::invalid)?;
        let config = SessionConfig::new()
            .with_distributed_user_codec(AnswerCodec)
            .with_distributed_channel_resolver(OneChannel(channel.clone()))
            .with_distributed_route_tasks_handler(move |_: RouteTasksEvent| {
                Some(Ok(RouteTasksEventResponse::new(vec![url.clone()])))
            })
            .with_distributed_metrics_collection(false)
            .and_then(|config| config.with_distributed_worker_connection_buffer_budget_bytes(READ_AHEAD_BYTES))
            .map_err(Error::invalid)?;
        Ok(Self {
            patches: PatchesClient::new(channel),
            context: Arc::new(TaskContext::default().with_session_config(config)),
            version: AtomicUsize::new(0),
            bytes_sent: AtomicU64::new(0),
            bytes_received: AtomicU64::new(0),
        })
    }

    pub async fn heartbeat(&self, job: &str) -> Result<()> {
        self.sync(job, 0, &[]).await.map(drop)
    }

    pub async fn release(&self, job: &str) {
        _ = self.patches.clone().release(ReleaseRequest { job: job.to_owned() }).await;
    }

    /// Brings the worker up to date, and has it answer for these items.
    pub async fn answer(&self, work: &Work<'_>, items: &[u32], turns: &Semaphore) -> Result<Bytes> {
        self.catch_up(work.job, work.log).await?;
        let task = Task {
            job: work.job.to_owned(),
            version: work.log.len(),
            request: work.request.clone(),
            items: items.to_vec(),
        };
        self.bytes_sent.fetch_add((task.request.len() + size_of_val(items)) as u64, Ordering::Relaxed);
        let reply = async {
            read_answer(
                remote(AnswerExec::new(task))?.execute(0, self.context.clone())?,
                work.item_done,
                turns.acquire(),
            )
            .await
        };
        let (reply, _turn) = reply.await.map_err(|error| Error::transient(error.find_root().message()))?;
        self.bytes_received.fetch_add(reply.len() as u64, Ordering::Relaxed);
        Ok(reply)
    }

    /// A restarted worker answers with a lower version than we expect, and gets the log from there.
    async fn catch_up(&self, job: &str, log: &[Bytes]) -> Result<()> {
        loop {
            let first = self.version.load(Ordering::Relaxed).min(log.len());
            let mut bytes = 0;
            let fitting = log[first..].iter().take_while(|entry| {
                let has_room = bytes < SYNC_BYTES;
                bytes += if has_room { entry.len() } else { 0 };
                has_room
            });
            let entries = &log[first..][..fitting.count()];
            self.bytes_sent.fetch_add(bytes as u64, Ordering::Relaxed);
            let version = self.sync(job, first, entries).await?;
            self.version.store(version, Ordering::Relaxed);
            if version >= log.len() {
                return Ok(());
            }
        }
    }

    async fn sync(&self, job: &str, first: usize, entries: &[Bytes]) -> Result<usize> {
        let request = SyncRequest {
            protocol: PROTOCOL.to_owned(),
            job: job.to_owned(),
            first: first as u64,
            entries: entries.to_vec(),
        };
        let reply = self.patches.clone().sync(request).await.map_err(failure)?.into_inner();
        if reply.protocol != PROTOCOL {
            return Err(Error::invalid(format!(
                "it speaks protocol {:.80}, and the coordinator {PROTOCOL}",
                reply.protocol
            )));
        }
        Ok(reply.version as usize)
    }
}

fn failure(status: Status) -> Error {
    let message = std::error::Error::source(&status).map_or_else(|| status.message().to_owned(), with_causes);
    match status.code() {
        Code::Unauthenticated | Code::FailedPrecondition | Code::InvalidArgument => Error::invalid(message),
        Code::Unimplemented => Error::invalid("it is not a levelset worker"),
        // rustls's own error is not among the causes, only its text.
        _ if message.contains("invalid peer certificate") => Error::invalid(message),
        _ if message.contains("InvalidContentType") => {
            Error::invalid("it does not speak TLS; leave out --tls-ca, or give it --tls-cert")
        }
        _ => Error::transient(message),
    }
}

/// The node as a stage of one task. Each worker gets its own query, so that losing one loses no other's work.
/// The stage is made here since the distributed planner would keep a single task on the coordinator.
fn remote(node: Arc<AnswerExec>) -> datafusion::error::Result<DistributedExec> {
    let boundary = NetworkCoalesceExec::try_new(node, 1, 1)?;
    let mut stage = boundary.input_stage().clone();
    if let Stage::Local(local) = &mut stage {
        (local.query_id, local.num) = (uuid::Uuid::new_v4(), 1);
    }
    Ok(DistributedExec::new(Arc::new(CoalescePartitionsExec::new(boundary.with_input_stage(stage)?))))
}

struct OneChannel(BoxCloneSyncChannel);

#[async_trait]
impl ChannelResolver for OneChannel {
    async fn get_worker_client_for_url(&self, _: &Url) -> std::result::Result<Box<dyn WorkerChannel>, DataFusionError> {
        Ok(create_worker_client(self.0.clone()))
    }
}
