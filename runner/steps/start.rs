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
    vital: bool,
    end: watch::Receiver<Option<String>>,
    _supervisor: AbortOnDropHandle<()>,
}

impl Started {
    pub fn death(&self) -> Option<Box<Miss>> {
        self.end.borrow().as_ref().filter(|_| self.vital).map(|how| self.with_log(format!("{} {how}", self.name)))
    }

    /// How a process that may end did so, and the end of its log.
    pub fn last_words(&self) -> Option<String> {
        let how = self.end.borrow().clone().filter(|_| !self.vital)?;
        Some(format!(
            "{} {how} in the background\n{}",
            self.name,
            Fault::new("").with_log(&self.log).log.unwrap_or_default()
        ))
    }

    pub async fn ended(&self) {
        let _ = self.end.clone().wait_for(|end| end.is_some() && self.vital).await;
    }

    fn with_log(&self, message: String) -> Box<Miss> {
        let answer = Fault::new("").with_log(&self.log).log.unwrap_or_default();
        Box::new(Miss {
            message,
            exchange: Some(Exchange { request: self.log.display().to_string(), answer }),
            ..Miss::default()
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

        command.env("TMPDIR", &folder);
        let started = self.supervise(&start.name, Some(&file_name_for(&start.name)), command, true)?;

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

    /// Keeps `command` running for as long as the session. If it is `vital`, its end fails the tests.
    pub(super) fn supervise(
        &mut self,
        name: &str,
        log: Option<&String>,
        mut command: tokio::process::Command,
        vital: bool,
    ) -> Result<Arc<Started>, Halt> {
        let log = log.map_or_else(|| "/dev/null".into(), |log| self.stage.folders.logs.join(format!("{log}.log")));
        let file = File::create(&log).and_then(|file| Ok((file.try_clone()?, file)));
        let (stdout, stderr) = file.doing(format_args!("write {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        let mut process =
            Process::spawn(&mut command).map_err(|cause| Miss::new(format!("cannot start it: {cause}")))?;
        let (ended, end) = watch::channel(None);
        let supervisor = tokio::spawn(async move {
            let how = process.wait().await.map_or_else(|cause| format!("was lost: {cause}"), describe_exit);
            ended.send_replace(Some(how));
            // What it started itself may go on.
            std::future::pending().await
        });
        let _supervisor = AbortOnDropHandle::new(supervisor);
        let started = Arc::new(Started { name: name.to_owned(), log, vital, end, _supervisor });
        self.processes.push(started.clone());
        Ok(started)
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
