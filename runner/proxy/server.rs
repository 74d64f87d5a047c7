//! One process's proxy.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use http::{HeaderValue, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Full, Limited, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tower::BoxError;

use super::{
    Injector,
    comeback::Comeback,
    request::{Intent, LEADER_ANNOTATION, Write, list_at},
    watch::Watch,
    wire::{Encoding, Metadata, status},
};
use crate::{
    api::{Access, Api, NAMESPACES, RawClient, Request, media},
    cluster::{LoopbackHandler, LoopbackServer},
    host::{Instant, random_name, random_token},
    model::{Fault, InjectionKind, WriteVerb},
};

/// Far more than an apiserver takes, so that the refusal is its own.
const MAX_BODY_BYTES: usize = 256 << 20;

/// About what a quick restart costs, and long enough for the cluster's controllers to act on a write.
const SLOW_ANSWER: Duration = Duration::from_millis(500);

type Body = UnsyncBoxBody<Bytes, BoxError>;
/// An error ends the connection with no answer.
type Answer = Result<http::Response<Body>, BoxError>;

pub struct Proxy {
    /// What the process is given in place of its own credentials.
    pub access: Access,
    handler: Arc<Handler>,
    _server: LoopbackServer,
}

struct Handler {
    injector: Arc<Injector>,
    upstream: RawClient,
    /// Set if `upstream` has the process's certificate. Other users of the machine can connect too, and lack this.
    authorization: Option<String>,
    /// The runner's own client.
    admin: Api,
    /// Set from a crash until the process is gone, since a dead process makes no more calls.
    is_down: AtomicBool,
    comeback: Mutex<Comeback>,
}

impl Proxy {
    /// `token` is the one in `own`, if that has no certificate.
    pub async fn start(injector: Arc<Injector>, own: &Access, token: Option<&str>, admin: Api) -> Result<Self, Fault> {
        let given = token.map_or_else(random_token, |token| Ok(token.to_owned()))?;
        let (is_down, comeback) = Default::default();
        let (upstream, authorization) =
            (RawClient::new(own).await?, token.is_none().then(|| format!("Bearer {given}")));
        let handler = Arc::new(Handler { injector, upstream, authorization, admin, is_down, comeback });
        let server = LoopbackServer::start("proxy", handler.clone()).await?;
        let access = Access::with_bearer(&format!("https://{}", server.address), &server.authority, &given)?;
        Ok(Self { access, handler, _server: server })
    }

    pub fn injector(&self) -> &Injector {
        &self.handler.injector
    }

    /// Whether the process is to be killed.
    pub fn is_down(&self) -> bool {
        self.handler.is_down.load(Ordering::SeqCst)
    }

    pub fn ask_for_crash(&self) {
        self.handler.is_down.store(true, Ordering::SeqCst);
    }

    pub fn is_restarting(&self) -> bool {
        self.is_down() || !self.handler.comeback.lock().is_done()
    }

    /// Call this once the process is gone. Its locks are freed, as they would be when they run out.
    pub async fn prepare_restart(&self) -> Result<(), Fault> {
        let Handler { admin, is_down, comeback, .. } = &*self.handler;
        let paths = comeback.lock().locks.clone();
        for path in paths {
            let patch = match path.starts_with("/apis/") {
                true => json!({"spec": {"holderIdentity": null}}),
                false => json!({"metadata": {"annotations": {LEADER_ANNOTATION: null}}}),
            };
            admin.send(&Request::merge_patch(path, &patch)).await?;
        }
        comeback.lock().restart();
        is_down.store(false, Ordering::SeqCst);
        Ok(())
    }
}

impl LoopbackHandler for Handler {
    type Body = Body;
    type Error = BoxError;

    async fn respond(&self, mut request: http::Request<Incoming>) -> Answer {
        if let Some(expected) = &self.authorization
            && request.headers_mut().remove(header::AUTHORIZATION).is_none_or(|given| given != expected)
        {
            return refusal(StatusCode::UNAUTHORIZED, "Unauthorized");
        }
        if self.is_down.load(Ordering::SeqCst) {
            return std::future::pending().await;
        }

        let upgrade = request.headers().contains_key(header::UPGRADE).then(|| hyper::upgrade::on(&mut request));
        let (mut head, body) = request.into_parts();
        let body = Limited::new(body, MAX_BODY_BYTES).collect().await?.to_bytes();
        head.headers.remove(header::ACCEPT_ENCODING);
        let intent = if upgrade.is_some() { Intent::Other } else { Intent::of(&head.method, &head.uri, &body) };
        if !matches!(intent, Intent::Election(_)) && self.injector.note_call() {
            return refusal(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable");
        }
        let old_revision = matches!(intent, Intent::AnyStateList)
            .then(|| self.injector.revision_for_list())
            .flatten();
        if let Some(revision) = old_revision {
            head.uri = list_at(&head.uri, revision).parse()?;
        }
        let opened = Instant::now();
        let mut response = match &intent {
            Intent::Write(write) => {
                self.comeback.lock().note(&intent, true);
                return self.write(write, head, body).await;
            }
            _ => self.upstream.send(head, body).await?,
        };
        self.comeback
            .lock()
            .note(&intent, response.status().is_success() || response.status().is_informational());
        match (intent, upgrade) {
            (_, Some(client)) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                let server = hyper::upgrade::on(&mut response);
                tokio::spawn(async move {
                    let (client, server) = tokio::try_join!(client, server).ok()?;
                    tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(server))
                        .await
                        .ok()
                });
            }
            _ if !response.status().is_success() => {}
            (Intent::Watch(target, from), _) => {
                let (injector, encoding) = (self.injector.clone(), Encoding::of(response.headers()));
                let watch =
                    |upstream| Watch { injector, target, from, opened, encoding, upstream, buffer: BytesMut::new() };
                let frames = |upstream| watch(upstream).into_stream().map(|bytes| Ok(Frame::data(bytes)));
                return Ok(response.map(|upstream| StreamBody::new(frames(upstream)).boxed_unsync()));
            }

            _ if old_revision.is_some() => self.injector.note_old_state_seen(),
            _ => {}
        }
        Ok(response.map(|body| body.map_err(BoxError::from).boxed_unsync()))
    }
}

impl Handler {
    async fn write(&self, write: &Write, head: Parts, body: Bytes) -> Answer {
        let (injector, unseen) = (&self.injector, Metadata::default());
        let attempt = injector.attempt(write);
        let (mut is_outrun, mut revision) = (false, 0);
        match attempt.due {
            Some(InjectionKind::Throttle) => {
                if let Some(object) = self.preview(write, &head, &body).await?
                    && injector.is_due(write, &object)
                    && injector.fire(write, &object, 0)
                {
                    let mut response = refusal(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests")?;
                    response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
                    return Ok(response);
                }
            }
            Some(InjectionKind::Conflict) if write.precondition.is_some() => {
                is_outrun = self.preview(write, &head, &body).await?.is_some() && self.outrun(write).await?;
            }
            Some(InjectionKind::Stale) => revision = self.current_revision().await?,
            _ => {}
        }
        let (head, body) = self.upstream.send(head, body).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        let answer = Metadata::of(&body);
        if is_outrun && head.status == StatusCode::CONFLICT {
            injector.fire(write, &unseen, 0);
        } else if head.status.is_success()
            && injector.note_write(write, &attempt, &answer, head.status == StatusCode::CREATED)
        {
            match injector.armed_kind() {
                Some(InjectionKind::Crash) if injector.fire(write, &answer, 0) => {
                    self.is_down.store(true, Ordering::SeqCst);
                    return std::future::pending().await;
                }
                Some(InjectionKind::Lost) if injector.fire(write, &answer, 0) => {
                    return Err("the answer is lost".into());
                }
                Some(InjectionKind::Stale) if revision > 0 => drop(injector.fire(write, &answer, revision)),
                _ => {}
            }
        }
        if injector.is_slow() {
            tokio::time::sleep(SLOW_ANSWER).await;
        }
        Ok(http::Response::from_parts(head, whole(body)))
    }

    /// The object that a write would change, if any. Only such writes count, and `throttle` and `conflict` must know beforehand.
    async fn preview(&self, write: &Write, head: &Parts, body: &Bytes) -> Result<Option<Metadata>, BoxError> {
        let read = Request { is_private: true, ..Request::get(head.uri.path()) };
        let before = self.admin.send(&read);
        // The server would ignore `dryRun` in the query of a delete that has a body.
        if write.verb == WriteVerb::Delete {
            let before = before.await?;
            let is_there = before.is_success() && before.body()["metadata"]["deletionTimestamp"].is_null();
            return Ok(is_there.then(Metadata::default));
        }
        let mut dry_run = head.clone();
        dry_run.uri = format!("{}?dryRun=All&{}", head.uri.path(), head.uri.query().unwrap_or_default()).parse()?;
        dry_run.headers.insert(header::ACCEPT, HeaderValue::from_static(media::JSON));
        let (answer, after) = self.upstream.send(dry_run, body.clone()).await?.into_parts();
        let after = after.collect().await?.to_bytes();
        if !answer.status.is_success() || write.verb == WriteVerb::Create {
            return Ok(answer.status.is_success().then(|| Metadata::of(&after)));
        }
        let mut objects: [Value; 2] = [before.await?.body(), serde_json::from_slice(&after)?];
        for metadata in objects.iter_mut().filter_map(|object| object.get_mut("metadata")?.as_object_mut()) {
            metadata.remove("managedFields");
        }
        Ok((objects[0] != objects[1]).then(|| Metadata::of(&after)))
    }

    /// Changes the object first, as another client could, so that the 409 is the server's own and a watch shows its cause.
    /// Only `managedFields` changes, which no controller copies. False if the write is out of date anyway.
    async fn outrun(&self, write: &Write) -> Result<bool, Fault> {
        let path = &write.target.path;
        let object = self.admin.send(&Request { is_private: true, ..Request::get(path) }).await?.body();
        let mut entries = object["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
        entries.push(json!({
            "manager": random_name("kubematrix-"), "operation": "Update", "apiVersion": object["apiVersion"],
            "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:annotations": {"f:kubematrix.dev/conflict": {}}}},
        }));
        let version = write.precondition.map(|revision| revision.to_string());
        let patch = json!({"metadata": {"resourceVersion": version, "managedFields": entries}});
        Ok(self
            .admin
            .send(&Request { is_private: true, ..Request::merge_patch(path, &patch) })
            .await?
            .is_success())
    }

    async fn current_revision(&self) -> Result<u64, Fault> {
        let list = self.admin.send(&Request::get(NAMESPACES).query("limit", "1")).await?;
        Ok(Metadata::of(&list.raw).revision().unwrap_or(0))
    }
}

fn refusal(code: StatusCode, reason: &str) -> Answer {
    let body: Value = status(code.as_u16(), reason, code.canonical_reason().unwrap_or_default());
    Ok(http::Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, media::JSON)
        .body(whole(body.to_string().into()))?)
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(BoxError::from).boxed_unsync()
}
