//! `levelset worker`: the plan service, the patch service and gRPC health on one port.

use std::{path::PathBuf, sync::Arc, time::Duration};

use datafusion_distributed::{DistributedExt, Worker, WorkerQueryContext};
use levelset_engine::{Error, Executor, Result};
use tokio::net::TcpListener;
use tonic::{Request, Response, Status, service::interceptor::InterceptedService, transport::Server};

use crate::{
    MAX_MESSAGE_BYTES, PROTOCOL,
    access::{Access, with_causes},
    codec::TaskCodec,
    incoming,
    proto::{
        ReleaseReply, ReleaseRequest, SyncReply, SyncRequest,
        patches_server::{Patches, PatchesServer},
    },
};

pub struct WorkerOptions {
    pub listen: String,
    pub access: Access,
    /// The certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub job_timeout: Duration,
}

/// Serves until `stop`. Work in hand is dropped, since its coordinator gives it to another worker.
pub async fn serve(options: WorkerOptions, executor: Arc<Executor>, stop: impl Future<Output = ()>) -> Result<()> {
    let unusable = |error: std::io::Error| Error::invalid(format!("--listen {}: {error}", options.listen));
    let addresses: Vec<_> = tokio::net::lookup_host(&options.listen).await.map_err(unusable)?.collect();
    let is_guarded = options.access.token.is_some() && options.tls.is_some();
    if !is_guarded && !options.access.insecure && addresses.iter().any(|address| !address.ip().is_loopback()) {
        return Err(Error::invalid(format!(
            "--listen {}: whoever reaches a worker can read and write all that it can. \
             Off loopback, give a token (--token-file) and TLS (--tls-cert, --tls-key), or waive them with --insecure",
            options.listen
        )));
    }

    let mut server = Server::builder()
        .http2_keepalive_interval(Some(options.job_timeout / 2))
        .http2_keepalive_timeout(Some(options.job_timeout / 2));
    let tls = options.tls.map(|(chain, key)| incoming::acceptor(chain, key)).transpose()?;
    let admit = move |request| options.access.admit(request);
    let patches = PatchesServer::new(PatchService(executor.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let router = server
        .add_service(tonic_health::server::health_reporter().1)
        .add_service(InterceptedService::new(patches, admit.clone()))
        .add_service(InterceptedService::new(plan_service(executor.clone()).into_worker_server(), admit));

    let listener = TcpListener::bind(&addresses[..]).await.map_err(unusable)?;
    tracing::info!(address = %listener.local_addr().map_err(unusable)?, "listening");
    let expire = async {
        loop {
            tokio::time::sleep(options.job_timeout / 8).await;
            executor.expire(options.job_timeout);
        }
    };
    tokio::select! {
        served = router.serve_with_incoming(incoming::connections(listener, tls)) => {
            served.map_err(|error| Error::transient(with_causes(&error)))
        }
        () = expire => Ok(()),
        () = stop => Ok(()),
    }
}

fn plan_service(executor: Arc<Executor>) -> Worker {
    Worker::from_session_builder(move |query: WorkerQueryContext| {
        let mut builder = query.builder.with_distributed_user_codec(TaskCodec);
        builder.config().get_or_insert_default().set_extension(executor.clone());
        std::future::ready(Ok(builder.build()))
    })
}

struct PatchService(Arc<Executor>);

#[tonic::async_trait]
impl Patches for PatchService {
    async fn sync(&self, request: Request<SyncRequest>) -> std::result::Result<Response<SyncReply>, Status> {
        let SyncRequest { protocol, job, first, entries } = request.into_inner();
        if protocol != PROTOCOL {
            return Err(Status::failed_precondition(format!(
                "it speaks protocol {PROTOCOL}, and the coordinator {protocol:.80}"
            )));
        }
        if first == 0 && !entries.is_empty() {
            tracing::info!(job, "taking up a job");
        }
        let executor = self.0.clone();
        let synced = tokio::task::spawn_blocking(move || executor.sync(&job, first as usize, &entries)).await;
        let version = synced
            .map_err(|error| Status::internal(error.to_string()))?
            .map_err(|error| Status::invalid_argument(error.message))?;
        Ok(Response::new(SyncReply { version: version as u64, protocol: PROTOCOL.to_owned() }))
    }

    async fn release(&self, request: Request<ReleaseRequest>) -> std::result::Result<Response<ReleaseReply>, Status> {
        let (executor, job) = (self.0.clone(), request.into_inner().job);
        tracing::info!(job, "freeing a job");
        tokio::task::spawn_blocking(move || executor.release(&job))
            .await
            .map_err(|error| Status::internal(error.to_string()))?;
        Ok(Response::new(ReleaseReply {}))
    }
}
