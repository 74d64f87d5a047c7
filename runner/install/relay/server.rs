//! The address that a tool takes for the apiserver's. Reads go straight through, and writes are handed over.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use http::{Method, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use kube::client::Body;
use tokio::sync::{mpsc, oneshot};

use crate::{
    api::{Access, Actor, Api, Request, Response, media},
    cluster::{LoopbackHandler, LoopbackServer},
    host::random_token,
    model::Fault,
};

/// Far more than an apiserver takes, so that the refusal is its own.
const MAX_BODY_BYTES: usize = 256 << 20;

pub(super) enum RelayEvent {
    Write(Request, oneshot::Sender<Response>),
    /// A read of that path got a 500.
    FailedRead(String, Response, oneshot::Sender<Response>),
    /// A read got no answer.
    Fault(Fault),
}

pub(super) struct RelayServer {
    server: LoopbackServer,
    token: String,
    forwarder: Arc<Forwarder>,
    pub events: mpsc::UnboundedReceiver<RelayEvent>,
}

/// How the cluster appears to the tool.
#[derive(Default)]
pub(super) struct View {
    /// Who reads, if not the admin.
    pub reader: Option<Actor>,
    /// Left out of the server's version.
    pub hidden_suffix: Option<String>,
}

struct Forwarder {
    api: Api,
    view: View,
    /// The relay has the run's credentials, and other users of the machine can connect to it.
    authorization: String,
    events: mpsc::UnboundedSender<RelayEvent>,
    was_called: AtomicBool,
}

impl RelayServer {
    pub async fn start(api: Api, view: View) -> Result<Self, Fault> {
        let token = random_token()?;
        let (sender, events) = mpsc::unbounded_channel();
        let authorization = format!("Bearer {token}");
        let forwarder = Arc::new(Forwarder { api, view, authorization, events: sender, was_called: false.into() });
        Ok(Self { server: LoopbackServer::start("relay", forwarder.clone()).await?, token, forwarder, events })
    }

    pub fn was_called(&self) -> bool {
        self.forwarder.was_called.load(Ordering::Relaxed)
    }

    pub fn write_kubeconfig(&self, path: &Path, namespace: &str) -> Result<(), Fault> {
        let LoopbackServer { address, authority, .. } = &self.server;
        Access::with_bearer(&format!("https://{address}"), authority, &self.token)?.write(path, namespace)
    }
}

impl LoopbackHandler for Forwarder {
    type Body = Body;
    type Error = http::Error;

    async fn respond(&self, request: http::Request<Incoming>) -> Result<http::Response<Body>, http::Error> {
        let (head, body) = request.into_parts();
        if head.headers.get(header::AUTHORIZATION).is_none_or(|given| *given != self.authorization) {
            return refuse(StatusCode::UNAUTHORIZED);
        }
        self.was_called.store(true, Ordering::Relaxed);
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        if head.method == Method::GET {
            let mut read = http::Request::get(path);
            for name in [header::ACCEPT, header::ACCEPT_ENCODING] {
                read = head.headers.get_all(&name).iter().fold(read, |read, value| read.header(&name, value));
            }
            for (name, value) in Request::get(path).acting_as(self.view.reader.as_ref()).headers {
                read = read.header(name, value);
            }
            let hidden = self.view.hidden_suffix.as_ref().filter(|_| head.uri.path() == "/version");
            let (head, body) = match self.api.forward(read.body(Body::empty())?).await {
                Ok(response) if let Some(suffix) = hidden => {
                    let info = response.into_body().collect_bytes().await.unwrap_or_default();
                    let info = String::from_utf8_lossy(&info).replace(&format!("{suffix}\""), "\"");
                    return http::Response::builder()
                        .header(header::CONTENT_TYPE, media::JSON)
                        .body(info.into_bytes().into());
                }
                Ok(response) if response.status() != StatusCode::INTERNAL_SERVER_ERROR => return Ok(response),
                Ok(response) => response.into_parts(),
                Err(fault) => {
                    let _ = self.events.send(RelayEvent::Fault(fault));
                    return refuse(StatusCode::BAD_GATEWAY);
                }
            };
            let raw = body.collect_bytes().await.unwrap_or_default();
            let response = Response { status: head.status, warnings: Vec::new(), raw };
            return self.hand_over(|answer| RelayEvent::FailedRead(path.to_owned(), response, answer)).await;
        }
        let Ok(body) = Limited::new(body, MAX_BODY_BYTES).collect().await else {
            return refuse(StatusCode::PAYLOAD_TOO_LARGE);
        };
        let media_type = head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        // Go's clients read whichever encoding the answer has.
        let write = Request::new(head.method, path)
            .bytes(media_type.unwrap_or(media::JSON), body.to_bytes())
            .header("accept", media::JSON);
        self.hand_over(|answer| RelayEvent::Write(write, answer)).await
    }
}

impl Forwarder {
    async fn hand_over(
        &self,
        event: impl FnOnce(oneshot::Sender<Response>) -> RelayEvent,
    ) -> Result<http::Response<Body>, http::Error> {
        let (answer, answered) = oneshot::channel();
        let _ = self.events.send(event(answer));
        let Ok(Response { status, raw, .. }) = answered.await else { return refuse(StatusCode::BAD_GATEWAY) };
        let media_type = if raw.starts_with(b"{") { media::JSON } else { "text/plain" };
        http::Response::builder()
            .status(status)
            .header(header::CONTENT_TYPE, media_type)
            .body(raw.into())
    }
}

fn refuse(status: StatusCode) -> Result<http::Response<Body>, http::Error> {
    http::Response::builder().status(status).body(Body::empty())
}
