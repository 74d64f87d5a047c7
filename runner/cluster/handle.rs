//! A running cluster. What only some providers can do is a trait of its own, which the others leave out.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::TryFutureExt;
use tokio::sync::{Semaphore, watch};

use super::warm::Lease;
use crate::{
    api::{Access, Api},
    host::timeout,
    model::{Fault, Version},
};

/// Past this, a new cluster is the quicker way to a clean one.
pub(super) const RESET_LIMIT: Duration = Duration::from_secs(20);
/// Controllers that have just started give no sign of being done. They look for work every 100 ms.
const QUIET_AFTER_BOOT: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Cluster {
    pub api: Api,
    /// Where its servers write their logs, if on this machine.
    pub logs: Option<PathBuf>,
    /// The directory of its audit log, if we have one.
    pub audit: Option<PathBuf>,
    /// Set if its servers can be seen to end.
    pub(super) deaths: Option<ServerExit>,
    /// `None` for a cluster that others use, and that outlives the run.
    pub lifecycle: Option<Arc<dyn Lifecycle>>,
    /// `None` if it has no controllers, or starts them itself.
    pub controllers: Option<Arc<dyn Controllers>>,
    pub upgrades: Option<Arc<dyn Upgrades>>,
    pub(super) reset: Option<Arc<dyn Reset>>,
    /// Set if a keeper has lent it to this run.
    pub lease: Option<Arc<Lease>>,
    /// On an existing cluster: the resources that its owner lets steps create, although they may affect others.
    pub allowed: Vec<String>,
}

/// For a cluster that kubematrix started.
#[async_trait]
pub trait Lifecycle: Send + Sync {
    /// Where the apiserver can reach `server`, which listens on the runner's loopback.
    async fn expose(&self, server: SocketAddr) -> Result<SocketAddr, Fault>;

    /// Restarts the apiserver over the same data. It boots when `boots` has room. Any [`Controllers`] are left stopped.
    async fn restart(&self, boots: &Semaphore) -> Result<(), Fault>;

    /// Full access with `group` added, by which the audit log tells its holder. `None` where there is no such log.
    async fn access_as(&self, _group: &str) -> Result<Option<Access>, Fault> {
        Ok(None)
    }

    async fn stop(&self);
}

#[async_trait]
pub trait Controllers: Send + Sync {
    /// Starts them, unless they are running.
    async fn start(&self) -> Result<(), Fault>;

    /// Starts them anew, so that they know every CRD. The garbage collector looks for new kinds only every 30 seconds.
    async fn resync(&self) -> Result<(), Fault>;
}

#[async_trait]
pub trait Upgrades: Send + Sync {
    /// Replaces the control plane with the next on its path, over the same data, and gives that one's version.
    async fn upgrade(&self, boots: &Semaphore) -> Result<Version, Fault>;
}

/// For a cluster that can be used by one batch or run after another.
#[async_trait]
pub(super) trait Reset: Send + Sync {
    /// Takes the snapshot to come back to, once nothing has changed for that long.
    async fn snapshot(&self, quiet: Duration) -> Result<(), Fault>;

    /// Restores the snapshot, and may leave the controllers stopped. Gives false if it cannot show that the cluster is
    /// clean.
    async fn restore(&self) -> Result<bool, Fault>;

    /// A suspended cluster uses no CPU.
    async fn set_suspended(&self, suspended: bool);
}

/// The first death among a cluster's servers.
#[derive(Clone, Default)]
pub(super) struct ServerExit(watch::Sender<Option<Fault>>);

impl Cluster {
    /// One with an API, and none of the optional abilities.
    pub(super) fn new(api: Api) -> Self {
        Self {
            api,
            logs: None,
            audit: None,
            deaths: None,
            lifecycle: None,
            controllers: None,
            upgrades: None,
            reset: None,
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

    pub fn upgrades(&self) -> Result<&dyn Upgrades, Fault> {
        self.upgrades.as_deref().ok_or_else(|| Fault::bug("this cluster cannot be upgraded"))
    }

    /// For a cluster that nothing has used yet. Gives whether it can be put back as it is now.
    pub async fn take_snapshot(&self) -> bool {
        let Some(reset) = &self.reset else { return false };
        let snapshot = async {
            if let Some(controllers) = &self.controllers {
                controllers.start().await?;
            }
            reset.snapshot(QUIET_AFTER_BOOT).await
        };
        self.succeeds_in_time(snapshot.map_ok(|()| true)).await
    }

    /// Gives whether it is as it was at its snapshot. Its controllers may have to be started.
    pub async fn restore(&self) -> bool {
        let Some(reset) = &self.reset else { return false };
        self.api.forget_kinds();
        self.succeeds_in_time(reset.restore()).await
    }

    async fn succeeds_in_time(&self, work: impl Future<Output = Result<bool, Fault>>) -> bool {
        tokio::select! {
            biased;
            _ = self.died() => false,
            outcome = timeout(RESET_LIMIT, work) => matches!(outcome, Ok(Ok(true))),
        }
    }

    /// Resolves if a server is seen to end by itself.
    pub async fn died(&self) -> Fault {
        match &self.deaths {
            Some(deaths) => deaths.first().await,
            None => std::future::pending().await,
        }
    }

    /// Stops it, gives it back to its keeper, or leaves it if it is not ours.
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

    pub fn forget(&self) {
        self.0.send_replace(None);
    }

    pub async fn first(&self) -> Fault {
        let mut deaths = self.0.subscribe();
        let death = deaths.wait_for(Option::is_some).await.ok().and_then(|death| death.clone());
        death.unwrap_or_else(|| Fault::exited("the cluster is gone"))
    }
}
