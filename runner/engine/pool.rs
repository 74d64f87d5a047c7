//! Where a column's cluster comes from: a keeper that has one ready, a new keeper, or this process.

use std::{path::PathBuf, sync::Arc, time::Duration};
use tracing::debug;

use super::{Engine, Limits};
use crate::{
    binaries::Store,
    cluster::{
        Cluster, StartOptions,
        warm::{KeeperInfo, KeeperRegistry, KeeperSpec, KeeperState, Lease, Lifetime, ParentLink},
    },
    model::Fault,
    plan::PlannedColumn,
};
use parking_lot::Mutex;

const DEFAULT_IDLE: Duration = Duration::from_secs(30 * 60);

pub struct Pool {
    pub registry: KeeperRegistry,
    cache: PathBuf,
    /// Whether a cluster from `up` will do.
    pub use_warm: bool,
    /// Whether a cluster that the run has used will do, once it is reset.
    pub share: bool,
    /// Whether the cluster of a failed cell is left running.
    pub keep_on_failure: bool,
    /// Set if new clusters are to last for as long as these links do.
    pub links: Option<Arc<Mutex<Vec<ParentLink>>>>,
}

/// What `up` did about one cluster.
pub enum Warmed {
    Started,
    AlreadyUp,
    /// The column is an existing cluster.
    NothingToStart,
    NotReusable(String),
}

impl Pool {
    /// A pool that starts every cluster anew.
    pub fn cold(store: &Store) -> Self {
        let cache = store.cache_dir().to_owned();
        let registry = KeeperRegistry::open(&cache);
        Self { registry, cache, use_warm: false, share: false, keep_on_failure: false, links: None }
    }

    /// Whether the column's clusters may come from keepers that outlast the run.
    pub(super) fn may_lend(&self, planned: &PlannedColumn) -> bool {
        self.links.is_some() || [false, true].into_iter().any(|bare| !self.keepers_for(planned, bare).is_empty())
    }

    fn keepers_for(&self, planned: &PlannedColumn, bare: bool) -> Vec<KeeperInfo> {
        // The key may take a while to work out.
        if !self.use_warm || self.registry.keepers().is_empty() {
            return Vec::new();
        }
        let key = self.spec(planned, bare).and_then(|spec| spec.key());
        let keepers = key.map(|key| self.registry.matching(&key)).unwrap_or_default();
        debug!(bare, "{}: {} warm clusters have its version and settings", planned.column, keepers.len());
        keepers
    }

    /// A keeper that is busy or broken is no fault of the run's, which then starts a cluster of its own.
    pub(super) async fn borrow(&self, planned: &PlannedColumn, options: &StartOptions) -> Option<Cluster> {
        for keeper in self.keepers_for(planned, options.bare) {
            if !matches!(keeper.state().await, KeeperState::Held | KeeperState::Broken(_))
                && let Ok(Some(cluster)) = Lease::take(&keeper, &options.logs, None).await
            {
                return Some(cluster);
            }
            debug!(keeper = keeper.pid, "{}: a warm cluster matches, but is in use or broken", planned.column);
        }
        None
    }

    /// A new cluster: a keeper's if it may have to outlive the run, and else this process's own.
    pub(super) async fn start(&self, planned: &PlannedColumn, options: &StartOptions) -> Result<Cluster, Fault> {
        match self.start_keeper(planned, options).await? {
            Some(cluster) => Ok(cluster),
            None => planned.provider.start(options).await,
        }
    }

    async fn start_keeper(&self, planned: &PlannedColumn, options: &StartOptions) -> Result<Option<Cluster>, Fault> {
        let Some(spec) = self.spec(planned, options.bare) else { return Ok(None) };
        match self.links.as_ref().filter(|_| spec.provider.why_not_reusable().is_none()) {
            Some(links) => {
                let (keeper, link) =
                    self.registry.start(&KeeperSpec { lifetime: Lifetime::WithParent, ..spec }).await?;
                links.lock().push(link);
                Lease::take(&keeper, &options.logs, None).await
            }
            None if self.keep_on_failure => {
                let (keeper, link) = self.registry.start(&KeeperSpec { lifetime: Lifetime::OneRun, ..spec }).await?;
                Lease::take(&keeper, &options.logs, Some(link)).await
            }
            None => Ok(None),
        }
    }

    fn spec(&self, planned: &PlannedColumn, bare: bool) -> Option<KeeperSpec> {
        Some(KeeperSpec {
            column: planned.column.clone(),
            provider: planned.provider.spec()?,
            bare,
            lifetime: Lifetime::UntilIdle,
            idle: DEFAULT_IDLE,
            cache: self.cache.clone(),
            registry: self.registry.clone(),
        })
    }
}

impl Engine {
    /// Starts a cluster for later runs to borrow, unless there is one. The cluster ends after `idle` without use.
    pub async fn warm_up(
        &self,
        planned: &PlannedColumn,
        bare: bool,
        idle: Duration,
        limits: &Limits,
    ) -> Result<Warmed, Fault> {
        if let Some(reason) = planned.why_no_profile(bare) {
            return Ok(Warmed::NotReusable(reason));
        }
        let Some(spec) = self.pool.spec(planned, bare) else { return Ok(Warmed::NothingToStart) };
        let Some(key) = spec.key() else {
            return Ok(Warmed::NotReusable(spec.provider.why_not_reusable().unwrap_or_default().into()));
        };
        for keeper in self.pool.registry.matching(&key) {
            if !matches!(keeper.state().await, KeeperState::Broken(_))
                && matches!(keeper.settled().await, KeeperState::Free | KeeperState::InUse)
            {
                return Ok(Warmed::AlreadyUp);
            }
        }
        planned.prepare(&self.store).await?;
        let _permit = limits.boots.acquire().await;
        self.events.notice(format_args!("{}: starting", planned.column));
        let (keeper, _) = self.pool.registry.start(&KeeperSpec { idle, ..spec }).await?;
        match keeper.settled().await {
            KeeperState::Broken(fault) => Err(fault),
            _ => Ok(Warmed::Started),
        }
    }
}
