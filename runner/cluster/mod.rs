//! Clusters, and the providers that start them.

pub mod container;
mod existing;
pub mod k3s;
pub mod kind;
mod native;
pub mod pki;
mod recipe;
pub mod warm;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
pub use existing::Existing;
pub use native::Native;
pub use recipe::Recipe;
use tokio::sync::Semaphore;

use crate::{api::Api, config::Version, fault::Fault, suite::Requirement};

/// Starts clusters of one version, with one column's settings.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Why its clusters cannot meet `requirement`, if they cannot.
    fn lacks(&self, requirement: Requirement) -> Option<&'static str>;

    /// `None` if it starts nothing.
    fn recipe(&self) -> Option<Recipe> {
        None
    }

    /// Gets whatever a start needs, so that a download never holds up another cluster's boot.
    async fn prepare(&self) -> Result<(), Fault>;

    /// The local programs that its clusters are made of, for envtest to find.
    async fn programs(&self) -> Result<Vec<PathBuf>, Fault> {
        Ok(Vec::new())
    }

    /// Gives a cluster whose API is ready.
    async fn start(&self, site: &Site) -> Result<Arc<dyn Cluster>, Fault>;

    /// Removes whatever a start made outside the site. It follows every start, even one that failed or was dropped.
    async fn clear(&self, _site: &Site, _keep_logs: bool) -> Result<(), Fault> {
        Ok(())
    }
}

#[async_trait]
pub trait Cluster: Send + Sync {
    fn api(&self) -> &Api;

    /// False for a cluster that others use, and that outlives the run.
    fn is_disposable(&self) -> bool {
        true
    }

    /// Where the apiserver can reach `server`, which listens on the runner's loopback.
    async fn expose(&self, server: SocketAddr) -> Result<SocketAddr, Fault> {
        Ok(server)
    }

    /// Where its servers write their logs, if on this machine.
    fn logs(&self) -> Option<&Path> {
        None
    }

    async fn start_controllers(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// Where it can, makes sure that the controllers are running and know every CRD installed so far. Left alone, the
    /// garbage collector looks for new kinds only every 30 seconds.
    async fn sync_controllers(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// Restarts the apiserver over the same data. It boots when `boots` has room.
    async fn restart(&self, _boots: &Semaphore) -> Result<(), Fault> {
        Err(Fault::new("this cluster cannot be restarted"))
    }

    /// Swaps the control plane for the next on its path, over the same data, and gives that one's version.
    async fn upgrade(&self, _boots: &Semaphore) -> Result<Version, Fault> {
        Err(Fault::new("this cluster cannot be upgraded"))
    }

    /// Takes the cluster as it is now for the one to come back to. With `settle`, it first waits until nothing changes.
    async fn mark_clean(&self, _settle: bool) -> Result<(), Fault> {
        Ok(())
    }

    /// Where it can, stops it from using any CPU until it is wanted again.
    async fn suspend(&self, _suspended: bool) {}

    /// Puts it back as it was marked. Gives false if it has no way to show that it is.
    async fn reset(&self) -> Result<bool, Fault> {
        Ok(false)
    }

    /// Resolves if a part of the cluster is seen to end by itself.
    async fn died(&self) -> Fault {
        std::future::pending().await
    }

    /// Leaves it running after `stop`, for a user to look at. Gives false if it cannot.
    async fn hold(&self) -> bool {
        false
    }

    async fn stop(&self) {}
}

/// Where a cluster may write.
pub struct Site {
    /// Private, and removed after the cluster has stopped.
    pub scratch: PathBuf,
    pub logs: PathBuf,
    /// Asks a native cluster to be as envtest would start it.
    pub bare: bool,
}
