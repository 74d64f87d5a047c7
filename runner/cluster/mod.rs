//! Clusters, and the providers that start them.

mod native;
pub mod pki;

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
pub use native::Native;
use tokio::sync::Semaphore;

use crate::{api::Api, fault::Fault, suite::Requirement};

/// Starts clusters of one version, with one column's settings.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Why its clusters cannot meet `requirement`, if they cannot.
    fn lacks(&self, requirement: Requirement) -> Option<&'static str>;

    /// Gets whatever a start needs, so that a download never holds up another cluster's boot.
    async fn prepare(&self) -> Result<(), Fault>;

    /// Gives a cluster whose API is ready. Dropping the future, or the cluster, leaves nothing running.
    async fn start(&self, site: &Site) -> Result<Arc<dyn Cluster>, Fault>;
}

#[async_trait]
pub trait Cluster: Send + Sync {
    fn api(&self) -> &Api;

    /// Makes sure that the controllers, if it has any, are running and know every CRD installed so far. Left alone,
    /// the garbage collector looks for new kinds only every 30 seconds.
    async fn sync_controllers(&self) -> Result<(), Fault>;

    /// Restarts the apiserver over the same etcd. It stops at once, and starts when `boots` has room.
    async fn restart(&self, boots: &Semaphore) -> Result<(), Fault>;

    /// Resolves if a part of the cluster ends by itself.
    async fn died(&self) -> Fault;

    async fn stop(&self);
}

/// Where a cluster may write.
pub struct Site {
    /// Private, and removed after the cluster has stopped.
    pub scratch: PathBuf,
    pub logs: PathBuf,
}
