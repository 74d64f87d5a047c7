use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use async_trait::async_trait;
use tokio::sync::{Mutex, Semaphore};

use super::{
    credentials::{CONTROLLERS_KUBECONFIG, Credentials},
    etcd::Etcd,
    flags,
    reset::Snapshot,
    server::{Deaths, Launch, Server},
};
use crate::{
    api::Api,
    binaries::{Program, Programs},
    cluster::{Cluster, Site},
    config::{Version, matrix::Settings},
    fault::Fault,
    host::{Backoff, free_port},
};

const BOOT_LIMIT: Duration = Duration::from_secs(120);
const PORT_ATTEMPTS: usize = 5;

/// The apiserver reports ready before it has created all of these.
const READY_PATHS: [&str; 5] = [
    "/readyz",
    "/api/v1/namespaces/default/services/kubernetes",
    "/api/v1/namespaces/kube-system",
    "/api/v1/namespaces/kube-public",
    "/api/v1/namespaces/kube-node-lease",
];

/// One version of the control plane.
pub(super) struct Edition {
    pub version: Version,
    pub programs: Programs,
    pub settings: Settings,
}

/// A running control plane.
pub(super) struct Plane {
    path: Vec<Edition>,
    /// How far along the path it is.
    upgrades: AtomicUsize,
    folder: PathBuf,
    logs: PathBuf,
    port: u16,
    api: Api,
    servers: Mutex<BTreeMap<Program, Server>>,
    deaths: Deaths,
    clean: Mutex<Option<Snapshot>>,
}

impl Plane {
    pub async fn boot(path: Vec<Edition>, site: &Site) -> Result<Self, Fault> {
        let credentials = Credentials::write(&site.scratch)?;
        let port = free_port()?;
        let mut plane = Self {
            path,
            upgrades: AtomicUsize::new(0),
            folder: site.scratch.clone(),
            logs: site.logs.clone(),
            port,
            api: Api::connect(credentials.access("kubematrix", port)?).await?,
            servers: Mutex::default(),
            deaths: Deaths::default(),
            clean: Mutex::default(),
        };
        match plane.bring_up(&credentials).await {
            Ok(()) => Ok(plane),
            Err(fault) => {
                plane.stop().await;
                Err(fault)
            }
        }
    }

    async fn bring_up(&mut self, credentials: &Credentials) -> Result<(), Fault> {
        self.launch(Program::Etcd).await?;
        // An apiserver that finds no socket waits a whole second before it dials again.
        let listening = async {
            let mut backoff = Backoff::up_to(Duration::from_millis(10));
            while !self.folder.join(flags::ETCD_SOCKET).exists() {
                backoff.pause().await;
            }
        };
        self.until_ready(Program::Etcd, listening).await?;

        let mut attempt = 1;
        while let Err(fault) = self.start_apiserver().await {
            if attempt == PORT_ATTEMPTS || !fault.log.as_ref().is_some_and(|log| log.contains("address already in use"))
            {
                return Err(fault);
            }
            attempt += 1;
            self.deaths.send_replace(None);
            self.port = free_port()?;
            self.api = Api::connect(credentials.access("kubematrix", self.port)?).await?;
        }
        let controllers = credentials.access("system:kube-controller-manager", self.port)?;
        controllers.write(&self.folder.join(CONTROLLERS_KUBECONFIG), "default")
    }

    async fn start_apiserver(&self) -> Result<(), Fault> {
        self.launch(Program::KubeApiserver).await?;
        let ready = async {
            for path in READY_PATHS {
                self.api.until_found(path).await;
            }
        };
        self.until_ready(Program::KubeApiserver, ready).await
    }

    /// Starts `program`, in place of any that is running.
    async fn launch(&self, program: Program) -> Result<(), Fault> {
        let Edition { version, programs, settings } = self.edition()?;
        let flags = match program {
            Program::Etcd => flags::etcd(settings),
            Program::KubeApiserver => flags::apiserver(*version, self.port, settings),
            Program::KubeControllerManager => flags::controller_manager(*version, settings),
            tool => return Err(Fault::new(format!("{tool} is not a server"))),
        };
        let launch =
            Launch { program, path: programs.path(program)?, flags, folder: &self.folder, log: self.log(program) };
        let mut servers = self.servers.lock().await;
        if let Some(earlier) = servers.remove(&program) {
            earlier.stop().await;
        }
        servers.insert(program, Server::start(launch, self.deaths.clone())?);
        Ok(())
    }

    async fn halt(&self, program: Program) {
        let server = self.servers.lock().await.remove(&program);
        if let Some(server) = server {
            server.stop().await;
        }
    }

    async fn until_ready(&self, program: Program, ready: impl Future<Output = ()>) -> Result<(), Fault> {
        tokio::select! {
            () = ready => Ok(()),
            fault = self.died() => Err(fault),
            () = tokio::time::sleep(BOOT_LIMIT) => {
                let message = format!("{program} was not ready after {} s", BOOT_LIMIT.as_secs());
                Err(Fault::new(message).with_log(&self.log(program)))
            }
        }
    }

    fn edition(&self) -> Result<&Edition, Fault> {
        self.path
            .get(self.upgrades.load(Ordering::SeqCst))
            .ok_or_else(|| Fault::new("there is no version to upgrade to"))
    }

    fn log(&self, program: Program) -> PathBuf {
        self.logs.join(format!("{program}.log"))
    }
}

#[async_trait]
impl Cluster for Plane {
    fn api(&self) -> &Api {
        &self.api
    }

    fn logs(&self) -> Option<&Path> {
        Some(&self.logs)
    }

    async fn start_controllers(&self) -> Result<(), Fault> {
        let running = self.servers.lock().await.contains_key(&Program::KubeControllerManager);
        if running { Ok(()) } else { self.sync_controllers().await }
    }

    async fn mark_clean(&self, settle: bool) -> Result<(), Fault> {
        *self.clean.lock().await =
            Some(Snapshot::take(&mut Etcd::connect(&self.folder).await?, &self.api, settle).await?);
        Ok(())
    }

    async fn suspend(&self, suspended: bool) {
        self.servers.lock().await.values().for_each(|server| server.suspend(suspended));
    }

    async fn reset(&self) -> Result<bool, Fault> {
        let (mut clean, mut etcd) = (self.clean.lock().await, Etcd::connect(&self.folder).await?);
        let Some(clean) = clean.as_mut() else { return Ok(false) };
        let drift = clean.drift(&mut etcd, &self.api).await?;
        if !drift.can_be_undone() {
            return Ok(false);
        }
        if drift.concerns_controllers() {
            self.halt(Program::KubeControllerManager).await;
        }
        clean.restore(&mut etcd, &self.api, drift).await?;
        self.start_controllers().await.map(|()| true)
    }

    async fn sync_controllers(&self) -> Result<(), Fault> {
        if !self.edition()?.settings.controllers {
            return Ok(());
        }
        self.launch(Program::KubeControllerManager).await?;
        let acting = self.api.until_found("/api/v1/namespaces/default/serviceaccounts/default");
        self.until_ready(Program::KubeControllerManager, acting).await
    }

    /// The controller-manager goes down too: left running, it would back off for many seconds.
    async fn restart(&self, boots: &Semaphore) -> Result<(), Fault> {
        self.halt(Program::KubeControllerManager).await;
        self.halt(Program::KubeApiserver).await;
        let _turn = boots.acquire().await;
        self.start_apiserver().await?;
        self.sync_controllers().await
    }

    async fn upgrade(&self, boots: &Semaphore) -> Result<Version, Fault> {
        self.upgrades.fetch_add(1, Ordering::SeqCst);
        let version = self.edition()?.version;
        let failed = |fault: Fault| Fault { message: format!("the upgrade to {version} failed: {fault}"), ..fault };
        self.restart(boots).await.map(|()| version).map_err(failed)
    }

    async fn died(&self) -> Fault {
        let mut deaths = self.deaths.subscribe();
        let death = deaths.wait_for(Option::is_some).await.ok().and_then(|death| death.clone());
        death.unwrap_or_else(|| Fault::new("the cluster is gone"))
    }

    async fn stop(&self) {
        for program in Program::CONTROL_PLANE.into_iter().rev() {
            self.halt(program).await;
        }
    }
}
