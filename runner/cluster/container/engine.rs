//! Docker or Podman, through its command line.

use std::{env, ffi::OsStr, path::Path, time::Duration};

use derive_more::Display;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::{
    cluster::Image,
    host::{find_program, run_tool},
    model::{Fault, Version},
};

const LIMIT: Duration = Duration::from_secs(120);
const TRANSFER_LIMIT: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum Runtime {
    Docker,
    Podman,
}

/// An engine that answers.
#[derive(Debug, Clone, Display)]
#[display("{runtime} {version}, cgroup v{}", if *cgroup_v2 { 2 } else { 1 })]
pub struct ContainerEngine {
    pub runtime: Runtime,
    pub version: String,
    pub cgroup_v2: bool,
}

impl Runtime {
    pub fn command(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(self.to_string());
        command.args(arguments);
        command
    }

    /// Returns the command's output.
    pub async fn run(self, arguments: &[&str]) -> Result<String, Fault> {
        run_tool(&mut self.command(arguments), LIMIT).await
    }

    pub async fn lines(self, arguments: &[&str]) -> Result<Vec<String>, Fault> {
        let output = self.run(arguments).await?;
        Ok(output.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect())
    }

    /// Refuses a remote engine, since a cluster's ports are published on its engine's loopback only.
    async fn check_local(self) -> Result<(), Fault> {
        let (origin, endpoint) = match env::var("DOCKER_HOST") {
            Ok(host) if !host.is_empty() => ("DOCKER_HOST", host),
            _ if self == Self::Docker => {
                let inspect = ["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"];
                ("the host of Docker's current context", self.run(&inspect).await.unwrap_or_default())
            }
            _ => return Ok(()),
        };
        match url::Url::parse(endpoint.trim()).ok().as_ref().and_then(url::Url::host_str) {
            None | Some("" | "localhost" | "127.0.0.1" | "[::1]") => Ok(()),
            Some(host) => Err(Fault::unavailable(format!(
                "{origin} is {host}, but a cluster's ports are published on its engine's loopback only; \
                 use an engine on this machine"
            ))),
        }
    }

    async fn probe(self) -> Result<ContainerEngine, String> {
        if find_program(&self.to_string()).is_none() {
            return Err(format!("{self} is not installed"));
        }
        let format = match self {
            Self::Docker => "{{.CgroupVersion}} {{.ServerVersion}}",
            Self::Podman => "{{.Host.CgroupsVersion}} {{.Version.Version}}",
        };
        let answer = self.run(&["info", "--format", format]).await.map_err(|fault| fault.message)?;
        let (cgroups, version) = answer.trim().split_once(' ').ok_or_else(|| format!("{self} does not answer"))?;
        Ok(ContainerEngine { runtime: self, version: version.to_owned(), cgroup_v2: cgroups.ends_with('2') })
    }
}

impl ContainerEngine {
    /// The first of `candidates` that answers.
    pub async fn find(candidates: &[Runtime]) -> Result<Self, Fault> {
        let mut causes = Vec::new();
        for runtime in candidates {
            runtime.check_local().await?;
            match runtime.probe().await {
                Ok(engine) => return Ok(engine),
                Err(cause) => causes.push(cause),
            }
        }
        Err(Fault::unavailable(format!(
            "no container engine works ({}); install or start Docker or Podman, and let this user use it, \
             or use --provider native",
            causes.join("; ")
        )))
    }

    /// Refuses a version whose kubelet cannot run under this host's cgroups.
    pub fn check_cgroups(&self, version: Version, supports_v2: bool, oldest_for_v2: &str) -> Result<(), Fault> {
        let remedy = match self.cgroup_v2 {
            true if !supports_v2 => format!("is too old for this host's cgroup v2; use {oldest_for_v2} or later"),
            false if !version.before(35) => "no longer runs on this host's cgroup v1; use 1.34 or earlier".into(),
            _ => return Ok(()),
        };
        Err(Fault::unavailable(format!("Kubernetes {version} {remedy}, or use --provider native")))
    }

    pub async fn has_image(&self, image: &Image) -> bool {
        let inspect = ["image", "inspect", "--format", "{{.Id}}", image.as_str()];
        self.runtime.run(&inspect).await.is_ok()
    }

    /// `key` is the part of matrix.yaml in which another image can be named.
    pub async fn pull(&self, image: &Image, key: &str) -> Result<(), Fault> {
        let pulled = run_tool(&mut self.runtime.command(["pull", image.as_str()]), TRANSFER_LIMIT).await;
        let remedy = format!("check the network, or set `{key}.registry` or `{key}.image` in matrix.yaml");
        pulled.map(drop).map_err(|fault| fault.remedy(remedy))
    }

    /// With its containerd store, Docker would save the index of every platform and the layers of one, which no node can
    /// import. A Docker before 28 cannot be told the platform.
    pub async fn save(&self, image: &Image, archive: &Path) -> Result<(), Fault> {
        let save = async |flags: &[&str]| {
            let _ = std::fs::remove_file(archive);
            let mut save = self.runtime.command(["save"]);
            save.args(flags).arg("--output").arg(archive).arg(image.as_str());
            run_tool(&mut save, TRANSFER_LIMIT).await.map(drop)
        };
        let inspect = ["image", "inspect", "--format", "{{.Os}}/{{.Architecture}}", image.as_str()];
        if self.runtime == Runtime::Docker
            && let Ok(platform) = self.runtime.run(&inspect).await
            && save(&["--platform", platform.trim()]).await.is_ok()
        {
            return Ok(());
        }
        save(&[]).await
    }
}
