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
use tokio::{
    process::Command,
    sync::{Mutex, Semaphore},
};

use super::{
    components::{COMPONENTS, Component, Tier},
    credentials::Credentials,
    etcd::Etcd,
    flags::FlagInputs,
    nodes::Simulator,
    reset::Snapshot,
    server::ServerProcess,
};
use crate::{
    api::{Access, Api},
    audit::RUNNER_GROUP,
    binaries::{Program, Programs},
    cluster::{
        Cluster, LoopbackServer, Profile, Settings, StartOptions, Tenant,
        handle::{Controllers, Lifecycle, ServerExit},
    },
    host::{free_port, log_tail, timeout},
    model::{Fault, FaultContext, FaultKind, Version},
};

const BOOT_LIMIT: Duration = Duration::from_secs(120);
const PORT_ATTEMPTS: usize = 5;
const ADMIN_USER: &str = "kubematrix";
/// The user that starts and resets a cluster, and that its simulated nodes are.
pub const HOUSEKEEPER: &str = "system:kubematrix";
pub const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

/// One version of the control plane.
pub(super) struct Build {
    pub version: Version,
    pub programs: Programs,
    pub settings: Settings,
}

pub struct ControlPlane {
    /// The first version, and then each that the cluster is upgraded to.
    builds: Vec<Build>,
    upgrades_done: AtomicUsize,
    dir: PathBuf,
    logs: PathBuf,
    port: u16,
    credentials: Credentials,
    api: Api,
    servers: Mutex<BTreeMap<Program, ServerProcess>>,
    simulator: Mutex<Option<Simulator>>,
    exit: ServerExit,
    snapshot: Mutex<Option<Snapshot>>,
    profile_webhooks: Option<LoopbackServer>,
}

impl ControlPlane {
    /// Returns once the API is ready. The controllers are not started yet.
    pub(super) async fn boot(builds: Vec<Build>, options: &StartOptions) -> Result<Cluster, Fault> {
        let credentials = Credentials::write(&options.scratch)?;
        let port = free_port()?;
        let mut plane = Self {
            builds,
            upgrades_done: AtomicUsize::new(0),
            dir: options.scratch.clone(),
            logs: options.logs.clone(),
            port,
            api: Api::connect(credentials.access(HOUSEKEEPER, Some(RUNNER_GROUP), port)?).await?,
            credentials,
            servers: Mutex::default(),
            simulator: Mutex::default(),
            exit: ServerExit::default(),
            snapshot: Mutex::default(),
            profile_webhooks: None,
        };
        if let Err(fault) = plane.bring_up().await {
            plane.stop().await;
            return Err(fault);
        }
        let plane = Arc::new(plane);
        let has_controllers = !plane.enabled(Tier::Controllers)?.is_empty();
        Ok(Cluster {
            logs: Some(plane.logs.clone()),
            exit: Some(plane.exit.clone()),
            lifecycle: Some(plane.clone()),
            controllers: if has_controllers { Some(plane.clone()) } else { None },
            resettable: Some(plane.clone()),
            ..Cluster::new(Api::connect(plane.credentials.access(ADMIN_USER, Some(RUNNER_GROUP), plane.port)?).await?)
        })
    }

    pub async fn snapshot(&self, quiet: Duration) -> Result<(), Fault> {
        let snapshot = Snapshot::take(&self.dir, &self.api, quiet).await?;
        *self.snapshot.lock().await = Some(snapshot);
        Ok(())
    }

    /// Returns false if the changes since the snapshot cannot be undone. May leave the controllers stopped.
    pub async fn restore(&self) -> Result<bool, Fault> {
        let mut snapshot = self.snapshot.lock().await;
        let Some(snapshot) = snapshot.as_mut() else { return Ok(false) };
        let mut etcd = Etcd::connect(&self.dir).await?;
        let drift = snapshot.drift_with_deletions(&mut etcd, &self.api).await?;
        let profile = self.current_build()?.settings.profile.as_ref();
        if !drift.can_be_undone(&profile.map(Profile::names_in_namespaces).unwrap_or_default()) {
            return Ok(false);
        }
        if drift.needs_controller_restart() {
            self.stop_tier(Tier::Controllers).await;
        }
        let controllers_run = self.servers.lock().await.contains_key(&Program::KubeControllerManager);
        snapshot.restore(&mut etcd, &self.api, drift, controllers_run).await?;
        Ok(true)
    }

    pub async fn set_suspended(&self, suspended: bool) {
        self.servers.lock().await.values().for_each(|server| server.set_suspended(suspended));
    }

    async fn bring_up(&mut self) -> Result<(), Fault> {
        self.start_tier(Tier::Storage).await?;
        let mut attempt = 1;
        while let Err(fault) = self.start_tier(Tier::Api).await {
            if attempt == PORT_ATTEMPTS || fault.kind != FaultKind::PortInUse {
                return Err(fault);
            }
            attempt += 1;
            self.exit.clear();
            self.port = free_port()?;
            self.api = Api::connect(self.credentials.access(HOUSEKEEPER, Some(RUNNER_GROUP), self.port)?).await?;
        }
        for Component { program, kubeconfig, .. } in COMPONENTS {
            let Some(file) = kubeconfig else { continue };
            let access = self.credentials.access(&format!("system:{program}"), None, self.port)?;
            access.write(&self.dir.join(file), "default")?;
        }
        if let Some(profile) = &self.current_build()?.settings.profile {
            let what = format!("set up the profile {}", profile.id.name);
            let set_up = timeout(BOOT_LIMIT, profile.set_up(&self.api, self.exit.clone())).await.doing(&what)?;
            self.profile_webhooks = set_up.map_err(|fault| fault.context(format_args!("cannot {what}")))?;
        }
        Ok(())
    }

    /// Starts the tier's servers in place of any that are running, and waits until they are ready.
    async fn start_tier(&self, tier: Tier) -> Result<(), Fault> {
        for component in self.enabled(tier)? {
            self.launch(component).await?;
        }
        let Build { version, settings, .. } = self.current_build()?;
        let mut simulator = self.simulator.lock().await;
        if tier == Tier::Controllers && settings.node_count() > 0 && simulator.is_none() {
            let starting = Simulator::start(self.api.clone(), *version, settings, self.exit.clone());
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
        let Build { version, programs, settings } = self.current_build()?;
        let program = component.program;
        // etcd runs through every upgrade, and a newer etcd serves an older release better than the other way round.
        let last = self.builds.last().filter(|_| component.tier == Tier::Storage);
        let programs = last.map_or(programs, |last| &last.programs);
        let mut command = Command::new(programs.path(program)?);
        command.args((component.flags)(FlagInputs { version: *version, port: self.port, settings }));
        command.current_dir(&self.dir);
        let mut servers = self.servers.lock().await;
        if let Some(earlier) = servers.remove(&program) {
            earlier.stop().await;
        }
        servers.insert(program, ServerProcess::start(component, &mut command, self.log(program), self.exit.clone())?);
        Ok(())
    }

    async fn until_ready(&self, component: &Component) -> Result<(), Fault> {
        tokio::select! {
            () = component.readiness.wait(&self.dir, &self.api) => Ok(()),
            fault = self.exit.wait() => Err(fault),
            () = tokio::time::sleep(BOOT_LIMIT) => {
                let message = format!("{} was not ready after {} s", component.program, BOOT_LIMIT.as_secs());
                Err(Fault::timeout(message).with_log(log_tail(&self.log(component.program))))
            }
        }
    }

    fn enabled(&self, tier: Tier) -> Result<Vec<&'static Component>, Fault> {
        let settings = &self.current_build()?.settings;
        Ok(tier.components().filter(|component| (component.is_enabled)(settings)).collect())
    }

    fn current_build(&self) -> Result<&Build, Fault> {
        let build = self.builds.get(self.upgrades_done.load(Ordering::SeqCst));
        build.ok_or_else(|| Fault::bug("there is no version to upgrade to"))
    }

    fn log(&self, program: Program) -> PathBuf {
        self.logs.join(format!("{program}.log"))
    }
}

#[async_trait]
impl Lifecycle for ControlPlane {
    async fn upgrade(&self, boots: &Semaphore) -> Result<Version, Fault> {
        self.upgrades_done.fetch_add(1, Ordering::SeqCst);
        let version = self.current_build()?.version;
        let failed = |fault: Fault| fault.context(format_args!("the upgrade to {version} failed"));
        self.restart(boots).await.map_err(failed)?;
        self.start().await.map_err(failed)?;
        Ok(version)
    }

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

    async fn access_as(&self, group: &str, tenant: Option<&Tenant>) -> Result<Option<Access>, Fault> {
        match tenant {
            Some(tenant) => self.credentials.access_in(Tenant::USER, &tenant.group(), Some(group), self.port),
            None => self.credentials.access(ADMIN_USER, Some(group), self.port),
        }
        .map(Some)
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
        let enabled = self.enabled(Tier::Controllers)?;
        let servers = self.servers.lock().await;
        let are_running = enabled.iter().all(|component| servers.contains_key(&component.program));
        drop(servers);
        if are_running { Ok(()) } else { self.resync().await }
    }

    async fn resync(&self) -> Result<(), Fault> {
        self.start_tier(Tier::Controllers).await
    }
}
