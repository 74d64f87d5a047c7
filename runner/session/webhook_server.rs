//! One HTTPS server on loopback for all the webhooks of a cluster.

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    cluster::{Cluster, LoopbackHandler, LoopbackServer},
    expression::EvalError,
    model::Fault,
};

const MAX_REVIEW_BYTES: usize = 64 << 20;
const NOT_A_REVIEW: &[u8] = b"not a review for a known webhook";

/// One admission or conversion webhook.
pub trait Webhook: Send + Sync {
    /// The reply to a review. `None` if the body is not one.
    fn review(&self, body: &[u8]) -> Option<Vec<u8>>;

    /// The first expression that the webhook could not evaluate.
    fn error(&self) -> Option<&EvalError>;

    /// Called when the webhook's test has ended. The apiserver may go on calling it.
    fn retire(&self);
}

pub struct WebhookServer {
    /// The address as the apiserver sees it.
    address: SocketAddr,
    server: LoopbackServer,
    routes: Arc<Routes>,
}

#[derive(Default)]
struct Routes {
    endpoints: Mutex<HashMap<String, Arc<dyn Webhook>>>,
    called: watch::Sender<()>,
}

impl WebhookServer {
    pub(super) async fn start(cluster: &Cluster) -> Result<Self, Fault> {
        let routes = Arc::<Routes>::default();
        let server = LoopbackServer::start("webhook", routes.clone()).await?;
        Ok(Self { address: cluster.lifecycle()?.expose(server.address).await?, server, routes })
    }

    /// Serves `endpoint`, and gives the `clientConfig` that reaches it.
    pub fn serve(&self, name: &str, endpoint: Arc<dyn Webhook>) -> Value {
        self.routes.endpoints.lock().insert(format!("/{name}"), endpoint);
        json!({"url": format!("https://{}/{name}", self.address), "caBundle": STANDARD.encode(&self.server.authority)})
    }

    /// Changes after each call.
    pub fn calls(&self) -> watch::Receiver<()> {
        self.routes.called.subscribe()
    }
}

impl LoopbackHandler for Routes {
    type Body = Body;
    type Error = http::Error;

    async fn respond(&self, request: http::Request<Incoming>) -> Result<http::Response<Body>, http::Error> {
        let builder = http::Response::builder();
        match self.reply(request).await {
            Some(reply) => builder.header(header::CONTENT_TYPE, "application/json").body(reply.into()),
            None => builder.status(StatusCode::BAD_REQUEST).body(NOT_A_REVIEW.to_vec().into()),
        }
    }
}

impl Routes {
    async fn reply(&self, request: http::Request<Incoming>) -> Option<Vec<u8>> {
        let endpoint = self.endpoints.lock().get(request.uri().path())?.clone();
        let body = Limited::new(request.into_body(), MAX_REVIEW_BYTES).collect().await.ok()?.to_bytes();
        let reply = endpoint.review(&body)?;
        self.called.send_replace(());
        Some(reply)
    }
}
