//! One HTTPS server on loopback for all the webhooks of a cluster.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    cluster::{Cluster, pki::Authority},
    expression::EvalError,
    model::{Doing, Fault},
};

const MAX_REVIEW_BYTES: usize = 64 << 20;
const START: &str = "start the webhook server";

/// One admission or conversion webhook.
pub trait Webhook: Send + Sync {
    /// The reply to a review. `None` if the body is not one.
    fn review(&self, body: &[u8]) -> Option<Vec<u8>>;

    /// The first expression that it could not evaluate.
    fn error(&self) -> Option<&EvalError>;

    /// Its test has ended, but the apiserver may go on calling.
    fn retire(&self);
}

pub struct WebhookServer {
    /// As the apiserver sees it.
    address: SocketAddr,
    authority: String,
    routes: Arc<Routes>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Routes {
    endpoints: Mutex<HashMap<String, Arc<dyn Webhook>>>,
    called: watch::Sender<()>,
}

impl WebhookServer {
    pub(super) async fn start(cluster: &Cluster) -> Result<Self, Fault> {
        let authority = Authority::new("kubematrix webhooks")?;
        let identity = authority.server("webhook", &["127.0.0.1"])?;
        let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).doing(START)?;
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).doing(START)?;
        let provider = CryptoProvider::get_default().ok_or_else(|| Fault::bug("TLS is not set up"))?;
        let tls = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .doing(START)?;
        let tls = tls.with_no_client_auth().with_single_cert(vec![certificate], key);
        let acceptor = TlsAcceptor::from(Arc::new(tls.doing(START)?));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.doing(START)?;
        let routes = Arc::<Routes>::default();
        Ok(Self {
            address: cluster.lifecycle()?.expose(listener.local_addr().doing(START)?).await?,
            authority: authority.identity().certificate,
            routes: routes.clone(),
            _task: AbortOnDropHandle::new(tokio::spawn(accept(listener, acceptor, routes))),
        })
    }

    /// Serves `endpoint`, and gives the `clientConfig` that reaches it.
    pub fn serve(&self, name: &str, endpoint: Arc<dyn Webhook>) -> Value {
        self.routes
            .endpoints
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(format!("/{name}"), endpoint);
        json!({"url": format!("https://{}/{name}", self.address), "caBundle": STANDARD.encode(&self.authority)})
    }

    /// Changes after each call.
    pub fn calls(&self) -> watch::Receiver<()> {
        self.routes.called.subscribe()
    }
}

async fn accept(listener: TcpListener, acceptor: TlsAcceptor, routes: Arc<Routes>) {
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
        let routes = routes.clone();
        connections.spawn(async move {
            if let Ok(stream) = acceptor.accept(stream).await {
                let service = service_fn(|request| routes.respond(request));
                let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            }
        });
    }
}

impl Routes {
    async fn respond(&self, request: http::Request<Incoming>) -> Result<http::Response<Full<Bytes>>, http::Error> {
        let response = http::Response::builder();
        match self.reply(request).await {
            Some(reply) => response.header(header::CONTENT_TYPE, "application/json").body(reply.into()),
            None => response.status(StatusCode::BAD_REQUEST).body("not a review for a known webhook".into()),
        }
    }

    async fn reply(&self, request: http::Request<Incoming>) -> Option<Vec<u8>> {
        let endpoint = self
            .endpoints
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(request.uri().path())?
            .clone();
        let body = Limited::new(request.into_body(), MAX_REVIEW_BYTES).collect().await.ok()?.to_bytes();
        let reply = endpoint.review(&body)?;
        self.called.send_replace(());
        Some(reply)
    }
}
