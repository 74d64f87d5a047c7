use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::{
    Cleanup, CleanupReport, CleanupScope, FaultRig, LogDir, NAMESPACES, Processes, WebhookServer, gate::Gate,
    ledger::Ledger, shared_creates::SharedCreates,
};
use crate::{
    api::{Actor, Api, Request, Response},
    audit::{LogPosition, Recorder},
    binaries::Kubectl,
    cluster::{Cluster, Profile},
    expression::Scope,
    host::{Backoff, NAMESPACE_PREFIX, ProcessTrees, random_name, timeout},
    model::{Capabilities, Fault, FaultContext, Timeout, Version},
    results::Roles,
};

/// What all the tests on one cluster share.
pub struct Testbed {
    pub cluster: Cluster,
    /// Holds a restart back until no other test is running.
    pub restart_gate: Gate,
    /// Holds the upgrade back until every test that spans it has got there.
    pub upgrade_gate: Gate,
    pub capabilities: Capabilities,
    pub options: TestbedOptions,
    pub dirs: Dirs,
    /// The user's commands.
    pub commands: ProcessTrees,
    /// The log of a test command, which has the cluster to itself.
    pub command_log: OnceLock<PathBuf>,
    /// `None` if the cluster has no audit log of ours.
    pub recorder: Option<Recorder>,
    version: Arc<Mutex<Version>>,
    /// A restart is as heavy as a boot, and waits its turn like one.
    boots: Arc<Semaphore>,
    webhook_server: OnceCell<WebhookServer>,
    /// The processes of sessions that have ended, which are kept until [`Self::clean_up`].
    pub(super) adopted: Mutex<Processes>,
    pub(super) ledger: Ledger,
    pub(super) shared_creates: SharedCreates,
    in_flight: TaskTracker,
    /// Counts up before and after each restart or upgrade.
    restarts: AtomicU64,
    /// Whether a restart has stopped the controllers, and nothing has needed them since.
    controllers_are_down: tokio::sync::Mutex<bool>,
    pub(super) secret_watch: OnceLock<AbortOnDropHandle<()>>,
}

pub struct TestbedOptions {
    /// The version of the cluster once any upgrade is done.
    pub last_version: Version,
    /// The column's flags, for an apiserver that envtest starts.
    pub apiserver_flags: Vec<String>,
    pub profile: Option<Profile>,
    /// Whether sessions keep the server's answers.
    pub records: bool,
    /// How long a controller has to remove its finalizers.
    pub cleanup_timeout: Timeout,
    /// By the user of a ServiceAccount: the roles that replace its own when a process starts as it.
    pub roles: BTreeMap<String, Roles>,
    /// Set for a run of a test under `--faults`.
    pub rig: Option<FaultRig>,
}

pub struct Dirs {
    pub scratch: PathBuf,
    pub logs: Arc<LogDir>,
    /// Links to this version's kubectl and control plane.
    pub programs: PathBuf,
    pub kubectl: Option<Kubectl>,
    /// The kubectl for the version that an upgrade starts from.
    pub first_kubectl: Option<Kubectl>,
}

impl Dirs {
    /// For the audit logs of the apiservers that envtest starts.
    pub fn envtest(&self) -> PathBuf {
        self.scratch.join("envtest")
    }
}

impl Testbed {
    pub fn new(
        cluster: Cluster,
        version: Version,
        capabilities: Capabilities,
        options: TestbedOptions,
        dirs: Dirs,
        boots: Arc<Semaphore>,
    ) -> Self {
        Self {
            recorder: cluster
                .audit
                .clone()
                .map(|dir| Recorder::start(vec![dir, dirs.envtest()], cluster.api.clone())),
            cluster,
            restart_gate: Gate::default(),
            upgrade_gate: Gate::default(),
            capabilities,
            options,
            dirs,
            commands: ProcessTrees::default(),
            command_log: OnceLock::new(),
            version: Arc::new(Mutex::new(version)),
            boots,
            webhook_server: OnceCell::new(),
            adopted: Mutex::default(),
            ledger: Ledger::default(),
            shared_creates: SharedCreates::default(),
            in_flight: TaskTracker::new(),
            restarts: AtomicU64::new(0),
            controllers_are_down: false.into(),
            secret_watch: OnceLock::new(),
        }
    }

    /// The version that is running now.
    pub fn version(&self) -> Version {
        *self.version.lock()
    }

    /// A number that changes with each restart or upgrade of the apiserver. `None` while one is under way.
    pub fn epoch(&self) -> Option<u64> {
        Some(self.restarts.load(Ordering::SeqCst)).filter(|count| count % 2 == 0)
    }

    pub(super) fn audit_mark(&self) -> LogPosition {
        self.recorder.as_ref().map(Recorder::mark).unwrap_or_default()
    }

    async fn count_restart<T>(&self, work: impl Future<Output = T>) -> T {
        self.restarts.fetch_add(1, Ordering::SeqCst);
        let done = work.await;
        self.restarts.fetch_add(1, Ordering::SeqCst);
        done
    }

    pub async fn restart(&self) -> Result<(), Fault> {
        let mut are_down = self.controllers_are_down.lock().await;
        *are_down = true;
        self.count_restart(self.cluster.lifecycle()?.restart(&self.boots)).await
    }

    /// Call this before needing the controllers. A restart leaves them stopped, since it is often a cluster's last use.
    pub async fn resume_controllers(&self) -> Result<(), Fault> {
        let mut are_down = self.controllers_are_down.lock().await;
        if *are_down {
            self.start_controllers().await?;
            *are_down = false;
        }
        Ok(())
    }

    /// Starts the controllers, where that is left to the runner.
    pub async fn start_controllers(&self) -> Result<(), Fault> {
        let Some(controllers) = &self.cluster.controllers else { return Ok(()) };
        controllers.start().await
    }

    /// Makes sure that the controllers know every CRD installed so far, where the provider can.
    pub async fn resync_controllers(&self) -> Result<(), Fault> {
        let Some(controllers) = &self.cluster.controllers else { return Ok(()) };
        controllers.resync().await
    }

    /// Makes a namespace, and waits for the ServiceAccount that the controller-manager gives it.
    pub async fn until_controllers_act(&self) -> Result<(), Fault> {
        self.resume_controllers().await?;
        let name = random_name(NAMESPACE_PREFIX);
        let created = self.api().send(&Request::post(NAMESPACES, &json!({"metadata": {"name": name}}))).await?;
        // If a test's own admission rules refuse the namespace or the account, there is nothing to wait for.
        if created.is_success() {
            let accounts = format!("{NAMESPACES}/{name}/serviceaccounts");
            let trial = Request::post(&accounts, &json!({"metadata": {"name": "default"}})).dry_run();
            if self.api().send(&trial).await?.is_success() {
                self.api().until_found(&format!("{accounts}/default")).await;
            }
        }
        Ok(())
    }

    /// Waits for the scheduler to say that a Pod fits nowhere.
    pub async fn until_scheduler_acts(&self) -> Result<(), Fault> {
        let name = random_name(NAMESPACE_PREFIX);
        let pods = format!("{NAMESPACES}/kube-system/pods");
        let spec =
            json!({"nodeSelector": {"kubematrix.dev/probe": name}, "containers": [{"name": "none", "image": "none"}]});
        let create = Request::post(&pods, &json!({"metadata": {"name": name}, "spec": spec}));
        // If a test's own admission rules refuse the Pod, there is nothing to wait for.
        if self.api().send(&create).await?.is_success() {
            let mut backoff = Backoff::default();
            let path = format!("{pods}/{name}");
            while self.api().get(&path).await?.body()["status"]["conditions"].is_null() {
                backoff.pause().await;
            }
            self.api().send(&Request::delete(path)).await?;
        }
        Ok(())
    }

    /// The server starts on first use.
    pub async fn webhook_server(&self) -> Result<&WebhookServer, Fault> {
        self.webhook_server.get_or_try_init(|| WebhookServer::start(&self.cluster)).await
    }

    /// A user of the control plane to act as, where a profile tells those from the installer.
    pub fn system_actor(&self, user: &str) -> Option<Actor> {
        self.options
            .profile
            .as_ref()
            .map(|_| Actor { user: user.to_owned(), groups: vec!["system:masters".to_owned()] })
    }

    pub fn rig(&self) -> Option<&FaultRig> {
        self.options.rig.as_ref()
    }

    pub fn has_upgrade_ahead(&self) -> bool {
        self.version() != self.options.last_version
    }

    /// A kubectl for the version that is running, if there is one.
    pub fn kubectl(&self) -> Option<&Kubectl> {
        if self.has_upgrade_ahead() { &self.dirs.first_kubectl } else { &self.dirs.kubectl }.as_ref()
    }

    /// Upgrades the cluster to its last version.
    pub async fn upgrade(&self) -> Result<(), Fault> {
        while self.has_upgrade_ahead() {
            self.upgrade_once().await?;
        }
        Ok(())
    }

    pub async fn upgrade_once(&self) -> Result<(), Fault> {
        let version = self.count_restart(self.cluster.lifecycle()?.upgrade(&self.boots)).await?;
        self.recorder.iter().for_each(Recorder::note_upgrade);
        self.api().clear_discovery_cache();
        self.api().expect_version(version).await?;
        *self.version.lock() = version;
        Ok(())
    }

    /// Sends a request and notes what it created, even if the caller is cancelled while it is under way.
    pub(super) async fn send(self: &Arc<Self>, api: &Api, creator: &str, request: &Request) -> Result<Response, Fault> {
        let (testbed, api, creator, request) = (self.clone(), api.clone(), creator.to_owned(), request.clone());
        let sending = self.in_flight.spawn(async move {
            let response = api.send(&request).await?;
            testbed.ledger.track(&creator, &request, &response);
            Ok(response)
        });
        sending.await.doing("send a request")?
    }

    /// Cleans up after the whole run, once its sessions have ended.
    pub async fn clean_up(&self, scope: CleanupScope) -> CleanupReport {
        self.in_flight.close();
        if scope == CleanupScope::Everything {
            // A watch sent by a `request` step never ends.
            let _ = timeout(std::time::Duration::from_secs(10), self.in_flight.wait()).await;
        }
        let processes = self.adopted.lock().clone();
        Cleanup::new(self, None, &processes, true).run(scope).await
    }

    pub fn api(&self) -> &Api {
        &self.cluster.api
    }

    pub(super) fn scope(&self) -> Scope {
        let variables = std::env::vars_os().map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let env: Value = variables.flatten().collect();
        let mut scope = Scope::default().with("env", env);
        let version = self.version.clone();
        scope.set_live("version", move || version.lock().to_string().into());
        scope
    }
}
