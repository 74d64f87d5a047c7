//! kind, through its command line, on Docker or Podman.

mod config;
mod images;

use std::{env, time::Duration};

use async_trait::async_trait;
pub use config::KindConfig;
pub use images::KindRelease;
use tokio::process::Command;

use super::{
    Cluster, Image, Provider, ProviderSpec, StartOptions,
    container::{ContainerEngine, ContainerHost, Distribution, Nodes, Runtime},
};
use crate::{
    api::{Access, Api},
    binaries::Tool,
    host::{run_logged, run_tool, write_private},
    model::{Capabilities, Fault, FaultContext, Version},
};

const CLUSTER_LABEL: &str = "io.x-k8s.kind.cluster";
const KUBECONFIG: &str = "kubeconfig";
const CREATE_LIMIT: Duration = Duration::from_secs(15 * 60);
const LOGS_LIMIT: Duration = Duration::from_secs(60);

pub struct Kind {
    pub host: ContainerHost,
    pub tool: Tool,
    pub version: Version,
    pub image: Image,
    pub config: KindConfig,
}

impl Kind {
    /// The engine that kind would choose.
    pub async fn engine() -> Result<ContainerEngine, Fault> {
        match env::var("KIND_EXPERIMENTAL_PROVIDER").as_deref() {
            Ok("podman") => ContainerEngine::find(&[Runtime::Podman]).await,
            Ok("docker") => ContainerEngine::find(&[Runtime::Docker]).await,
            _ => ContainerEngine::find(&[Runtime::Docker, Runtime::Podman]).await,
        }
    }

    /// Every call names a private kubeconfig, so that kind never locks or edits the user's.
    async fn command(&self, name: &str, options: &StartOptions) -> Result<Command, Fault> {
        let mut command = Command::new(self.host.store.tool(&self.tool).await?);
        command.env("KUBECONFIG", options.scratch.join(KUBECONFIG)).env("KIND_CLUSTER_NAME", name);
        command.env("KIND_EXPERIMENTAL_PROVIDER", self.host.engine(Self::engine()).await?.runtime.to_string());
        // A network of its own can be removed with the cluster. The shared `kind` network could not.
        for variable in ["KIND_EXPERIMENTAL_DOCKER_NETWORK", "KIND_EXPERIMENTAL_PODMAN_NETWORK"] {
            command.env(variable, env::var_os(variable).unwrap_or_else(|| name.into()));
        }
        Ok(command)
    }
}

#[async_trait]
impl Provider for Kind {
    fn capabilities(&self, _: bool) -> Capabilities {
        Capabilities::RealNodes
    }

    fn spec(&self) -> Option<ProviderSpec> {
        let (tool, image, config) = (self.tool.clone(), self.image.clone(), self.config.clone());
        let load_images = self.host.load_images.clone();
        Some(ProviderSpec::Kind { tool, version: self.version, image, config, load_images })
    }

    async fn prepare(&self) -> Result<(), Fault> {
        let engine = self.host.engine(Self::engine()).await?;
        engine.check_cgroups(self.version, !self.version.before(19), "1.19")?;
        self.host.store.tool(&self.tool).await?;
        self.host.ensure_images(engine, &self.image, "kind").await
    }

    async fn start(&self, options: &StartOptions) -> Result<Cluster, Fault> {
        let engine = self.host.engine(Self::engine()).await?;
        let claim = self.host.claim(engine, CLUSTER_LABEL)?;
        let name = claim.name();
        let config = options.scratch.join("kind.json");
        let kubeconfig = options.scratch.join(KUBECONFIG);
        write_private(&config, &serde_json::to_vec(&self.config).doing("write kind's config")?)?;

        let mut create = self.command(name, options).await?;
        // Without --retain, a failure would take the nodes' logs with it.
        create.args(["create", "cluster", "--retain", "--name", name, "--image", self.image.as_str()]);
        create.arg("--config").arg(config).arg("--kubeconfig").arg(&kubeconfig);
        run_logged(&mut create, CREATE_LIMIT, &options.logs.join("kind.log")).await?;

        for image in &self.host.load_images {
            let archive = options.scratch.join("image.tar");
            engine.save(image, &archive).await?;
            let mut load = self.command(name, options).await?;
            run_tool(load.args(["load", "image-archive", "--name", name]).arg(archive), CREATE_LIMIT).await?;
        }

        let mut control_planes = claim.containers().await?;
        control_planes.retain(|node| node.contains("-control-plane"));
        let api = Api::connect(Access::read(&kubeconfig)?).await?;
        let nodes = Nodes::new(api, engine.runtime, Distribution::Kind, control_planes);
        nodes.into_ready_cluster(self.config.ready_nodes()).await
    }

    async fn clear(&self, options: &StartOptions, keep_logs: bool) -> Result<(), Fault> {
        let Some(claim) = self.host.take_claim() else { return Ok(()) };
        let name = claim.name();
        if keep_logs && let Ok(mut export) = self.command(name, options).await {
            export.args(["export", "logs", "--name", name]).arg(options.logs.join(name));
            // The export fails if any one log is missing, as is usual after a failed start.
            let _ = run_tool(&mut export, LOGS_LIMIT).await;
        }
        claim.release().await
    }
}
