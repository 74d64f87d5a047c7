use std::{sync::Arc, time::Duration};

use bytes::{Bytes, BytesMut};
use http::{HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use kube::{client::Body, config::KubeConfigOptions};
use parking_lot::Mutex;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{Access, Call, Request, Response, discovery::DiscoveryCache, self_signed};
use crate::{
    host::{Backoff, Instant},
    model::{Fault, FaultContext, ServerVersion, Version, VersionSpec},
    secrets,
};

const MAX_BODY_BYTES: usize = 256 << 20;
const DELAY_LIMIT: Duration = Duration::from_secs(20);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(2);
const WARM_UP_LIMIT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    pub(super) discovery: Arc<Mutex<DiscoveryCache>>,
    pub access: Arc<Access>,
    /// Whether other clients' load can make the server turn a request away.
    is_shared: bool,
    /// The last refusal that said nothing about its request, which was therefore sent again.
    last_delay: Arc<Mutex<Option<(Instant, Fault)>>>,
}

pub enum Opened {
    Stream(Response, Lines),
    Refused(Response),
}

/// The lines of a streamed body, such as the events of a watch.
pub struct Lines {
    body: Body,
    buffer: BytesMut,
}

impl Api {
    pub async fn connect(access: Access) -> Result<Self, Fault> {
        access.learn_secrets();
        let mut config = kube::Config::from_custom_kubeconfig(access.kubeconfig.clone(), &KubeConfigOptions::default())
            .await
            .doing("read the kubeconfig")?;
        // A 429 or 503 is the result of a step, not something to retry.
        config.default_retry = false;
        // kube would send even loopback traffic through HTTPS_PROXY.
        if matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            config.proxy_url = None;
        }
        // Every step has a time limit of its own.
        config.read_timeout = None;
        config.headers.push((header::USER_AGENT, HeaderValue::from_static(crate::USER_AGENT)));
        let client = self_signed::client(config)?;
        let access = Arc::new(access);
        Ok(Self { client, discovery: Arc::default(), access, is_shared: false, last_delay: Arc::default() })
    }

    /// For a server that others use too: a request that it throttles is sent again, as kubectl would.
    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    /// The same client, whose [`Self::ongoing_delay`] reports only its own requests.
    pub fn with_own_delays(&self) -> Self {
        Self { last_delay: Arc::default(), ..self.clone() }
    }

    /// Why the server is holding a request up, if it is. A time-out is then no verdict.
    pub fn ongoing_delay(&self) -> Option<Fault> {
        let (at, fault) = self.last_delay.lock().clone()?;
        (at.elapsed() < 2 * LONGEST_RETRY_PAUSE).then_some(fault)
    }

    /// Pauses before a retry, or fails with `fault` if the first try was too long ago.
    pub(super) async fn back_off(&self, fault: Fault, first_try: Instant, backoff: &mut Backoff) -> Result<(), Fault> {
        if first_try.elapsed() > DELAY_LIMIT {
            return Err(fault);
        }
        *self.last_delay.lock() = Some((Instant::now(), fault));
        backoff.pause().await;
        Ok(())
    }

    /// Any answer from the server is `Ok`. Only the lack of one is a fault.
    pub async fn send(&self, request: &Request) -> Result<Response, Fault> {
        match self.open(request).await? {
            Opened::Refused(response) => Ok(response),
            Opened::Stream(head, lines) => read_body(head, lines.body, request).await,
        }
    }

    pub async fn get(&self, path: impl Into<String>) -> Result<Response, Fault> {
        self.send(&Request::get(path)).await
    }

    /// The items of a list. A refusal is a fault.
    pub async fn list<T: DeserializeOwned>(&self, request: Request) -> Result<Vec<T>, Fault> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Option<Vec<T>>,
        }
        let list: List<T> = self.send(&request).await?.decode(format_args!("list {}", request.bare_path()))?;
        Ok(list.items.unwrap_or_default())
    }

    /// Sends a request of the runner's own, whose refusal is a fault. `what` follows "cannot".
    pub async fn require(&self, request: Request, what: &str) -> Result<(), Fault> {
        self.send(&request).await?.decode::<IgnoredAny>(what).map(drop)
    }

    /// Like [`Self::send`], but keeps the request with its response.
    pub async fn call(&self, request: Request) -> Result<Call, Fault> {
        let response = self.send(&request).await?;
        Ok(Call { request, response })
    }

    /// Like [`Self::send`], but the body of a success is left to be read line by line.
    pub async fn open(&self, request: &Request) -> Result<Opened, Fault> {
        let began = Instant::now();
        let mut backoff = Backoff::default();
        let mut throttled = Backoff::between(Duration::from_millis(100), LONGEST_RETRY_PAUSE);
        loop {
            let built = request.to_http().doing(format_args!("build {request}"))?;
            let sent = self.client.send(built).await;
            let (head, body) = sent.doing(format_args!("get an answer to {request}"))?.into_parts();
            let response = Response::new(head.status, &head.headers);
            if response.is_success() {
                return Ok(Opened::Stream(response, Lines::new(body)));
            }
            let response = read_body(response, body, request).await?;
            if self.is_shared && is_throttled(&response) {
                let fault = Fault::unavailable(format!("the server throttles {request}: {response}"));
                self.back_off(fault.remedy("lower --parallel"), began, &mut throttled).await?;
                continue;
            }
            if !is_warming_up(&response) || began.elapsed() > WARM_UP_LIMIT {
                return Ok(Opened::Refused(response));
            }
            backoff.pause().await;
        }
    }

    /// Passes on another client's request, with our credentials.
    pub async fn forward(&self, request: http::Request<Body>) -> Result<http::Response<Body>, Fault> {
        let asked = format!("{} {}", request.method(), request.uri());
        self.client.send(request).await.doing(format_args!("get an answer to {asked}"))
    }

    pub async fn version(&self) -> Result<ServerVersion, Fault> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Info {
            git_version: ServerVersion,
        }
        Ok(self.get("/version").await?.decode::<Info>("read the server's version")?.git_version)
    }

    /// The server's version, which must be a build of `release`.
    pub async fn expect_version(&self, release: Version) -> Result<ServerVersion, Fault> {
        match self.version().await? {
            version if VersionSpec::Exact(release).matches(version.release) => Ok(version),
            other => Err(Fault::bad_reply(format!("the server is {other}, not the {release} that was asked for"))),
        }
    }

    /// Waits until a GET of `path` succeeds, through any failure to connect.
    pub async fn until_found(&self, path: &str) {
        let mut backoff = Backoff::up_to(Duration::from_millis(50));
        while !self.get(path).await.is_ok_and(|response| response.is_success()) {
            backoff.pause().await;
        }
    }
}

/// The two refusals that only mean "too early": from 1.31 while a new resource's cache fills, and up to 1.20 for a Pod
/// whose ServiceAccount is about to get its token. Passing them on would make results depend on timing.
fn is_warming_up(response: &Response) -> bool {
    match response.status {
        StatusCode::TOO_MANY_REQUESTS => response.message().starts_with("storage is (re)initializing"),
        status if status.is_server_error() => response.message().contains("No API token found for service account"),
        _ => false,
    }
}

/// Whether a 429 is throttling. That of an eviction or a webhook is about the request. A proxy's answer is no `Status`.
fn is_throttled(response: &Response) -> bool {
    response.status == StatusCode::TOO_MANY_REQUESTS
        && (response.body()["kind"] != "Status" || response.message().starts_with("Too many requests"))
}

async fn read_body(head: Response, body: Body, request: &Request) -> Result<Response, Fault> {
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await;
    let body = body.map_err(|cause| Fault::io(format!("cannot read the answer to {request}: {cause}")))?;
    let raw = body.to_bytes();
    if secrets::is_secrets_path(&request.path) && !request.is_private {
        // Redacting a body also learns its secrets.
        [&request.body, &raw].into_iter().for_each(|bytes| drop(secrets::redact_body(bytes)));
    }
    Ok(Response { raw, ..head })
}

impl Lines {
    pub fn new(body: Body) -> Self {
        Self { body, buffer: BytesMut::new() }
    }

    /// The next line, or `None` when the server ends the stream. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        loop {
            if let Some(end) = self.buffer.iter().position(|byte| *byte == b'\n') {
                return Ok(Some(self.buffer.split_to(end + 1).freeze()));
            }
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            self.buffer
                .extend_from_slice(&frame.doing("read a watch")?.into_data().unwrap_or_default());
        }
    }
}
