//! Starts a controller's process and waits until it is ready: for `start`, and again for `restart`.

use std::{
    collections::BTreeMap,
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::Path,
};

use async_trait::async_trait;
use bytes::Bytes;
use http_body_util::Empty;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use regex::Regex;
use tokio::{net::TcpStream, process::Command};

use super::StepResult;
use crate::{
    host::Backoff,
    model::{Fault, FaultContext, Shortage, Timeout},
    session::{Background, Launcher, StepError, StepState, Testbed},
};

#[derive(Clone)]
pub enum ReadyCheck {
    Log(Regex),
    Port { name: String, path: Option<String> },
}

pub(super) struct Launch {
    pub command: Command,
    pub ports: BTreeMap<String, u16>,
    pub checks: Vec<ReadyCheck>,
    pub timeout: Timeout,
}

pub(super) fn address_of(ports: &BTreeMap<String, u16>, name: &str) -> SocketAddr {
    SocketAddr::from((Ipv4Addr::LOCALHOST, ports.get(name).copied().unwrap_or_default()))
}

#[async_trait]
impl Launcher for Launch {
    async fn launch(&self, process: &Background, testbed: &Testbed, state: &mut StepState) -> StepResult {
        let log = &process.log.path;
        let earlier = fs::metadata(log).map_or(0, |about| usize::try_from(about.len()).unwrap_or(usize::MAX));
        let tree = testbed.commands.logged(&self.command, log).await;
        process.adopt(tree.map_err(|cause| StepError::cannot_start(&self.command, &cause))?);
        let mut backoff = Backoff::default();
        loop {
            let mut is_ready = true;
            for check in &self.checks {
                is_ready = is_ready && self.passes(check, log, earlier).await?;
            }
            if let Some(death) = process.death() {
                return Err(death.into());
            }
            if is_ready {
                return Ok(());
            }
            state.last_failure = Some(process.failure("it is not ready"));
            backoff.pause().await;
        }
    }

    fn timeout(&self) -> Timeout {
        self.timeout
    }
}

impl Launch {
    /// The first `earlier` bytes of the log are from before a restart.
    async fn passes(&self, check: &ReadyCheck, log: &Path, earlier: usize) -> Result<bool, Fault> {
        match check {
            ReadyCheck::Log(pattern) => {
                let all = fs::read(log).doing(format_args!("read {}", log.display()))?;
                Ok(pattern.is_match(&String::from_utf8_lossy(all.get(earlier..).unwrap_or_default())))
            }
            ReadyCheck::Port { name, path: None } => {
                Ok(unless_shortage(TcpStream::connect(address_of(&self.ports, name)).await)?.is_some())
            }
            ReadyCheck::Port { name, path: Some(path) } => {
                let path = path.strip_prefix('/').unwrap_or(path);
                let url = format!("http://{}/{path}", address_of(&self.ports, name));
                let Ok(uri) = url.parse() else { return Ok(false) };
                let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
                Ok(unless_shortage(client.get(uri).await)?.is_some_and(|response| response.status().is_success()))
            }
        }
    }
}

/// A probe that fails means "not ready", unless the machine lacked the resources to make it.
fn unless_shortage<T>(probe: Result<T, impl std::error::Error + 'static>) -> Result<Option<T>, Fault> {
    match probe.as_ref().err().and_then(|cause| Shortage::from_error(cause)) {
        Some(shortage) => Err(shortage.fault()),
        None => Ok(probe.ok()),
    }
}
