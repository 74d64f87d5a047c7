//! Stands between kubectl or helm and the cluster. It keeps the answer to each write, holds the tool to the write policy
//! of an existing cluster, and keeps what does not run from failing the install.

pub mod disarm;
mod server;

use std::{collections::HashSet, time::Duration};

use http::{Method, StatusCode};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::process::Command;

use self::server::{RelayEvent, RelayServer, View};
use super::{
    Dependency, Row,
    dependency::DependencyKind,
    not_exercised::{needs_conversion, no_conversion, not_exercised},
};
use crate::{
    api::{Api, Call, MUTATING_WEBHOOKS, Request, Resource, ResourcePath, Response},
    cluster::Tenant,
    host::{Captured, Instant, Process, REDUCED_GO_GC, describe_exit, failure_line},
    judge::Skip,
    model::{Fault, FaultContext},
    session::{NAMESPACES, Session, StepError},
};

/// Begins the names of the Secrets in which helm keeps releases.
const RELEASE_PREFIX: &str = "sh.helm.release.v1.";
/// Variables with these prefixes would take a tool to another cluster, or make it act as someone else.
const FOREIGN_SETTINGS: [&str; 5] =
    ["HELM_KUBE", "HELM_NAMESPACE", "HELM_DRIVER", "KUBERNETES_MASTER", "POD_NAMESPACE"];

pub(super) struct Relay<'a> {
    session: &'a Session,
    webhooks: Webhooks<'a>,
    pub log: Mutex<WriteLog>,
    /// Left out of the version that the tool is told.
    pub hidden_suffix: Option<&'a str>,
}

#[derive(Default)]
pub(super) struct WriteLog {
    pub writes: Vec<LoggedWrite>,
    /// The deletions that were refused or faked.
    pub undone_deletions: Vec<(ObjectKey, Answer)>,
    /// The Secret in which helm has stored the new release.
    pub release: Option<Response>,
    /// Objects whose read failed for want of a conversion webhook.
    unreadable: HashSet<ObjectKey>,
}

#[derive(Clone)]
pub(super) struct LoggedWrite {
    pub key: ObjectKey,
    pub answer: Answer,
    pub is_hook: bool,
    /// helm writes only `crds/` and the namespace before it stores the release.
    pub precedes_release: bool,
    pub took: Duration,
}

#[derive(Clone)]
pub(super) enum Answer {
    Server(Box<Call>),
    /// The tool was told that the write succeeded. The row is skipped for this reason.
    Faked(Skip),
}

/// Tells which object a write is for. Objects with the same `generateName` share a key.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct ObjectKey(String);

/// Whether a webhook whose Service does not exist is disarmed too, or left to fail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Webhooks<'a> {
    DisarmAll,
    DisarmThoseWithService { assumed: &'a [Dependency] },
}

impl ObjectKey {
    fn new(collection: &str, name: Option<&str>, generate_name: Option<&str>) -> Self {
        let name = name.map_or_else(|| format!("{}*", generate_name.unwrap_or_default()), str::to_owned);
        Self(format!("{}/{name}", percent_decode_str(collection).decode_utf8_lossy()))
    }

    /// `None` if the row's kind is not served.
    pub async fn of_row(api: &Api, row: &Row) -> Result<Option<Self>, Fault> {
        let header = &row.manifest.header;
        let Resource { collection, served } = api.locate(header, &row.namespace).await?;
        Ok(served.then(|| Self::new(&collection, header.name(), header.generate_name())))
    }

    fn of_request(request: &Request) -> Self {
        if request.method != Method::POST {
            return Self(percent_decode_str(request.bare_path()).decode_utf8_lossy().into_owned());
        }
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let text = |key: &str| body["metadata"][key].as_str().filter(|text| !text.is_empty());
        Self::new(request.bare_path(), text("name"), text("generateName"))
    }
}

impl WriteLog {
    /// The write that decides about an object. A tool may try again, and one that succeeds has got over any refusal.
    pub fn last_relevant(&self, key: &ObjectKey, tool_succeeded: bool) -> Option<&LoggedWrite> {
        let is_refusal = |answer: &Answer| matches!(answer, Answer::Server(call) if !call.response.is_success());
        let mut writes = self.writes.iter().filter(|write| write.key == *key);
        writes.rfind(|write| !tool_succeeded || !is_refusal(&write.answer))
    }
}

impl<'a> Relay<'a> {
    pub fn new(session: &'a Session, webhooks: Webhooks<'a>) -> Self {
        Self { session, webhooks, log: Mutex::default(), hidden_suffix: None }
    }

    /// Runs `command` to its end. Dropping the future kills the command.
    pub async fn run(&self, command: &mut Command, namespace: &str, limit: Duration) -> Result<Captured, Fault> {
        let view = View {
            reader: self.session.tenant.as_ref().map(Tenant::actor),
            hidden_suffix: self.hidden_suffix.map(str::to_owned),
        };
        let mut server = RelayServer::start(self.session.api().clone(), view).await?;
        let dir =
            tempfile::tempdir_in(&self.session.testbed.dirs.scratch).doing("make a directory for a kubeconfig")?;
        let kubeconfig = dir.path().join("kubeconfig");
        server.write_kubeconfig(&kubeconfig, namespace)?;
        for (name, _) in std::env::vars_os() {
            if FOREIGN_SETTINGS.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.env("KUBECONFIG", kubeconfig).env("KUBECACHEDIR", dir.path());
        command.envs([("KUBERC", "off"), REDUCED_GO_GC]);
        let program = command.as_std().get_program().to_string_lossy().into_owned();
        let name = program.rsplit('/').next().unwrap_or_default();
        let captured = tokio::select! {
            captured = Process::capture(command, Instant::now() + limit) => captured.doing(format_args!("run {name}"))?,
            fault = self.serve(&mut server) => return Err(fault),
        };
        let Some(status) = captured.status else { return Err(Fault::timeout(format!("{name} did not end in time"))) };
        if let Some(shortage) = captured.shortage {
            return Err(shortage.fault().context(format_args!("{name} failed")));
        }
        // A tool that crashed or never called has said nothing about this version of Kubernetes.
        let when = match () {
            () if !server.was_called() => " before its first request",
            () if !matches!(status.code(), Some(0 | 1)) => "",
            () => return Ok(captured),
        };
        let errors = String::from_utf8_lossy(&captured.stderr);
        let cause = failure_line(&errors).map(|line| format!(": {line}")).unwrap_or_default();
        Err(Fault::exited(format!("{name} {}{when}{cause}", describe_exit(status))))
    }

    async fn serve(&self, server: &mut RelayServer) -> Fault {
        while let Some(event) = server.events.recv().await {
            match event {
                RelayEvent::Write(request, answer) => match self.write(request).await {
                    Ok(response) => drop(answer.send(response)),
                    Err(fault) => return fault,
                },
                RelayEvent::FailedRead(path, response, answer) => drop(answer.send(self.failed_read(path, response))),
                RelayEvent::Fault(fault) => return fault,
            }
        }
        Fault::bug("the relay has stopped")
    }

    /// An object that cannot be read for want of a conversion webhook is said to be absent, and its write is faked.
    fn failed_read(&self, path: String, response: Response) -> Response {
        if self.session.testbed.capabilities.runs_backends() || !needs_conversion(&response) {
            return response;
        }
        self.log.lock().unreadable.insert(ObjectKey::of_request(&Request::get(path)));
        let status =
            json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404});
        Response { status: StatusCode::NOT_FOUND, warnings: Vec::new(), raw: status.to_string().into() }
    }

    async fn write(&self, mut request: Request) -> Result<Response, Fault> {
        let began = Instant::now();
        let key = ObjectKey::of_request(&request);
        let is_secret = ResourcePath::of(request.bare_path()).is_some_and(|address| address.resource == "secrets");
        // The body may be protobuf.
        let head = &request.body[..request.body.len().min(256)];
        let is_release = is_secret && memchr::memmem::find(head, RELEASE_PREFIX.as_bytes()).is_some();
        request.is_private = is_release;
        let is_hook = memchr::memmem::find(&request.body, br#""helm.sh/hook":"#).is_some();
        if !self.session.testbed.capabilities.runs_containers() && disarm::is_about_webhooks(request.bare_path()) {
            request = self.disarm(request, is_hook).await?;
        }
        let is_unreadable = self.log.lock().unreadable.contains(&key);
        let sent = match is_unreadable {
            true => Err(StepError::Skipped(no_conversion())),
            false => self.session.call_for_tool(request.clone()).await,
        };
        let answer = match sent {
            Ok(call) => self.skip_reason(&call).await?.map_or(Answer::Server(Box::new(call)), Answer::Faked),
            Err(StepError::Skipped(reason)) => Answer::Faked(reason),
            Err(StepError::Fault(fault)) => return Err(fault),
            Err(StepError::Failed(_) | StepError::TimedOut) => {
                return Err(Fault::bug(format!("cannot relay {request}")));
            }
        };
        let response = match &answer {
            Answer::Server(call) => call.response.clone(),
            Answer::Faked(_) => self.fake_success(&request).await?,
        };
        if matches!(answer, Answer::Server(_)) && response.status == StatusCode::CREATED {
            if let Some(name) = key.0.strip_prefix(NAMESPACES).and_then(|rest| rest.strip_prefix('/'))
                && !name.contains('/')
            {
                self.session.namespace.prepare_other(&self.session.testbed, name).await?;
            }
            if is_release {
                self.log.lock().release = Some(response.clone());
            }
        }
        if request.method == Method::DELETE {
            if matches!(answer, Answer::Faked(_)) || !(response.is_success() || response.is_not_found()) {
                self.log.lock().undone_deletions.push((key, answer));
            }
        } else if !is_release && !request.is_dry_run() {
            let mut log = self.log.lock();
            let precedes_release = log.release.is_none();
            log.writes
                .push(LoggedWrite { key, answer, is_hook, precedes_release, took: began.elapsed() });
        }
        Ok(response)
    }

    async fn disarm(&self, request: Request, is_hook: bool) -> Result<Request, Fault> {
        let assumed = match self.webhooks {
            // A hook may come before its Service.
            Webhooks::DisarmThoseWithService { assumed } if !is_hook => assumed,
            _ => return Ok(disarm::rewrite(request, |_| true)),
        };
        let list = self.session.api().send(&Request::get("/api/v1/services").metadata_only()).await?.body();
        Ok(disarm::rewrite(request, |service| {
            let (namespace, name) = (&service["namespace"], &service["name"]);
            let mut existing = list["items"].as_array().into_iter().flatten().map(|one| &one["metadata"]);
            // A patch may name only what has changed.
            namespace.is_null()
                || name.is_null()
                || existing.any(|one| one["namespace"] == *namespace && one["name"] == *name)
                || name.as_str().is_some_and(|name| assumed.contains(&DependencyKind::Service.named(name)))
        }))
    }

    /// A skip, if the server refused only because a webhook has no backend.
    async fn skip_reason(&self, Call { request, response }: &Call) -> Result<Option<Skip>, Fault> {
        if self.session.testbed.capabilities.runs_backends() {
            return Ok(None);
        }
        if needs_conversion(response) {
            return Ok(Some(no_conversion()));
        }
        // The server adds a cause with no field when it leaves out the CEL rules of an invalid object.
        let mut causes = response.causes();
        causes.retain(|cause| cause.field.as_deref().is_some_and(|field| field != "<nil>"));
        let lacks_default =
            !causes.is_empty() && causes.iter().all(|cause| cause.reason.as_deref() == Some("FieldValueRequired"));
        let address = ResourcePath::of(request.bare_path()).filter(|address| lacks_default && address.is_custom());
        let Some(address) = address else { return Ok(None) };
        let api = self.session.api();
        let list = api.get(MUTATING_WEBHOOKS).await?.body();
        let namespace = Resource::item_in(NAMESPACES, address.namespace.unwrap_or("default"));
        let namespace = api.get(namespace).await?.body();
        let mut configurations = list["items"].as_array().into_iter().flatten();
        let webhook = configurations.find_map(|one| disarm::would_be_called(one, request, &namespace));
        let reason = |name| format!("it lacks a field that the webhook {name} may fill in: {response}");
        Ok(webhook.map(reason).map(not_exercised))
    }

    /// An answer with which the tool goes on to the next object.
    async fn fake_success(&self, request: &Request) -> Result<Response, Fault> {
        let is_whole = serde_json::from_slice::<Value>(&request.body).is_ok_and(|body| body["kind"].is_string());
        let raw = match request.method {
            Method::DELETE => json!({"apiVersion": "v1", "kind": "Status", "status": "Success"}).to_string().into(),
            _ if is_whole => request.body.clone(),
            _ => return self.session.api().get(request.bare_path()).await,
        };
        Ok(Response { status: StatusCode::OK, warnings: Vec::new(), raw })
    }
}
