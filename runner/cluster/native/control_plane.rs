//! Starts, restarts, upgrades and resets the components of one native cluster.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use tokio::sync::{Mutex, Semaphore};

use super::{
    components::{COMPONENTS, Component, Tier},
    credentials::Credentials,
    etcd::Etcd,
    flags::FlagInputs,
    nodes::Simulator,
    reset::Snapshot,
    server::{Launch, Server},
};
use crate::{
    api::{Access, Api},
    audit::RUNNER_GROUP,
    binaries::{Program, Programs},
    cluster::{
        Cluster, Settings, StartOptions,
        handle::{Controllers, Lifecycle, Reset, ServerExit, Upgrades},
    },
    host::{free_port, log_tail, timeout},
    model::{Fault, FaultContext, FaultKind, Version},
};

const BOOT_LIMIT: Duration = Duration::from_secs(120);
const PORT_ATTEMPTS: usize = 5;
const ADMIN_USER: &str = "kubematrix";

/// One version of the control plane.
pub(super) struct Build {
    pub version: Version,
    pub programs: Programs,
    pub settings: Settings,
}

pub(super) struct ControlPlane {
    /// The version that it starts as, and those that it is upgraded to.
    path: Vec<Build>,
    upgrades_done: AtomicUsize,
    dir: PathBuf,
    logs: PathBuf,
    port: u16,
    credentials: Credentials,
    api: Api,
    servers: Mutex<BTreeMap<Program, Server>>,
    simulator: Mutex<Option<Simulator>>,
    deaths: ServerExit,
    snapshot: Mutex<Option<Snapshot>>,
}

impl ControlPlane {
    /// Returns once the API is ready. The controllers are not started yet.
    pub async fn boot(path: Vec<Build>, options: &StartOptions) -> Result<Cluster, Fault> {
        let credentials = Credentials::write(&options.scratch)?;
        let port = free_port()?;
        let mut plane = Self {
            path,
            upgrades_done: AtomicUsize::new(0),
            dir: options.scratch.clone(),
            logs: options.logs.clone(),
            port,
            api: Api::connect(credentials.access(ADMIN_USER, Some(RUNNER_GROUP), port)?).await?,
            credentials,
            servers: Mutex::default(),
            simulator: Mutex::default(),
            deaths: ServerExit::default(),
            snapshot: Mutex::default(),
        };
        if let Err(fault) = plane.bring_up().await {
            plane.stop().await;
            return Err(fault);
        }
        let plane = Arc::new(plane);
        let has_controllers = plane.enabled(Tier::Controllers)?.next().is_some();
        Ok(Cluster {
            logs: Some(plane.logs.clone()),
            deaths: Some(plane.deaths.clone()),
            lifecycle: Some(plane.clone()),
            controllers: if has_controllers { Some(plane.clone()) } else { None },
            upgrades: Some(plane.clone()),
            reset: Some(plane.clone()),
            ..Cluster::new(plane.api.clone())
        })
    }

    async fn bring_up(&mut self) -> Result<(), Fault> {
        self.start_tier(Tier::Storage).await?;
        let mut attempt = 1;
        while let Err(fault) = self.start_tier(Tier::Api).await {
            if attempt == PORT_ATTEMPTS || fault.kind != FaultKind::PortInUse {
                return Err(fault);
            }
            attempt += 1;
            self.deaths.forget();
            self.port = free_port()?;
            self.api = Api::connect(self.credentials.access(ADMIN_USER, Some(RUNNER_GROUP), self.port)?).await?;
        }
        for client in COMPONENTS.iter().filter_map(|component| component.kubeconfig.as_ref()) {
            self.credentials
                .access(client.user, None, self.port)?
                .write(&self.dir.join(client.file), "default")?;
        }
        Ok(())
    }

    /// Starts the tier's servers in place of any that are running, and waits until they are ready.
    async fn start_tier(&self, tier: Tier) -> Result<(), Fault> {
        for component in self.enabled(tier)? {
            self.launch(component).await?;
        }
        let Build { version, settings, .. } = self.build()?;
        let mut simulator = self.simulator.lock().await;
        if tier == Tier::Controllers && settings.node_count() > 0 && simulator.is_none() {
            let starting = Simulator::start(self.api.clone(), *version, &settings.nodes, self.deaths.clone());
            *simulator = Some(timeout(BOOT_LIMIT, starting).await.doing("register the simulated nodes")??);
        }
        drop(simulator);
        for component in self.enabled(tier)? {
            self.until_ready(component).await?;
        }
        Ok(())
    }

    async fn stop_tier(&self, tier: Tier) {
        if tier == Tier::Controllers {
            *self.simulator.lock().await = None;
        }
        for component in tier.components().rev() {
            let server = self.servers.lock().await.remove(&component.program);
            if let Some(server) = server {
                server.stop().await;
            }
        }
    }

    async fn launch(&self, component: &Component) -> Result<(), Fault> {
        let Build { version, programs, settings } = self.build()?;
        let program = component.program;
        // It runs through every upgrade, and a newer etcd serves an older release better than the other way round.
        let last = self.path.last().filter(|_| component.tier == Tier::Storage);
        let programs = last.map_or(programs, |last| &last.programs);
        let launch = Launch {
            program,
            path: programs.path(program)?,
            flags: (component.flags)(FlagInputs { version: *version, port: self.port, settings }),
            env: component.env,
            dir: &self.dir,
            log: self.log(program),
        };
        let mut servers = self.servers.lock().await;
        if let Some(earlier) = servers.remove(&program) {
            earlier.stop().await;
        }
        servers.insert(program, Server::start(launch, self.deaths.clone())?);
        Ok(())
    }

    async fn until_ready(&self, component: &Component) -> Result<(), Fault> {
        tokio::select! {
            () = component.readiness.wait(&self.dir, &self.api) => Ok(()),
            fault = self.deaths.first() => Err(fault),
            () = tokio::time::sleep(BOOT_LIMIT) => {
                let message = format!("{} was not ready after {} s", component.program, BOOT_LIMIT.as_secs());
                Err(Fault::timeout(message).with_log(log_tail(&self.log(component.program))))
            }
        }
    }

    fn enabled(&self, tier: Tier) -> Result<impl Iterator<Item = &'static Component>, Fault> {
        let settings = &self.build()?.settings;
        let enabled: Vec<_> = tier.components().filter(|component| (component.is_enabled)(settings)).collect();
        Ok(enabled.into_iter())
    }

    fn build(&self) -> Result<&Build, Fault> {
        let build = self.path.get(self.upgrades_done.load(Ordering::SeqCst));
        build.ok_or_else(|| Fault::bug("there is no version to upgrade to"))
    }

    fn log(&self, program: Program) -> PathBuf {
        self.logs.join(format!("{program}.log"))
    }
}

#[async_trait]
impl Lifecycle for ControlPlane {
    /// The apiserver shares the runner's loopback.
    async fn expose(&self, server: SocketAddr) -> Result<SocketAddr, Fault> {
        Ok(server)
    }

    /// The controllers go down too: left running, they would back off for many seconds.
    async fn restart(&self, boots: &Semaphore) -> Result<(), Fault> {
        self.stop_tier(Tier::Controllers).await;
        self.stop_tier(Tier::Api).await;
        let _permit = boots.acquire().await;
        self.start_tier(Tier::Api).await
    }

    async fn access_as(&self, group: &str) -> Result<Option<Access>, Fault> {
        self.credentials.access(ADMIN_USER, Some(group), self.port).map(Some)
    }

    async fn stop(&self) {
        for tier in [Tier::Controllers, Tier::Api, Tier::Storage] {
            self.stop_tier(tier).await;
        }
    }
}

#[async_trait]
impl Controllers for ControlPlane {
    async fn start(&self) -> Result<(), Fault> {
        let servers = self.servers.lock().await;
        let are_running = self.enabled(Tier::Controllers)?.all(|component| servers.contains_key(&component.program));
        drop(servers);
        if are_running { Ok(()) } else { self.resync().await }
    }

    async fn resync(&self) -> Result<(), Fault> {
        self.start_tier(Tier::Controllers).await
    }
}

#[async_trait]
impl Upgrades for ControlPlane {
    async fn upgrade(&self, boots: &Semaphore) -> Result<Version, Fault> {
        self.upgrades_done.fetch_add(1, Ordering::SeqCst);
        let version = self.build()?.version;
        let restart = async {
            self.restart(boots).await?;
            self.start().await
        };
        restart
            .await
            .map_err(|fault| fault.context(format_args!("the upgrade to {version} failed")))?;
        Ok(version)
    }
}

#[async_trait]
impl Reset for ControlPlane {
    async fn snapshot(&self, quiet: Duration) -> Result<(), Fault> {
        let snapshot = Snapshot::take(&self.dir, &self.api, quiet).await?;
        *self.snapshot.lock().await = Some(snapshot);
        Ok(())
    }

    async fn restore(&self) -> Result<bool, Fault> {
        let mut snapshot = self.snapshot.lock().await;
        let Some(snapshot) = snapshot.as_mut() else { return Ok(false) };
        let mut etcd = Etcd::connect(&self.dir).await?;
        let drift = snapshot.history(&mut etcd, &self.api).await?;
        if !drift.can_be_undone() {
            return Ok(false);
        }
        if drift.concerns_controllers() {
            self.stop_tier(Tier::Controllers).await;
        }
        let controllers_run = self.servers.lock().await.contains_key(&Program::KubeControllerManager);
        snapshot.restore(&mut etcd, &self.api, drift, controllers_run).await?;
        Ok(true)
    }

    async fn set_suspended(&self, suspended: bool) {
        self.servers.lock().await.values().for_each(|server| server.set_suspended(suspended));
    }
}
