//! The `start` step: a controller under test, as a local process.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    process::Stdio,
    sync::Arc,
};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    sync::watch,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Session,
    miss::{Halt, Miss},
    namespace::NAMESPACES,
};
use crate::{
    api::{Request, Resource},
    cluster::pki::Authority,
    fault::{Doing, Fault},
    host::{Backoff, Process, describe_exit, file_name_for, free_port, write_private},
    results::Exchange,
    suite::{Ready, Start},
};

/// Where controller-runtime looks, under TMPDIR.
const CERTIFICATES: &str = "k8s-webhook-server/serving-certs";
const TOKEN_SECONDS: u64 = 24 * 3600;

/// A process that runs until the last session that knows it ends.
pub(super) struct Started {
    name: String,
    log: PathBuf,
    end: watch::Receiver<Option<String>>,
    _supervisor: AbortOnDropHandle<()>,
}

impl Started {
    pub fn death(&self) -> Option<Box<Miss>> {
        self.end.borrow().as_ref().map(|how| self.with_log(format!("{} {how}", self.name)))
    }

    pub async fn ended(&self) {
        let _ = self.end.clone().wait_for(Option::is_some).await;
    }

    fn with_log(&self, message: String) -> Box<Miss> {
        let answer = Fault::new("").with_log(&self.log).log.unwrap_or_default();
        Box::new(Miss {
            message,
            exchange: Some(Exchange { request: self.log.display().to_string(), answer }),
            differences: Vec::new(),
        })
    }
}

impl Session {
    /// Gives `{ports, certs}`.
    pub(super) async fn start(&mut self, start: &Start) -> Result<Arc<Value>, Halt> {
        self.doing = format!("start {}", start.name);
        let ports = start.ports.iter().map(|name| Ok((name.as_str(), free_port()?)));
        let ports: BTreeMap<&str, u16> = ports.collect::<Result<_, Fault>>()?;
        let folder =
            tempfile::tempdir_in(&self.stage.folders.scratch).doing("make a folder for the controller")?.keep();
        let certs = folder.join(CERTIFICATES);
        fs::create_dir_all(&certs).doing("make a folder for the certificates")?;
        let authority = Authority::new("kubematrix controller")?;
        let identity = authority.server("controller", &["127.0.0.1", "localhost"])?;
        write_private(&certs.join("tls.crt"), identity.certificate.as_bytes())?;
        write_private(&certs.join("tls.key"), identity.key.as_bytes())?;

        let own = json!({"ports": ports, "certs": certs.to_string_lossy()});
        let scope = self.scope.clone().with("ports", own["ports"].clone()).with("certs", own["certs"].clone());
        let (mut command, _) = self.prepare(&start.command, &scope)?;
        if let Some((namespace, name)) = &start.service_account {
            let kubeconfig = folder.join("kubeconfig");
            let token = self.token(namespace, name).await?;
            self.stage.api().access.with_token(&token).write(&kubeconfig, namespace)?;
            command.env("KUBECONFIG", kubeconfig).env("NAMESPACE", namespace);
        }
        let address =
            |name: &str| SocketAddr::from((Ipv4Addr::LOCALHOST, ports.get(name).copied().unwrap_or_default()));
        if let Some(port) = &start.webhook_port {
            self.redirect_webhooks(address(port), &authority.identity().certificate).await?;
        }

        let log = self.stage.folders.logs.join(format!("{}.log", file_name_for(&start.name)));
        let file = File::create(&log).and_then(|file| Ok((file.try_clone()?, file)));
        let (stdout, stderr) = file.doing(format_args!("write {}", log.display()))?;
        command.env("TMPDIR", &folder).stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        let mut process =
            Process::spawn(&mut command).map_err(|cause| Miss::new(format!("cannot start it: {cause}")))?;
        let (ended, end) = watch::channel(None);
        let supervisor = tokio::spawn(async move {
            let how = process.wait().await.map_or_else(|cause| format!("was lost: {cause}"), describe_exit);
            ended.send_replace(Some(how));
        });
        let started =
            Arc::new(Started { name: start.name.clone(), log, end, _supervisor: AbortOnDropHandle::new(supervisor) });
        self.processes.push(started.clone());

        let mut backoff = Backoff::default();
        loop {
            let mut ready = match &start.ready {
                None => true,
                Some(Ready::Log(pattern)) => {
                    fs::read(&started.log).is_ok_and(|log| pattern.is_match(&String::from_utf8_lossy(&log)))
                }
                Some(Ready::Port { name, path }) => answers(address(name), path.as_deref()).await.is_some(),
            };
            if let Some(port) = &start.webhook_port {
                ready &= answers(address(port), None).await.is_some();
            }
            if let Some(death) = started.death() {
                return Err(death.into());
            }
            if ready {
                return Ok(Arc::new(own));
            }
            self.last_miss = Some(started.with_log("it is not ready".into()));
            backoff.pause().await;
        }
    }

    async fn token(&mut self, namespace: &str, name: &str) -> Result<String, Halt> {
        #[derive(Deserialize)]
        struct TokenRequest {
            status: Issued,
        }
        #[derive(Deserialize)]
        struct Issued {
            token: String,
        }
        let account = Resource::item_in(&format!("{}/serviceaccounts", Resource::item_in(NAMESPACES, namespace)), name);
        let request = Request::post(format!("{account}/token"), &json!({"spec": {"expirationSeconds": TOKEN_SECONDS}}));
        let response = self.send(&request).await?;
        if !response.is_success() {
            return Err(Miss::new(format!("no token for {namespace}/{name}: got {response}"))
                .seen_in(&request, &response)
                .into());
        }
        Ok(response.decode::<TokenRequest>("read a token")?.status.token)
    }
}

/// Whether the port is open and, given a path, answers a GET of it with a 2xx.
async fn answers(address: SocketAddr, path: Option<&str>) -> Option<()> {
    let mut stream = TcpStream::connect(address).await.ok()?;
    let Some(path) = path else { return Some(()) };
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).await.ok()?;
    let status = BufReader::new(stream).lines().next_line().await.ok()??;
    status.split(' ').nth(1)?.starts_with('2').then_some(())
}
