//! rancher/k3s, through the engine's command line.

pub mod images;

use std::{env, path::Path, time::Duration};

use async_trait::async_trait;

use super::{
    Cluster, Flag, Image, Provider, ProviderSpec, Settings, StartOptions,
    container::{ContainerEngine, ContainerHost, Distribution, Nodes, Runtime},
    settings::K3sExtra,
};
use crate::{
    api::{Access, Api},
    host::{Backoff, free_port, log_tail, run_logged, run_tool, timeout},
    model::{Capabilities, Fault, Version},
};

const CLUSTER_LABEL: &str = "dev.kubematrix.cluster";
const API_PORT: u16 = 6443;
const KUBECONFIG: &str = "/etc/rancher/k3s/k3s.yaml";
const LIMIT: Duration = Duration::from_secs(300);

pub struct K3s {
    pub host: ContainerHost,
    pub version: Version,
    pub image: Image,
    pub settings: Settings,
}

impl K3s {
    /// Docker's command line can drive Podman's socket, but Podman's own does it better.
    pub async fn engine() -> Result<ContainerEngine, Fault> {
        match env::var("DOCKER_HOST").is_ok_and(|host| host.contains("podman")) {
            true => ContainerEngine::find(&[Runtime::Podman, Runtime::Docker]).await,
            false => ContainerEngine::find(&[Runtime::Docker, Runtime::Podman]).await,
        }
    }

    fn arguments(&self) -> Vec<String> {
        let Settings { flags, k3s, .. } = &self.settings;
        let mut arguments = vec!["server".to_owned()];
        let extras = [K3sExtra::Traefik, K3sExtra::Servicelb, K3sExtra::MetricsServer];
        let disabled = extras.iter().filter(|extra| !k3s.enable.contains(extra));
        arguments.extend(disabled.map(|extra| format!("--disable={extra}")));
        if let Some(gates) = self.settings.feature_gate_list() {
            let components = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"];
            arguments.extend(components.map(|component| format!("--{component}-arg=feature-gates={gates}")));
        }
        for (component, flags) in [("apiserver", &flags.apiserver), ("controller-manager", &flags.controller_manager)] {
            let flags = flags.iter().map(Flag::split);
            arguments.extend(flags.map(|(name, value)| format!("--kube-{component}-arg={name}={value}")));
        }
        arguments.extend_from_slice(&k3s.args);
        arguments
    }

    /// Returns the API's port on the host. A port that the engine chose would change with a restart.
    async fn run_container(&self, runtime: Runtime, name: &str) -> Result<u16, Fault> {
        let port = free_port()?;
        let mut run = runtime.command(["run", "--detach", "--privileged", "--userns=host", "--name", name]);
        run.arg(format!("--label={CLUSTER_LABEL}={name}"));
        run.arg(format!("--publish=127.0.0.1:{port}:{API_PORT}"));
        // k3s prepares cgroup v2 only if it is PID 1.
        run.args(["--init=false", "--tmpfs=/run:exec", "--tmpfs=/var/run:exec"]);
        run_tool(run.arg(self.image.as_str()).args(self.arguments()), LIMIT).await.map(|_| port)
    }

    async fn set_up(&self, engine: &ContainerEngine, name: &str, port: u16, scratch: &Path) -> Result<Cluster, Fault> {
        let runtime = engine.runtime;
        let mut backoff = Backoff::up_to(Duration::from_millis(500));
        let access = loop {
            // The kubeconfig appears a moment after the start, and may be caught half written.
            let text = runtime.run(&["exec", name, "cat", KUBECONFIG]).await;
            match text.and_then(|text| Access::parse(&text)) {
                Ok(access) => break access.at(&format!("https://127.0.0.1:{port}")),
                Err(_) => backoff.pause().await,
            }
        };
        let nodes = Nodes::new(Api::connect(access).await?, runtime, Distribution::K3s, vec![name.to_owned()]);
        let cluster = nodes.into_ready_cluster(1).await?;
        for image in &self.host.load_images {
            let archive = scratch.join("image.tar");
            engine.save(image, &archive).await?;
            let in_node = format!("{name}:/tmp/image.tar");
            runtime.run(&["cp", &archive.to_string_lossy(), &in_node]).await?;
            let import = ["exec", name, "ctr", "--namespace=k8s.io", "images", "import", "/tmp/image.tar"];
            runtime.run(&import).await?;
        }
        Ok(cluster)
    }
}

#[async_trait]
impl Provider for K3s {
    fn capabilities(&self, _: bool) -> Capabilities {
        Capabilities::RealNodes
    }

    fn spec(&self) -> Option<ProviderSpec> {
        Some(ProviderSpec::K3s { version: self.version, image: self.image.clone(), settings: self.settings.clone() })
    }

    async fn prepare(&self) -> Result<(), Fault> {
        let engine = self.host.engine(Self::engine()).await?;
        let version = self.version;
        let supports_v2 =
            version >= Version::new(21, 5) || (Version::new(20, 11)..Version::new(21, 0)).contains(&version);
        engine.check_cgroups(version, supports_v2, "1.20.11, 1.21.5")?;
        self.host.ensure_images(engine, &self.image, "k3s").await
    }

    async fn start(&self, options: &StartOptions) -> Result<Cluster, Fault> {
        let engine = self.host.engine(Self::engine()).await?;
        let name = self.host.claim(engine, CLUSTER_LABEL)?.name().to_owned();
        let port = self.run_container(engine.runtime, &name).await?;
        let ended = async {
            match run_tool(&mut engine.runtime.command(["wait", &name]), 3 * LIMIT).await {
                Ok(code) => format!("exited with code {}", code.trim()),
                Err(_) => std::future::pending().await,
            }
        };
        let fault = tokio::select! {
            outcome = timeout(2 * LIMIT, self.set_up(engine, &name, port, &options.scratch)) => match outcome {
                Ok(Ok(cluster)) => return Ok(cluster),
                Ok(Err(fault)) => fault,
                Err(_) => Fault::timeout(format!("k3s did not write {KUBECONFIG} in time")),
            },
            how = ended => Fault::exited(format!("k3s {how}")),
        };
        save_log(engine.runtime, &name, options).await;
        Err(fault.with_log(log_tail(&options.logs.join("k3s.log"))))
    }

    async fn clear(&self, options: &StartOptions, keep_logs: bool) -> Result<(), Fault> {
        let Some(claim) = self.host.take_claim() else { return Ok(()) };
        if keep_logs {
            save_log(self.host.engine(Self::engine()).await?.runtime, claim.name(), options).await;
        }
        claim.release().await
    }
}

async fn save_log(runtime: Runtime, name: &str, options: &StartOptions) {
    let _ = run_logged(&mut runtime.command(["logs", name]), LIMIT, &options.logs.join("k3s.log")).await;
}
