//! Stands between kubectl or helm and the cluster. It keeps the answer to each write, holds the tool to the write policy
//! of an existing cluster, and keeps what does not run from failing the install.

pub mod disarm;
mod server;

use std::{collections::HashSet, time::Duration};

use http::{Method, StatusCode};
use parking_lot::{Mutex, MutexGuard};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::process::Command;

use self::server::{Incident, Server};
use super::{
    Dependency, Row,
    dependency::Kind,
    not_exercised::{needs_conversion, no_conversion, not_exercised},
};
use crate::{
    api::{Address, Api, Call, Request, Resource, Response},
    host::{Captured, Instant, LAZY_GO_COLLECTOR, Process, describe_exit, failure_line},
    judge::Skip,
    model::{Fault, FaultContext},
    session::{NAMESPACES, Session, StepError},
};

/// Of the Secrets in which helm keeps releases.
const RELEASE_PREFIX: &str = "sh.helm.release.v1.";
/// They would take a tool to another cluster, or make it act as someone else.
const FOREIGN_SETTINGS: [&str; 5] =
    ["HELM_KUBE", "HELM_NAMESPACE", "HELM_DRIVER", "KUBERNETES_MASTER", "POD_NAMESPACE"];

pub(super) struct Relay<'a> {
    session: &'a Session,
    log: Mutex<Log>,
}

#[derive(Default)]
pub(super) struct Log {
    pub writes: Vec<Write>,
    /// The Secret in which helm has stored the new release.
    pub release: Option<Response>,
    unreadable: HashSet<Key>,
}

#[derive(Clone)]
pub(super) struct Write {
    pub key: Key,
    pub answer: Answer,
    pub is_hook: bool,
    /// helm writes only `crds/` and the namespace before it stores the release.
    pub precedes_release: bool,
    pub took: Duration,
}

#[derive(Clone)]
pub(super) enum Answer {
    Server(Box<Call>),
    /// The tool was told that it succeeded. The row is skipped for this reason.
    Pretended(Skip),
}

/// Tells which object a write is for. Those with one `generateName` have the same.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Key(String);

/// Whether to spare the tool a webhook whose Service does not exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Webhooks<'a> {
    DisarmAll,
    DisarmThoseWithService { assumed: &'a [Dependency] },
}

pub(super) enum Ended<T> {
    Exited(Captured),
    /// The tool was killed, because its watcher gave this.
    Aborted(T),
}

impl Key {
    fn new(collection: &str, name: Option<&str>, generate_name: Option<&str>) -> Self {
        let name = name.map_or_else(|| format!("{}*", generate_name.unwrap_or_default()), str::to_owned);
        Self(format!("{}/{name}", percent_decode_str(collection).decode_utf8_lossy()))
    }

    /// `None` if its kind is not served.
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

impl Write {
    pub fn accepted(&self) -> Option<&Call> {
        match &self.answer {
            Answer::Server(call) if call.response.is_success() => Some(call),
            _ => None,
        }
    }
}

impl Log {
    /// The write that decides about an object. A tool may try again, and one that succeeds has got over any refusal.
    pub fn decisive(&self, key: &Key, tool_succeeded: bool) -> Option<&Write> {
        let counts = |write: &&Write| {
            !tool_succeeded || write.accepted().is_some() || matches!(write.answer, Answer::Pretended(_))
        };
        self.writes.iter().filter(|write| write.key == *key).rfind(counts)
    }
}

impl<'a> Relay<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, log: Mutex::default() }
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock()
    }

    pub fn into_log(self) -> Log {
        self.log.into_inner()
    }

    /// Runs `command` to its end, or until `watcher` gives something.
    pub async fn run<T>(
        &self,
        command: &mut Command,
        namespace: &str,
        webhooks: Webhooks<'_>,
        limit: Duration,
        watcher: impl Future<Output = Result<T, Fault>>,
    ) -> Result<Ended<T>, Fault> {
        let mut server = Server::start(self.session.api().clone()).await?;
        let dir =
            tempfile::tempdir_in(&self.session.testbed.dirs.scratch).doing("make a directory for a kubeconfig")?;
        let kubeconfig = dir.path().join("kubeconfig");
        server.write_kubeconfig(&kubeconfig, namespace)?;
        for (name, _) in std::env::vars_os() {
            if FOREIGN_SETTINGS.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command
            .env("KUBECONFIG", kubeconfig)
            .env("KUBECACHEDIR", dir.path())
            .env("KUBERC", "off")
            .envs([LAZY_GO_COLLECTOR]);
        let program = command.as_std().get_program().to_string_lossy().into_owned();
        let name = program.rsplit('/').next().unwrap_or_default();
        let captured = tokio::select! {
            captured = Process::capture(command, Instant::now() + limit) => captured.doing(format_args!("run {name}"))?,
            fault = self.serve(&mut server, webhooks) => return Err(fault),
            stop = watcher => return stop.map(Ended::Aborted),
        };
        let Some(status) = captured.status else { return Err(Fault::timeout(format!("{name} did not end in time"))) };
        if let Some(shortage) = captured.shortage {
            return Err(shortage.fault().context(format_args!("{name} failed")));
        }
        // It has then said nothing about this version of Kubernetes.
        let when = match () {
            () if !server.was_called() => " before its first request",
            () if !matches!(status.code(), Some(0 | 1)) => "",
            () => return Ok(Ended::Exited(captured)),
        };
        let errors = String::from_utf8_lossy(&captured.stderr);
        let cause = failure_line(&errors).map(|line| format!(": {line}")).unwrap_or_default();
        Err(Fault::exited(format!("{name} {}{when}{cause}", describe_exit(status))))
    }

    async fn serve(&self, server: &mut Server, webhooks: Webhooks<'_>) -> Fault {
        loop {
            match server.incidents.recv().await {
                Some(Incident::Write(request, answer)) => match self.write(request, webhooks).await {
                    Ok(response) => drop(answer.send(response)),
                    Err(fault) => return fault,
                },
                Some(Incident::FailedRead(path, response, answer)) => {
                    drop(answer.send(self.failed_read(path, response)))
                }
                Some(Incident::Fault(fault)) => return fault,
                None => return Fault::bug("the relay has stopped"),
            }
        }
    }

    /// An object that cannot be read for want of a conversion webhook is said to be absent, and its write is pretended.
    fn failed_read(&self, path: String, response: Response) -> Response {
        if self.session.testbed.capabilities.runs_backends() || !needs_conversion(&response) {
            return response;
        }
        self.log().unreadable.insert(Key::of_request(&Request::get(path)));
        let status =
            json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404});
        Response { status: StatusCode::NOT_FOUND, warnings: Vec::new(), raw: status.to_string().into() }
    }

    async fn write(&self, mut request: Request, webhooks: Webhooks<'_>) -> Result<Response, Fault> {
        let began = Instant::now();
        let key = Key::of_request(&request);
        let is_secret = Address::of(request.bare_path()).is_some_and(|address| address.resource == "secrets");
        // It may be protobuf.
        let head = &request.body[..request.body.len().min(256)];
        let is_release = is_secret && memchr::memmem::find(head, RELEASE_PREFIX.as_bytes()).is_some();
        request.is_private = is_release;
        let is_hook = memchr::memmem::find(&request.body, br#""helm.sh/hook":"#).is_some();
        if !self.session.testbed.capabilities.runs_containers() && disarm::is_about_webhooks(request.bare_path()) {
            // A hook may come before its Service.
            let (services, assumed) = match webhooks {
                Webhooks::DisarmThoseWithService { assumed } if !is_hook => (Some(self.services().await?), assumed),
                _ => (None, &[][..]),
            };
            let has_backend = |service: &Value| {
                let id = [&service["namespace"], &service["name"]].map(Value::to_string);
                // A patch may name only what has changed.
                services.as_ref().is_none_or(|all| all.contains(&id) || id.contains(&"null".to_owned()))
                    || service["name"].as_str().is_some_and(|name| assumed.contains(&Kind::Service.named(name)))
            };
            request = disarm::rewrite(request, has_backend);
        }
        let is_unreadable = self.log().unreadable.contains(&key);
        let sent = if is_unreadable {
            Err(StepError::Skipped(no_conversion()))
        } else {
            self.session.call_for_tool(request.clone()).await
        };
        let answer = match sent {
            Ok(call) => self.excuse(&call).await?.map_or(Answer::Server(Box::new(call)), Answer::Pretended),
            Err(StepError::Skipped(reason)) => Answer::Pretended(reason),
            Err(StepError::Fault(fault)) => return Err(fault),
            Err(StepError::Failed(_) | StepError::TimedOut) => {
                return Err(Fault::bug(format!("cannot relay {request}")));
            }
        };
        let response = match &answer {
            Answer::Server(call) => call.response.clone(),
            Answer::Pretended(_) => self.pretend(&request).await?,
        };
        if matches!(answer, Answer::Server(_)) && response.status == StatusCode::CREATED {
            if let Some(name) = key.0.strip_prefix(NAMESPACES).and_then(|rest| rest.strip_prefix('/'))
                && !name.contains('/')
            {
                self.session.namespace.prepare_other(&self.session.testbed, name).await?;
            }
            if is_release {
                self.log().release = Some(response.clone());
            }
        }
        if !is_release && request.method != Method::DELETE && !request.is_dry_run() {
            let precedes_release = self.log().release.is_none();
            self.log()
                .writes
                .push(Write { key, answer, is_hook, precedes_release, took: began.elapsed() });
        }
        Ok(response)
    }

    /// Each as the JSON of its namespace and name.
    async fn services(&self) -> Result<HashSet<[String; 2]>, Fault> {
        let list = Request::get("/api/v1/services").metadata_only();
        let list = self.session.api().send(&list).await?.body();
        let id = |service: &Value| ["namespace", "name"].map(|key| service["metadata"][key].to_string());
        Ok(list["items"].as_array().into_iter().flatten().map(id).collect())
    }

    /// Why a refusal is the doing of a backend that does not run, if it is.
    async fn excuse(&self, Call { request, response }: &Call) -> Result<Option<Skip>, Fault> {
        if self.session.testbed.capabilities.runs_backends() {
            return Ok(None);
        }
        if needs_conversion(response) {
            return Ok(Some(no_conversion()));
        }
        // The server adds a cause with no field when it leaves out the CEL rules of an invalid object.
        let causes = response
            .causes()
            .into_iter()
            .filter(|cause| cause.field.as_deref().is_some_and(|field| field != "<nil>"));
        let reasons: Vec<_> = causes.map(|cause| cause.reason.unwrap_or_default()).collect();
        let lacks_default = !reasons.is_empty() && reasons.iter().all(|reason| reason == "FieldValueRequired");
        let Some(address) = Address::of(request.bare_path()).filter(|address| lacks_default && address.is_custom())
        else {
            return Ok(None);
        };
        let list = Request::get("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations");
        let list = self.session.api().send(&list).await?.body();
        let namespace = Request::get(Resource::item_in(NAMESPACES, address.namespace.unwrap_or("default")));
        let namespace = self.session.api().send(&namespace).await?.body();
        let mut configurations = list["items"].as_array().into_iter().flatten();
        let webhook =
            configurations.find_map(|configuration| disarm::would_be_called(configuration, request, &namespace));
        Ok(webhook.map(|name| {
            not_exercised(format_args!("it lacks a field that the webhook {name} may fill in: {response}"))
        }))
    }

    /// An answer with which the tool goes on to the next object.
    async fn pretend(&self, request: &Request) -> Result<Response, Fault> {
        let is_whole = serde_json::from_slice::<Value>(&request.body).is_ok_and(|body| body["kind"].is_string());
        let raw = match request.method {
            Method::DELETE => json!({"apiVersion": "v1", "kind": "Status", "status": "Success"}).to_string().into(),
            _ if is_whole => request.body.clone(),
            _ => return self.session.api().get(request.bare_path()).await,
        };
        Ok(Response { status: StatusCode::OK, warnings: Vec::new(), raw })
    }
}
