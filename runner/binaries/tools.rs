//! kind, helm and kubectl: the user's own if it will do, or else one to fetch.

use std::{path::Path, time::Duration};

use serde::Deserialize;
use tokio::process::Command;

use super::{Program, Resolver, SourceSpec, Tool, lock::Lock, source_spec::RemoteKind};
use crate::{
    host::{find_program, run_tool},
    model::{Fault, Minor, ServerVersion, Version},
};

const KUBECTL: &str = "kubernetes-client";

impl Resolver<'_> {
    pub async fn kind(&mut self) -> Result<Tool, Fault> {
        self.any(Program::Kind, "kubernetes-kind").await
    }

    pub async fn helm(&mut self) -> Result<Tool, Fault> {
        self.any(Program::Helm, "kubernetes-helm").await
    }

    /// Within one minor of `server`, as kubectl's skew policy asks; or any, for work with no server.
    pub async fn kubectl(&mut self, server: Option<Minor>) -> Result<Tool, Fault> {
        let Some(server) = server else { return self.any(Program::Kubectl, KUBECTL).await };
        if let Some(path) = find_program(Program::Kubectl.name())
            && minor_of_kubectl(&path).await.is_some_and(|own| own.0.abs_diff(server.0) <= 1)
        {
            return Ok(Tool::Installed(path));
        }
        let key = format!("kubectl-{server}");
        let within = |skew| {
            move |offered: &str| {
                offered.parse().is_ok_and(|offered: Version| offered.minor.0.abs_diff(server.0) <= skew)
            }
        };
        match self.tool(Program::Kubectl, KUBECTL, &key, within(0)).await {
            Ok(tool) => Ok(tool),
            Err(_) => self.tool(Program::Kubectl, KUBECTL, &key, within(1)).await,
        }
    }

    async fn any(&mut self, program: Program, package: &str) -> Result<Tool, Fault> {
        match find_program(program.name()) {
            Some(path) => Ok(Tool::Installed(path)),
            None => self.tool(program, package, program.name(), |_| true).await,
        }
    }

    /// The newest version of `package` that `accept` takes, pinned under `key`.
    async fn tool(
        &mut self,
        program: Program,
        package: &str,
        key: &str,
        accept: impl Fn(&str) -> bool,
    ) -> Result<Tool, Fault> {
        let kind = RemoteKind::CondaForge;
        if !self
            .store
            .order
            .iter()
            .any(|source| matches!(source, SourceSpec::Remote { kind: listed, .. } if *listed == kind))
        {
            return Err(Fault::unavailable(format!(
                "{program} is not on PATH; install it, or add {kind} to the sources"
            )));
        }
        let pinned = |lock: &Lock| lock.pins(kind)?.tools.get(key).cloned();
        let known = pinned(&self.lock)
            .filter(|_| !self.update)
            .or_else(|| pinned(&self.seen).filter(|_| self.store.offline));
        let tool = match known {
            Some(tool) => tool,
            None => self.store.conda_forge.newest(package, accept, &[program]).await?,
        };
        self.lock.pins_mut(kind).tools.insert(key.to_owned(), tool.clone());
        Ok(Tool::Fetched(program, tool))
    }
}

async fn minor_of_kubectl(path: &Path) -> Option<Minor> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Printed {
        client_version: Client,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Client {
        git_version: ServerVersion,
    }
    let mut command = Command::new(path);
    command.args(["version", "--client", "--output=json"]).env("KUBECONFIG", "/dev/null");
    let printed = run_tool(&mut command, Duration::from_secs(30)).await.ok()?;
    Some(serde_json::from_str::<Printed>(&printed).ok()?.client_version.git_version.release.minor)
}
