//! A running cluster. Each ability that only some providers have is optional.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::{Semaphore, watch};

use super::{Tenant, native::ControlPlane, warm::Lease};
use crate::{
    api::{Access, Api},
    host::timeout,
    model::{Fault, Version},
};

pub(super) const DEFAULT_ACCOUNT: &str = "/api/v1/namespaces/default/serviceaccounts/default";
/// When a reset takes longer than this, starting a new cluster is quicker.
pub(super) const RESET_LIMIT: Duration = Duration::from_secs(20);
/// Controllers that have just started give no sign of being done. They look for work every 100 ms.
const QUIET_AFTER_BOOT: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Cluster {
    pub api: Api,
    /// Where the servers write their logs, if on this machine.
    pub logs: Option<PathBuf>,
    /// The directory of the audit log, if kubematrix configured one.
    pub audit: Option<PathBuf>,
    /// `None` if the servers' processes cannot be watched.
    pub(super) exit: Option<ServerExit>,
    /// `None` for an existing cluster, which others use and which outlives the run.
    pub lifecycle: Option<Arc<dyn Lifecycle>>,
    /// `None` if the cluster has no controllers, or starts them itself.
    pub controllers: Option<Arc<dyn Controllers>>,
    /// Only a native cluster that this process started can be reset, and so be used by one batch or run after another.
    pub(super) resettable: Option<Arc<ControlPlane>>,
    /// Set if a keeper has lent the cluster to this run.
    pub lease: Option<Arc<Lease>>,
    /// On an existing cluster: the resources that its owner lets steps create, although they may affect others.
    pub allowed: Vec<String>,
}

/// For a cluster that kubematrix started.
#[async_trait]
pub trait Lifecycle: Send + Sync {
    /// Where the apiserver can reach `server`, which listens on the runner's loopback.
    async fn expose(&self, server: SocketAddr) -> Result<SocketAddr, Fault>;

    /// Restarts the apiserver over the same data, once `boots` gives a permit. Any [`Controllers`] are left stopped.
    async fn restart(&self, boots: &Semaphore) -> Result<(), Fault>;

    /// Credentials of an admin or of `tenant`, also in `group`, which identifies them in the audit log. `None` without such a log.
    async fn access_as(&self, _group: &str, _tenant: Option<&Tenant>) -> Result<Option<Access>, Fault> {
        Ok(None)
    }

    /// Replaces the control plane with the next version of the upgrade path, over the same data. Returns that version.
    async fn upgrade(&self, _boots: &Semaphore) -> Result<Version, Fault> {
        Err(Fault::bug("this cluster cannot be upgraded"))
    }

    async fn stop(&self);
}

#[async_trait]
pub trait Controllers: Send + Sync {
    /// Does nothing if the controllers are running.
    async fn start(&self) -> Result<(), Fault>;

    /// Restarts the controllers, so that they know every CRD. The garbage collector finds new kinds only every 30 s.
    async fn resync(&self) -> Result<(), Fault>;
}

/// Records the first of a cluster's servers to exit unexpectedly.
#[derive(Clone, Default)]
pub(super) struct ServerExit(watch::Sender<Option<Fault>>);

impl Cluster {
    /// A cluster with an API, and none of the optional abilities.
    pub(super) fn new(api: Api) -> Self {
        Self {
            api,
            logs: None,
            audit: None,
            exit: None,
            lifecycle: None,
            controllers: None,

            resettable: None,
            lease: None,
            allowed: Vec::new(),
        }
    }

    /// For steps that a plan gives only to clusters of our own.
    pub fn lifecycle(&self) -> Result<&dyn Lifecycle, Fault> {
        self.lifecycle
            .as_deref()
            .ok_or_else(|| Fault::bug("kubematrix did not start this cluster"))
    }

    /// For a cluster that nothing has used yet. Returns whether [`Self::restore`] can go back to this state.
    pub async fn take_snapshot(&self) -> bool {
        let snapshot = async {
            self.start_controllers().await?;
            self.snapshot_when_quiet(QUIET_AFTER_BOOT).await.map(|()| true)
        };
        self.resettable.is_some() && self.succeeds_in_time(snapshot).await
    }

    /// Returns whether the cluster is back at its snapshot. Its controllers may be left stopped.
    pub async fn restore(&self) -> bool {
        let Some(plane) = &self.resettable else { return false };
        self.api.clear_discovery_cache();
        self.succeeds_in_time(plane.restore()).await
    }

    async fn succeeds_in_time(&self, work: impl Future<Output = Result<bool, Fault>>) -> bool {
        tokio::select! {
            biased;
            _ = self.wait_for_exit() => false,
            outcome = timeout(RESET_LIMIT, work) => matches!(outcome, Ok(Ok(true))),
        }
    }

    pub(super) async fn start_controllers(&self) -> Result<(), Fault> {
        let Some(controllers) = &self.controllers else { return Ok(()) };
        controllers.start().await
    }

    /// Takes the snapshot once nothing has changed for `quiet`. Does nothing if the cluster cannot be reset.
    pub(super) async fn snapshot_when_quiet(&self, quiet: Duration) -> Result<(), Fault> {
        let Some(plane) = &self.resettable else { return Ok(()) };
        plane.snapshot(quiet).await
    }

    /// A suspended cluster uses no CPU.
    pub(super) async fn set_suspended(&self, suspended: bool) {
        if let Some(plane) = &self.resettable {
            plane.set_suspended(suspended).await;
        }
    }

    /// Resolves when a server exits unexpectedly.
    pub async fn wait_for_exit(&self) -> Fault {
        let Some(exit) = &self.exit else { return std::future::pending().await };
        exit.wait().await
    }

    /// Stops the cluster, or returns it to its keeper. An existing cluster is left alone.
    pub async fn release(&self) {
        if let Some(lifecycle) = &self.lifecycle {
            lifecycle.stop().await;
        }
    }
}

impl ServerExit {
    pub fn report(&self, fault: Fault) {
        self.0.send_modify(|first| *first = first.take().or(Some(fault)));
    }

    pub fn clear(&self) {
        self.0.send_replace(None);
    }

    pub async fn wait(&self) -> Fault {
        let fault = self.0.subscribe().wait_for(Option::is_some).await.ok().and_then(|fault| fault.clone());
        fault.unwrap_or_else(|| Fault::exited("the cluster is gone"))
    }
}
