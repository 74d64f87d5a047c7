//! The `start` step: a controller under test, as a local process.

use std::{
    collections::BTreeMap,
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    sync::Arc,
};

use bytes::Bytes;
use http_body_util::Empty;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::{Command, webhook};
use crate::{
    api::{Request, Resource},
    cluster::pki::Authority,
    host::{Backoff, free_port, write_private},
    model::{Doing, Fault, Shortage},
    session::{Background, Halt, Miss, NAMESPACES, Session, StepState},
};

/// Where controller-runtime looks, under TMPDIR.
const CERTIFICATES: &str = "k8s-webhook-server/serving-certs";
const TOKEN_SECONDS: u64 = 24 * 3600;

#[derive(Debug, Clone)]
pub struct Start {
    pub name: String,
    pub command: Command,
    pub service_account: Option<ServiceAccount>,
    pub ports: Vec<String>,
    pub ready: Option<Ready>,
    pub webhook_port: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Ready {
    Log(Regex),
    Port { name: String, path: Option<String> },
}

#[derive(Debug, Clone)]
pub struct ServiceAccount {
    pub namespace: String,
    pub name: String,
}

/// The free port that each name was given.
#[derive(Serialize)]
struct Ports<'a>(BTreeMap<&'a str, u16>);

impl Start {
    /// Gives `{ports, certs}`.
    pub(super) async fn run(&self, session: &mut Session, state: &mut StepState) -> Result<Arc<Value>, Halt> {
        state.activity = format!("start {}", self.name);
        let ports = Ports::choose(&self.ports)?;
        let dir = tempfile::tempdir_in(&session.testbed.dirs.scratch)
            .doing("make a directory for the controller")?
            .keep();
        let certs = dir.join(CERTIFICATES);
        let authority = write_certificates(&certs)?;

        let saved = json!({"ports": ports, "certs": certs.to_string_lossy()});
        let scope = session
            .scope
            .clone()
            .with("ports", saved["ports"].clone())
            .with("certs", saved["certs"].clone());
        let mut command = self.command.prepare(session, &scope)?;
        command.env("TMPDIR", &dir);
        if let Some(account) = &self.service_account {
            let kubeconfig = dir.join("kubeconfig");
            let token = account.token(session).await?;
            session.api().access.with_token(&token).write(&kubeconfig, &account.namespace)?;
            command.env("KUBECONFIG", kubeconfig).env("NAMESPACE", &account.namespace);
        }
        if let Some(port) = &self.webhook_port {
            webhook::redirect_all(session, state, ports.address(port), &authority.identity().certificate).await?;
        }

        let log = session.testbed.dirs.logs.new_log(&self.name);
        let tree = session.testbed.commands.logged(&command, &log).await;
        let tree = tree.map_err(|cause| Halt::cannot_start(&command, &cause))?;
        let process = session.processes.add(Background { name: self.name.clone(), log, vital: true, tree });
        let mut backoff = Backoff::default();
        loop {
            let is_ready = self.is_ready(&process, &ports).await?;
            if let Some(death) = process.death() {
                return Err(death.into());
            }
            if is_ready {
                return Ok(Arc::new(saved));
            }
            state.last_miss = Some(process.miss("it is not ready"));
            backoff.pause().await;
        }
    }

    async fn is_ready(&self, process: &Background, ports: &Ports<'_>) -> Result<bool, Fault> {
        let as_asked = match &self.ready {
            None => true,
            Some(Ready::Log(pattern)) => {
                let log = fs::read(&process.log).doing(format_args!("read {}", process.log.display()))?;
                pattern.is_match(&String::from_utf8_lossy(&log))
            }
            Some(Ready::Port { name, path: None }) => is_open(ports.address(name)).await?,
            Some(Ready::Port { name, path: Some(path) }) => get_succeeds(ports.address(name), path).await?,
        };
        match &self.webhook_port {
            Some(name) if as_asked => is_open(ports.address(name)).await,
            _ => Ok(as_asked),
        }
    }
}

impl ServiceAccount {
    async fn token(&self, session: &Session) -> Result<String, Halt> {
        #[derive(Deserialize)]
        struct TokenRequest {
            status: Issued,
        }
        #[derive(Deserialize)]
        struct Issued {
            token: String,
        }
        let Self { namespace, name } = self;
        let accounts = format!("{}/serviceaccounts", Resource::item_in(NAMESPACES, namespace));
        let path = format!("{}/token", Resource::item_in(&accounts, name));
        let call = session
            .call(Request::post(path, &json!({"spec": {"expirationSeconds": TOKEN_SECONDS}})))
            .await?;
        Miss::unless_success(&call).map_err(|miss| miss.context(format_args!("no token for {namespace}/{name}")))?;
        Ok(call.response.decode::<TokenRequest>("read a token")?.status.token)
    }
}

impl<'a> Ports<'a> {
    fn choose(names: &'a [String]) -> Result<Self, Fault> {
        names
            .iter()
            .map(|name| Ok((name.as_str(), free_port()?)))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    fn address(&self, name: &str) -> SocketAddr {
        SocketAddr::from((Ipv4Addr::LOCALHOST, self.0.get(name).copied().unwrap_or_default()))
    }
}

/// Gives the authority that signed them.
fn write_certificates(dir: &Path) -> Result<Authority, Fault> {
    fs::create_dir_all(dir).doing("make a directory for the certificates")?;
    let authority = Authority::new("kubematrix controller")?;
    let identity = authority.server("controller", &["127.0.0.1", "localhost"])?;
    write_private(&dir.join("tls.crt"), identity.certificate.as_bytes())?;
    write_private(&dir.join("tls.key"), identity.key.as_bytes())?;
    Ok(authority)
}

async fn is_open(address: SocketAddr) -> Result<bool, Fault> {
    Ok(unless_short(TcpStream::connect(address).await)?.is_some())
}

async fn get_succeeds(address: SocketAddr, path: &str) -> Result<bool, Fault> {
    let path = if path.starts_with('/') { path.to_owned() } else { format!("/{path}") };
    let uri = http::Uri::builder()
        .scheme("http")
        .authority(address.to_string())
        .path_and_query(path)
        .build();
    let Ok(uri) = uri else { return Ok(false) };
    let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
    Ok(unless_short(client.get(uri).await)?.is_some_and(|response| response.status().is_success()))
}

/// A probe that fails means "not ready", unless the runner could not even make it.
fn unless_short<T>(probe: Result<T, impl std::error::Error + 'static>) -> Result<Option<T>, Fault> {
    match probe.as_ref().err().and_then(|cause| Shortage::behind(cause)) {
        Some(shortage) => Err(shortage.fault()),
        None => Ok(probe.ok()),
    }
}
