use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::{gate::Gate, ledger::Ledger, webhook::WebhookServer};
use crate::{
    api::{Api, Request, Response},
    cluster::Cluster,
    config::Version,
    expression::Scope,
    fault::{Doing, Fault},
};

/// What all the tests on one cluster share.
pub struct Stage {
    pub cluster: Arc<dyn Cluster>,
    pub gate: Gate,
    /// Holds the upgrade back until every test that spans it has got there.
    pub upgrade_gate: Gate,
    version: Arc<Mutex<Version>>,
    pub features: Features,
    pub(super) folders: Folders,
    /// A restart is as heavy as a boot, and waits its turn like one.
    pub(super) boots: Arc<Semaphore>,
    pub(super) webhooks: OnceCell<WebhookServer>,
    pub(super) ledger: Ledger,
    in_flight: TaskTracker,
    /// Counts up before and after each restart or upgrade.
    swaps: AtomicU64,
    pub(super) secrets_watch: OnceLock<AbortOnDropHandle<()>>,
}

pub struct Features {
    pub has_controllers: bool,
    pub has_pods: bool,
    /// As under envtest, its namespaces get no ServiceAccount.
    pub is_bare: bool,
    /// The version that it has once any upgrade is done.
    pub last_version: Version,
    /// Whether sessions keep the server's answers.
    pub records: bool,
}

pub struct Folders {
    pub scratch: PathBuf,
    pub logs: PathBuf,
    /// Links to this version's kubectl and control plane.
    pub programs: PathBuf,
}

impl Stage {
    pub fn new(
        cluster: Arc<dyn Cluster>,
        version: Version,
        features: Features,
        folders: Folders,
        boots: Arc<Semaphore>,
    ) -> Self {
        let (gate, upgrade_gate, webhooks, ledger, in_flight, swaps, secrets_watch) = Default::default();
        let version = Arc::new(Mutex::new(version));
        Self {
            cluster,
            gate,
            upgrade_gate,
            version,
            features,
            folders,
            boots,
            webhooks,
            ledger,
            in_flight,
            swaps,
            secrets_watch,
        }
    }

    /// The version that is running now.
    pub(super) fn version(&self) -> Version {
        *self.version.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many times the apiserver has been replaced. `None` while it is being.
    pub fn swaps(&self) -> Option<u64> {
        Some(self.swaps.load(Ordering::SeqCst)).filter(|count| count % 2 == 0).map(|count| count / 2)
    }

    pub(super) async fn swap<T>(&self, work: impl Future<Output = T>) -> T {
        self.swaps.fetch_add(1, Ordering::SeqCst);
        let done = work.await;
        self.swaps.fetch_add(1, Ordering::SeqCst);
        done
    }

    pub fn has_upgrade_ahead(&self) -> bool {
        self.version() != self.features.last_version
    }

    /// Takes the cluster to the end of its path, if it is not there.
    pub async fn upgrade(&self) -> Result<(), Fault> {
        while self.has_upgrade_ahead() {
            self.upgrade_once().await?;
        }
        Ok(())
    }

    pub(super) async fn upgrade_once(&self) -> Result<Version, Fault> {
        let version = self.swap(self.cluster.upgrade(&self.boots)).await?;
        self.api().forget_kinds();
        self.api().expect_version(version).await?;
        *self.version.lock().unwrap_or_else(PoisonError::into_inner) = version;
        Ok(version)
    }

    /// Sends a request and notes what it created, even if the caller is cancelled while it is under way.
    pub(super) async fn send(self: &Arc<Self>, owner: &str, request: &Request) -> Result<Response, Fault> {
        let (stage, owner, request) = (self.clone(), owner.to_owned(), request.clone());
        let sending = self.in_flight.spawn(async move {
            stage.api().send(&request).await.inspect(|response| stage.ledger.track(&owner, &request, response))
        });
        sending.await.doing("send a request")?
    }

    /// Removes all that the run created, for a cluster that outlives it.
    pub async fn clean_up(&self) -> Result<(), Fault> {
        self.in_flight.close();
        // A watch sent by a `request` step never ends.
        let _ = tokio::time::timeout(std::time::Duration::from_secs(10), self.in_flight.wait()).await;
        self.ledger.remove(self, None).await
    }

    pub fn api(&self) -> &Api {
        self.cluster.api()
    }

    pub(super) fn scope(&self) -> Scope {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let env: Value = std::env::vars_os().filter_map(text).collect();
        let (mut scope, version) = (Scope::default().with("env", env), self.version.clone());
        scope.set_live("version", move || version.lock().unwrap_or_else(PoisonError::into_inner).to_string().into());
        scope
    }
}
