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

use crate::{
    host::Backoff,
    model::{Fault, FaultContext, Shortage, Timeout},
    session::{Background, Launcher, StepError, StepState, Testbed},
};

/// As it is written, with a port by its name.
#[derive(Debug, Clone)]
pub enum Ready {
    Log(Regex),
    Port { name: String, path: Option<String> },
}

pub(super) enum Probe {
    Log(Regex),
    Open(SocketAddr),
    Get(SocketAddr, String),
}

pub(super) struct Launch {
    pub command: Command,
    pub probes: Vec<Probe>,
    pub timeout: Timeout,
}

impl Ready {
    pub(super) fn probe(&self, ports: &BTreeMap<String, u16>) -> Probe {
        match self {
            Self::Log(pattern) => Probe::Log(pattern.clone()),
            Self::Port { name, path: None } => Probe::Open(address_of(ports, name)),
            Self::Port { name, path: Some(path) } => Probe::Get(address_of(ports, name), path.clone()),
        }
    }
}

pub(super) fn address_of(ports: &BTreeMap<String, u16>, name: &str) -> SocketAddr {
    SocketAddr::from((Ipv4Addr::LOCALHOST, ports.get(name).copied().unwrap_or_default()))
}

#[async_trait]
impl Launcher for Launch {
    async fn launch(&self, process: &Background, testbed: &Testbed, state: &mut StepState) -> Result<(), StepError> {
        let earlier =
            fs::metadata(&process.log.path).map_or(0, |about| usize::try_from(about.len()).unwrap_or(usize::MAX));
        let tree = testbed.commands.logged(&self.command, &process.log.path).await;
        process.adopt(tree.map_err(|cause| StepError::cannot_start(&self.command, &cause))?);
        let mut backoff = Backoff::default();
        loop {
            let mut is_ready = true;
            for probe in &self.probes {
                is_ready = is_ready && probe.passes(&process.log.path, earlier).await?;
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

impl Probe {
    /// The first `earlier` bytes of the log are from before a restart.
    async fn passes(&self, log: &Path, earlier: usize) -> Result<bool, Fault> {
        match self {
            Self::Log(pattern) => {
                let all = fs::read(log).doing(format_args!("read {}", log.display()))?;
                Ok(pattern.is_match(&String::from_utf8_lossy(all.get(earlier..).unwrap_or_default())))
            }
            Self::Open(address) => is_open(*address).await,
            Self::Get(address, path) => get_succeeds(*address, path).await,
        }
    }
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
