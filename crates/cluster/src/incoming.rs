//! A worker's connections: TLS with the certificate that is on disk now, and what each has been admitted with.

use std::{
    fmt, io,
    path::PathBuf,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{Stream, StreamExt};
use levelset_engine::{Error, Result};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::{CryptoProvider, ring},
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::{ClientHello, ResolvesServerCert},
        sign::CertifiedKey,
    },
};
use tonic::transport::server::{Connected, TcpIncoming};

use crate::{access::Admitted, secret::Reloaded};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// TLS that reads the certificate chain and its key again for each handshake.
pub(crate) fn acceptor(chain: PathBuf, key: PathBuf) -> Result<TlsAcceptor> {
    let identity = Reloaded::new(vec![("--tls-cert", chain), ("--tls-key", key)], certified_key)?;
    let mut config = ServerConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()
        .map_err(Error::invalid)?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Identity(identity)));
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

#[allow(deprecated, reason = "it is the one provider in the build, and the one that the client and the stores use")]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

fn certified_key(pem: &[Vec<u8>]) -> Result<Arc<CertifiedKey>> {
    let parse = || -> std::result::Result<_, Box<dyn std::error::Error>> {
        let chain = CertificateDer::pem_slice_iter(&pem[0]).collect::<std::result::Result<_, _>>()?;
        // The parser's error could quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(&pem[1]).map_err(|_| "the key is no private key in PEM")?;
        Ok(Arc::new(CertifiedKey::from_der(chain, key, &provider())?))
    };
    parse().map_err(|error| Error::invalid(format!("--tls-cert and --tls-key: {error}")))
}

struct Identity(Reloaded<Arc<CertifiedKey>>);

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Identity")
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(self.0.current())
    }
}

/// The connections to serve. Handshakes run side by side, and one that fails or stalls is dropped.
pub(crate) fn connections(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
) -> impl Stream<Item = io::Result<Connection>> {
    let open = move |accepted: io::Result<TcpStream>| {
        let tls = tls.clone();
        async move {
            let transport: Pin<Box<dyn Transport>> = match (accepted, tls) {
                (Err(error), _) => return Some(Err(error)),
                (Ok(socket), None) => Box::pin(socket),
                (Ok(socket), Some(tls)) => {
                    let secured = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await.ok()?;
                    Box::pin(secured.inspect_err(|error| tracing::debug!("a TLS handshake failed: {error}")).ok()?)
                }
            };
            Some(Ok(Connection { transport, admitted: Admitted::default() }))
        }
    };
    let accepted = TcpIncoming::from(listener).with_nodelay(Some(true));
    accepted.map(open).buffer_unordered(usize::MAX).filter_map(std::future::ready)
}

trait Transport: AsyncRead + AsyncWrite + Send {}

impl<T: AsyncRead + AsyncWrite + Send> Transport for T {}

/// A socket, plain or under TLS, whose requests all carry the same [`Admitted`].
pub(crate) struct Connection {
    transport: Pin<Box<dyn Transport>>,
    admitted: Admitted,
}

impl Connected for Connection {
    type ConnectInfo = Admitted;

    fn connect_info(&self) -> Admitted {
        self.admitted.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        self.transport.as_mut().poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.transport.as_mut().poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.transport.as_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.transport.as_mut().poll_shutdown(context)
    }
}
