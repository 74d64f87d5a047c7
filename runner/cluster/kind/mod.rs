//! kind, through its command line, on Docker or Podman.

mod config;
mod images;

use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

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
    async fn command(&self, name: &str, kubeconfig: &Path) -> Result<Command, Fault> {
        let mut command = Command::new(self.host.store.tool(&self.tool).await?);
        command.env("KUBECONFIG", kubeconfig).env("KIND_CLUSTER_NAME", name);
        command.env("KIND_EXPERIMENTAL_PROVIDER", self.host.engine(Self::engine()).await?.runtime.name());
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
        let tool = self.tool.clone();
        let image = self.image.clone();
        let config = self.config.clone();
        Some(ProviderSpec::Kind {
            tool,
            version: self.version,
            image,
            config,
            load_images: self.host.load_images.clone(),
        })
    }

    async fn prepare(&self) -> Result<(), Fault> {
        let engine = self.host.engine(Self::engine()).await?;
        engine.check_cgroups(self.version, !self.version.before(19), "1.19")?;
        self.host.store.tool(&self.tool).await?;
        self.host.get_images(engine, &self.image, "kind").await
    }

    async fn start(&self, options: &StartOptions) -> Result<Cluster, Fault> {
        let engine = self.host.engine(Self::engine()).await?;
        let name = self.host.claim(engine, CLUSTER_LABEL).await?;
        let config = options.scratch.join("kind.json");
        let kubeconfig = kubeconfig(options);
        write_private(&config, &serde_json::to_vec(&self.config).doing("write kind's config")?)?;

        let mut create = self.command(&name, &kubeconfig).await?;
        // Without --retain, a failure would take the nodes' logs with it.
        create.args(["create", "cluster", "--retain", "--name", &name, "--image", self.image.as_str()]);
        create.arg("--config").arg(config).arg("--kubeconfig").arg(&kubeconfig);
        run_logged(&mut create, CREATE_LIMIT, &options.logs.join("kind.log")).await?;

        for image in &self.host.load_images {
            let archive = options.scratch.join("image.tar");
            engine.save(image, &archive).await?;
            let mut load = self.command(&name, &kubeconfig).await?;
            run_tool(load.args(["load", "image-archive", "--name", &name]).arg(archive), CREATE_LIMIT).await?;
        }

        let mut control_planes = self.host.containers().await?;
        control_planes.retain(|node| node.contains("-control-plane"));
        let api = Api::connect(Access::read(&kubeconfig)?).await?;
        let nodes = Nodes::new(api, engine.runtime, Distribution::Kind, control_planes);
        nodes.until_ready(self.config.ready_nodes()).await?;
        Ok(nodes.into_cluster())
    }

    async fn clear(&self, options: &StartOptions, keep_logs: bool) -> Result<(), Fault> {
        let Some(claim) = self.host.take_claim().await else { return Ok(()) };
        if keep_logs && let Ok(mut export) = self.command(claim.name(), &kubeconfig(options)).await {
            export
                .args(["export", "logs", "--name", claim.name()])
                .arg(options.logs.join(claim.name()));
            // It fails if any one log is missing, as is usual after a failed start.
            let _ = run_tool(&mut export, LOGS_LIMIT).await;
        }
        claim.release().await
    }
}

fn kubeconfig(options: &StartOptions) -> PathBuf {
    options.scratch.join("kubeconfig")
}
