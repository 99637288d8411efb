//! The coordinator's connection to one worker.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering},
};

use bytes::Bytes;
use datafusion_distributed::grpc::BoxCloneSyncChannel;
use levelset_engine::{Error, Result};
use tonic::{
    Code, Status,
    codegen::http,
    transport::{ClientTlsConfig, Endpoint},
};
use tower::ServiceExt;
use url::Url;

use crate::{
    PROTOCOL,
    access::{TOKEN_HEADER, Token, with_causes},
    options::ClusterOptions,
    proto::{ReleaseRequest, SyncRequest, patches_client::PatchesClient},
};

const SYNC_BYTES: usize = 8 << 20;

/// Its errors are transient when another worker could do the work, and invalid when the worker refuses us.
pub(crate) struct Link {
    patches: PatchesClient<BoxCloneSyncChannel>,
    pub url: Url,
    /// It adds the token to each request.
    pub channel: BoxCloneSyncChannel,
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

        Ok(Self {
            patches: PatchesClient::new(channel.clone()),
            url: url.parse().map_err(Error::invalid)?,
            channel,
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

    /// Brings the worker up to date. A restarted one answers with a lower version than we expect, and gets the log from there.
    pub async fn catch_up(&self, job: &str, log: &[Bytes]) -> Result<()> {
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
