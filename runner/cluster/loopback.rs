//! An HTTPS server on loopback, with a throwaway certificate.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use super::pki::Authority;
use crate::model::{Fault, FaultContext};

const START: &str = "start a server on loopback";

pub trait LoopbackHandler: Send + Sync + 'static {
    type Body: hyper::body::Body<Data: Send, Error: Into<BoxError>> + Send;
    /// An error ends the connection.
    type Error: Into<BoxError>;

    fn respond(
        &self,
        request: http::Request<Incoming>,
    ) -> impl Future<Output = Result<http::Response<Self::Body>, Self::Error>> + Send;
}

/// The server stops when this is dropped.
pub struct LoopbackServer {
    pub address: SocketAddr,
    /// The certificate that a client must trust, as PEM.
    pub authority: String,
    _task: AbortOnDropHandle<()>,
}

impl LoopbackServer {
    pub async fn start(name: &str, handler: Arc<impl LoopbackHandler>) -> Result<Self, Fault> {
        let authority = Authority::new(&format!("kubematrix {name}"))?;
        let identity = authority.server(name, &["127.0.0.1"])?;
        let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).doing(START)?;
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).doing(START)?;
        let provider = CryptoProvider::get_default().ok_or_else(|| Fault::bug("TLS is not set up"))?;
        let tls = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .doing(START)?;
        let tls = tls.with_no_client_auth().with_single_cert(vec![certificate], key);
        let acceptor = TlsAcceptor::from(Arc::new(tls.doing(START)?));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.doing(START)?;
        Ok(Self {
            address: listener.local_addr().doing(START)?,
            authority: authority.identity().certificate,
            _task: AbortOnDropHandle::new(tokio::spawn(accept(listener, acceptor, handler))),
        })
    }
}

async fn accept(listener: TcpListener, acceptor: TlsAcceptor, handler: Arc<impl LoopbackHandler>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, as a rule. The caller waits in the backlog.
            tokio::time::sleep(Duration::from_millis(20)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let acceptor = acceptor.clone();
        let handler = handler.clone();
        connections.spawn(async move {
            if let Ok(stream) = acceptor.accept(stream).await {
                let service = service_fn(|request| handler.respond(request));
                let _ = http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), service)
                    .with_upgrades()
                    .await;
            }
        });
    }
}
