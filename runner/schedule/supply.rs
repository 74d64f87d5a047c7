//! Where a column's cluster comes from: a keeper that has one ready, a new keeper, or this process.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use super::PlannedColumn;
use crate::{
    binaries::Store,
    cluster::{
        Site,
        warm::{Lease, Life, Note, Order, Registry, Standing, Tie},
    },
    fault::Fault,
};

const DEFAULT_IDLE: Duration = Duration::from_secs(30 * 60);

#[derive(Clone)]
pub struct Supply {
    pub registry: Registry,
    cache: PathBuf,
    /// Whether a cluster from `up` will do.
    pub warm: bool,
    /// Whether the cluster of a failed cell is left running.
    pub keep: bool,
    /// Set if new clusters are to last as long as this process.
    pub ties: Option<Arc<Mutex<Vec<Tie>>>>,
}

impl Supply {
    pub fn cold(store: &Store) -> Self {
        let cache = store.cache_folder().to_owned();
        Self { registry: Registry::open(&cache), cache, warm: false, keep: false, ties: None }
    }

    pub fn order(&self, planned: &PlannedColumn, bare: bool, life: Life, idle: Duration) -> Option<Order> {
        let (column, cache, registry) = (planned.column.clone(), self.cache.clone(), self.registry.clone());
        Some(Order { column, recipe: planned.provider.recipe()?, bare, life, idle, cache, registry })
    }

    fn kept(&self, planned: &PlannedColumn, bare: bool) -> Vec<Note> {
        let key =
            self.order(planned, bare, Life::Free, DEFAULT_IDLE).filter(|_| self.warm).and_then(|order| order.key());
        key.map(|key| self.registry.matching(&key)).unwrap_or_default()
    }

    /// A keeper that is busy or broken is no fault of the run's, which then starts a cluster of its own.
    pub async fn borrow(&self, planned: &PlannedColumn, site: &Site) -> Option<Lease> {
        for note in self.kept(planned, site.bare) {
            if !matches!(note.standing().await, Standing::Held | Standing::Broken(_))
                && let Ok(Some(lease)) = Lease::take(&note, &site.logs, None).await
            {
                return Some(lease);
            }
        }
        None
    }

    /// A new cluster that can outlive the run. `None` if none need, or none can.
    pub async fn entrust(&self, planned: &PlannedColumn, site: &Site) -> Result<Option<Lease>, Fault> {
        let order = self.order(planned, site.bare, Life::Tied, DEFAULT_IDLE);
        let Some(mut order) = order else { return Ok(None) };
        let ties = self.ties.as_ref().filter(|_| order.key().is_some());
        match (ties, self.keep) {
            (None, false) => return Ok(None),
            (None, true) => order.life = Life::Once,
            (Some(_), _) => {}
        }
        let (note, tie) = self.registry.start(&order).await?;
        let mut tie = Some(tie);
        if let Some(ties) = ties {
            ties.lock().unwrap_or_else(PoisonError::into_inner).extend(tie.take());
        }
        Lease::take(&note, &site.logs, tie).await
    }
}
