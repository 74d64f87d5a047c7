//! Starts a controller's process and waits until it is ready: for `start`, and again for `restart`.

use std::{fs, net::Ipv4Addr, ops::Range, path::Path, time::Duration};

use async_trait::async_trait;
use regex::Regex;
use tokio::{net::TcpStream, process::Command};

use super::StepResult;
use crate::{
    host::{Backoff, LogPath, ProcessTree},
    model::{Fault, FaultContext, Shortage, Timeout},
    session::{Background, Launcher, StepError, StepState, Testbed},
};

const PROBE_LIMIT: Duration = Duration::from_secs(10);

pub(super) enum Readiness {
    Log(Regex),
    /// A port on the machine's loopback is open, or answers the request.
    Port(u16, Option<HttpProbe>),
}

pub struct HttpProbe {
    pub is_tls: bool,
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub passing: Range<u16>,
}

pub(super) struct Launch {
    pub command: Command,
    pub checks: Vec<Readiness>,
    pub timeout: Timeout,
    /// Whether the user has given it credentials, by which the audit log does not know it.
    pub is_anonymous: bool,
}

#[async_trait]
impl Launcher for Launch {
    async fn spawn(&self, log: &LogPath, testbed: &Testbed) -> StepResult<ProcessTree> {
        let tree = testbed.commands.logged(&self.command, &log.path).await;
        tree.map_err(|cause| StepError::cannot_start(&self.command, &cause))
    }

    async fn launch(&self, process: &Background, testbed: &Testbed, state: &mut StepState) -> StepResult {
        let log = &process.log.path;
        let earlier = fs::metadata(log).map_or(0, |about| usize::try_from(about.len()).unwrap_or(usize::MAX));
        process.adopt(self.spawn(&process.log, testbed).await?);
        let mut backoff = Backoff::default();
        loop {
            let mut is_ready = true;
            for check in &self.checks {
                is_ready = is_ready && check.passes(log, earlier).await?;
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

    fn is_known_by_readiness(&self) -> bool {
        !self.checks.is_empty() && !self.is_anonymous
    }

    fn timeout(&self) -> Timeout {
        self.timeout
    }
}

impl Readiness {
    /// The first `earlier` bytes of the log are from before a restart.
    async fn passes(&self, log: &Path, earlier: usize) -> Result<bool, Fault> {
        match self {
            Self::Log(pattern) => {
                let all = fs::read(log).doing(format_args!("read {}", log.display()))?;
                Ok(pattern.is_match(&String::from_utf8_lossy(all.get(earlier..).unwrap_or_default())))
            }
            Self::Port(port, None) => {
                Ok(unless_shortage(TcpStream::connect((Ipv4Addr::LOCALHOST, *port)).await)?.is_some())
            }
            Self::Port(port, Some(HttpProbe { is_tls, path, headers, passing })) => {
                let (scheme, path) = (if *is_tls { "https" } else { "http" }, path.strip_prefix('/').unwrap_or(path));
                // A kubelet checks no certificate either.
                let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
                let client = client.redirect(reqwest::redirect::Policy::none()).timeout(PROBE_LIMIT).build();
                let request = client.doing("probe a process")?.get(format!("{scheme}://127.0.0.1:{port}/{path}"));
                let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
                Ok(unless_shortage(request.send().await)?
                    .is_some_and(|response| passing.contains(&response.status().as_u16())))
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
